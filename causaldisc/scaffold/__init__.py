"""A starter config from a folder of tables."""
