"""The saved model: its JSON and its diff."""
