"""Series: the numbers of one instance in one cell, in order of time. A window is a range of a series."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causaldisc.runtime.arrays import Codes, Floats, Indices
from causaldisc.runtime.compiled import inlined, kernel, signed

_GROUP_VALUES = 65_000  # in the series that are made together, so that they stay in the processor's cache
_CHUNK_RANGES = 65_000  # the same for their windows

# (n_cells,) filled with 0, and left so; and room for the events of one instance, and for their cells.
_Work = tuple[Indices, Indices, Indices]
_Fields = tuple[Indices, Indices, Indices, Indices, Floats]  # of a `Series` to be filled, from `of_rows` on


class Ranges(NamedTuple):
    """The windows of some rows that hold any value. Each array but `starts` is (n_ranges,), and all are unsigned.

    Those of one row and cell follow each other, from the shortest window that holds a value to the longest of all.
    """

    first_row: int
    starts: Indices  # (n_rows + 1,) where each row's ranges begin
    cells: Indices
    windows: Indices
    firsts: Indices  # a range holds `values[first:end]` of its `Series`
    ends: Indices

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + len(self.starts) - 1)

    def owners(self) -> Indices:
        """(n_ranges,) each range's row."""
        return np.arange(self.rows.start, self.rows.stop).repeat(np.diff(self.starts))


@inlined
def _one_series(
    reach: tuple[np.uint32, np.uint32], codes: Codes, values: Floats, cell_starts: Indices, n_series: int, out: _Fields
) -> int:
    """Appends the series of a range of events where there is only one cell. Gives the new number of series."""
    _, starts, cells, events, kept_values = out
    place = signed(starts[n_series])
    for event in range(reach[0], reach[1]):
        code = np.uint32(codes[event])
        if cell_starts[code] < cell_starts[code + 1] and not np.isnan(values[event]):
            events[np.uint64(place)], kept_values[np.uint64(place)], place = event, values[event], place + 1
    cells[n_series], starts[n_series + 1] = 0, place
    return n_series + signed(place > starts[n_series])


@inlined
def _sorted_series(
    reach: tuple[np.uint32, np.uint32],
    codes: Codes,
    values: Floats,
    cell_map: tuple[Indices, Indices],
    work: _Work,
    n_series: int,
    out: _Fields,
) -> int:
    """The same for several cells, by a counting sort."""
    (cell_starts, cell_ids), (cursors, picked, picked_cells) = cell_map, work
    _, starts, cells, events, sorted_values = out
    first_series, n_picked = n_series, 0
    for event in range(reach[0], reach[1]):
        code = np.uint32(codes[event])
        k, end = np.uint64(cell_starts[code]), np.uint64(cell_starts[code + 1])
        while k < end and not np.isnan(values[event]):
            cell, k = np.uint32(cell_ids[k]), k + np.uint64(1)
            picked[np.uint32(n_picked)], picked_cells[np.uint32(n_picked)] = event, cell
            cells[np.uint32(n_series)] = cell
            n_picked, n_series = n_picked + 1, n_series + (cursors[cell] == 0)
            cursors[cell] += 1
    for series in range(np.uint32(first_series), np.uint32(n_series)):
        starts[series + 1] = starts[series] + cursors[cells[series]]
        cursors[cells[series]] = starts[series]
    for j in range(np.uint32(n_picked)):
        place = cursors[picked_cells[j]]
        events[place], sorted_values[place], cursors[picked_cells[j]] = picked[j], values[picked[j]], place + 1
    for series in range(np.uint32(first_series), np.uint32(n_series)):
        cursors[cells[series]] = 0
    return n_series


@kernel
def _regroup(
    enough: int,
    instances: Indices,
    edges: Indices,
    codes: Codes,
    values: Floats,
    cell_map: tuple[Indices, Indices],
    work: _Work,
    out: _Fields,
) -> int:
    """Makes series of the events that rows look at, without those whose value is NaN.

    It takes whole instances until it has `enough` values, and gives the number of rows that are done.
    cell_map: `cell_starts` and `cell_ids`.
    """
    of_rows, starts = out[0], out[1]
    row, n_series, starts[0] = 0, 0, 0
    while row < len(edges) and starts[n_series] < enough:
        first_row, first_series, oldest, newest = row, n_series, edges[row, -1], edges[row, 0]
        while row < len(edges) and instances[row] == instances[first_row]:
            oldest, newest, row = min(oldest, edges[row, -1]), max(newest, edges[row, 0]), row + 1
        reach = np.uint32(oldest), np.uint32(newest)
        if len(work[0]) == 1:
            n_series = _one_series(reach, codes, values, cell_map[0], n_series, out)
        else:
            n_series = _sorted_series(reach, codes, values, cell_map, work, n_series, out)
        for each in range(first_row, row):
            of_rows[each, 0], of_rows[each, 1] = first_series, n_series
    return row


