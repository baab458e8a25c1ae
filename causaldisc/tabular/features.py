"""Encoded columns as numbers without gaps, for regressions and trees. A saved feature applies to new rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Floats
from causaldisc.runtime.errors import InputError
from causaldisc.tabular.columns import column, equals, is_number
from causaldisc.tabular.encoding import Nominal, encode, is_binary, level_name, standardiser

# A level, or being missing, is a feature only with this share and this count of the rows; fewer only add noise.
_RAREST_SHARE, _RAREST_COUNT = 0.01, 5


@dataclass(frozen=True)
class Feature:
    """A column's number, one of its levels, or the fact that it is missing."""

    column: str
    kind: Literal["number", "level", "missing"]
    level: str = ""
    fill: float = 0.0  # stands in for a missing number
    gaps: bool = False  # whether any number was missing
    pair: tuple[float, float] | None = None  # the values of a two-valued number

    @property
    def name(self) -> str:
        if self.kind == "level":
            return level_name(self.column, self.level)
        return f"{self.column} is missing" if self.kind == "missing" else self.column

    def values(self, table: pl.DataFrame) -> Floats:
        """(n_rows,) the feature in a table that has its column."""
        source = column(table, self.column, "rules")
        if self.kind == "missing":
            return source.is_null().to_numpy().astype(np.float64)
        if self.kind == "level":
            return equals(source, self.level).astype(np.float64)
        if not is_number(source) and source.count():
            raise InputError(f'rules: column "{self.column}" holds text, where numbers are due. Leave gaps empty.')
        return source.cast(pl.Float64).fill_null(self.fill).to_numpy()

    def describe(self, threshold: float, above: bool) -> str:
        """One side of a split, in words."""
        if self.kind == "missing":
            return f"{self.column} is {'missing' if above else 'present'}"
        if self.kind == "level":
            return f"{self.column} {'=' if above else '!='} {self.level}"
        if self.pair:
            text = f"{self.column} = {self.pair[above]:.15g}"
        else:
            text = f"{self.column} {'>' if above else '<='} {threshold:.15g}"
        return f"({text} or missing)" if self.gaps and (self.fill > threshold) == above else text


def features_of(values: pl.Series) -> list[Feature]:
    """A column's features. A date has none, nor has a column that tells no sizeable group of rows apart."""
    if values.dtype.is_temporal():
        return []
    encoded = encode(values)
    n_present = int(encoded.present.sum())
    n_missing, rarest = len(values) - n_present, max(_RAREST_COUNT, _RAREST_SHARE * len(values))
    missingness = [Feature(values.name, "missing")] if min(n_missing, n_present) >= rarest else []
    if isinstance(encoded, Nominal):
        if len(encoded.levels) < 2:
            return missingness
        levels = [level for level, count in zip(encoded.levels, encoded.counts, strict=True) if count >= rarest]
        if len(encoded.levels) == len(levels) == 2 and not n_missing:
            levels = levels[1:]
        return [*(Feature(values.name, "level", level) for level in levels), *missingness]
    numbers = encoded.values[encoded.present]
    if not n_present or numbers.min() == numbers.max():
        return missingness
    pair = (float(numbers.min()), float(numbers.max())) if is_binary(numbers[None])[0] else None
    median = float(np.quantile(numbers, 0.5, method="lower"))
    return [Feature(values.name, "number", fill=median, gaps=n_missing > 0, pair=pair), *missingness]


def feature_frame(table: pl.DataFrame, features: Iterable[Feature]) -> pl.DataFrame:
    return pl.DataFrame({feature.name: feature.values(table) for feature in features})


def scaler(x: pl.DataFrame) -> Callable[[pl.DataFrame], Floats]:
    """The `standardiser` of `x`, as a map from a frame like it to (n_rows, n_columns)."""
    standardise = standardiser(x.to_numpy())
    return lambda new: standardise(new.to_numpy())


def standardised(x: pl.DataFrame) -> Floats:
    """(n_rows, n_columns)."""
    return scaler(x)(x)
