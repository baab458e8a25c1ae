"""Causal graphs of events: each node is a state, and its causes are sought as `build` seeks those of a target."""
