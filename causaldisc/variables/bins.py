"""Counts the rows of all terms on one aggregate at once, from a histogram whose bins lie between their thresholds.

That takes one addition for each window of a row, however many terms hold for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causaldisc.runtime.arrays import Floats
from causaldisc.variables import kernels
from causaldisc.variables.series import Ranges

_AT_ONCE = 8  # cuts, which the processor compares in one step


@dataclass(frozen=True)
class Bins:
    """An aggregate's bin is the number of cuts that it has reached."""

    cuts: Floats  # (n_cells or 1, n_windows, n_padded) in any order, and padded with NaN
    n_cuts: int
    n_cells: int
    tolerance: float  # as in kernels.py

    @staticmethod
    def between(tables: Sequence[Floats], n_cells: int, tolerance: float) -> "Bins":
        """tables: (n_cells or 1, n_windows, n_thresholds) each, padded with NaN."""
        shape, n_cuts = (max(map(len, tables)), tables[0].shape[1]), sum(table.shape[2] for table in tables)
        padding = np.full((1, 1, -n_cuts % _AT_ONCE), np.nan)
        cuts = np.concatenate([np.broadcast_to(each, (*shape, each.shape[2])) for each in (*tables, padding)], axis=2)
        return Bins(np.ascontiguousarray(cuts), n_cuts, n_cells, tolerance)

    def zeros(self) -> Floats:
        """An empty histogram, (n_cells, n_windows, n_bins, 2), for the total weight and the number of rows."""
        return np.zeros((self.n_cells, self.cuts.shape[1], self.n_cuts + 1, 2))

    def add(self, ranges: Ranges, results: Floats, weights: Floats, histogram: Floats) -> None:
        """results: (n_ranges,) the aggregates. weights: (n_rows,) of the ranges' rows."""
        places = ranges.starts, ranges.cells, ranges.windows
        shape, sums = (*self.cuts.shape, histogram.shape[2]), histogram.reshape(-1, copy=False)
        kernels.add_to_bins(places, results, self.cuts.ravel(), shape, self.tolerance, weights, sums)

    def sums(self, histogram: Floats, table: Floats, below: bool) -> Floats:
        """(n_cells, n_bits, 2) the sums of the terms whose thresholds are one of the `tables`."""
        running = histogram.cumsum(axis=2)
        last_below = (self.cuts[:, :, None, :] < table[..., None]).sum(axis=3)  # the bin that each threshold closes
        sums = np.take_along_axis(running, last_below[..., None], axis=2)
        sums = (sums if below else running[:, :, -1:] - sums) * ~np.isnan(table[..., None])
        return np.ascontiguousarray(sums.transpose(0, 2, 1, 3)).reshape(self.n_cells, -1, 2)
