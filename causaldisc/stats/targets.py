"""The targets' side of the likelihood in `noisy_or`, and what one more variable would add to it.

A target has η = scale · Σ θ x, where `scale` is its baseline multiplier. A model's `odds` against it are
(1 - p) / p = 1 / (exp(η) - 1), or 1 / η for a rate. A further variable that is true for some targets then gains

    Σ log(1 + odds · (1 - exp(-scale · θ))) - total · θ        for a rate, Σ log(1 + odds · scale · θ) - total · θ

in log-likelihood while the other θ are held. `total` is its weight among the non-targets, or its time exposed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causaldisc.data.events import grouping
from causaldisc.runtime.arrays import Codes, Floats, Indices
from causaldisc.runtime.caching import cached
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.stats.noisy_or import MOST_ETA, MOST_THETA, Design, Problem

_SCALE_RANGE = 2.0**12  # no scale lies further from 1 than by this factor
_DROPPED_BITS = 19  # of the 24 significant bits of a float32
_WEIGHT_STEPS = 2.0**20  # sums of multiples of its inverse are exact up to 2^33
_LEAST_ETA = 1e-12  # keeps the odds finite against a target that no variable explains
_MOST_RATE_GAIN = 50.0  # a cap on one target's gain, which in a rate model has none of its own
_SAMPLED_TARGETS = 1000  # so many place a θ well enough, since the gain is flat at its top
_STRONG_RATIO = 3  # above this ratio of slope to total, θ lies too far from 0 for the slope at 0 to guide the sample
_LONGEST_STEP = 10.0  # in Newton steps; θ also falls by no more than this factor
_GAIN_TOLERANCE = 0.05  # in log-likelihood; it only ranks candidates, which are then fitted jointly
_MOST_STEPS = 30
_MOST_PRODUCT = 1e200  # likelihood ratios are multiplied up to this, which spares most logarithms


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
        sums = np.zeros(count)
        _times(self.starts, self.rows, typed(theta, np.float64), sums)
        return sums

    def sums(self, values: Floats) -> Floats:
        """(n_variables, n_channels) sums of the (n_rows, n_channels) `values` over each variable's rows."""
        sums = np.empty((len(self.starts) - 1, values.shape[1]))
        _sums(self.starts, self.rows, values, sums)
        return sums


@kernel
def _times(starts: Indices, rows: Indices, theta: Floats, out: Floats) -> None:
    for column in range(len(theta)):
        for k in range(starts[column], starts[column + 1]):
            out[np.uint32(rows[k])] += theta[column]


@kernel
def _sums(starts: Indices, rows: Indices, values: Floats, out: Floats) -> None:
    """Three channels share each walk through a column. Past the last channel, that one is summed again."""
    last = values.shape[1] - 1
    for column in range(len(out)):
        for channel in range(0, last + 1, 3):
            a, b, c = np.uint32(channel), np.uint32(min(channel + 1, last)), np.uint32(min(channel + 2, last))
            of_a = of_b = of_c = 0.0
            for k in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                row = np.uint32(rows[k])
                of_a, of_b, of_c = of_a + values[row, a], of_b + values[row, b], of_c + values[row, c]
            out[column, a], out[column, b], out[column, c] = of_a, of_b, of_c


@kernel
def _group(starts: Indices, rows: Indices, n_labels: int, labels: Codes, child: Codes, first_rows: Indices) -> int:
    """Splits the targets' `labels` until those with one label have the same variables. Gives their number.

    labels: (n_targets,) at first below `n_labels`; in the end numbered in the order of their first rows.
    child: (n_labels + len(rows),) working space, filled with 0.
    first_rows: (n_targets,) takes each label's first target.
    """
    # Each column moves its rows from the label that they have to a child of that label.
    for column in range(len(starts) - 1):
        before = n_labels
        if starts[column + 1] - starts[column] >= len(labels):
            continue  # true for all, so it splits nothing
        for k in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            target = np.uint32(rows[k])
            label = np.uint32(labels[target])
            if child[label] < before:
                child[label] = n_labels
                n_labels += 1
            labels[target] = child[label]
    n_groups = 0  # `child` now takes each label's number k, as -1 - k
    for row in range(len(labels)):
        label = np.uint32(labels[row])
        if child[label] >= 0:
            child[label], first_rows[n_groups] = -1 - n_groups, row
            n_groups += 1
        labels[row] = -1 - child[label]
    return n_groups


