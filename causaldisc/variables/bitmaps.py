"""Which terms hold for which rows, as a sparse matrix of rows by cells whose values are sets of bits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from causaldisc.data.events import grouping
from causaldisc.runtime.arrays import Bits, Floats, Indices, Mask
from causaldisc.runtime.caching import cached
from causaldisc.runtime.compiled import kernel, trailing_zeros, typed
from causaldisc.stats.targets import Columns


@cache
def _continuing(n_bits: int, run: int) -> int:
    """The bits that are not the first of their run."""
    return sum(1 << bit for bit in range(n_bits) if bit % run)


_MANY_RUNS = 300  # from which NumPy adds one bit of all runs faster than it goes along each run


@kernel
def _add_changes(
    starts: Indices,
    cells: Indices,
    masks: Bits,
    rows: Indices,
    weights: Floats,
    n_bits: int,
    continuing: int,
    flat: Floats,
) -> None:
    """See `TermBitmap.add_changes`. The loop over the channels, three at most, is unrolled.

    flat: (n_cells * n_bits * n_channels,)
    """
    channels = weights.shape[1]
    for k in range(len(rows)):
        first, second, third = weights[k, 0], weights[k, min(1, channels - 1)], weights[k, channels - 1]
        for entry in range(np.uint32(starts[rows[k]]), np.uint32(starts[rows[k] + 1])):
            mask, base = masks[entry], cells[entry] * n_bits
            changes = mask ^ (mask << 1 & continuing)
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
def _copy_rows(
    firsts: Indices, cells: Indices, masks: Bits, new_starts: Indices, new_cells: Indices, new_masks: Bits
) -> None:
    """Fills a bitmap's cells and masks from another's, in which its rows' entries begin at `firsts`."""
    for k in range(len(firsts)):
        shift = firsts[k] - new_starts[k]
        for entry in range(new_starts[k], new_starts[k + 1]):
            new_cells[entry], new_masks[entry] = cells[entry + shift], masks[entry + shift]


@kernel
def _transpose(starts: Indices, cells: Indices, masks: Bits, cursors: Indices, rows: Indices, new_masks: Bits) -> None:
    """Fills `rows` and `new_masks` with the entries in order of cell, by a counting sort.

    cursors: (n_cells + 2,) at first 0. `cursors[cell + 1]` moves from the cell's start to its end.
    """
    for cell in cells:
        cursors[np.uint32(cell + 2)] += 1
    for cell in range(2, len(cursors)):
        cursors[cell] += cursors[cell - 1]
    for row in range(len(starts) - 1):
        for entry in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            after = np.uint32(cells[entry] + 1)
            place = np.uint64(cursors[after])
            rows[place], new_masks[place], cursors[after] = row, masks[entry], place + np.uint64(1)


@dataclass(frozen=True)
class Shape:
    """How many of each an aggregation has."""

    cells: int
    thresholds: int
    windows: int

    @property
    def bits(self) -> int:
        return self.thresholds * self.windows

    @property
    def run(self) -> int:
        """The length of a run: consecutive bits that mostly agree, as the windows of one threshold do."""
        return self.windows if self.windows > 1 else self.thresholds

    def zeros(self, channels: int) -> Floats:
        return np.zeros((self.cells, self.bits, channels))

    def summed(self, changes: Floats) -> Floats:
        """Turns the differences of `TermBitmap.add_changes` into each term's sums, in place."""
        runs = changes.reshape(-1, self.run, changes.shape[2])
        if len(runs) < _MANY_RUNS:
            np.cumsum(runs, axis=1, out=runs)
        else:
            for k in range(1, self.run):
                runs[:, k] += runs[:, k - 1]
        return changes


