"""Series: the numbers of one instance in one cell, in order of time. A window is a range of a series."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causaldisc.runtime.arrays import Codes, Floats, Indices
from causaldisc.runtime.compiled import kernel

_GROUP_VALUES = 130_000  # in the series that are made together, so that they stay in the processor's cache
_CHUNK_RANGES = 130_000  # the same for their windows


class Ranges(NamedTuple):
    """The windows of some rows. A row has one entry for each cell that has a number in its longest window."""

    first_row: int
    starts: Indices  # (n_rows + 1,) where each row's entries begin
    cells: Indices  # (n_entries,)
    bounds: Indices  # (n_entries, n_windows + 1) window w holds `values[bounds[entry, w + 1] : bounds[entry, 0]]`


@kernel
def _regroup(
    reach: Indices,
    codes: Codes,
    values: Floats,
    cell_starts: Indices,
    cell_ids: Indices,
    cursors: Indices,
    out: tuple[Indices, Indices, Indices, Indices, Floats],
) -> None:
    """A counting sort by cell of each instance's events, without those whose value is NaN.

    reach: (n_instances, 2) the range of each instance's events that is needed.
    cursors: (n_cells,) working space. It is filled with 0, and is left so.
    out: takes `owner_starts`, `starts`, `cells`, `events` and `values` of a `Series`.
    """
    owner_starts, starts, cells, events, sorted_values = out
    n_series = 0
    for owner in range(len(reach)):
        first_series = n_series
        for event in range(np.uint32(reach[owner, 0]), np.uint32(reach[owner, 1])):
            if not np.isnan(values[event]):
                code = np.uint32(codes[event])
                for k in range(np.uint32(cell_starts[code]), np.uint32(cell_starts[code + 1])):
                    cell = np.uint32(cell_ids[k])
                    if not cursors[cell]:
                        cells[n_series] = cell
                        n_series += 1
                    cursors[cell] += 1
        for series in range(first_series, n_series):
            starts[series + 1] = starts[series] + cursors[cells[series]]
            cursors[cells[series]] = starts[series]
        for event in range(np.uint32(reach[owner, 0]), np.uint32(reach[owner, 1])):
            if not np.isnan(values[event]):
                code = np.uint32(codes[event])
                for k in range(np.uint32(cell_starts[code]), np.uint32(cell_starts[code + 1])):
                    cell = np.uint32(cell_ids[k])
                    place = np.uint32(cursors[cell])
                    events[place], sorted_values[place] = event, values[event]
                    cursors[cell] += 1
        for series in range(first_series, n_series):
            cursors[cells[series]] = 0
        owner_starts[owner + 1] = n_series


@kernel
def _find_ranges(
    edges: Indices,
    owners: Indices,
    series: tuple[Indices, Indices, Indices, Indices],
    ends: Indices,
    out: tuple[Indices, Indices, Indices],
) -> None:
    """Turns windows among an instance's events into windows in each of its series.

    edges: (n_rows, n_windows + 1) as in kernels.py. owners: (n_rows,) each row's place in `owner_starts`.
    series: `owner_starts`, `starts`, `cells` and `events` of a `Series`.
    ends: (n_series,) where the windows of the last row ended. Those of the next row end near there.
    out: takes the fields of `Ranges`.
    """
    owner_starts, starts, cells, events = series
    row_starts, entry_cells, bounds = out
    n_entries, n_windows = 0, edges.shape[1] - 1
    for row in range(len(edges)):
        for k in range(owner_starts[owners[row]], owner_starts[owners[row] + 1]):
            first, end = starts[k], ends[k]
            while end < starts[k + 1] and events[np.uint32(end)] < edges[row, 0]:
                end += 1
            while end > first and events[np.uint32(end - 1)] >= edges[row, 0]:
                end -= 1
            ends[k] = end
            if end == first or events[np.uint32(end - 1)] < edges[row, n_windows]:
                continue
            entry_cells[n_entries], bounds[n_entries, 0] = cells[k], end
            for window in range(1, n_windows + 1):
                # Steps that double go back as far as the window does, and steps that halve find its edge.
                edge, step = edges[row, window], 1
                while end - step >= first and events[np.uint32(end - step)] >= edge:
                    end, step = end - step, 2 * step
                while step := step // 2:
                    if end - step >= first and events[np.uint32(end - step)] >= edge:
                        end -= step
                bounds[n_entries, window] = end
            n_entries += 1
        row_starts[row + 1] = n_entries


def _parts(sizes: Indices, most: int) -> Iterator[tuple[int, int]]:
    """Ranges of items whose sizes add up to about `most`. A larger item is not split."""
    ends = np.cumsum(sizes, dtype=np.int64)
    cuts = np.searchsorted(ends, np.arange(most, ends[-1] if len(ends) else 0, most)) + 1
    return pairwise(np.unique([0, *cuts, len(sizes)]).tolist())


@dataclass(frozen=True)
class Series:
    """The series of the instances that some consecutive rows belong to."""

    first_row: int
    edges: Indices  # (n_rows, n_windows + 1) the rows' windows, as in kernels.py
    owners: Indices  # (n_rows,) each row's instance, numbered from 0
    owner_starts: Indices  # (n_instances + 1,) where each instance's series begin
    starts: Indices  # (n_series + 1,) where each series' values begin
    cells: Indices  # (n_series,)
    events: Indices  # (n_values,) the position of each value's event in its stream
    values: Floats  # (n_values,)

    def ranges(self) -> Iterator[Ranges]:
        """The rows' windows, a part at a time."""
        ends, width = self.starts[:-1].copy(), self.edges.shape[1]
        sizes = np.diff(self.owner_starts)[self.owners]
        for first, end in _parts(sizes, _CHUNK_RANGES // width):
            room = int(sizes[first:end].sum())
            out = np.zeros(end - first + 1, np.int32), np.empty(room, np.int32), np.empty((room, width), np.int32)
            series = self.owner_starts, self.starts, self.cells, self.events
            _find_ranges(self.edges[first:end], self.owners[first:end], series, ends, out)
            starts, cells, bounds = out
            yield Ranges(self.first_row + first, starts, cells[: starts[-1]], bounds[: starts[-1]])


def each_series(
    instances: Indices,
    edges: Indices,
    codes: Codes,
    values: Floats,
    cell_starts: Indices,
    cell_ids: Indices,
    n_cells: int,
) -> Iterator[Series]:
    """The series that rows look at, for a few instances at a time. The arguments are as in kernels.py.

    instances: (n_rows,) rising.
    values: (n_events,)
    """
    first_rows = np.append(np.flatnonzero(np.diff(instances, prepend=-1)), len(instances))
    reach = np.column_stack(
        [np.minimum.reduceat(edges[:, -1], first_rows[:-1]), np.maximum.reduceat(edges[:, 0], first_rows[:-1])]
    )
    sizes = np.maximum(reach[:, 1] - reach[:, 0], 0).astype(np.int64) * int(np.diff(cell_starts).max(initial=1))
    cursors = np.zeros(n_cells, np.int32)
    for first, end in _parts(sizes, _GROUP_VALUES):
        room, most_series = int(sizes[first:end].sum()), int(np.minimum(sizes[first:end], n_cells).sum())
        owner_starts, starts = np.zeros(end - first + 1, np.int32), np.zeros(most_series + 1, np.int32)
        cells, events, numbers = np.empty(most_series, np.int32), np.empty(room, np.int32), np.empty(room)
        _regroup(
            reach[first:end],
            codes,
            values,
            cell_starts,
            cell_ids,
            cursors,
            (owner_starts, starts, cells, events, numbers),
        )
        n_series, rows = owner_starts[-1], slice(first_rows[first], first_rows[end])
        yield Series(
            first_row=int(rows.start),
            edges=edges[rows],
            owners=np.repeat(np.arange(end - first, dtype=np.int32), np.diff(first_rows[first : end + 1])),
            owner_starts=owner_starts,
            starts=starts[: n_series + 1],
            cells=cells[:n_series],
            events=events[: starts[n_series]],
            values=numbers[: starts[n_series]],
        )
