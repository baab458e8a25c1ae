"""The evidence for a categorical column given categorical parents, counted on bitsets.

Each configuration of the parents draws the child's distribution from a Dirichlet prior. The score averages over
priors: loose ones suit all-or-nothing rules, and tighter ones around the child's overall shares suit faint effects.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from causaldisc.runtime.arrays import Counts, Floats, Indices
from causaldisc.runtime.compiled import kernel
from causaldisc.tabular.encoding import PackedRows
from causaldisc.tabular.mixed import Column

# The total pseudo-counts of the priors, around equal shares and around the child's overall shares.
_AROUND_UNIFORM = np.array([0.25, 1.0, 4.0])
_AROUND_SHARES = np.array([1.0, 4.0, 16.0])
_PRIORS = len(_AROUND_UNIFORM) + len(_AROUND_SHARES)
_TABULATED = 256  # counts below this have their log gamma looked up; from here Stirling's series is exact enough
_EVERY_ROW = np.uint64(2**64 - 1)
_LOG_ROOT_TAU = math.log(math.tau) / 2
_MOST_CONFIGURATIONS = 256  # of the parents; each costs a pass over the rows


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
        """(n_extras,) the score of categorical `parents` plus each extra. A numeric extra or the child adds nothing."""
        if math.prod(self._columns[parent].levels for parent in parents.tolist()) > _MOST_CONFIGURATIONS:
            return np.full(len(extras), -np.inf)
        if child not in self._priors:
            self._priors[child] = self._prior(self._columns[child])
        return np.asarray(_evidence(self._bits, self._starts, child, parents, extras, *self._priors[child]))

    @staticmethod
    def _prior(column: Column) -> tuple[Floats, Floats]:
        """Pseudo-counts (n_levels + 1, n_priors), totals last, and their log gamma after adding each small count."""
        shares = np.bincount(column.values.astype(np.intp), minlength=column.levels) / len(column.values)
        uniform = np.full(column.levels, 1 / column.levels)
        pseudo = np.hstack([np.outer(uniform, _AROUND_UNIFORM), np.outer(shares, _AROUND_SHARES)])
        pseudo = np.vstack([pseudo, pseudo.sum(axis=0)])
        return pseudo, gammaln(pseudo[:, None] + np.arange(_TABULATED)[:, None])


@kernel
def _popcount(word: np.uint64) -> int:
    """The number of bits set. The compiler knows this idiom, and uses the processor's own instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56)))


@kernel
def _overlap(ones: PackedRows, one: int, others: PackedRows, other: int) -> int:
    """The number of rows in both `ones[one]` and `others[other]`."""
    count = 0
    for word in range(ones.shape[1]):
        count += _popcount(ones[one, word] & others[other, word])
    return count


@kernel
def _intersect(masks: PackedRows, result: int, mask: int, bits: PackedRows, row: int) -> None:
    for word in range(bits.shape[1]):
        masks[result, word] = masks[mask, word] & bits[row, word]


@kernel
def _add_counts(sums: Floats, counts: Counts, owners: Indices, size: int, pseudo: Floats, log_gamma: Floats) -> None:
    """Add each row of `counts` (a count for each level of the child, then their total) to the sums of its owner."""
    total = counts.shape[1] - 1
    for row in range(size):
        owner = owners[row]
        for level in range(total + 1):
            count, sign = counts[row, level], -1.0 if level == total else 1.0
            if count >= _TABULATED:
                # Stirling's series carries the table on, with one logarithm for all the priors.
                log, inverse = math.log(count), 1 / count
                base = (count - 0.5) * log - count + inverse / 12 + _LOG_ROOT_TAU
                for prior in range(_PRIORS):
                    shift = pseudo[level, prior]
                    step = shift * (shift - 1) * inverse / 12
                    value = base + shift * log + step * (6 + inverse * (1 - 2 * shift + 12 * step))
                    sums[owner, prior] += sign * (value - log_gamma[level, 0, prior])
            elif count:
                for prior in range(_PRIORS):
                    sums[owner, prior] += sign * (log_gamma[level, count, prior] - log_gamma[level, 0, prior])


@kernel
def _evidence(
    bits: PackedRows, starts: Indices, child: int, parents: Indices, extras: Indices, pseudo: Floats, log_gamma: Floats
) -> Floats:
    """The log marginal likelihood with each extra. Row `starts[column] + code` of `bits` marks that code."""
    levels, depth, states = starts[child + 1] - starts[child], len(parents), 0
    for extra in extras:
        states += max(1, starts[extra + 1] - starts[extra])
    counts, owners = np.empty((states, levels + 1), np.int64), np.empty(states, np.int64)
    sums = np.zeros((len(extras), _PRIORS))
    # Mask k holds the rows that agree with the first k parents; the masks after those split the last by the child.
    masks, sizes = np.empty((depth + 1 + levels, bits.shape[1]), np.uint64), np.empty(levels, np.int64)
    for word in range(bits.shape[1]):
        masks[0, word] = _EVERY_ROW
    codes, fixed = np.zeros(depth + 1, np.int64), 0
    while fixed >= 0:
        if fixed < depth:
            row = starts[parents[fixed]] + codes[fixed]
            codes[fixed] += 1
            if row == starts[parents[fixed] + 1]:
                codes[fixed] = 0
                fixed -= 1
            elif _overlap(masks, fixed, bits, row):
                _intersect(masks, fixed + 1, fixed, bits, row)
                fixed += 1
            continue
        for level in range(levels):
            sizes[level] = _overlap(masks, depth, bits, starts[child] + level)
            _intersect(masks, depth + 1 + level, depth, bits, starts[child] + level)
        size = 0
        for index in range(len(extras)):
            extra = extras[index]
            counted = 0 if extra == child else max(0, starts[extra + 1] - starts[extra] - 1)
            for state in range(counted + 1):
                owners[size + state] = index
                counts[size + state, levels] = 0
            for level in range(levels):
                left = sizes[level]
                for state in range(counted + 1):
                    # The last state takes whatever rows the others leave.
                    count = left
                    if left and state < counted:
                        count = _overlap(masks, depth + 1 + level, bits, starts[extra] + state)
                    left -= count
                    counts[size + state, level] = count
                    counts[size + state, levels] += count
            size += counted + 1
        _add_counts(sums, counts, owners, size, pseudo, log_gamma)
        fixed -= 1
    scores: Floats = _log_mean_exp(sums)
    return scores


@kernel
def _log_mean_exp(sums: Floats) -> Floats:
    result = np.empty(len(sums))
    for row in range(len(sums)):
        peak, mass = -np.inf, 0.0
        for prior in range(_PRIORS):
            peak = max(peak, sums[row, prior])
        for prior in range(_PRIORS):
            mass += math.exp(sums[row, prior] - peak)
        result[row] = peak + math.log(mass / _PRIORS)
    return result