@inlined
def _position(events: Indices, first: int, end: int, guess: int, edge: int) -> int:
    """Where `events[first:end]` reach an edge. Steps that double go out from a guess; a binary search follows."""
    low = high = min(max(guess, first), end)
    step = 1
    while low > first and events[np.uint32(low - 1)] >= edge:
        low, high, step = max(low - step, first), low - 1, 2 * step
    while high < end and events[np.uint32(high)] < edge:
        low, high, step = high + 1, min(high + step, end), 2 * step
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if events[np.uint32(middle)] < edge else (low, middle)
    return low


@kernel
def _find_ranges(
    enough: int,
    edges: Indices,
    of_rows: Indices,
    series: tuple[Indices, Indices, Indices],
    out: tuple[Indices, ...],
) -> int:
    """Turns windows among an instance's events into windows in each of its series.

    It takes whole rows until it has `enough` ranges, and gives the number of rows that are done.
    series: `starts`, `cells` and `events` of a `Series`.
    out: takes the arrays of `Ranges`.
    """
    starts, cells, events = series
    row_starts, range_cells, windows, firsts, ends = out
    row, size, n_windows, row_starts[0] = 0, 0, edges.shape[1] - 1, 0
    while row < len(edges) and size < enough:
        for k in range(of_rows[row, 0], of_rows[row, 1]):
            first, end = signed(starts[k]), signed(starts[k + 1])
            # Values that are evenly spread among the events, as a sensor's are, need no search.
            last = signed(events[np.uint32(end - 1)])
            density = (end - 1 - first) / max(last - signed(events[np.uint32(first)]), 1)
            if last >= edges[row, 0]:
                end = _position(events, first, end, end - 1 - signed((last - edges[row, 0]) * density), edges[row, 0])
                if end == first:
                    continue
                last = signed(events[np.uint32(end - 1)])
            shortest = n_windows
            while shortest and last >= edges[row, shortest]:
                shortest -= 1
            for window in range(shortest, n_windows):
                edge, at = edges[row, window + 1], np.uint32(size)
                firsts[at] = _position(events, first, end, end - 1 - signed((last - edge) * density), edge)
                range_cells[at], windows[at], ends[at], size = cells[k], window, end, size + 1
        row += 1
        row_starts[row] = size
    return row


@dataclass(frozen=True)
class Series:
    """The series of the instances that some consecutive rows belong to. All indices but `edges` are unsigned."""

    first_row: int
    edges: Indices  # (n_rows, n_windows + 1) the rows' windows, as in kernels.py
    of_rows: Indices  # (n_rows, 2) where the series of each row's instance begin and end
    starts: Indices  # (n_series + 1,) where each series' values begin
    cells: Indices  # (n_series,)
    events: Indices  # (n_values,) the position of each value's event in its stream
    values: Floats  # (n_values,)

    def ranges(self) -> Iterator[Ranges]:
        """The rows' windows, a part at a time."""
        done, of_one_row = 0, int((self.of_rows[:, 1] - self.of_rows[:, 0]).max()) * (self.edges.shape[1] - 1)
        while done < len(self.edges):
            starts = np.empty(len(self.edges) - done + 1, np.uint32)
            fields = np.empty((4, _CHUNK_RANGES + of_one_row), np.uint32)
            series = self.starts, self.cells, self.events
            n_rows = _find_ranges(_CHUNK_RANGES, self.edges[done:], self.of_rows[done:], series, (starts, *fields))
            yield Ranges(self.first_row + done, starts[: n_rows + 1], *fields[:, : starts[n_rows]])
            done += n_rows


def each_series(
    instances: Indices,
    edges: Indices,
    codes: Codes,
    values: Floats,
    cell_map: tuple[Indices, Indices],
    n_cells: int,
    most_values: int,
) -> Iterator[Series]:
    """The series that rows look at, for a few instances at a time. The arguments are as in kernels.py.

    instances: (n_rows,) rising.
    values: (n_events,)
    cell_map: `cell_starts` and `cell_ids`.
    most_values: that the series of one instance can have together.
    """
    work = np.zeros(n_cells, np.uint32), np.empty(most_values, np.uint32), np.empty(most_values, np.uint32)
    done, of_rows, room = 0, np.empty((len(edges), 2), np.uint32), _GROUP_VALUES + most_values
    while done < len(edges):
        starts, cells = np.empty((2, _GROUP_VALUES + n_cells + 1), np.uint32)
        events, numbers = np.empty(room, np.uint32), np.empty(room)
        out = of_rows[done:], starts, cells, events, numbers
        n_rows = _regroup(_GROUP_VALUES, instances[done:], edges[done:], codes, values, cell_map, work, out)
        rows = slice(done, done + n_rows)
        n_series, done = of_rows[rows.stop - 1, 1], rows.stop
        size = starts[n_series]
        yield Series(
            rows.start,
            edges[rows],
            of_rows[rows],
            starts[: n_series + 1],
            cells[:n_series],
            events[:size],
            numbers[:size],
        )
