"""The ROC curve is the same on every processor."""

import numpy as np

from causaldisc.stats.metrics import roc


def test_the_last_bits_do_not_move_the_curve():
    rng = np.random.default_rng(0)
    probability = rng.choice([0.01, 0.2, 0.6], 500)
    target = rng.random(500) < probability
    assert roc(probability + rng.normal(0, 1e-15, 500), target).equals(roc(probability, target))
