"""A column as runs: stretches of consecutive rows with one value, which is stored once."""

from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from causaldisc.data.values import nameless
from causaldisc.runtime.arrays import Array, Counts, Mask

V = TypeVar("V", bound=Array | pl.DataFrame)
_GLANCE = 200  # rows that show whether a block's values come in runs
_MOST_RUNS = 0.75  # a row; with more, finding and keeping them costs more than it saves


def _picked(values: V, is_kept: Mask) -> V:
    return cast(V, values.filter(is_kept) if isinstance(values, pl.DataFrame) else values[is_kept])


class Runs(NamedTuple, Generic[V]):
    values: V  # (n_runs,)
    lengths: Counts | None  # (n_runs,) at least 1; None if each row is a run

    @property
    def n_rows(self) -> int:
        return len(self.values) if self.lengths is None else int(self.lengths.sum())

    def by_row(self, of_runs: Array) -> Array:
        """(n_rows,) from (n_runs,)."""
        return of_runs if self.lengths is None else np.repeat(of_runs, self.lengths)

    def among(self, rows: Mask) -> "Runs[V]":
        """The runs of the rows in a mask, (n_rows,)."""
        if self.lengths is None:
            return Runs(_picked(self.values, rows), None)
        # Most masks take or leave only a few rows, so just those are looked at.
        takes_few = 2 * np.count_nonzero(rows) < len(rows)
        few, ends = np.flatnonzero(rows if takes_few else ~rows), np.cumsum(self.lengths)
        if len(few) < len(ends):
            counts = np.bincount(np.searchsorted(ends, few, side="right"), minlength=len(ends))
        else:
            counts = np.diff(np.searchsorted(few, ends), prepend=0)
        lengths = (counts if takes_few else self.lengths - counts).astype(np.int32)
        return Runs(_picked(self.values, lengths > 0), lengths[lengths > 0])


def runs_of(frame: pl.DataFrame) -> Runs[pl.DataFrame]:
    """The runs of equal rows, unless the first rows show that there are hardly any."""
    columns = [nameless(c.cast(pl.String) if c.dtype in (pl.Categorical, pl.Enum) else c) for c in frame]
    if any(column.dtype.is_nested() or column.dtype == pl.Object for column in columns):
        return Runs(frame, None)
    rows = columns[0]
    if len(columns) > 1:
        rows = pl.DataFrame([column.alias(str(k)) for k, column in enumerate(columns)]).to_struct()
    if len(rows.head(_GLANCE).rle()) > _MOST_RUNS * min(len(rows), _GLANCE):
        return Runs(frame, None)
    lengths, values = rows.rle().struct.unnest()
    columns = values.struct.unnest().get_columns() if len(columns) > 1 else [values]
    named = [column.alias(name) for column, name in zip(columns, frame.columns, strict=True)]
    return Runs(pl.DataFrame(named), lengths.to_numpy().astype(np.int32))
