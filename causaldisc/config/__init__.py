"""Typed, frozen settings and terms. Defaults live here and nowhere else."""
