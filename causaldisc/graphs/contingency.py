"""The evidence for a category given categorical parents, counted on bitsets, or row by row where the table is large.

Each configuration of the parents draws the child's distribution from a Dirichlet prior. The score averages over
priors: loose ones suit all-or-nothing rules, and tighter ones around the child's overall shares suit faint effects.
"""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from causaldisc.graphs.categories import Categories, tally
from causaldisc.runtime.arrays import Codes, Counts, Floats, Indices
from causaldisc.runtime.compiled import allocating_kernel, kernel, trailing_zeros
from causaldisc.runtime.engine import Engine
from causaldisc.tabular.encoding import PackedRows

# The total pseudo-counts of the priors, around equal shares and around the child's overall shares.
_AROUND_UNIFORM = np.array([0.25, 1.0, 4.0])
_AROUND_SHARES = np.array([1.0, 4.0, 16.0])
_PRIORS = len(_AROUND_UNIFORM) + len(_AROUND_SHARES)
_TABULATED = 256  # counts below this have their log gamma looked up; from here Stirling's series is exact enough
_EVERY_ROW = np.uint64(2**64 - 1)
_LOG_ROOT_TAU = math.log(math.tau) / 2
_MOST_CONFIGURATIONS = 256  # of the parents; each costs a pass over the rows
# From this many cells of the parents and the child, one visit to each row is quicker than a pass over bits for each.
_CELLS_BY_ROW = 96
_WORDS_A_THREAD = 200_000  # of bits; a thread's share of a scan must outweigh waking it


