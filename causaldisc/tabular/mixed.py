"""Encoded columns for a conditional Gaussian model: each is a few categories, or numbers that are roughly normal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtri

from causaldisc.runtime.arrays import Codes, Floats, Indices, Numbers
from causaldisc.tabular.encoding import Nominal, encode, is_binary, numeric_blocks, standardiser

_MOST_NUMERIC_LEVELS = 12  # numbers with no more values are categories, whose effects need not be straight
_MOST_LEVELS = 32  # bounds the size of contingency tables
_ROWS_PER_LEVEL = 5  # with fewer, a level's effect cannot be estimated
_HEAVY_KURTOSIS = 4.5  # a normal distribution has 3
_LOPSIDED = 1.5  # the ratio of the distances from the median to the 20th and 80th percentiles; 1 if symmetric
_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True)
class Column:
    """Codes from 0 to `levels` - 1 or, where `levels` is 0, standardised numbers."""

    values: Numbers  # (n_rows,)
    levels: int
    missing: Indices  # the rows without a value

    @property
    def width(self) -> int:
        """The parameters that the column takes as a predictor."""
        return self.levels - 1 if self.levels else 1

    def design(self, rows: slice | Indices) -> Floats:
        """The column as predictors, of shape (width, n_rows)."""
        values = self.values[rows][None]
        return np.asarray(values == np.arange(1, self.levels)[:, None] if self.levels else values, np.float64)


def mixed_columns(columns: Sequence[pl.Series]) -> Iterator[Column | None]:
    """`mixed_column` of each. Complete flags, as most columns of a wide table are, go a block at a time."""
    for first, block in numeric_blocks(columns):
        if isinstance(block, pl.Series):
            yield mixed_column(block)
            continue
        is_high = block > block.min(axis=1, keepdims=True)
        is_flag = is_binary(block) & is_high.any(axis=1) & np.isfinite(block).all(axis=1)
        for index, values in enumerate(is_high.view(np.int8)):
            yield Column(values.copy(), 2, _NO_ROWS) if is_flag[index] else mixed_column(columns[first + index])


def mixed_column(series: pl.Series) -> Column | None:
    """The column with zeros where values are missing, or None if it does not vary."""
    encoded = encode(series)
    present = encoded.present
    if not present.any():
        return None
    known, levels = _from_levels(encoded) if isinstance(encoded, Nominal) else _from_numbers(encoded.values[present])
    if known.min() == known.max():
        return None
    values = np.zeros(len(series), known.dtype)
    values[present] = known
    return Column(values, levels, np.flatnonzero(~present))


def _from_numbers(numbers: Floats) -> tuple[Numbers, int]:
    """The `values` and `levels` of a column with these finite numbers."""
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) <= max(2, min(_MOST_NUMERIC_LEVELS, len(numbers) // _ROWS_PER_LEVEL)):
        return (numbers >= distinct[1:, None]).sum(axis=0, dtype=np.int8), len(distinct)
    scaled = _standardise(numbers / np.abs(distinct).max())
    low, middle, high = distinct[np.searchsorted(counts.cumsum(), np.array([0.2, 0.5, 0.8]) * len(numbers))]
    short, long = sorted((middle - low, high - middle))
    # Ranks bend straight relations, so they stand in only where a few rows would otherwise decide every fit.
    if long > _LOPSIDED * short or np.mean(np.square(scaled * scaled)) > _HEAVY_KURTOSIS:
        return normal_scores(numbers), 0
    return scaled, 0


def normal_scores(numbers: Floats) -> Floats:
    """Standard normal values in the same order as `numbers`, which must vary."""
    _, ranks, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return _standardise(ndtri((counts.cumsum() - counts / 2) / len(numbers))[ranks])


def _standardise(numbers: Floats) -> Floats:
    return standardiser(numbers)(numbers)


def _from_levels(nominal: Nominal) -> tuple[Codes, int]:
    """The codes of the rows that have one, commonest level first, and the number of codes.

    Rare levels share the last code, which also makes a column of ids constant.
    """
    counts = nominal.counts
    n_common = len(counts) if len(counts) <= 2 else int((counts >= _ROWS_PER_LEVEL).sum())
    kept = np.argsort(-counts, kind="stable")[: min(n_common, _MOST_LEVELS - 1)]
    recoded = np.full(len(counts), len(kept), np.int8)
    recoded[kept] = np.arange(len(kept))
    return recoded[nominal.codes[nominal.present]], len(kept) + (len(counts) > len(kept))
