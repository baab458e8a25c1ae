"""Every combination of the varied values, and the model's prediction for each."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.data.values import as_text
from causaldisc.model.curves import GROUP
from causaldisc.model.groups import marker_score, stepped
from causaldisc.model.saved import Model
from causaldisc.model.scoring import noisy_or, scale_at
from causaldisc.pipeline.explore.choices import MOST_ROWS, Holding, Value
from causaldisc.pipeline.explore.features import PREDICTION, Feature, Features
from causaldisc.runtime.arrays import Floats
from causaldisc.runtime.errors import InputError
from causaldisc.stats.splines import Covariate
from causaldisc.variables.cells import number_values

_MEANINGS = {
    "sampled": "the chance that an index row is a target. Non-targets are sampled, so it ranks cases but is not a risk",
    "space": "the chance that the first event in the event space is the target",
    "followed": "the chance of the target within the time at risk",
    "fixed": "the chance of the target",
}


@dataclass(frozen=True)
class WhatIf:
    predictions: pl.DataFrame  # the varied features, the held ones, and then the prediction
    varied: list[str]  # the most important first
    meaning: str  # what the predictions are
    warnings: list[str]


def _series(feature: Feature, values: list[Value]) -> pl.Series:
    return pl.Series(feature.name, values, pl.Float64 if feature.is_number else pl.String)


def _possible(features: Features, grid: pl.DataFrame, free: set[Feature]) -> pl.DataFrame:
    """The grid, made consistent: a count is at least any count whose events it takes in.

    The `free` features, which the user neither varied nor set, are moved to fit. Rows that still conflict are dropped.
    """
    nested = features.nested_counts()
    for inner, outer in nested:
        if inner in free and outer not in free:
            grid = grid.with_columns(pl.Series(inner.name, np.minimum(grid[inner.name], grid[outer.name])))
    for inner, outer in nested:
        if outer in free and inner not in free:
            grid = grid.with_columns(pl.Series(outer.name, np.maximum(grid[inner.name], grid[outer.name])))
    for inner, outer in nested:
        grid = grid.filter(grid[inner.name] <= grid[outer.name])
        if not len(grid):
            raise InputError(
                f'--vary: "{inner.name}" cannot exceed "{outer.name}". Give values that can occur together.'
            )
    return grid


def _covariates(features: Features, grid: pl.DataFrame, row: int | None) -> dict[str, Covariate]:
    """The covariates for each row of the grid. Those that are no features keep their value in `row`, or the median."""
    moving = {feature.covariate: grid[feature.name] for feature in features.ranked if feature.covariate}
    covariates = {}
    for name, covariate in features.covariates.items():
        if name not in moving:
            held = np.median(covariate.values) if row is None else covariate.values[row]
            covariates[name] = Covariate(np.full(len(grid), held, covariate.values.dtype), covariate.levels)
        elif covariate.levels is None:
            covariates[name] = Covariate(moving[name].to_numpy())
        else:
            levels, codes = number_values(as_text(moving[name]).to_frame())
            covariates[name] = Covariate(codes, tuple(levels.to_series()))
    return covariates


def _predictions(features: Features, model: Model, grid: pl.DataFrame, row: int | None) -> Floats:
    columns = []
    for variable in model.final_variable_set:
        is_true = np.full(len(grid), variable.role != "reported")
        for term in variable.terms if variable.role != "reported" else ():
            is_true &= features.holds(term, grid)
        columns.append(np.flatnonzero(is_true))
    covariates = _covariates(features, grid, row)
    for number, markers in model.groups.items():
        counts = (stepped(grid[features.of_term[term].name].to_numpy()) for term in markers)
        covariates[f"{GROUP}{number}"] = Covariate(marker_score(counts, len(grid)))
    scale = scale_at(features.study, model.adjustment, covariates, len(grid))
    return noisy_or(model, columns, scale).probability.round(8) + 0.0  # never -0


def _tidy(values: pl.Series) -> pl.Series:
    is_whole = values.dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if is_whole else values


def what_if(features: Features, model: Model, varied: dict[Feature, list[Value]], holding: Holding) -> WhatIf:
    """Predicts for every possible combination of the `varied` values, with the other features as `holding` says."""
    size = math.prod(map(len, varied.values()))
    if size > MOST_ROWS:
        raise InputError(
            f"--vary: gives {size:,} rows, over the limit of {MOST_ROWS:,}. Vary fewer features or values."
        )
    held = [feature for feature in dict.fromkeys([*features.listed, *holding.given]) if feature not in varied]
    columns, run, rows = [], size, np.arange(size)
    for feature, values in (varied | {feature: [holding.value(feature)] for feature in held}).items():
        run //= len(values)
        columns.append(_series(feature, values).gather(rows // run % len(values)))
    grid = pl.DataFrame([*columns, pl.Series(PREDICTION, np.zeros(size))])
    grid = _possible(features, grid, set(held) - set(holding.given))
    predictions = pl.Series(PREDICTION, _predictions(features, model, grid, holding.row))
    warnings = []
    if unused := [f'"{feature.name}"' for feature in varied if not feature.is_used]:
        warnings.append(f"The model does not use {' or '.join(unused)}, so the prediction does not move with that.")
    if not varied:
        warnings.append("No feature varies, so there is one prediction. Name a column with --vary.")
    ranks = {feature: rank for rank, feature in enumerate(features.ranked)}
    names = [feature.name for feature in sorted(varied, key=lambda feature: ranks.get(feature, len(ranks)))]
    table = pl.DataFrame([*map(_tidy, grid.get_columns()[:-1]), predictions])
    return WhatIf(table, names, _MEANINGS[features.study.design.mode], warnings)
