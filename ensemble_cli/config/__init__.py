"""The YAML config: its shape, its loading, and errors that point at its lines."""
