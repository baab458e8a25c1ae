"""Does a model hold on other data, and does the search hold on instances that it has not seen?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic.alias_generators import to_camel

from causaldisc.cohort.assemble import Cohort, assemble
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.objects import HeldOut
from causaldisc.config.settings import Config
from causaldisc.data.held_out import is_held_out
from causaldisc.model.masking import Totals, cell_of, coarse, is_small, masked_roc, share_steps, without_small_groups
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scorer
from causaldisc.pipeline.build import build_model
from causaldisc.pipeline.replication import across_folds, replication
from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream, uniform
from causaldisc.stats import metrics
from causaldisc.study.study import Study

_SAME_DATA = (
    "This looks like the data that the model was built on, where every cause replicates. Give a config for another "
    "period or site, or use --folds."
)
_NOT_HELD_OUT = "heldOut: the model was built without this key. If that was on this data, it has seen these instances."


class ScoredRows(NamedTuple):
    rows: IndexRows
    eta: Floats  # (n_rows,) the cumulative hazard that a model gives each
    is_coarse: bool = False  # whether minCellCount hides a variable's counts, in these rows or in the model


@dataclass(frozen=True)
class Performance:
    """How well a model's probabilities match the outcomes of some rows. minCellCount may hide any figure."""

    auc: float | None
    brier: float | None
    calibration_slope: float | None
    expected_over_observed: float | None
    targets: int | None
    non_targets: int | None
    calibration: pl.DataFrame
    roc: pl.DataFrame

    @property
    def figures(self) -> dict[str, Any]:
        """By their names in validation.json."""
        return {
            to_camel(name): value.to_dicts() if isinstance(value, pl.DataFrame) else value
            for name, value in vars(self).items()
            if name != "warnings"
        }


@dataclass(frozen=True)
class Validation(Performance):
    folds: int | None
    causes: pl.DataFrame  # each finding, whatever its role: as saved and in the new rows, and whether it replicates
    warnings: list[str]


def performance(scored: Sequence[ScoredRows], config: Config) -> Performance:
    """Of all these rows together."""
    is_target = np.concatenate([part.rows.is_target for part in scored])
    eta = np.concatenate([part.eta for part in scored])
    # A non-target whose follow-up ended early was at risk for only a part of the hazard.
    at_risk = np.where(is_target, 1, np.concatenate([part.rows.person_time for part in scored]))
    probability, weight = -np.expm1(-eta * at_risk), np.where(is_target, 1, 1 / config.sub_sample_peer_group)
    slope = metrics.calibration_slope(probability, is_target, weight)
    least, n_targets, n_others = config.min_cell_count, int(is_target.sum()), int((~is_target).sum())
    is_coarse = bool(least) and (any(part.is_coarse for part in scored) or is_small(least, n_targets, n_others))
    fit = Performance(
        auc=digits(metrics.auc(eta, is_target)),
        brier=digits(np.average((probability - is_target) ** 2, weights=weight)),
        calibration_slope=None if slope is None else digits(slope),
        expected_over_observed=digits(probability @ weight / is_target.sum()),
        targets=n_targets,
        non_targets=n_others,
        calibration=without_small_groups(metrics.calibration(probability, is_target, weight), least),
        roc=masked_roc(metrics.roc(-np.expm1(-eta), is_target), is_target, least, is_coarse),
    )
    return _coarse_fit(fit, n_targets, n_others, least) if is_coarse else fit


def _coarse_fit(fit: Performance, n_targets: int, n_others: int, least: int) -> Performance:
    """Each figure is a sum over the cells of the model's variables, and so would give a hidden one away."""
    fewer = min(n_targets, n_others)
    steps, is_few = share_steps(fewer, least), is_small(least, fewer)

    def shown(value: float | None) -> float | None:
        return coarse(value, fewer, least) if steps and value is not None else None

    return Performance(
        auc=digits(round((fit.auc or 0) * steps) / steps) if steps else None,
        brier=shown(fit.brier),
        calibration_slope=shown(fit.calibration_slope),
        expected_over_observed=shown(fit.expected_over_observed),
        targets=None if is_few else n_targets,
        non_targets=None if is_few else n_others,
        calibration=fit.calibration.clear(),
        roc=fit.roc,
    )


def hidden_variables(model: Model, columns: Sequence[Indices], cohort: Cohort, least: int) -> list[str]:
    """The ids of the variables whose counts minCellCount hides, in this cohort or in the model.

    columns: the rows for which each of the model's variables holds.
    """
    totals, pairs = Totals.of(cohort, least), zip(model.final_variable_set, columns, strict=True)
    return [
        v.id for v, rows in pairs if least and (v.targets is None or totals.hides(cell_of(rows, cohort.rows.is_target)))
    ]


