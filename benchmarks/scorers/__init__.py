"""Results set against the truth. The scorers read what a run writes, and none of the code that wrote it."""
