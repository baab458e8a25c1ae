"""The compiled loops that decide which terms hold for each index row.

The loop for counts walks back through a row's events, from the shortest of the nested windows to the longest. Other
aggregates come from aggregates.py, and are only compared here. The arguments:

edges:       (n_rows, n_windows + 1) positions among the events, falling. Window w holds the events from
             `edges[row, w + 1]` up to, but without, `edges[row, 0]`.
codes:       (n_events,) each event's code.
cell_starts: (n_codes + 1,) a code lies in the cells `cell_ids[cell_starts[code] : cell_starts[code + 1]]`.
last_entry:  (n_cells,) working space, filled with -1: each cell's latest entry. One that lies before the row's first
             entry is of an earlier row, so nothing need be cleared between rows.
starts, cells, masks: the bitmap's arrays, to be filled. `starts[0]` is 0, and the others have room for every entry.
ranges:      `starts`, `cells` and `windows` of some `Ranges`.
results:     (n_ranges,) their aggregates. NaN meets no threshold.
thresholds:  (n_cells or 1, n_windows, n_thresholds)

An index is cast to an unsigned type in the inner loops, where that spares Numba's test for a negative one.
"""

import numpy as np

from causaldisc.runtime.arrays import Bits, Codes, Floats, Indices
from causaldisc.runtime.compiled import inlined, kernel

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
        first_entry, event, n_open = n_entries, edges[row, 0], len(last_entry)  # the cells that are not saturated
        for window in range(edges.shape[1] - 1):
            oldest = edges[row, window + 1]
            while event > oldest and n_open:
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
                        n_open -= counts[at] == saturated - 1
                        count = counts[at] = min(counts[at] + 1, saturated)
                        masks[at] |= bits[np.uint64(count), window]
                        lowest_count = min(lowest_count, count)
                if len(skip_to) and lowest_count == saturated:
                    skip_to[event + 1] = event
        starts[row + 1] = n_entries


@inlined
def _lifted(result: float, tolerance: float) -> float:
    """An aggregate has reached a threshold if this is above it."""
    return result + tolerance * abs(result) + _ABSOLUTE_TOLERANCE


@kernel
def threshold_masks(
    rows: Indices,
    ranges: tuple[Indices, Indices, Indices],
    results: Floats,
    thresholds: Floats,
    tolerance: float,
    below: bool,
    out: tuple[Indices, Indices, Bits],
) -> None:
    """The terms "the aggregate is at least the threshold" or, with `below`, "is below it", for some of the rows.

    out: `starts`, `cells` and `masks`.
    """
    (range_starts, range_cells, windows), (starts, cells, masks) = ranges, out
    n_entries, mask, (_, n_windows, n_thresholds) = 0, 0, thresholds.shape
    for place in range(len(rows)):
        for k in range(range_starts[rows[place]], range_starts[rows[place] + 1]):
            cell, window = np.uint32(range_cells[k] if len(thresholds) > 1 else 0), windows[k]
            lifted, holding = _lifted(results[k], tolerance), 0
            for j in range(n_thresholds):
                threshold = thresholds[cell, window, j]
                holding |= np.int64(lifted <= threshold if below else lifted > threshold) << j * n_windows
            mask |= holding << window
            if window == n_windows - 1:
                cells[np.uint32(n_entries)], masks[np.uint32(n_entries)] = range_cells[k], mask
                n_entries, mask = n_entries + (mask != 0), 0
        starts[place + 1] = n_entries


@kernel
def add_to_bins(
    ranges: tuple[Indices, Indices, Indices],
    results: Floats,
    cuts: Floats,
    shape: tuple[int, ...],
    tolerance: float,
    weights: Floats,
    sums: Floats,
) -> None:
    """See `Bins`. Comparing with all cuts at once takes less time than a binary search, whose branches are random.

    cuts, sums: the cuts and the histogram, flattened.
    shape: that of the cuts, and then the number of bins.
    """
    (starts, cells, windows), has_own_cuts, one = ranges, shape[0] > 1, np.uint64(1)
    n_windows, width, n_bins = np.uint64(shape[1]), np.uint64(shape[2]), np.uint64(shape[3])
    for row in range(len(weights)):
        weight = weights[row]
        for k in range(starts[row], starts[row + 1]):
            lifted, slot = _lifted(results[k], tolerance), cells[k] * n_windows + windows[k]
            if np.isnan(lifted):
                continue
            first = (slot if has_own_cuts else np.uint64(windows[k])) * width
            reached = 0
            for cut in range(first, first + width):
                reached += lifted > cuts[cut]
            at = (slot * n_bins + np.uint64(reached)) << one
            sums[at] += weight
            sums[at + one] += 1.0
