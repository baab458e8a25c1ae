"""The compiled loops that decide which terms hold for each index row.

Both write a `TermBitmap`. The loop for counts walks back through a row's events, from the shortest of the nested
windows to the longest. Other aggregates come from aggregates.py, and are only compared here. The arguments:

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

from causaldisc.runtime.arrays import Bits, Codes, Floats, Indices
from causaldisc.runtime.compiled import kernel

# A sum's last digits depend on the order of its parts, so an aggregate this close below a threshold has reached it.
# A difference of two values has lost digits besides.
TOLERANCE, TOLERANCE_OF_DIFFERENCES, _ABSOLUTE_TOLERANCE = 1e-12, 1e-9, 1e-300


@kernel
def count_masks(
    edges: Indices,
    codes: Codes,
    cell_starts: Indices,
    cell_ids: Indices,
    bits: Bits,
    skip_to: Indices,
    last_entry: Indices,
    counts: Indices,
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
    counts: working space, as long as `cells`.
    """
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
                code, lowest_count = np.uint32(codes[np.uint64(event)]), saturated
                k, end = np.uint64(cell_starts[code]), np.uint64(cell_starts[code + 1])
                while k < end:  # most codes have one cell, for which a range takes long to set up
                    cell, k = np.uint32(cell_ids[k]), k + np.uint64(1)
                    entry = last_entry[cell]
                    if entry < first_entry:
                        at = np.uint64(n_entries)
                        last_entry[cell], cells[at], counts[at], masks[at] = n_entries, cell, 1, bits[1, window]
                        n_entries += 1
                        lowest_count = 1
                    else:
                        at = np.uint64(entry)
                        count = counts[at] = min(counts[at] + 1, saturated)
                        masks[at] |= bits[np.uint64(count), window]
                        lowest_count = min(lowest_count, count)
                if len(skip_to) and lowest_count == saturated:
                    skip_to[event + 1] = event
        starts[row + 1] = n_entries


@kernel
def threshold_masks(
    entry_starts: Indices,
    entry_cells: Indices,
    results: Floats,
    thresholds: Floats,
    below: bool,
    tolerance: float,
    keeps_all: bool,
    starts: Indices,
    cells: Indices,
    masks: Bits,
) -> None:
    """The terms "the aggregate is at least the threshold" or, with `below`, "is below it".

    entry_starts, entry_cells: (n_rows + 1,) and (n_entries,), as in a bitmap.
    results: (n_entries, n_windows) the aggregates. NaN meets no threshold.
    thresholds: (n_cells or 1, n_windows, n_thresholds)
    keeps_all: whether an entry in which no term holds is written too.
    """
    n_entries, (_, n_windows, n_thresholds) = 0, thresholds.shape
    # Below a threshold, the negated aggregate is above the negated threshold.
    sign = -1.0 if below else 1.0
    for row in range(len(entry_starts) - 1):
        for entry in range(np.uint32(entry_starts[row]), np.uint32(entry_starts[row + 1])):
            cell, mask = np.uint32(entry_cells[entry] if len(thresholds) > 1 else 0), 0
            for window in range(n_windows):
                result = results[entry, window]
                if not np.isnan(result):
                    lifted = sign * (result + tolerance * abs(result) + _ABSOLUTE_TOLERANCE)
                    for k in range(n_thresholds):
                        mask |= np.int64(lifted > sign * thresholds[cell, window, k]) << (k * n_windows + window)
            cells[n_entries], masks[n_entries] = entry_cells[entry], mask
            n_entries += keeps_all or mask != 0
        starts[row + 1] = n_entries
