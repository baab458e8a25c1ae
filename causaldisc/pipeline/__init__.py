"""The stages of each command on a model: build, check, predict, validate, explore and report."""
