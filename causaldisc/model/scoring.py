"""A saved model's probabilities for index rows.

Throughout, `columns` has the rows for which each of the model's variables holds, in the order of its finalVariableSet.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from causaldisc.cohort.rows import IndexRows
from causaldisc.data.times import shown
from causaldisc.model.curves import positions
from causaldisc.model.groups import group_scores
from causaldisc.model.saved import Adjustment, Model, Variable
from causaldisc.runtime.arrays import Floats, Indices
from causaldisc.runtime.errors import InputError
from causaldisc.stats.baseline import log_scale, stratum_levels
from causaldisc.stats.splines import Covariate
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator
from causaldisc.variables.labels import DEFAULT_LABEL

_MOST_LOG_SCALE = 30  # keeps the scale finite and above 0, however far the covariates lie from those fitted
_NO_CAUSES = {"marker": "Marker: ", "sign": "Early sign: "}  # what stands before their labels in topCause


@dataclass(frozen=True)
class Scores:
    eta: Floats  # (n_rows,) the cumulative hazard: the probability is 1 - exp(-η)
    top_cause: pl.Series  # (n_rows,) the label of the variable that adds most to it

    @property
    def probability(self) -> Floats:
        return np.abs(np.expm1(-self.eta))


def theta(variable: Variable) -> float:
    """What a variable adds to η where it holds: its beta as a cumulative hazard."""
    return -math.log1p(-(variable.beta or 0))


def _top_label(variable: Variable) -> str:
    return _NO_CAUSES.get(variable.role, "") + variable.label


def summed(default: Floats, parts: Sequence[tuple[Variable, Indices, Floats | float]]) -> Scores:
    """The default plus what each variable adds, and which of them adds most.

    default: (n_rows,).
    parts: each a variable, the rows for which it holds, and what it adds to each of them.
    """
    labels = list(dict.fromkeys([DEFAULT_LABEL, *(_top_label(variable) for variable, _, _ in parts)]))
    total, most, top = default.copy(), default.copy(), np.zeros(len(default), np.uint32)
    for variable, rows, amounts in parts:
        total[rows] += amounts
        top[rows[amounts > most[rows]]] = labels.index(_top_label(variable))
        most[rows] = np.maximum(most[rows], amounts)
    return Scores(total, pl.Series("topCause", labels, pl.Enum(labels)).gather(top))


def multiplier(model: Model, columns: Sequence[Indices], n_rows: int) -> Floats:
    """(n_rows,) what the protective variables multiply each row's rate by."""
    factor = np.ones(n_rows)
    for variable, rows in zip(model.final_variable_set, columns, strict=True):
        if variable.role == "protective":
            factor[rows] *= variable.rate_ratio or 0
    return factor


def default_amounts(model: Model, columns: Sequence[Indices], n_rows: int, amounts: Sequence[float]) -> Floats:
    """(n_rows,) the amount of the default variable that holds for each row or, if none does, their mean.

    amounts: one for each of the model's variables.
    """
    defaults = [k for k, variable in enumerate(model.final_variable_set) if variable.role == "default"]
    weights = [model.final_variable_set[k].support or 1 for k in defaults]
    default = np.full(n_rows, np.average([amounts[k] for k in defaults], weights=weights) if defaults else 0.0)
    for k in defaults:
        default[columns[k]] = amounts[k]
    return default


def noisy_or(model: Model, columns: Sequence[Indices], scale: Floats) -> Scores:
    """The model's scores. scale: (n_rows,) from `scale_at`."""
    variables, n_rows = model.final_variable_set, len(scale)
    causes = [k for k, variable in enumerate(variables) if variable.is_additive and variable.role != "default"]
    default = default_amounts(model, columns, n_rows, [theta(variable) for variable in variables])
    scores = summed(default, [(variables[k], columns[k], theta(variables[k])) for k in causes])
    return Scores(scores.eta * scale * multiplier(model, columns, n_rows), scores.top_cause)


def within_cases(scores: Scores, rows: IndexRows, model: Model) -> Scores:
    """A self-controlled model says when, not whether: its scores are scaled so that each case expects its targets."""
    if not model.settings.is_self_controlled:
        return scores
    levels = stratum_levels(rows.instance, rows.is_target, scores.eta * rows.person_time)
    return Scores(scores.eta * levels[rows.instance], scores.top_cause)


def scale_at(study: Study, adjustment: Adjustment, covariates: Mapping[str, Covariate], n_rows: int) -> Floats:
    """(n_rows,) the factor by which the adjustment's curves scale the rate at these covariates."""
    for curve in adjustment.curves:
        if curve.name not in covariates or bool(curve.levels) != (covariates[curve.name].levels is not None):
            raise InputError(f'The model is adjusted for "{curve.name}", which this data lacks or types differently.')
    coefficients = np.array([*(value for curve in adjustment.curves for value in curve.log_ratios), 0.0])
    logs = log_scale(positions(adjustment.curves, covariates, n_rows, study.engine.map_local), coefficients)
    scale: Floats = np.exp(np.clip(logs + adjustment.intercept, -_MOST_LOG_SCALE, _MOST_LOG_SCALE))
    return scale


class Scorer:
    """Applies a model to any rows of a study that was opened with its terms."""

    def __init__(self, study: Study, model: Model) -> None:
        self.study, self.model = study, model
        self.evaluator = TermEvaluator(study.dictionary, [variable.terms for variable in model.final_variable_set])

    def covariates(self, rows: IndexRows) -> dict[str, Covariate]:
        """By the name of their curves: the study's, and the score of each group of markers."""
        return self.study.covariates.at(rows) | group_scores(self.evaluator, self.model.groups, rows)

    def scale(self, rows: IndexRows) -> Floats:
        return scale_at(self.study, self.model.adjustment, self.covariates(rows), len(rows))

    def scores(self, rows: IndexRows) -> Scores:
        scores = noisy_or(self.model, self.evaluator.rows(rows.instance, rows.index_time), self.scale(rows))
        return within_cases(scores, rows, self.model)


def predictions(study: Study, rows: IndexRows, scores: Scores) -> pl.DataFrame:
    """The table of predictions.csv."""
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
