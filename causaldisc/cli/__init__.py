"""Thin wrappers on the API; the only code that prints or exits."""
