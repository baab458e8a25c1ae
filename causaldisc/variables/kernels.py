"""The compiled loops that decide which terms hold for each index row.

Both walk back through a row's events, from the shortest of the nested windows to the longest, and write one entry of a
`TermBitmap` for each cell that they meet. They share these arguments:

edges:       (n_rows, n_windows + 1) positions among the events, falling. Window w holds the events from
             `edges[row, w + 1]` up to, but without, `edges[row, 0]`.
codes:       (n_events,) each event's code.
cell_starts: (n_codes + 1,) a code lies in the cells `cell_ids[cell_starts[code] : cell_starts[code + 1]]`.
last_entry:  (n_cells,) working space, filled with -1: each cell's latest entry. One that lies before the row's first
             entry is of an earlier row, so nothing need be cleared between rows.
starts, cells, masks: the bitmap's arrays, to be filled. `starts[0]` is 0, and the others have room for every entry.

An index is cast to an unsigned type in the inner loops, where that spares Numba's test for a negative one.
"""

import numpy as np

from causaldisc.runtime.arrays import Bits, Codes, Floats, Indices, Microseconds
from causaldisc.runtime.compiled import kernel

# The order matters: `aggregate_masks` tests for ranges of these.
OPERATIONS = (
    "COUNT",
    "SUM",
    "AVG",
    "MIN",
    "MAX",
    "VAR",
    "STDEV",
    "LAST",
    "AGE",
    "UNDERWAY",
    "QUANTILE",
    "COUNTDISTINCT",
)
COUNT, SUM, AVG, MIN, MAX, VAR, STDEV, LAST, AGE, UNDERWAY, QUANTILE, COUNTDISTINCT = range(len(OPERATIONS))

# A sum's last digits depend on the order of its parts, so an aggregate this close below a threshold has reached it.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-12, 1e-300


@kernel
def count_masks(
    edges: Indices,
    codes: Codes,
    cell_starts: Indices,
    cell_ids: Indices,
    bits: Bits,
    skip_to: Indices,
    last_entry: Indices,
    starts: Indices,
    cells: Indices,
    masks: Bits,
) -> None:
    """The terms "at least k events", which hold just when a cell's k-th newest event lies in the window.

    bits: (highest threshold + 2, n_windows) the terms that hold if the k-th newest event is first met in window w.
        The last row is empty, and stands for all counts past the highest threshold.
    skip_to: (n_events + 1,) at first 0, 1, 2, …, or empty to visit every event. An event with more than the highest
        threshold of newer ones in each of its cells matters to no later row. The walk is then linked past it, which
        keeps the time for a long history with many rows linear.
    """
    counts = np.empty(len(cells), np.int32)
    n_entries, saturated = 0, len(bits) - 1
    for row in range(len(edges)):
        first_entry, event = n_entries, edges[row, 0]
        for window in range(edges.shape[1] - 1):
            oldest = edges[row, window + 1]
            while event > oldest:
                if len(skip_to) and skip_to[event] != event:
                    skip_to[event] = skip_to[skip_to[event]]
                    event = skip_to[event]
                    continue
                event -= 1
                code, lowest_count = np.uint32(codes[event]), saturated
                for k in range(np.uint32(cell_starts[code]), np.uint32(cell_starts[code + 1])):
                    cell = np.uint32(cell_ids[k])
                    entry = last_entry[cell]
                    if entry < first_entry:
                        last_entry[cell], cells[n_entries] = n_entries, cell
                        counts[n_entries], masks[n_entries] = 1, bits[1, window]
                        n_entries += 1
                        lowest_count = 1
                    else:
                        count = counts[entry] = min(counts[entry] + 1, saturated)
                        masks[entry] |= bits[count, window]
                        lowest_count = min(lowest_count, count)
                if len(skip_to) and lowest_count == saturated:
                    skip_to[event + 1] = event
        starts[row + 1] = n_entries


@kernel
def _order_statistic(
    operation: int, quantile: float, next_link: Indices, linked: Floats, link: int, count: int
) -> float:
    """QUANTILE or COUNTDISTINCT of a linked list of `count` values: `linked[link]`, `linked[next_link[link]]`, …"""
    values = np.empty(count)
    for k in range(count):
        values[k], link = linked[link], next_link[link]
    values.sort()
    if operation == COUNTDISTINCT:
        distinct = 1.0
        for k in range(1, count):
            distinct += values[k] != values[k - 1]
        return distinct
    below = int(quantile * (count - 1))
    return float(values[below] + (quantile * (count - 1) - below) * (values[min(below + 1, count - 1)] - values[below]))


