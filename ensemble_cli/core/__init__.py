"""Errors, records, array functions and small utilities that every layer uses."""
