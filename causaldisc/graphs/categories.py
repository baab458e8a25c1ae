"""The categorical columns of a table, laid out for compiled loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from causaldisc.runtime.arrays import Codes, Counts, Indices
from causaldisc.runtime.compiled import allocating_kernel
from causaldisc.tabular.mixed import Column


@dataclass(frozen=True)
class Categories:
    """A numeric column has no levels, and zeros as its codes."""

    codes: Codes  # (n_columns, n_rows)
    levels: Counts  # (n_columns,)

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        codes = np.zeros((len(columns), len(columns[0].values)), np.uint8)
        for row, column in zip(codes, columns, strict=True):
            if column.levels:
                row[:] = column.values
        return cls(codes, np.array([column.levels for column in columns], np.int64))


@allocating_kernel
def tally(codes: Codes, levels: Counts, child: int, parents: Indices) -> tuple[Codes, Counts]:
    """(n_rows,) each row's configuration of the parents, and (n_configurations, n_levels) the child's counts in each.

    The last parent changes fastest. There may be up to 65,536 configurations.
    """
    cells, size = np.zeros(codes.shape[1], np.uint16), 1
    for parent in parents:
        radix, values = np.uint16(levels[parent]), codes[parent]
        size *= levels[parent]
        for row in range(len(cells)):
            cells[row] = cells[row] * radix + values[row]
    counts, values = np.zeros((size, levels[child]), np.int64), codes[child]
    for row in range(len(cells)):
        counts[cells[row], values[row]] += 1
    return cells, counts
