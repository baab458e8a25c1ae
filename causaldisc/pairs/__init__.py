"""The pairs of columns whose product best follows a response."""
