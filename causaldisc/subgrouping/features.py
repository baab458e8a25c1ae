"""Covariates as complete columns of numbers, which every step can use."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping.arrays import Floats
from causaldisc.subgrouping.columns import column, equals, is_number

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
        return self.column + {"number": "", "level": f"={self.level}", "missing": " is missing"}[self.kind]

    def values(self, table: pl.DataFrame) -> Floats:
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
    """None for a column that tells no sizeable group of rows apart, such as a constant or a text id."""
    rarest = max(_RAREST_COUNT, _RAREST_SHARE * len(values))
    present = values.drop_nulls()
    found = [Feature(values.name, "missing")] if min(values.null_count(), len(present)) >= rarest else []
    distinct = present.n_unique()
    if distinct < 2:
        return found
    if is_number(values):
        numbers = present.cast(pl.Float64).to_numpy()
        pair = (float(numbers.min()), float(numbers.max())) if distinct == 2 else None
        median = float(np.quantile(numbers, 0.5, method="lower"))
        return [Feature(values.name, "number", fill=median, gaps=values.has_nulls(), pair=pair), *found]
    counts = present.cast(pl.String).alias("level").value_counts().sort("level")
    levels = counts.filter(pl.col("count") >= rarest)["level"].to_list()
    if distinct == len(levels) == 2 and not values.has_nulls():
        levels = levels[1:]
    return [*(Feature(values.name, "level", level) for level in levels), *found]


def encode(table: pl.DataFrame, features: Iterable[Feature]) -> pl.DataFrame:
    return pl.DataFrame({feature.name: feature.values(table) for feature in features})


def scaler(x: pl.DataFrame) -> Callable[[pl.DataFrame], Floats]:
    """The map that gives each column of `x` mean 0 and variance 1; a constant column becomes zeros."""
    values = x.to_numpy()
    mean, spread = values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    return lambda new: (new.to_numpy() - mean) / spread


def standardised(x: pl.DataFrame) -> Floats:
    """Shape (rows, columns)."""
    return scaler(x)(x)
