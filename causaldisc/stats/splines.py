"""Piecewise-linear curves over a covariate.

A value's position on a curve is the number of the knot at its left, plus the fraction of the way to the next knot.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from causaldisc.runtime.arrays import Floats, Numbers


@dataclass(frozen=True)
class Covariate:
    """One value for each row: a number, or with `levels` a position among those."""

    values: Numbers
    levels: tuple[str | None, ...] | None = None


def knot_positions(values: Numbers, knots: Sequence[float]) -> Floats:
    """(n_rows,) positions, flat beyond the outer knots. A missing value takes the position after the last knot."""
    positions = np.zeros(len(values), np.float32)
    for left, right in pairwise(knots):  # a sum of ramps is quicker than a search among so few knots
        positions += np.clip((values - left) * (1 / (right - left)), 0, 1)
    positions[np.isnan(values)] = len(knots)
    return positions
