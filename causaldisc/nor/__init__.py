"""Arrays in, arrays out: the likelihood, its fit and one-dimensional gains."""