class TableScore:
    """Log marginal likelihoods of contingency tables. An `engine` shares out long scans among its threads."""

    def __init__(self, categories: Categories, engine: Engine | None = None) -> None:
        self._codes, self._radices, self._engine = categories.codes, categories.levels, engine
        self._levels: list[int] = categories.levels.tolist()
        # State `starts[column] + code` has its row of `bits` and its number of rows in `sizes` at `places[state]`.
        # No column's last state is ever counted, so these lie apart, and a scan reads its memory straight through.
        self._starts = np.cumsum([0, *self._levels])
        is_last = np.isin(np.arange(self._starts[-1]) + 1, self._starts)
        self._places = np.argsort(np.argsort(is_last, kind="stable"))
        rows = self._codes.shape[1]
        packed = np.zeros((self._starts[-1], -(-rows // 512) * 64), np.uint8)
        for start, levels, codes in zip(self._starts.tolist(), self._levels, self._codes, strict=False):
            for code, place in enumerate(self._places[start : start + levels]):
                packed[place, : -(-rows // 8)] = np.packbits(codes == code, bitorder="little")
        self._bits = packed.view(np.uint64)
        self._sizes = np.bitwise_count(self._bits).sum(axis=1, dtype=np.int64)
        self._priors: dict[int, tuple[Floats, Floats]] = {}

    def can_count(self, parents: Iterable[int]) -> bool:
        """Whether these categorical parents have few enough configurations for a table."""
        return self._configurations(parents) <= _MOST_CONFIGURATIONS

    def extended(self, child: int, parents: Indices, extras: Indices) -> Floats:
        """(n_extras,) the score of categorical `parents` plus each extra. A numeric extra or the child adds nothing."""
        configurations = self._configurations(parents.tolist())
        if configurations > _MOST_CONFIGURATIONS:
            return np.full(len(extras), -np.inf)
        if child not in self._priors:
            self._priors[child] = _prior(self._sizes[self._places[self._starts[child] : self._starts[child + 1]]])
        cells = configurations * self._levels[child]
        count = partial(
            _by_bits, self._sizes, self._bits, self._places, self._starts, child, parents, *self._priors[child]
        )
        if cells >= _CELLS_BY_ROW:
            count = partial(_by_rows, self._codes, self._radices, *count.args)
        shares = len(extras) * min(cells, _CELLS_BY_ROW) * self._bits.shape[1] // _WORDS_A_THREAD
        if shares < 2 or self._engine is None or (shares := min(shares, len(extras), self._engine.threads)) < 2:
            return count(extras)
        return np.concatenate(self._engine.map_local(count, np.array_split(extras, shares)))

    def _configurations(self, parents: Iterable[int]) -> int:
        return math.prod(map(self._levels.__getitem__, parents))


@allocating_kernel
def _prior(sizes: Counts) -> tuple[Floats, Floats]:
    """What gives log Gamma(a + count) - log Gamma(a), for the pseudo-count a of each level and then for their total.

    sizes: (n_levels,) the rows at each of the child's levels.
    Gives (n_levels + 1, 5, n_priors) the factors of log(count) and of its first three inverse powers in Stirling's
    series, then log Gamma(a); and (n_levels + 1, _TABULATED, n_priors) the values themselves for small counts.
    """
    levels, n_uniform = len(sizes), len(_AROUND_UNIFORM)
    series, rising = np.empty((levels + 1, 5, _PRIORS)), np.zeros((levels + 1, _TABULATED, _PRIORS))
    for level in range(levels + 1):
        uniform, share = (1 / levels, sizes[level] / sizes.sum()) if level < levels else (1.0, 1.0)
        for prior in range(_PRIORS):
            a = uniform * _AROUND_UNIFORM[prior] if prior < n_uniform else share * _AROUND_SHARES[prior - n_uniform]
            pairs = a * (a - 1)
            for place, factor in enumerate((a, pairs / 2, pairs * (1 - 2 * a) / 12, pairs**2 / 12, math.lgamma(a))):
                series[level, place, prior] = factor
            for count in range(1, _TABULATED):
                rising[level, count, prior] = rising[level, count - 1, prior] + math.log(a + (count - 1))
    return series, rising


@kernel
def _popcount(word: np.uint64) -> int:
    """The number of bits set. The compiler knows this idiom, and uses the processor's own instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56)))


@kernel
def _intersect(masks: PackedRows, result: int, mask: int, bits: PackedRows, row: int) -> int:
    """Set `masks[result]` to the rows in both `masks[mask]` and `bits[row]`, and give their number."""
    count = 0
    for word in range(bits.shape[1]):
        masks[result, word] = both = masks[mask, word] & bits[row, word]
        count += _popcount(both)
    return count


@kernel
def _add_counts(sums: Floats, counts: Counts, owners: Indices, series: Floats, rising: Floats) -> None:
    """Add each row of `counts` (a count for each level of the child, then their total) to the sums of its owner."""
    total = counts.shape[1] - 1
    for row in range(len(owners)):
        owner = np.uint64(owners[row])  # unsigned, which spares a check of each index
        for level in range(total + 1):
            count, sign = counts[row, level], -1.0 if level == total else 1.0
            if count >= _TABULATED:
                # Stirling's series carries the table on, with one logarithm for all the priors.
                log, inverse = math.log(count), 1 / count
                base = (count - 0.5) * log - count + inverse * (1 / 12) + _LOG_ROOT_TAU
                for prior in range(_PRIORS):
                    terms = series[level, 2, prior] + inverse * series[level, 3, prior]
                    terms = series[level, 0, prior] * log + inverse * (series[level, 1, prior] + inverse * terms)
                    sums[owner, prior] += sign * (base + terms - series[level, 4, prior])
            elif count:
                for prior in range(_PRIORS):
                    sums[owner, prior] += sign * rising[level, np.uint64(count), prior]


@allocating_kernel
def _counted_states(places: Indices, starts: Indices, child: int, extras: Indices) -> tuple[Indices, Indices]:
    """The rows of bits for each extra's states but its last, and the position in `extras` of each of these states.

    The positions go on with one more for each extra, which stands for its last state.
    """
    size = 0
    for extra in extras:
        size += 0 if extra == child else max(0, starts[extra + 1] - starts[extra] - 1)
    states, owners, size = np.empty(size, np.int64), np.empty(size + len(extras), np.int64), 0
    for index in range(len(extras)):
        owners[len(states) + index] = index
        if extras[index] != child:
            for state in range(starts[extras[index]], starts[extras[index] + 1] - 1):
                states[size], owners[size] = places[state], index
                size += 1
    return states, owners


@kernel
def _cross(
    counts: Counts, masks: PackedRows, sizes: Counts, bits: PackedRows, totals: Counts, states: Indices, owners: Indices
) -> None:
    """Fill `counts`, (n_owners, n_masks + 1), with the rows that each state shares with each mask, and their total.

    sizes: (n_masks,) the rows of each mask. A last state takes whatever rows the others of its owner leave.
    totals: the rows that each row of `bits` marks, if the masks cover the whole table; otherwise empty.
    """
    n_masks, total = len(sizes), sizes.sum()
    for last in range(len(states), len(owners)):
        counts[last, n_masks] = total
        for mask in range(n_masks):
            counts[last, mask] = sizes[mask]
    for row in range(len(states)):
        state, last, total = states[row], len(states) + owners[row], 0
        for mask in range(n_masks):
            count = 0
            if len(totals) and mask == n_masks - 1:
                count = totals[state] - total
            elif counts[last, mask]:
                for word in range(bits.shape[1]):
                    count += _popcount(masks[mask, word] & bits[state, word])
            counts[row, mask] = count
            counts[last, mask] -= count
            total += count
        counts[row, n_masks] = total
        counts[last, n_masks] -= total


@allocating_kernel
def _by_bits(
    sizes: Counts,
    bits: PackedRows,
    places: Indices,
    starts: Indices,
    child: int,
    parents: Indices,
    series: Floats,
    rising: Floats,
    extras: Indices,
) -> Floats:
    """(n_extras,) the log marginal likelihood with each extra, by a pass over its bits for each cell."""
    levels, depth = starts[child + 1] - starts[child], len(parents)
    states, owners = _counted_states(places, starts, child, extras)
    counts = np.empty((len(owners), levels + 1), np.int64)
    sums = np.zeros((len(extras), _PRIORS))
    # Mask k holds the rows that agree with the first k parents; the masks after those split the last by the child.
    masks, cell = np.empty((depth + 1 + levels, bits.shape[1]), np.uint64), np.empty(levels, np.int64)
    for word in range(bits.shape[1]):
        masks[0, word] = _EVERY_ROW
    codes, fixed = np.zeros(depth + 1, np.int64), 0
    while fixed >= 0:
        if fixed < depth:
            state = starts[parents[fixed]] + codes[fixed]
            codes[fixed] += 1
            if state == starts[parents[fixed] + 1]:
                codes[fixed] = 0
                fixed -= 1
            elif _intersect(masks, fixed + 1, fixed, bits, places[state]):
                fixed += 1
            continue
        for level in range(levels):
            cell[level] = _intersect(masks, depth + 1 + level, depth, bits, places[starts[child] + level])
        _cross(counts, masks[depth + 1 :], cell, bits, sizes[:0] if depth else sizes, states, owners)
        _add_counts(sums, counts, owners, series, rising)
        fixed -= 1
    scores: Floats = _log_mean_exp(sums)
    return scores


@allocating_kernel
def _by_rows(
    codes: Codes,
    radices: Counts,
    sizes: Counts,
    bits: PackedRows,
    places: Indices,
    starts: Indices,
    child: int,
    parents: Indices,
    series: Floats,
    rising: Floats,
    extras: Indices,
) -> Floats:
    """As `_by_bits`, by a visit to each row in which the extra does not have its commonest state."""
    cells, family = tally(codes, radices, child, parents)
    size, levels = family.shape
    for row in range(len(cells)):
        cells[row] = cells[row] * np.uint16(levels + 1) + codes[child, row]  # its place in the flattened counts
    counts, rest = np.empty((size, levels + 1), np.int64), np.empty((size, levels + 1), np.int64)
    flat, owners, sums = counts.reshape(-1), np.zeros(size, np.int64), np.zeros((len(extras), _PRIORS))
    for index in range(len(extras)):
        first, end = starts[extras[index]], starts[extras[index] + (extras[index] != child)]
        commonest = first
        for state in range(first, end):
            commonest = state if sizes[places[state]] > sizes[places[commonest]] else commonest
        for cell in range(size):
            owners[cell], rest[cell, levels] = index, 0
            for level in range(levels):
                rest[cell, level] = family[cell, level]
                rest[cell, levels] += family[cell, level]
        for state in range(first, end):
            if state == commonest:
                continue
            flat.fill(0)
            for position in range(bits.shape[1]):
                word = bits[places[state], position]
                while word:
                    flat[cells[np.uint64(64 * position) + np.uint64(trailing_zeros(word))]] += 1
                    word &= word - np.uint64(1)
            for cell in range(size):
                for level in range(levels):
                    counts[cell, levels] += counts[cell, level]
                    rest[cell, level] -= counts[cell, level]
                rest[cell, levels] -= counts[cell, levels]
            _add_counts(sums, counts, owners, series, rising)
        _add_counts(sums, rest, owners, series, rising)
    scores: Floats = _log_mean_exp(sums)
    return scores


@allocating_kernel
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
