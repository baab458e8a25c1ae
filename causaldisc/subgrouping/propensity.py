"""The chance of treatment given the covariates."""

import numpy as np
import polars as pl
from scipy.special import ndtr
from sklearn.linear_model import LogisticRegression

from causaldisc.runtime.arrays import Codes, Floats
from causaldisc.tabular.features import standardised

LEAST_PROPENSITY = 0.01  # keeps any row's weight within 100
_ROWS_PER_COLUMN = 5  # of the smaller arm; with fewer, a logistic model tends to separate the arms
_IMBALANCE_ALPHA = 0.001  # so that one randomised trial in a thousand is warned of imbalance


def _imbalance(a: Codes, scaled: Floats) -> Floats:
    """For each column, the size of the z statistic of its difference between the arms."""
    z: Floats = np.abs((a - a.mean()) @ scaled) / (a.std() * np.sqrt(len(a)))
    return z


def unbalanced(a: Codes, x: pl.DataFrame) -> list[str]:
    """Columns that differ between the arms by more than randomisation allows, worst first."""
    z = _imbalance(a, standardised(x))
    names = x.columns
    return [names[i] for i in np.argsort(-z) if 2 * ndtr(-z[i]) * x.width < _IMBALANCE_ALPHA]


def estimate_propensity(a: Codes, x: pl.DataFrame) -> Floats:
    """Logistic regression on the covariates; on the least balanced ones where the rows cannot carry all."""
    scaled = standardised(x)
    most = max(1, int(np.bincount(a).min()) // _ROWS_PER_COLUMN)
    scaled = scaled[:, np.argsort(-_imbalance(a, scaled), kind="stable")[:most]]
    chance: Floats = LogisticRegression(max_iter=500).fit(scaled, a).predict_proba(scaled)[:, 1]
    return chance


def arm_weights(a: Codes, propensity: Floats) -> Floats:
    """Weights that make each arm resemble all rows."""
    return 1 / np.where(a == 1, propensity, 1 - propensity)