def has_coarse_fit(model: Model, hidden: Sequence[str]) -> bool:
    """hidden: from `hidden_variables`. A named suspect scores no row."""
    return bool(model.is_coarse or set(hidden) - {variable.id for variable in model.having("reported")})


def _masked_causes(
    causes: pl.DataFrame, hidden: Sequence[str], scored: Sequence[ScoredRows], least: int
) -> pl.DataFrame:
    """A finding with a hidden count keeps its verdict and what was saved. The others' figures are then coarse."""
    if not (least and any(part.is_coarse for part in scored)):
        return causes
    n_targets = sum(int(part.rows.is_target.sum()) for part in scored)
    is_shown = ~pl.Series([name in hidden for name in causes["id"]], dtype=pl.Boolean)
    return causes.with_columns(
        pl.when(is_shown)
        .then(pl.Series([x and coarse(x, n_targets, least, side) for x in causes[name]], dtype=pl.Float64))
        .alias(name)
        for name, side in (("estimate", 0), ("low", -1), ("high", 1), ("likelihoodGain", 0))
        if name in causes
    )


def _tested(study: Study, model: Model, among: Mask | None = None) -> tuple[ScoredRows, pl.DataFrame, list[str]]:
    """A model's scores, replication and hidden variables on the instances in `among`, (n_instances,), or on all."""
    cohort, scorer = assemble(study.design, study.store, among, model.sampling), Scorer(study, model)
    rows, least = cohort.rows, study.config.min_cell_count
    hidden = (
        hidden_variables(model, scorer.evaluator.rows(rows.instance, rows.index_time), cohort, least) if least else []
    )
    scored = ScoredRows(rows, scorer.scores(rows).eta, has_coarse_fit(model, hidden))
    return scored, replication(scorer, cohort), hidden


def validate_saved(study: Study, model: Model, held_out: HeldOut | None = None) -> Validation:
    """On all the study's instances, or on those that are `held_out`."""
    among = is_held_out(study.database, held_out, study.keys) if held_out else None
    if among is not None and not among.any():
        raise InputError("heldOut: none of these instances is in the data. Add their rows, or remove the key.")
    study.engine.progress.stage("Validating")
    scored, replicated, hidden = _tested(study, model, among)
    replicated = _masked_causes(replicated, hidden, [scored], study.config.min_cell_count)
    fit = performance([scored], study.config)
    validation = Validation(**vars(fit), folds=None, causes=replicated, warnings=study.warnings)
    if held_out and not model.settings.held_out:
        return replace(validation, warnings=[*validation.warnings, _NOT_HELD_OUT])
    is_same_data = fit.targets is not None and (fit.targets, fit.non_targets) == (
        model.scope.targets,
        model.scope.non_targets,
    )
    return replace(validation, warnings=[*validation.warnings, _SAME_DATA]) if is_same_data else validation


def for_folds(config: Config) -> Config:
    """The config without the figures that cross-validation has no use for."""
    return config.but(
        estimate_risk=False, compute_related_factors=False, compute_all_alternatives=False, stability_resamples=0
    )


def _dealt(study: Study, n_folds: int) -> Indices:
    """(n_instances,) each one's fold. They are dealt out in turn, so that every fold has its share of the targets."""
    rows = assemble(study.design, study.store).rows
    has_target = np.bincount(rows.instance[rows.is_target], minlength=len(study.records)) > 0
    if has_target.sum() < n_folds:
        raise InputError(f"--folds: {n_folds} is more than the {has_target.sum()} instances with a target. Use fewer.")
    order = np.lexsort((uniform(study.keys, study.config.seed, Stream.FOLDS), has_target))
    fold = np.empty(len(order), np.int64)
    fold[order] = np.arange(len(order)) % n_folds
    return fold


def cross_validate(study: Study, n_folds: int) -> Validation:
    """The whole search runs inside each fold, and an instance's rows all lie in one."""
    fold = _dealt(study, n_folds)
    models = [build_model(study, fold != k).model for k in range(n_folds)]
    scored, replicated, _ = zip(*(_tested(study, model, fold == k) for k, model in enumerate(models)), strict=True)
    # The figures are sums over all folds, so a count that is small in one fold alone stays hidden among them.
    scored = tuple(part._replace(is_coarse=bool(model.is_coarse)) for part, model in zip(scored, models, strict=True))
    hidden = [variable.id for model in models for variable in model.final_variable_set if variable.targets is None]
    causes = _masked_causes(across_folds(models, replicated), hidden, scored, study.config.min_cell_count)
    fit = performance(scored, study.config)
    return Validation(**vars(fit), folds=n_folds, causes=causes, warnings=study.warnings)
