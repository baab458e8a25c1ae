"""A config resolved against its data, with its events read: what every analysis of events starts from."""
