"""The targets as the fitter sees them: sparse columns, and a scale for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel, typed
from causaldisc.stats.noisy_or import MOST_THETA, Problem


def coarse(scale: Array) -> Array:
    """A scale rounded to five bits, so that alike targets can be grouped. The error is about 1%."""
    bits = np.clip(scale, 2.0**-12, 2.0**12).astype(np.float32).view(np.int32)
    return ((bits + (1 << 18)) >> 19 << 19).view(np.float32).astype(np.float64)


def exact(weights: Array) -> Array:
    """Weights as multiples of a power of two, whose sums are the same in any order."""
    return np.ceil(weights * 2.0**20) / 2.0**20


@dataclass(frozen=True)
class Columns:
    """For each variable, the rows that it is true for."""

    starts: Array
    rows: Array

    @staticmethod
    def of(columns: Sequence[Array]) -> "Columns":
        rows = np.concatenate([np.empty(0, np.int32), *columns], dtype=np.int32, casting="same_kind")
        return Columns(np.cumsum([0, *map(len, columns)]), rows)

    def times(self, theta: Array, count: int) -> Array:
        """For each of `count` rows, the sum of its variables' θ."""
        return _times(self.starts, self.rows, typed(theta, np.float64), count)

    def sums(self, values: Array) -> Array:
        """(variables, channels): the sums of the rows' `values`."""
        return _sums(self.starts, self.rows, values)


@kernel
def _times(starts: Array, rows: Array, theta: Array, count: int) -> Array:
    out = np.zeros(count)
    for column in range(len(theta)):
        for k in range(starts[column], starts[column + 1]):
            out[np.uint32(rows[k])] += theta[column]
    return out


@kernel
def _sums(starts: Array, rows: Array, values: Array) -> Array:
    out = np.zeros((len(starts) - 1, values.shape[1]))
    for column in range(len(out)):
        for channel in range(values.shape[1]):
            total = 0.0
            for k in range(starts[column], starts[column + 1]):
                total += values[np.uint32(rows[k]), channel]
            out[column, channel] = total
    return out


@kernel
def _grouped(levels: Array, scales: Array, starts: Array, rows: Array) -> tuple[Array, Array, Array]:
    """Splits the groups of equal scale by each column in turn. Gives their columns, counts and scales."""
    labels, size = levels.copy(), len(scales)
    child = np.zeros(size + len(rows), np.int32)
    for column in range(len(starts) - 1):
        before = size
        for k in range(starts[column], starts[column + 1] if starts[column + 1] - starts[column] < len(labels) else 0):
            label = labels[rows[k]]
            if child[label] < before:
                child[label] = size
                size += 1
            labels[rows[k]] = child[label]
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
def _gains(starts: Array, rows: Array, chosen: Array, totals: Array, scale: Array, odds: Array, is_rate: bool) -> Array:
    """(chosen, 2): the best gain and θ of each column on top of a model, whose odds against each target are given."""
    out = np.zeros((len(chosen), 2))
    for c in range(len(chosen)):
        first, end, total = starts[chosen[c]], starts[chosen[c] + 1], totals[chosen[c]]
        ratio = 0.0
        for k in range(first, end):
            ratio += scale[rows[k]] * odds[rows[k]]
        if ratio <= total:
            continue
        theta = (end - first) * (1 / max(total, 1e-9) - 1 / ratio)
        theta = theta if is_rate else min(np.log1p(theta), MOST_THETA)
        # A sample of a long column places θ, weighted to give the exact slope at 0. The gain is summed over all.
        stride, sampled = 1 + (end - first) // 1000, 1e-300
        for k in range(first, end, stride):
            sampled += scale[rows[k]] * odds[rows[k]]
        weight = (end - first) / len(range(first, end, stride)) if ratio > 3 * total else ratio / sampled
        for _ in range(30):
            slope, curvature = 0.0, 1e-300
            for k in range(first, end, stride):
                g, q = scale[rows[k]], odds[rows[k]]
                left = 1.0 if is_rate else np.exp(-g * theta)
                own = g * q * left / (1 + q * (g * theta if is_rate else 1 - left))
                slope += weight * own
                curvature += weight * own * (own if is_rate else own + g)
            # Newton's step for 1 / slope, which is nearly straight in θ.
            step = (slope - total) / curvature * min(slope / max(total, 1e-300), 10.0)
            moved = min(max(theta + step, theta / 10), np.inf if is_rate else MOST_THETA)
            is_done = abs((moved - theta) * (slope - total)) < 0.05
            theta = moved
            if is_done:
                break
        gain = -theta * total
        for k in range(first, end):
            added = scale[rows[k]] * theta
            gain += np.log1p(odds[rows[k]] * (added if is_rate else -np.expm1(-added)))
        out[c, 0], out[c, 1] = max(gain, 0.0), theta
    return out


def bounds(sums: Array, totals: Array) -> Array:
    """Upper bounds on one-dimensional gains, by Jensen's inequality, from the sums of `Residuals.channels`."""
    count, slope, most = sums[..., 0], sums[..., 1], sums[..., 2]
    ratio = np.maximum(slope / np.maximum(totals, 1e-9), 1)
    found: Array = np.minimum(count * (np.log(ratio) - 1 + 1 / ratio), most)
    return found


@dataclass(frozen=True)
class Residuals:
    """What a model leaves unexplained of each target."""

    scale: Array
    odds: Array
    is_rate: bool

    @cached_property
    def channels(self) -> Array:
        """(targets, 3): one, the likelihood's slope in θ, and the most that the target could gain."""
        most = np.full(len(self.odds), 50.0) if self.is_rate else np.log1p(self.odds)
        return np.column_stack([np.ones(len(self.odds)), self.scale * self.odds, most])

    def gains(self, columns: Columns, chosen: Array, totals: Array) -> Array:
        return _gains(columns.starts, columns.rows, chosen, totals, self.scale, self.odds, self.is_rate)


class Targets:
    def __init__(self, scale: Array, is_rate: bool) -> None:
        """`scale` comes from `coarse`."""
        self.scale, self.is_rate = scale, is_rate
        self._scales, levels = np.unique(scale, return_inverse=True)
        self._levels = levels.astype(np.int32)

    def __len__(self) -> int:
        return len(self.scale)

    def problem(self, columns: Columns, totals: Array, scaled: int | None = None) -> Problem:
        """The scale multiplies the first `scaled` variables; by default, all."""
        design, counts, scale = _grouped(self._levels, self._scales, columns.starts, columns.rows)
        design[:, :scaled] *= scale[:, None]
        return Problem(design, counts, totals, self.is_rate)

    def residuals(self, columns: Columns, theta: Array) -> Residuals:
        eta = np.clip(self.scale * columns.times(theta, len(self)), 1e-12, None if self.is_rate else 600)
        return Residuals(self.scale, 1 / (eta if self.is_rate else np.expm1(eta)), self.is_rate)
