"""Bytes to Arrow and back: files, frames, and the ways that people write values."""
