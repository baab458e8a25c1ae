"""The one encoder of a table's columns: what is a number, what is a level, and what is missing.

`features`, `mixed` and `signs` shape its arrays for regressions, for graphs and for the search for pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from causaldisc.data.values import nameless
from causaldisc.runtime.arrays import Codes, Counts, Floats, Mask, Numbers
from causaldisc.tabular.columns import is_number, labels

PackedRows: TypeAlias = NDArray[np.uint64]  # a mask of rows along the last axis, 64 to an element
_BLOCK_CELLS = 2**21  # bounds the memory of one block


@dataclass(frozen=True)
class Numeric:
    values: Floats  # (n_rows,)

    @property
    def present(self) -> Mask:
        return np.isfinite(self.values)


@dataclass(frozen=True)
class Nominal:
    levels: list[str]
    codes: Codes  # (n_rows,) positions in `levels`, and -1 where missing

    @property
    def present(self) -> Mask:
        return self.codes >= 0

    @property
    def counts(self) -> Counts:
        """(n_levels,) the rows at each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]


def encode(values: pl.Series) -> Numeric | Nominal:
    """Numbers, Booleans and times as floats, of which NaN and infinity are missing. Anything else as sorted levels."""
    values = nameless(values)
    if values.dtype.is_temporal():
        values = values.to_physical()
    return Numeric(values.cast(pl.Float64).to_numpy()) if is_number(values) else encode_levels(values)


def encode_levels(values: pl.Series, levels: list[str] | None = None) -> Nominal:
    """`levels` must hold every value. By default they are those that occur, sorted as text."""
    text = nameless(values).cast(pl.String)
    levels = labels(text) if levels is None else levels
    return Nominal(levels, text.cast(pl.Enum(levels)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy())


def level_name(column: str, level: str) -> str:
    return f"{column}={level}"


def block_width(n_rows: int) -> int:
    """How many columns are handled as one array."""
    return max(1, _BLOCK_CELLS // max(1, n_rows))


def numeric_blocks(columns: Sequence[pl.Series]) -> Iterator[tuple[int, Numbers | pl.Series]]:
    """The columns in order, for a table too wide to `encode` one by one. Each item comes with its first position.

    Neighbouring numeric columns come as (n_columns, n_rows) in the table's number type, and any other alone, as it is.
    """
    width, first = block_width(len(columns[0])), 0
    for is_numeric, group in groupby(columns, is_number):
        neighbours = list(group)
        if is_numeric:
            for start in range(0, len(neighbours), width):
                block = pl.DataFrame(neighbours[start : start + width]).to_numpy().T
                yield first + start, block.astype(np.float64) if block.dtype == object else block
        else:
            yield from enumerate(neighbours, first)
        first += len(neighbours)


def is_binary(block: Numbers) -> Mask:
    """(n_columns,) which columns of (n_columns, n_rows) have at most two values beside NaN."""
    low, high = np.fmin.reduce(block, axis=1)[:, None], np.fmax.reduce(block, axis=1)[:, None]
    has_third: Mask = ((block > low) & (block < high)).any(axis=1)
    return ~has_third


def standardiser(values: Floats) -> Callable[[Floats], Floats]:
    """The map that gives `values` mean 0 and variance 1 along the first axis. A constant column becomes zeros."""
    mean, spread = values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    return lambda new: (new - mean) / spread
