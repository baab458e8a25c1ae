"""A table's columns as the arrays that the scores and tests read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

_MOST_NUMERIC_LEVELS = 12
_MOST_LEVELS = 32
_ROWS_PER_LEVEL = 5
_HEAVY_KURTOSIS = 4.5
_LOPSIDED = 1.5


@dataclass(frozen=True)
class Column:
    """Codes from 0 to `levels` - 1 or, where `levels` is 0, standardised numbers."""

    values: NDArray[np.int8] | Floats
    levels: int
    missing: Indices

    @property
    def width(self) -> int:
        """The parameters that the column takes as a predictor."""
        return self.levels - 1 if self.levels else 1

    def design(self, rows: slice | Indices) -> Floats:
        """The column as predictors, of shape (width, rows)."""
        values = self.values[rows][None]
        return np.asarray(values == np.arange(1, self.levels)[:, None] if self.levels else values, np.float64)


def encode(series: pl.Series) -> Column | None:
    """The column with zeros where values are missing, or None if it does not vary."""
    if series.dtype.is_numeric() or series.dtype.is_temporal() or series.dtype == pl.Boolean:
        numbers = (series.to_physical() if series.dtype.is_temporal() else series).cast(pl.Float64).to_numpy()
        present = np.isfinite(numbers)
        known, levels = _from_numbers(numbers[present])
    else:
        present = series.is_not_null().to_numpy()
        known, levels = _from_text(series.drop_nulls().cast(pl.String))
    if not known.size or known.min() == known.max():
        return None
    values: NDArray[Any] = np.zeros(len(series), known.dtype)
    values[present] = known
    return Column(values, levels, np.flatnonzero(~present))


def _from_numbers(numbers: Floats) -> tuple[NDArray[np.int8] | Floats, int]:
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
    return np.asarray((numbers - numbers.mean()) / numbers.std())


def _from_text(text: pl.Series) -> tuple[NDArray[np.int8], int]:
    """Rare categories share the last code, which also makes a column of ids constant."""
    counts = text.rename("state").value_counts().sort("count", "state", descending=[True, False])
    common = counts if len(counts) <= 2 else counts.filter(pl.col("count") >= _ROWS_PER_LEVEL)
    kept = common["state"].head(_MOST_LEVELS - 1)
    codes = text.replace_strict(kept, range(len(kept)), default=len(kept), return_dtype=pl.Int8)
    return codes.to_numpy(), len(kept) + (len(counts) > len(kept))
