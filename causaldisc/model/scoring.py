"""A saved model's probabilities for index rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.cohort.rows import IndexRows
from causaldisc.data.times import shown
from causaldisc.model.curves import positions
from causaldisc.model.saved import Adjustment, Model, Variable
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.errors import InputError
from causaldisc.stats.baseline import log_scale
from causaldisc.stats.splines import Covariate
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.labels import DEFAULT_LABEL


@dataclass(frozen=True)
class Scores:
    eta: Array  # the probability is 1 - exp(-η)
    top_cause: pl.Series

    @property
    def probability(self) -> Array:
        return np.abs(np.expm1(-self.eta))


def theta(variable: Variable) -> float:
    return -math.log1p(-(variable.beta or 0))


def summed(default: Array, parts: Sequence[tuple[Variable, Array, Array | float]]) -> Scores:
    """Adds each variable's amounts, in its rows, to the default. Names each row's largest."""
    labels = list(dict.fromkeys([DEFAULT_LABEL, *(variable.label for variable, _, _ in parts)]))
    total, most, top = default.copy(), default.copy(), np.zeros(len(default), np.uint32)
    for variable, rows, amounts in parts:
        total[rows] += amounts
        top[rows[amounts > most[rows]]] = labels.index(variable.label)
        most[rows] = np.maximum(most[rows], amounts)
    return Scores(total, pl.Series("topCause", labels, pl.Enum(labels)).gather(top))


def multiplier(model: Model, columns: Sequence[Array], count: int) -> Array:
    """What the protective variables multiply each row's rate by. `columns` follow the model's variables."""
    factor = np.ones(count)
    for variable, rows in zip(model.final_variable_set, columns, strict=True):
        if variable.role == "protective":
            factor[rows] *= variable.rate_ratio or 0
    return factor


def default_amounts(model: Model, columns: Sequence[Array], count: int, amounts: Sequence[float]) -> Array:
    """Each row's default. A row in a cell that the model has not seen gets their mean."""
    defaults = [k for k, variable in enumerate(model.final_variable_set) if variable.role == "default"]
    weights = [model.final_variable_set[k].support or 1 for k in defaults]
    found = np.full(count, np.average([amounts[k] for k in defaults], weights=weights) if defaults else 0.0)
    for k in defaults:
        found[columns[k]] = amounts[k]
    return found


def noisy_or(model: Model, columns: Sequence[Array], scale: Array) -> Scores:
    """`columns` lists the rows of each of the model's variables, and `scale` is without the multipliers."""
    variables, count = model.final_variable_set, len(scale)
    causes = [k for k, variable in enumerate(variables) if variable.is_additive and variable.role != "default"]
    default = default_amounts(model, columns, count, [theta(variable) for variable in variables])
    scores = summed(default, [(variables[k], columns[k], theta(variables[k])) for k in causes])
    return Scores(scores.eta * scale * multiplier(model, columns, count), scores.top_cause)


def scale_at(study: Study, adjustment: Adjustment, covariates: dict[str, Covariate], count: int) -> Array:
    for curve in adjustment.curves:
        if curve.name not in covariates or bool(curve.levels) != (covariates[curve.name].levels is not None):
            raise InputError(f'The model is adjusted for "{curve.name}", which this data lacks or types differently.')
    coefficients = np.array([*(value for curve in adjustment.curves for value in curve.log_ratios), 0.0])
    logs = log_scale(positions(adjustment.curves, covariates, count, study.engine.map_local), coefficients)
    scale: Array = np.exp(np.clip(logs + adjustment.intercept, -30, 30))
    return scale


class Scorer:
    def __init__(self, study: Study, model: Model) -> None:
        self.study, self.model = study, model
        self.evaluator = TermEvaluator(study.dictionary, [variable.terms for variable in model.final_variable_set])

    def scale(self, rows: IndexRows) -> Array:
        return scale_at(self.study, self.model.adjustment, self.study.covariates.at(rows), len(rows))

    def scores(self, rows: IndexRows) -> Scores:
        return noisy_or(self.model, self.evaluator.rows(rows.instance, rows.index_time), self.scale(rows))


def predictions(study: Study, rows: IndexRows, scores: Scores) -> pl.DataFrame:
    times = (
        shown(rows.index_time, study.database.unit)
        if study.design.is_timed
        else pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    )
    return pl.DataFrame(
        {
            "instance": study.records.ids.gather(rows.instance),
            "indexTime": times,
            "target": rows.is_target.astype(np.int8),
            "probability": scores.probability.round(8),
            "topCause": scores.top_cause,
        }
    )
