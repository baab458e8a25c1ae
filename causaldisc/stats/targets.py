"""The targets' side of the likelihood in `noisy_or`, and what one more variable would add to it.

A target has η = scale · Σ θ x, where `scale` is its baseline multiplier. A model's `odds` against it are
(1 - p) / p = 1 / (exp(η) - 1), or 1 / η for a rate. A further variable that is true for some targets then gains

    Σ log(1 + odds · (1 - exp(-scale · θ))) - total · θ        for a rate, Σ log(1 + odds · scale · θ) - total · θ

in log-likelihood while the other θ are held. `total` is its weight among the non-targets, or its time exposed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causaldisc.runtime.arrays import Codes, Floats, Indices
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.stats.noisy_or import MOST_ETA, MOST_THETA, Problem

_SCALE_RANGE = 2.0**12  # no scale lies further from 1 than by this factor
_DROPPED_BITS = 19  # of the 24 significant bits of a float32
_WEIGHT_STEPS = 2.0**20  # sums of multiples of its inverse are exact up to 2^33
_LEAST_ETA = 1e-12  # keeps the odds finite against a target that no variable explains
_MOST_RATE_GAIN = 50.0  # a cap on one target's gain, which in a rate model has none of its row_slope
_SAMPLED_TARGETS = 1000  # so many place a θ well enough, since the gain is flat at its top
_STRONG_RATIO = 3  # above this ratio of slope to total, θ lies too far from 0 for the slope at 0 to guide the sample
_LONGEST_STEP = 10.0  # in Newton steps; θ also falls by no more than this factor
_GAIN_TOLERANCE = 0.05  # in log-likelihood; it only ranks candidates, which are then fitted jointly
_MOST_STEPS = 30


def coarse(scale: Floats) -> Floats:
    """Scales rounded to five significant bits, so that alike targets can be grouped. The error is about 1%."""
    bits = np.clip(scale, 1 / _SCALE_RANGE, _SCALE_RANGE).astype(np.float32).view(np.int32)
    rounded = (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
    return np.asarray(rounded.view(np.float32), np.float64)


def exact(weights: Floats) -> Floats:
    """Weights as multiples of a power of two, whose sums are the same in any order."""
    steps: Floats = np.ceil(weights * _WEIGHT_STEPS)
    return steps / _WEIGHT_STEPS


@dataclass(frozen=True)
class Columns:
    """A sparse (n_rows, n_variables) matrix of 0 and 1, stored by column."""

    starts: Indices  # (n_variables + 1,) where each variable's part of `rows` begins
    rows: Indices  # the rows that are true, variable after variable

    @staticmethod
    def of(columns: Sequence[Indices]) -> "Columns":
        """From the rows that each variable is true for."""
        rows = np.concatenate([np.empty(0, np.int32), *columns], dtype=np.int32, casting="same_kind")
        return Columns(np.cumsum([0, *map(len, columns)]), rows)

    def times(self, theta: Floats, count: int) -> Floats:
        """(count,) the matrix times θ: for each row, the sum over the variables that are true for it."""
        return _times(self.starts, self.rows, typed(theta, np.float64), count)

    def sums(self, values: Floats) -> Floats:
        """(n_variables, n_channels) sums of the (n_rows, n_channels) `values` over each variable's rows."""
        return _sums(self.starts, self.rows, values)


@kernel
def _times(starts: Indices, rows: Indices, theta: Floats, count: int) -> Floats:
    out = np.zeros(count)
    for column in range(len(theta)):
        for k in range(starts[column], starts[column + 1]):
            out[np.uint32(rows[k])] += theta[column]
    return out


@kernel
def _sums(starts: Indices, rows: Indices, values: Floats) -> Floats:
    out = np.zeros((len(starts) - 1, values.shape[1]))
    for column in range(len(out)):
        for channel in range(values.shape[1]):
            total = 0.0
            for k in range(starts[column], starts[column + 1]):
                total += values[np.uint32(rows[k]), channel]
            out[column, channel] = total
    return out


@kernel
def _grouped(levels: Codes, scales: Floats, starts: Indices, rows: Indices) -> tuple[Floats, Floats, Floats]:
    """Groups the targets that have the same scale and the same variables.

    levels: (n_targets,) each target's position among the distinct `scales`.
    Gives the groups' (n_groups, n_variables) design of 0 and 1, their (n_groups,) sizes and their (n_groups,) scales.
    """
    # Each column moves its rows from the label that they have to a child of that label.
    labels, size = levels.copy(), len(scales)
    child = np.zeros(size + len(rows), np.int32)
    for column in range(len(starts) - 1):
        before = size
        if starts[column + 1] - starts[column] >= len(labels):
            continue  # true for all, so it splits nothing
        for k in range(starts[column], starts[column + 1]):
            label = labels[rows[k]]
            if child[label] < before:
                child[label] = size
                size += 1
            labels[rows[k]] = child[label]
    # The labels that are still in use are numbered in the order of their first rows.
    numbers, groups = np.full(size, -1, np.int32), 0
    counts, scale = np.zeros(size), np.empty(size)
    for row in range(len(labels)):
        if numbers[labels[row]] < 0:
            numbers[labels[row]], scale[groups] = groups, scales[levels[row]]
            groups += 1
        labels[row] = numbers[labels[row]]
        counts[labels[row]] += 1
    design = np.zeros((groups, len(starts) - 1))
    for column in range(len(starts) - 1):
        for k in range(starts[column], starts[column + 1]):
            design[labels[rows[k]], column] = 1
    return design, counts[:groups], scale[:groups]


