"""The detectable ratio, against simulated likelihood-ratio tests."""

import math

import numpy as np
import pytest
from scipy.special import xlogy

from causaldisc.stats.power import detectable_ratio


def power(tables, required):
    """tables: (n, 2, 2) counts."""
    expected = tables.sum(axis=2)[:, :, None] * tables.sum(axis=1)[:, None] / tables.sum(axis=(1, 2))[:, None, None]
    return (xlogy(tables, tables / np.maximum(expected, 1e-9)).sum(axis=(1, 2)) >= required).mean()


@pytest.mark.parametrize(
    ("exposed", "controls", "required"), [(3, 14, 8), (40, 4, 15), (200, 14, 3), (5, math.inf, 12)]
)
def test_sampled_controls(exposed, controls, required):
    ratio, controls = detectable_ratio(exposed, 600, controls, required), min(controls, 1e5)
    means = [[ratio * exposed, controls * exposed], [600, controls * 600]]
    assert power(np.random.default_rng(0).poisson(means, (4000, 2, 2)), required) == pytest.approx(0.8, abs=0.04)


def test_trials():
    ratio, sizes = detectable_ratio(30, 270, 7 / 3, 7, is_risk=True), np.array([100, 900])
    targets = np.random.default_rng(0).binomial(sizes, [0.3 * ratio, 0.3], (4000, 2))
    assert power(np.stack([targets, sizes - targets], axis=2), 7) == pytest.approx(0.8, abs=0.04)


def test_too_few_trials_show_no_risk_however_high():
    assert detectable_ratio(1.5, 300, 1, 7, is_risk=True) is None
