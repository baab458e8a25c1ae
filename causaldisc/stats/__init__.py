"""Arrays in, arrays out: the noisy-OR and rate fits, curves, robust variances and metrics."""