@kernel
def _gains(
    starts: Indices, rows: Indices, chosen: Indices, totals: Floats, scale: Floats, odds: Floats, is_rate: bool
) -> Floats:
    out = np.zeros((len(chosen), 2))
    for c in range(len(chosen)):
        first, end, total = starts[chosen[c]], starts[chosen[c] + 1], totals[chosen[c]]
        first_slope = 0.0  # of the sum over the targets, at θ = 0
        for k in range(first, end):
            first_slope += scale[rows[k]] * odds[rows[k]]
        if first_slope <= total:
            continue
        theta = (end - first) * (1 / max(total, 1e-9) - 1 / first_slope)  # the best rate, were the targets alike
        theta = theta if is_rate else min(np.log1p(theta), MOST_THETA)
        # A sample of a long column places θ, weighted to give the exact slope at 0. The gain is summed over all.
        stride, sampled = 1 + (end - first) // _SAMPLED_TARGETS, 1e-300
        for k in range(first, end, stride):
            sampled += scale[rows[k]] * odds[rows[k]]
        is_strong = first_slope > _STRONG_RATIO * total
        weight = (end - first) / len(range(first, end, stride)) if is_strong else first_slope / sampled
        for _ in range(_MOST_STEPS):
            slope, curvature = 0.0, 1e-300
            for k in range(first, end, stride):
                g, q = scale[rows[k]], odds[rows[k]]
                survival = 1.0 if is_rate else np.exp(-g * theta)
                row_slope = g * q * survival / (1 + q * (g * theta if is_rate else 1 - survival))
                slope += weight * row_slope
                curvature += weight * row_slope * (row_slope if is_rate else row_slope + g)
            # Newton's step for 1 / slope, which is nearly straight in θ.
            step = (slope - total) / curvature * min(slope / max(total, 1e-300), _LONGEST_STEP)
            moved = min(max(theta + step, theta / _LONGEST_STEP), np.inf if is_rate else MOST_THETA)
            is_done = abs((moved - theta) * (slope - total)) < _GAIN_TOLERANCE
            theta = moved
            if is_done:
                break
        gain = -theta * total
        for k in range(first, end):
            added = scale[rows[k]] * theta
            gain += np.log1p(odds[rows[k]] * (added if is_rate else -np.expm1(-added)))
        out[c, 0], out[c, 1] = max(gain, 0.0), theta
    return out


def bounds(sums: Floats, totals: Floats) -> Floats:
    """(n_variables,) upper bounds on `Residuals.gains`, by Jensen's inequality.

    sums: (n_variables, 3) `Residuals.channels`, summed over each variable's targets.
    totals: (n_variables,)
    """
    count, slope, most = sums[..., 0], sums[..., 1], sums[..., 2]
    ratio = np.maximum(slope / np.maximum(totals, 1e-9), 1)
    bound: Floats = np.minimum(count * (np.log(ratio) - 1 + 1 / ratio), most)
    return bound


@dataclass(frozen=True)
class Residuals:
    """What a model leaves unexplained of each target. Each array is (n_targets,)."""

    scale: Floats
    odds: Floats
    is_rate: bool

    @cached_property
    def channels(self) -> Floats:
        """(n_targets, 3): one, the slope of the target's gain at θ = 0, and the most that the target could gain."""
        most = np.full(len(self.odds), _MOST_RATE_GAIN) if self.is_rate else np.log1p(self.odds)
        return np.column_stack([np.ones(len(self.odds)), self.scale * self.odds, most])

    def gains(self, columns: Columns, chosen: Indices, totals: Floats) -> Floats:
        """(n_chosen, 2): the highest gain of each `chosen` column, added alone to the model, and the θ that gives it.

        totals: (n_variables,) of all the columns.
        """
        return _gains(columns.starts, columns.rows, chosen, totals, self.scale, self.odds, self.is_rate)


class Targets:
    """The targets under one baseline. The rows of the `Columns` that it takes are positions among them."""

    def __init__(self, scale: Floats, is_rate: bool) -> None:
        """`scale` is (n_targets,), and comes from `coarse`."""
        self.scale, self.is_rate = scale, is_rate
        self._scales, levels = np.unique(scale, return_inverse=True)
        self._levels = levels.astype(np.int32)

    def __len__(self) -> int:
        return len(self.scale)

    def problem(self, columns: Columns, totals: Floats) -> Problem:
        """The joint fit of these variables."""
        design, counts, scale = _grouped(self._levels, self._scales, columns.starts, columns.rows)
        design *= scale[:, None]
        return Problem(design, counts, totals, self.is_rate)

    def residuals(self, columns: Columns, theta: Floats) -> Residuals:
        eta = np.clip(self.scale * columns.times(theta, len(self)), _LEAST_ETA, None if self.is_rate else MOST_ETA)
        return Residuals(self.scale, 1 / (eta if self.is_rate else np.expm1(eta)), self.is_rate)
