"""The random streams of the commands on flat tables.

These commands sort the rows or draw by position, so a plain generator serves. Each starts from the seed itself.
"""

import random

import numpy as np


def imputation_stream(seed: int) -> np.random.Generator:
    """Draws a graph's missing values."""
    return np.random.default_rng(seed)


def reversal_stream(seed: int) -> random.Random:
    """Picks the edges that a graph's search reverses. For single draws Python's generator is the faster."""
    return random.Random(seed)


def holdout_stream(seed: int) -> np.random.Generator:
    """Deals a trial's rows into the held-out part and the folds, then picks the patients for partial dependence."""
    return np.random.default_rng(seed)


def step_seed(seed: int) -> int:
    """For the steps of a subgroup analysis. scikit-learn takes 32 bits."""
    return seed % 2**32


def projection_stream(seed: int) -> np.random.Generator:
    """Samples the pairs that plan an xyz search, then the rows of its projections."""
    return np.random.default_rng(seed)
