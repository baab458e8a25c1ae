"""Counts against their expected values."""

import numpy as np

from causaldisc.runtime.arrays import Floats, Numbers


def signed_gain(observed: Numbers, expected: Floats) -> Floats:
    """Poisson's log-likelihood ratio, elementwise. It is below 0 where fewer are observed than expected."""
    expected = np.maximum(expected, 1e-9)
    gain: Floats = observed * np.log(np.maximum(observed, 1e-9) / expected) - (observed - expected)
    return np.sign(observed - expected) * gain