@kernel
def _gains(
    starts: Indices,
    rows: Indices,
    chosen: Indices,
    totals: Floats,
    levels: Codes,
    scales: Floats,
    odds: Floats,
    is_rate: bool,
    added: Floats,
    out: Floats,
) -> None:
    """See `Residuals.gains`. added: (n_scales,) working space for what θ adds to a chance or rate, at each scale."""
    for c in range(len(chosen)):
        first, end, total = starts[chosen[c]], starts[chosen[c] + 1], totals[chosen[c]]
        first_slope = 0.0  # of the sum over the targets, at θ = 0
        for k in range(first, end):
            first_slope += scales[levels[rows[k]]] * odds[rows[k]]
        if first_slope <= total:
            continue
        theta = (end - first) * (1 / max(total, 1e-9) - 1 / first_slope)  # the best rate, were the targets alike
        theta = theta if is_rate else min(math.log1p(theta), MOST_THETA)
        # A sample of a long column places θ, weighted to give the exact slope at 0. The gain is summed over all.
        stride, sampled, n_sampled = 1 + (end - first) // _SAMPLED_TARGETS, 1e-300, 0
        for k in range(first, end, stride):
            sampled, n_sampled = sampled + scales[levels[rows[k]]] * odds[rows[k]], n_sampled + 1
        weight = (end - first) / n_sampled if first_slope > _STRONG_RATIO * total else first_slope / sampled
        is_done = False
        for n_steps in range(_MOST_STEPS + 1):
            for level in range(len(scales)):
                added[level] = scales[level] * theta if is_rate else -math.expm1(-scales[level] * theta)
            if is_done or n_steps == _MOST_STEPS:
                break
            slope, curvature = 0.0, 1e-300
            for k in range(first, end, stride):
                g, q, more = scales[levels[rows[k]]], odds[rows[k]], added[levels[rows[k]]]
                row_slope = g * q * (1.0 if is_rate else 1 - more) / (1 + q * more)
                slope += weight * row_slope
                curvature += weight * row_slope * (row_slope if is_rate else row_slope + g)
            # Newton's step for 1 / slope, which is nearly straight in θ.
            step = (slope - total) / curvature * min(slope / max(total, 1e-300), _LONGEST_STEP)
            moved = min(max(theta + step, theta / _LONGEST_STEP), np.inf if is_rate else MOST_THETA)
            theta, is_done = moved, abs((moved - theta) * (slope - total)) < _GAIN_TOLERANCE
        gain, product = -theta * total, 1.0
        for k in range(first, end):
            product *= 1 + odds[rows[k]] * added[levels[rows[k]]]
            if product > _MOST_PRODUCT:
                gain, product = gain + math.log(product), 1.0
        out[c, 0], out[c, 1] = max(gain + math.log(product), 0.0), theta


def bounds(sums: Floats, totals: Floats) -> Floats:
    """(n_variables,) upper bounds on `Residuals.gains`, by Jensen's inequality.

    sums: (n_variables, 3) `Residuals.channels`, summed over each variable's targets.
    totals: (n_variables,)
    """
    count, slope, most = sums[..., 0], sums[..., 1], sums[..., 2]
    ratio = np.maximum(slope / np.maximum(totals, 1e-9), 1)
    bound: Floats = np.minimum(count * (np.log(ratio) - 1 + 1 / ratio), most)
    return bound


class Targets:
    """The targets under one baseline. The rows of the `Columns` that it takes are positions among them."""

    def __init__(self, scale: Floats, is_rate: bool) -> None:
        """scale: (n_targets,) from `coarse`. `levels` gives each one's place among the distinct `scales`."""
        self.scale, self.is_rate, self.scales = scale, is_rate, np.unique(scale)
        self.levels = np.searchsorted(self.scales, scale).astype(np.int32)

    def __len__(self) -> int:
        return len(self.scale)

    def problem(self, columns: Columns, totals: Floats) -> Problem:
        """The joint fit of these variables. Targets with the same scale and the same variables form a group."""
        groups, first_rows = self.levels.copy(), np.empty(len(self), np.int32)
        child = np.zeros(len(self.scales) + len(columns.rows), np.int32)
        n_groups = _group(columns.starts, columns.rows, len(self.scales), groups, child, first_rows)
        is_first = np.zeros(len(self), bool)
        is_first[first_rows[:n_groups]] = True
        entries = np.flatnonzero(is_first.take(columns.rows))  # a group's first target stands for all
        variables = np.repeat(np.arange(len(totals), dtype=np.int32), np.diff(np.searchsorted(entries, columns.starts)))
        rows = columns.rows.take(entries)
        if (order := grouping(groups.take(rows), None, n_groups)[1]) is not None:
            rows, variables = rows.take(order), variables.take(order)
        design = Design(groups.take(rows), variables, self.scale.take(rows))
        return Problem(design, np.bincount(groups).astype(np.float64), typed(totals, np.float64), self.is_rate, groups)


@dataclass(frozen=True)
class Residuals:
    """What a model, the `problem` at `theta`, leaves unexplained of each of the `targets`."""

    targets: Targets
    problem: Problem
    theta: Floats

    @cached
    def _odds_of_groups(self) -> Floats:
        eta = np.maximum(self.problem.eta(self.theta), _LEAST_ETA)
        return 1 / (eta if self.targets.is_rate else np.expm1(np.minimum(eta, MOST_ETA)))

    @cached
    def _odds(self) -> Floats:
        return self._odds_of_groups.take(self.problem.groups)

    @cached
    def channels(self) -> Floats:
        """(n_targets, 3): one, the slope of the target's gain at θ = 0, and the most that the target could gain."""
        most = _MOST_RATE_GAIN if self.targets.is_rate else np.log1p(self._odds_of_groups).take(self.problem.groups)
        channels = np.ones((len(self.targets), 3))
        channels[:, 1], channels[:, 2] = self.targets.scale * self._odds, most
        return channels

    def gains(self, columns: Columns, chosen: Indices, totals: Floats) -> Floats:
        """(n_chosen, 2): the highest gain of each `chosen` column, added alone to the model, and the θ that gives it.

        totals: (n_variables,) of all the columns.
        """
        targets, gains = self.targets, np.zeros((len(chosen), 2))
        model = targets.levels, targets.scales, self._odds, targets.is_rate
        _gains(columns.starts, columns.rows, chosen, totals, *model, np.empty(len(targets.scales)), gains)
        return gains