@dataclass(frozen=True)
class TermBitmap:
    """A row has one entry for each cell in which it has events. In any other cell, no term holds for it."""

    starts: Indices  # (n_rows + 1,) where each row's entries begin
    cells: Indices  # (n_entries,)
    masks: Bits  # (n_entries,) bit `threshold * n_windows + window` is set where that term holds

    @property
    def n_rows(self) -> int:
        return len(self.starts) - 1

    @staticmethod
    def joined(parts: Sequence["TermBitmap"]) -> "TermBitmap":
        """The rows of all parts, one after another."""
        offsets = np.cumsum([0, *(len(part.cells) for part in parts)])
        shifted = (part.starts[1:] + np.int32(offset) for part, offset in zip(parts, offsets, strict=False))
        starts = np.concatenate([np.zeros(1, np.int32), *shifted])
        return TermBitmap(
            starts,
            np.concatenate([np.empty(0, np.int32), *(part.cells for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.masks for part in parts)]),
        )

    def take(self, rows: Indices) -> "TermBitmap":
        firsts, starts = self.starts.take(rows), np.zeros(len(rows) + 1, np.int32)
        np.cumsum(self.starts[1:].take(rows) - firsts, out=starts[1:])
        taken = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int64)
        _copy_rows(firsts, self.cells, self.masks, *taken)
        return TermBitmap(*taken)

    def rows_with(self, is_wanted: Mask) -> Indices:
        """The rows that have an entry of any wanted cell. is_wanted: (n_cells,)."""
        starts, rows, _ = self.by_cell
        has_any = np.zeros(self.n_rows, bool)
        for cell in np.flatnonzero(is_wanted[: len(starts) - 1]):
            has_any[rows[starts[cell] : starts[cell + 1]]] = True
        return np.flatnonzero(has_any)

    def placed(self, rows: Indices, n_rows: int) -> "TermBitmap":
        """The reverse of `take`: a bitmap of `n_rows`, in which these are `rows` and the others are empty."""
        starts = np.repeat(self.starts, np.diff(rows, prepend=-1, append=n_rows))
        return TermBitmap(starts, self.cells, self.masks)

    def owners(self) -> Indices:
        """(n_entries,) each entry's row."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.starts))

    def add_changes(self, rows: Indices, weights: Floats, shape: Shape, out: Floats) -> None:
        """As `tally`, but adds to `out` only each term's difference from the bit before it in its run.

        A mask changes once or twice along a run, so that takes far fewer additions than one for each bit that is set.
        """
        given = typed(rows, np.int32), typed(weights, np.float64)
        continuing = _continuing(out.shape[1], shape.run)
        _add_changes(self.starts, self.cells, self.masks, *given, out.shape[1], continuing, out.reshape(-1, copy=False))

    def tally(self, rows: Indices, weights: Floats, shape: Shape) -> Floats:
        """(n_cells, n_bits, n_channels) for each term, the total weight of those of the rows for which it holds.

        weights: (len(rows), n_channels), with at most three channels.
        """
        changes = shape.zeros(weights.shape[1])
        self.add_changes(rows, weights, shape, changes)
        return shape.summed(changes)

    @cached
    def _patterns(self) -> tuple[Columns, "TermBitmap"] | None:
        """The rows of each distinct entry, and a bitmap with one row for each. None if entries seldom repeat."""
        masks, n_cells = np.unique(self.masks), int(self.cells.max(initial=0)) + 1
        if n_cells * len(masks) > len(self.cells):
            return None
        starts, order = grouping(
            self.cells * len(masks) + np.searchsorted(masks, self.masks), None, n_cells * len(masks)
        )
        used, owners = np.flatnonzero(np.diff(starts)), self.owners()
        rows = Columns(np.append(starts[used], starts[-1]).astype(np.int64), owners if order is None else owners[order])
        each = np.arange(len(used) + 1, dtype=np.int32)
        return rows, TermBitmap(each, (used // len(masks)).astype(np.int32), masks[used % len(masks)])

    def tally_often(self, weights: Floats, shape: Shape) -> Floats:
        """`tally` of all rows, for a bitmap that is asked again and again: equal entries are summed first."""
        if self._patterns is None:
            return self.tally(np.arange(self.n_rows), weights, shape)
        rows, distinct = self._patterns
        return distinct.tally(distinct.starts[:-1], rows.sums(weights), shape)

    def tally_of(self, cells: Indices, rows: Indices, weights: Floats, shape: Shape) -> Floats:
        """`tally(rows, weights, shape)[cells]`, without a table of all cells where that would outgrow the bitmap."""
        if shape.cells * shape.bits <= len(self.cells):
            return self.tally(rows, weights, shape)[cells]
        numbers = np.full(shape.cells, len(cells), np.int32)  # all other cells become one
        numbers[cells] = np.arange(len(cells))
        fewer = TermBitmap(self.starts, numbers[self.cells], self.masks)
        return fewer.tally(rows, weights, replace(shape, cells=len(cells) + 1))[:-1]

    @cached
    def by_cell(self) -> tuple[Indices, Indices, Bits]:
        """The entries in order of cell: (n_cells + 1,) where each cell's begin, then their rows, and their masks."""
        cursors = np.zeros(int(self.cells.max(initial=0)) + 3, np.int64)
        rows, masks = np.empty_like(self.cells), np.empty_like(self.masks)
        _transpose(self.starts, self.cells, self.masks, cursors, rows, masks)
        return cursors[:-1], rows, masks

    def of_cell(self, cell: int) -> tuple[Indices, Bits]:
        """The rows that have an event of a cell, in order, and which of its terms hold in each."""
        starts, rows, masks = self.by_cell
        entries = slice(starts[cell], starts[cell + 1]) if cell + 1 < len(starts) else slice(0)
        return rows[entries], masks[entries]

    def rows_of(self, cell: int, bit: int) -> Indices:
        """The rows for which a term holds, in order."""
        rows, masks = self.of_cell(cell)
        holding: Indices = rows.compress((masks & (1 << bit)) != 0)
        return holding


def common(parts: Sequence[tuple[Indices, bool]], n_rows: int) -> Indices:
    """The rows for which all terms hold. Each part is a term's rows, and whether it is negated."""
    if len(parts) == 1 and not parts[0][1]:
        return parts[0][0]
    positive = sorted((rows for rows, negated in parts if not negated), key=len)
    holding = positive[0] if positive else np.arange(n_rows, dtype=np.int32)
    for rows, negated in parts:
        if rows is not holding or negated:
            is_in = np.zeros(n_rows, bool)
            is_in[rows] = True
            holding = holding.compress(is_in.take(holding) != negated)
    return holding
