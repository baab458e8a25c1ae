"""Data with one row an instance, and the one encoder of its columns."""
