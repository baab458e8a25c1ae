"""Causal graphs: the network around a target, or all of it."""
