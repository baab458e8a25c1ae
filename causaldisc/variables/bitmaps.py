"""Which terms are true for which rows, without the rows × candidates matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel, trailing_zeros, typed


@kernel
def _tally(starts: Array, cells: Array, masks: Array, rows: Array, weights: Array, windows: int, out: Array) -> None:
    inner = 0
    for bit in range(out.shape[1]):
        inner |= (bit % windows != 0) << bit
    flat, channels = out.reshape(out.size), weights.shape[1]  # three at most
    for k in range(len(rows)):
        first, second, third = weights[k, 0], weights[k, min(1, channels - 1)], weights[k, channels - 1]
        for entry in range(np.uint32(starts[rows[k]]), np.uint32(starts[rows[k] + 1])):
            mask, base = masks[entry], cells[entry] * out.shape[1]
            changes = mask ^ (mask << 1 & inner)
            while changes:
                bit = trailing_zeros(changes)
                changes &= changes - 1
                sign, at = np.float64(2 * (mask >> bit & 1) - 1), np.uint64((base + bit) * channels)
                flat[at] += sign * first
                if channels > 1:
                    flat[at + np.uint64(1)] += sign * second
                if channels > 2:
                    flat[at + np.uint64(2)] += sign * third


@kernel
def _taken(starts: Array, cells: Array, masks: Array, rows: Array) -> tuple[Array, Array, Array]:
    firsts = np.zeros(len(rows) + 1, np.int32)
    for k in range(len(rows)):
        firsts[k + 1] = firsts[k] + starts[rows[k] + 1] - starts[rows[k]]
    own_cells, own_masks = np.empty(firsts[-1], np.int32), np.empty(firsts[-1], np.int64)
    for k in range(len(rows)):
        shift = starts[rows[k]] - firsts[k]
        for place in range(firsts[k], firsts[k + 1]):
            own_cells[place], own_masks[place] = cells[place + shift], masks[place + shift]
    return firsts, own_cells, own_masks


@kernel
def _transposed(starts: Array, cells: Array, masks: Array, count: int) -> tuple[Array, Array, Array]:
    """The entries by cell: where each cell's begin, their rows, and their masks."""
    firsts = np.zeros(count + 2, np.int64)
    for cell in cells:
        firsts[cell + 2] += 1
    for cell in range(count):
        firsts[cell + 2] += firsts[cell + 1]
    rows, moved = np.empty(len(cells), np.int32), np.empty(len(cells), np.int64)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            place = firsts[cells[entry] + 1]
            rows[place], moved[place] = row, masks[entry]
            firsts[cells[entry] + 1] += 1
    return firsts[:-1], rows, moved


@dataclass(frozen=True)
class Shape:
    cells: int
    thresholds: int
    windows: int

    @property
    def bits(self) -> int:
        return self.thresholds * self.windows

    @property
    def run(self) -> int:
        """How many neighbouring bits are nested terms, which mostly agree."""
        return self.windows if self.windows > 1 else self.thresholds

    def zeros(self, channels: int) -> Array:
        return np.zeros((self.cells, self.bits, channels))

    def summed(self, changes: Array) -> Array:
        """(cells, bits, channels): the sums for each term, from their changes between one window and the next."""
        runs = changes.reshape(-1, self.run, changes.shape[2])
        for k in range(1, self.run):
            runs[:, k] += runs[:, k - 1]
        return changes


@dataclass(frozen=True)
class TermBitmap:
    """For each row, the cells that it has events in, and a mask of the terms that hold there."""

    starts: Array  # (rows + 1,)
    cells: Array
    masks: Array
    results: Array | None = None  # (entries, windows) the aggregates themselves, where asked for

    @staticmethod
    def joined(parts: Sequence["TermBitmap"]) -> "TermBitmap":
        offsets = np.cumsum([0, *(len(part.cells) for part in parts)])
        shifted = (part.starts[1:] + np.int32(offset) for part, offset in zip(parts, offsets, strict=False))
        starts = np.concatenate([np.zeros(1, np.int32), *shifted])
        results = [part.results for part in parts if part.results is not None]
        return TermBitmap(
            starts,
            np.concatenate([np.empty(0, np.int32), *(part.cells for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.masks for part in parts)]),
            np.concatenate(results) if results else None,
        )

    def take(self, rows: Array) -> "TermBitmap":
        return TermBitmap(*_taken(self.starts, self.cells, self.masks, typed(rows, np.int32)))

    def rows_with(self, is_wanted: Array) -> Array:
        """The rows that have an entry of any wanted cell."""
        starts, rows, _ = self._by_cell
        has_any = np.zeros(len(self.starts) - 1, bool)
        for cell in np.flatnonzero(is_wanted[: len(starts) - 1]):
            has_any[rows[starts[cell] : starts[cell + 1]]] = True
        return np.flatnonzero(has_any)

    def placed(self, rows: Array, count: int) -> "TermBitmap":
        """As these `rows` among `count`, the rest of which have no entries."""
        starts = np.repeat(self.starts, np.diff(rows, prepend=-1, append=count))
        return TermBitmap(starts, self.cells, self.masks)

    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))

    def add_changes(self, rows: Array, weights: Array, shape: Shape, out: Array) -> None:
        """Adds the rows' `weights` (rows, channels) where a term differs from that of the next shorter window."""
        given = typed(rows, np.int32), typed(weights, np.float64)
        _tally(self.starts, self.cells, self.masks, *given, shape.run, out)

    def tally(self, rows: Array, weights: Array, shape: Shape) -> Array:
        """(cells, bits, channels): for each term, the sum of the weights of those of the rows that it is true for."""
        changes = shape.zeros(weights.shape[1])
        self.add_changes(rows, weights, shape, changes)
        return shape.summed(changes)

    @cached_property
    def _by_cell(self) -> tuple[Array, Array, Array]:
        return _transposed(self.starts, self.cells, self.masks, int(self.cells.max(initial=0)) + 1)

    def rows_of(self, cell: int, bit: int) -> Array:
        """The rows that a term is true for, in order."""
        starts, rows, masks = self._by_cell
        if cell + 1 >= len(starts):
            return rows[:0]
        own = slice(starts[cell], starts[cell + 1])
        found: Array = rows[own][(masks[own] & (1 << bit)) != 0]
        return found


def common(parts: Sequence[tuple[Array, bool]], count: int) -> Array:
    """The rows for which all terms hold. Each part is a term's rows, and whether it is negated."""
    if len(parts) == 1 and not parts[0][1]:
        return parts[0][0]
    plain = sorted((rows for rows, negated in parts if not negated), key=len)
    found = plain[0] if plain else np.arange(count, dtype=np.int32)
    for rows, negated in parts:
        if rows is not found or negated:
            is_in = np.zeros(count, bool)
            is_in[rows] = True
            found = found[is_in[found] != negated]
    return found
