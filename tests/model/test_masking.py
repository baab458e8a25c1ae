import numpy as np
import pytest

from causaldisc.model.masking import without_small_steps
from causaldisc.stats.metrics import roc


@pytest.mark.parametrize("decimals", [1, 3, 8])
def test_no_small_count_can_be_read_off_a_roc_curve(decimals):
    rng = np.random.default_rng(decimals)
    probability = rng.beta(2, 5, 4000).round(decimals).clip(0.01, 0.99)
    target = rng.random(4000) < probability**1.3
    sizes = (~target).sum(), target.sum()
    curve = without_small_steps(roc(probability, target), *sizes[::-1], 20)
    steps = np.diff((curve.drop("threshold").to_numpy() * sizes).round(), axis=0)
    assert len(steps) > 3
    assert ((steps == 0) | (steps >= 20)).all()
    assert tuple(steps.sum(axis=0)) == sizes
