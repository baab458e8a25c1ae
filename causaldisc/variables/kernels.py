"""The loops that decide which terms are true for a row.

Both walk back through a row's events, window by window, and give one entry for each cell that they meet. An entry's
mask has bit `threshold * windows + window` set where that term is true. `edges[row]` holds the positions at which
the windows end, newest first. `slots` remembers each cell's latest entry.
"""

import numpy as np

from causaldisc.runtime.arrays import Array
from causaldisc.runtime.compiled import kernel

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


@kernel
def count_masks(
    edges: Array,
    codes: Array,
    cell_starts: Array,
    cell_ids: Array,
    bits: Array,
    alive: Array,
    slots: Array,
    starts: Array,
    cells: Array,
    masks: Array,
) -> None:
    """At least k in a window holds just when the k-th newest event lies in it: `bits[k, window]` is what it sets.

    Unless empty, `alive` links past the events that are too old to matter to any later row, which keeps a long
    history with many rows linear.
    """
    counts = np.empty(len(cells), np.int32)
    size, most = 0, len(bits) - 1
    for row in range(len(edges)):
        first, end = size, edges[row, 0]
        for window in range(edges.shape[1] - 1):
            stop = edges[row, window + 1]
            while end > stop:
                if len(alive) and alive[end] != end:
                    alive[end] = alive[alive[end]]
                    end = alive[end]
                    continue
                end -= 1
                code, least = np.uint32(codes[end]), most
                for k in range(np.uint32(cell_starts[code]), np.uint32(cell_starts[code + 1])):
                    cell = np.uint32(cell_ids[k])
                    slot = slots[cell]
                    if slot < first:
                        slots[cell], cells[size], counts[size], masks[size] = size, cell, 1, bits[1, window]
                        size += 1
                        least = 1
                    else:
                        count = counts[slot] = min(counts[slot] + 1, most)
                        masks[slot] |= bits[count, window]
                        least = min(least, count)
                if len(alive) and least == most:
                    alive[end + 1] = end
        starts[row + 1] = size


@kernel
def _ranked(operation: int, quantile: float, chain: Array, chained: Array, link: int, count: int) -> float:
    """The aggregations that need all of a cell's values, which are linked from `link` on."""
    values = np.empty(count)
    for k in range(count):
        values[k], link = chained[link], chain[link]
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
    edges: Array,
    codes: Array,
    cell_starts: Array,
    cell_ids: Array,
    values: Array,
    times: Array,
    moments: Array,
    operation: int,
    parameter: float,
    thresholds: Array,
    below: bool,
    slots: Array,
    starts: Array,
    cells: Array,
    masks: Array,
    results: Array,
) -> None:
    """Compares each cell's aggregate with its `thresholds`. Unless empty, `results` gets it for every window."""
    windows = edges.shape[1] - 1
    longest = 1
    for row in range(len(edges)):
        longest = max(longest, edges[row, 0] - edges[row, windows])
    fan = 1
    for code in range(len(cell_starts) - 1):
        fan = max(fan, cell_starts[code + 1] - cell_starts[code])
    room = min(longest * fan, len(slots))
    counts, seen, changed = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    main, side = np.empty(room), np.empty(room)
    links = longest * fan if operation >= QUANTILE else 0
    chain, chained = np.empty(links, np.int32), np.empty(links)
    size = 0
    for row in range(len(edges)):
        first, linked = size, 0
        for window in range(windows):
            touched = 0
            for i in range(edges[row, window] - 1, edges[row, window + 1] - 1, -1):
                value = np.float64(values[i])
                if np.isnan(value) or (operation == UNDERWAY and value < moments[row]):
                    continue
                for k in range(cell_starts[codes[i]], cell_starts[codes[i] + 1]):
                    cell = cell_ids[k]
                    at = slots[cell] - first
                    if at < 0:
                        at = size - first
                        slots[cell], cells[size], masks[size] = size, cell, 0
                        counts[at], seen[at], main[at], side[at] = 0, -1, 0.0, 0.0
                        size += 1
                    if seen[at] != window:
                        seen[at], changed[touched] = window, at
                        touched += 1
                    counts[at] += 1
                    if operation <= AVG:
                        main[at] += value
                    elif operation == MIN:
                        main[at] = value if counts[at] == 1 else min(main[at], value)
                    elif operation in (MAX, AGE):
                        main[at] = value if counts[at] == 1 else max(main[at], value)
                    elif operation <= STDEV:
                        step = value - main[at]
                        main[at] += step / counts[at]
                        side[at] += step * (value - main[at])
                    elif operation == LAST:
                        # Of several at the newest time, the largest, so that the order of rows cannot matter.
                        if counts[at] == 1 or (times[i] == side[at] and value > main[at]):
                            main[at], side[at] = value, times[i]
                    elif operation >= QUANTILE:
                        chain[linked], chained[linked] = int(side[at]), value
                        side[at] = linked
                        linked += 1
            onward = (1 << (windows - window)) - 1 << window
            for k in range(touched):
                at = changed[k]
                result = main[at]
                if operation in (COUNT, UNDERWAY):
                    result = counts[at]
                elif operation == AVG:
                    result /= counts[at]
                elif operation in (VAR, STDEV):
                    result = side[at] / (counts[at] - 1) if counts[at] > 1 else np.nan
                    result = np.sqrt(result) if operation == STDEV else result
                elif operation == AGE:
                    result = (moments[row] - result) / parameter
                elif operation >= QUANTILE:
                    result = _ranked(operation, parameter, chain, chained, int(side[at]), counts[at])
                # A sum's last digits depend on the order of its parts, and must not decide.
                lifted = result + 1e-12 * abs(result) + 1e-300
                own = cells[first + at] if len(thresholds) > 1 else 0
                mask = masks[first + at]
                for t in range(thresholds.shape[1]):
                    is_met = lifted < thresholds[own, t] if below else lifted >= thresholds[own, t]
                    mask = mask & ~(onward << t * windows) | (onward << t * windows) * is_met
                masks[first + at] = mask
                for later in range(window, results.shape[1]):
                    results[first + at, later] = result
        starts[row + 1] = size
