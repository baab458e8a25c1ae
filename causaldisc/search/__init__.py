"""The selection iterations: add, drop, swap, ANDs and alternatives."""
