"""Does a model hold on other data, and does the search hold on instances that it has not seen?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic.alias_generators import to_camel

from causaldisc.cohort.assemble import assemble
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.settings import Config
from causaldisc.model.masking import masked_roc, without_small_groups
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


class ScoredRows(NamedTuple):
    rows: IndexRows
    eta: Floats  # (n_rows,) the cumulative hazard that a model gives each


@dataclass(frozen=True)
class Performance:
    """How well a model's probabilities match the outcomes of some rows."""

    auc: float
    brier: float
    calibration_slope: float | None
    expected_over_observed: float
    targets: int
    non_targets: int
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
    return Performance(
        auc=digits(metrics.auc(eta, is_target)),
        brier=digits(np.average((probability - is_target) ** 2, weights=weight)),
        calibration_slope=None if slope is None else digits(slope),
        expected_over_observed=digits(probability @ weight / is_target.sum()),
        targets=int(is_target.sum()),
        non_targets=int((~is_target).sum()),
        calibration=without_small_groups(metrics.calibration(probability, is_target, weight), config.min_cell_count),
        roc=masked_roc(metrics.roc(-np.expm1(-eta), is_target), is_target, config.min_cell_count),
    )


def _tested(study: Study, model: Model, among: Mask | None = None) -> tuple[ScoredRows, pl.DataFrame]:
    """A model's scores and its replication on the instances in `among`, (n_instances,), or on all."""
    cohort, scorer = assemble(study.design, study.store, among, model.sampling), Scorer(study, model)
    return ScoredRows(cohort.rows, scorer.scores(cohort.rows).eta), replication(scorer, cohort)


def validate_saved(study: Study, model: Model) -> Validation:
    study.engine.progress.stage("Validating")
    scored, replicated = _tested(study, model)
    fit = performance([scored], study.config)
    validation = Validation(**vars(fit), folds=None, causes=replicated, warnings=study.warnings)
    is_same_data = (fit.targets, fit.non_targets) == (model.scope.targets, model.scope.non_targets)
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
    scored, replicated = zip(*(_tested(study, model, fold == k) for k, model in enumerate(models)), strict=True)
    fit = performance(scored, study.config)
    return Validation(**vars(fit), folds=n_folds, causes=across_folds(models, replicated), warnings=study.warnings)