@kernel
def aggregate_masks(
    edges: Indices,
    codes: Codes,
    cell_starts: Indices,
    cell_ids: Indices,
    values: Floats,
    event_times: Microseconds,
    index_times: Microseconds,
    operation: int,
    parameter: float,
    thresholds: Floats,
    below: bool,
    last_entry: Indices,
    starts: Indices,
    cells: Indices,
    masks: Bits,
    results: Floats,
) -> None:
    """The terms "the aggregate is at least the threshold" or, with `below`, "is below it".

    values: (n_events,) NaN is skipped. For AGE they are times of birth, and for UNDERWAY the events' ends.
    event_times: (n_events,) read only for LAST.
    index_times: (n_rows,).
    parameter: the quantile for QUANTILE, and the length of a year for AGE.
    thresholds: (n_cells, n_thresholds), or one row for all cells.
    results: (n_entries, n_windows) gets the aggregates themselves, unless it has no columns.

    Each cell of the current row has a count and two running numbers:

        operation                 running       extra
        SUM, AVG                  the sum
        MIN, MAX, AGE             the extreme
        VAR, STDEV                the mean      the sum of squares about it (Welford)
        LAST                      the value     its time
        QUANTILE, COUNTDISTINCT                 the head of the list of its values
    """
    n_windows = edges.shape[1] - 1
    most_events = 1
    for row in range(len(edges)):
        most_events = max(most_events, edges[row, 0] - edges[row, n_windows])
    cells_per_code = 1
    for code in range(len(cell_starts) - 1):
        cells_per_code = max(cells_per_code, cell_starts[code + 1] - cell_starts[code])
    room = min(most_events * cells_per_code, len(last_entry))
    counts, last_window, changed = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    running, extra = np.empty(room), np.empty(room)
    most_links = most_events * cells_per_code if operation >= QUANTILE else 0
    next_link, linked = np.empty(most_links, np.int32), np.empty(most_links)
    n_entries = 0
    for row in range(len(edges)):
        first_entry, n_links = n_entries, 0
        for window in range(n_windows):
            # Take in the events that this window has and the shorter one lacks.
            n_changed = 0
            for event in range(edges[row, window] - 1, edges[row, window + 1] - 1, -1):
                value = np.float64(values[event])
                if np.isnan(value) or (operation == UNDERWAY and value < index_times[row]):
                    continue
                for k in range(cell_starts[codes[event]], cell_starts[codes[event] + 1]):
                    cell = cell_ids[k]
                    at = last_entry[cell] - first_entry  # the cell's place among those of this row
                    if at < 0:
                        at = n_entries - first_entry
                        last_entry[cell], cells[n_entries], masks[n_entries] = n_entries, cell, 0
                        counts[at], last_window[at], running[at], extra[at] = 0, -1, 0.0, 0.0
                        n_entries += 1
                    if last_window[at] != window:
                        last_window[at], changed[n_changed] = window, at
                        n_changed += 1
                    counts[at] += 1
                    if operation <= AVG:
                        running[at] += value
                    elif operation == MIN:
                        running[at] = value if counts[at] == 1 else min(running[at], value)
                    elif operation in (MAX, AGE):
                        running[at] = value if counts[at] == 1 else max(running[at], value)
                    elif operation <= STDEV:
                        step = value - running[at]
                        running[at] += step / counts[at]
                        extra[at] += step * (value - running[at])
                    elif operation == LAST:
                        # Of several at the newest time, the largest, so that the order of rows cannot matter.
                        if counts[at] == 1 or (event_times[event] == extra[at] and value > running[at]):
                            running[at], extra[at] = value, event_times[event]
                    elif operation >= QUANTILE:
                        next_link[n_links], linked[n_links] = int(extra[at]), value
                        extra[at] = n_links
                        n_links += 1
            # Judge the cells that changed. The verdict stands for every longer window, until they change again.
            onward = (1 << (n_windows - window)) - 1 << window
            for k in range(n_changed):
                at = changed[k]
                result = running[at]
                if operation in (COUNT, UNDERWAY):
                    result = counts[at]
                elif operation == AVG:
                    result /= counts[at]
                elif operation in (VAR, STDEV):
                    result = extra[at] / (counts[at] - 1) if counts[at] > 1 else np.nan
                    result = np.sqrt(result) if operation == STDEV else result
                elif operation == AGE:
                    result = (index_times[row] - result) / parameter
                elif operation >= QUANTILE:
                    result = _order_statistic(operation, parameter, next_link, linked, int(extra[at]), counts[at])
                lifted = result + _RELATIVE_TOLERANCE * abs(result) + _ABSOLUTE_TOLERANCE
                cell_row = cells[first_entry + at] if len(thresholds) > 1 else 0
                mask = masks[first_entry + at]
                for t in range(thresholds.shape[1]):
                    is_met = lifted < thresholds[cell_row, t] if below else lifted >= thresholds[cell_row, t]
                    mask = mask & ~(onward << t * n_windows) | (onward << t * n_windows) * is_met
                masks[first_entry + at] = mask
                for longer in range(window, results.shape[1]):
                    results[first_entry + at, longer] = result
        starts[row + 1] = n_entries
