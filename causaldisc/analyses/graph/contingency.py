"""The evidence for a categorical column given categorical parents, counted on bitsets.

Each configuration of the parents draws the child's distribution from a Dirichlet prior. The score averages over
priors: loose ones suit all-or-nothing rules, and tight ones around the child's overall shares suit faint effects.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy.special import gammaln

from causaldisc.analyses.graph.columns import Column, Floats, Indices

_AROUND_UNIFORM = np.array([0.25, 1.0, 4.0])
_AROUND_SHARES = np.array([4.0, 16.0, 64.0])
_TABULATED = 128
_LOG_ROOT_TAU = math.log(math.tau) / 2
_MOST_CONFIGURATIONS = 4096


class TableScore:
    """Log marginal likelihoods of contingency tables."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._starts = np.cumsum([0] + [column.levels for column in columns])
        rows = len(columns[0].values)
        packed = np.zeros((self._starts[-1], -(-rows // 512) * 64), np.uint8)
        for start, column in zip(self._starts, columns, strict=False):
            member = column.values == np.arange(column.levels, dtype=np.int8)[:, None]
            packed[start : start + column.levels, : -(-rows // 8)] = np.packbits(member, axis=1)
        self._bits = packed.view(np.uint64)
        self._priors: dict[int, tuple[Floats, Floats]] = {}

    def extended(self, child: int, parents: Indices, extras: Indices) -> Floats:
        """The score of `parents` plus each of `extras` in turn. Numeric columns and the child count as absent."""
        if child not in self._priors:
            self._priors[child] = self._prior(self._columns[child])
        return np.asarray(_evidence(self._bits, self._starts, child, parents, extras, *self._priors[child]))

    @staticmethod
    def _prior(column: Column) -> tuple[Floats, Floats]:
        """Pseudo-counts (level or total, prior), and their log gamma after adding each small count."""
        shares = np.bincount(column.values.astype(np.intp), minlength=column.levels) / len(column.values)
        uniform = np.full(column.levels, 1 / column.levels)
        pseudo = np.hstack([np.outer(uniform, _AROUND_UNIFORM), np.outer(shares, _AROUND_SHARES)])
        pseudo = np.vstack([pseudo, pseudo.sum(axis=0)])
        return pseudo, gammaln(pseudo[:, None] + np.arange(_TABULATED)[:, None])


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(_context: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _context, builder, _signature, words: builder.ctpop(words[0])


@njit(cache=True)  # type: ignore[untyped-decorator]
def _add_cell(sums: Floats, extra: int, level: int, count: int, sign: float, pseudo: Floats, log_gamma: Floats) -> None:
    for prior in range(pseudo.shape[1]):
        if count < _TABULATED:
            value = log_gamma[level, count, prior]
        else:
            # Stirling's series carries the table on, at a fraction of the cost of lgamma.
            x = pseudo[level, prior] + count
            value = (x - 0.5) * math.log(x) - x + 1 / (12 * x) + _LOG_ROOT_TAU
        value -= log_gamma[level, 0, prior]
        sums[extra, prior] += sign * value


@njit(cache=True)  # type: ignore[untyped-decorator]
def _evidence(
    bits: NDArray[np.uint64],
    starts: Indices,
    child: int,
    parents: Indices,
    extras: Indices,
    pseudo: Floats,
    log_gamma: Floats,
) -> Floats:
    levels, words, priors = starts[child + 1] - starts[child], bits.shape[1], pseudo.shape[1]
    scores = np.empty(len(extras))
    configurations = 1
    for parent in parents:
        configurations *= max(1, starts[parent + 1] - starts[parent])
    if configurations > _MOST_CONFIGURATIONS:
        scores[:] = -np.inf
        return scores
    sums = np.zeros((len(extras), priors))
    cells = np.empty((levels, words), np.uint64)
    sizes, left = np.empty(levels, np.int64), np.empty(levels, np.int64)
    for configuration in range(configurations):
        occupied = 0
        for level in range(levels):
            for word in range(words):
                cells[level, word] = bits[starts[child] + level, word]
            rest = configuration
            for parent in parents:
                radix = starts[parent + 1] - starts[parent]
                if radix:
                    row = starts[parent] + rest % radix
                    rest //= radix
                    for word in range(words):
                        cells[level, word] &= bits[row, word]
            count = 0
            for word in range(words):
                count += _popcount(cells[level, word])
            sizes[level] = count
            occupied += count
        if not occupied:
            continue
        for index in range(len(extras)):
            first, end = starts[extras[index]], starts[extras[index] + (extras[index] != child)]
            for level in range(levels):
                left[level] = sizes[level]
            # The last state of the extra column takes whatever rows the others leave.
            for row in range(first, max(end, first + 1)):
                total = 0
                for level in range(levels):
                    count = left[level]
                    if count and row < end - 1:
                        count = 0
                        for word in range(words):
                            count += _popcount(cells[level, word] & bits[row, word])
                    if count:
                        left[level] -= count
                        total += count
                        _add_cell(sums, index, level, count, 1.0, pseudo, log_gamma)
                if total:
                    _add_cell(sums, index, levels, total, -1.0, pseudo, log_gamma)
    for index in range(len(extras)):
        peak, mass = -np.inf, 0.0
        for prior in range(priors):
            peak = max(peak, sums[index, prior])
        for prior in range(priors):
            mass += math.exp(sums[index, prior] - peak)
        scores[index] = peak + math.log(mass / priors)
    return scores
