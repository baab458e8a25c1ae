"""Does a model hold on other data, and does the search hold on instances that it has not seen?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from pydantic.alias_generators import to_camel

from causaldisc.cohort.assemble import assemble
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.settings import Config
from causaldisc.model.masking import without_small_groups
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Model
from causaldisc.model.scoring import Scorer
from causaldisc.pipeline.build import build_model
from causaldisc.pipeline.estimates import additive_figures, ratio_figures, weighted_fit
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.randomness import Stream, uniform
from causaldisc.search.baseline import baseline_design
from causaldisc.search.working_model import ModelVariable, unadjusted_model, variables_at
from causaldisc.stats import metrics
from causaldisc.study.study import Study

_REPLICATED = 1.353  # the gain of a one-sided test at 5%
_FIGURES = ("auc", "brier", "calibration_slope", "expected_over_observed", "targets", "non_targets", "folds")
_SAME_DATA = (
    "This looks like the data that the model was built on, where every cause replicates. Give a config for another "
    "period or site, or use --folds."
)
_SCHEMA = {
    **dict.fromkeys(("id", "label", "role"), pl.String),
    **dict.fromkeys(("saved", "estimate", "low", "high", "likelihoodGain"), pl.Float64),
    "replicates": pl.Boolean,
}


@dataclass(frozen=True)
class Validation:
    auc: float
    brier: float
    calibration_slope: float | None
    targets: int
    non_targets: int
    expected_over_observed: float
    folds: int | None
    causes: pl.DataFrame  # each one's beta or rate ratio, as saved and in the new rows, and whether it replicates
    calibration: pl.DataFrame
    roc: pl.DataFrame
    warnings: list[str]

    @property
    def figures(self) -> dict[str, Any]:
        """As in validation.json."""
        tables = {name: getattr(self, name).to_dicts() for name in ("causes", "calibration", "roc")}
        return {to_camel(name): getattr(self, name) for name in _FIGURES} | tables


def _replication(scorer: Scorer, rows: IndexRows) -> pl.DataFrame:
    """Refits the model's variables on new rows."""
    model, study = scorer.model, scorer.study
    variables = model.having("default", "adjustment", "cause", "protective")
    sample = baseline_design(study, rows)
    members = variables_at(scorer.evaluator, rows, [(variable.terms, variable.role) for variable in variables])
    unseen = np.setdiff1d(
        np.arange(len(rows), dtype=np.int32), np.concatenate([[], *(m.rows for m in members if m.role == "default")])
    )
    extra = [ModelVariable((), "default", unseen)] if len(unseen) else []
    state = unadjusted_model(sample, [*extra, *members]).refitted()
    fit, found = weighted_fit(state, study.config.sub_sample_peer_group), []
    for variable, member in zip(variables, members, strict=True):
        if variable.role == "cause":
            own = additive_figures(state, fit, state.additive.index(member), with_risk=False)
            figures, holds = (variable.beta, own["beta"], *own["beta_interval"]), True
        elif variable.role == "protective":
            own = ratio_figures(state, member, [member])
            figures, holds = (
                (variable.rate_ratio, own["rate_ratio"], *own["rate_ratio_interval"]),
                own["rate_ratio"] < 1,
            )
        else:
            continue
        gain = own.get("likelihood_gain", 0.0) * holds
        found.append((variable.id, variable.label, variable.role, *figures, gain, gain >= _REPLICATED))
    return pl.DataFrame(found, _SCHEMA, orient="row")


def _tested(study: Study, model: Model, among: Array | None) -> tuple[IndexRows, Array, pl.DataFrame]:
    rows, scorer = assemble(study.design, study.store, among, model.sampling).rows, Scorer(study, model)
    return rows, scorer.scores(rows).eta, _replication(scorer, rows)


def summary(
    study: Study, parts: list[tuple[IndexRows, Array, Any]], causes: pl.DataFrame, folds: int | None
) -> Validation:
    target, eta = np.concatenate([rows.is_target for rows, *_ in parts]), np.concatenate([eta for _, eta, _ in parts])
    # A non-target whose follow-up ended early was at risk for only a part of the hazard.
    share = np.concatenate([np.where(rows.is_target, 1, rows.person_time) for rows, *_ in parts])
    probability, weight = -np.expm1(-eta * share), np.where(target, 1, 1 / study.config.sub_sample_peer_group)
    slope = metrics.calibration_slope(probability, target, weight)
    groups = metrics.calibration(probability, target, weight)
    return Validation(
        auc=digits(metrics.auc(eta, target)),
        brier=digits(np.average((probability - target) ** 2, weights=weight)),
        calibration_slope=None if slope is None else digits(slope),
        targets=int(target.sum()),
        non_targets=int((~target).sum()),
        expected_over_observed=digits(probability @ weight / target.sum()),
        folds=folds,
        causes=causes,
        calibration=without_small_groups(groups, study.config.min_cell_count),
        roc=metrics.roc(-np.expm1(-eta), target),
        warnings=study.warnings,
    )


def validate_saved(study: Study, model: Model) -> Validation:
    study.engine.progress.stage("Validating")
    part = _tested(study, model, None)
    found = summary(study, [part], part[2], None)
    if (found.targets, found.non_targets) != (model.scope.targets, model.scope.non_targets):
        return found
    return replace(found, warnings=[*found.warnings, _SAME_DATA])


def for_folds(config: Config) -> Config:
    """The config without the figures that cross-validation has no use for."""
    return config.but(
        estimate_risk=False, compute_related_factors=False, compute_all_alternatives=False, stability_resamples=0
    )


def cross_validate(study: Study, folds: int) -> Validation:
    """The whole search runs inside each fold, and an instance's rows all lie in one."""
    rows = assemble(study.design, study.store).rows
    has_target = np.bincount(rows.instance[rows.is_target], minlength=len(study.records)) > 0
    if has_target.sum() < folds:
        raise InputError(f"--folds: {folds} is more than the {has_target.sum()} instances with a target. Use fewer.")
    # Dealt out in turn, so that every fold has its share of the targets.
    fold = np.empty(len(has_target), np.int64)
    fold[np.lexsort((uniform(study.keys, study.config.seed, Stream.FOLDS), has_target))] = np.arange(len(fold)) % folds
    parts = [_tested(study, build_model(study, fold != k).model, fold == k) for k in range(folds)]
    gain = pl.col("likelihoodGain").sum().round(1)
    means = pl.col("saved", "estimate").mean().round_sig_figs(4)
    causes = (
        pl.concat(part[2] for part in parts)
        .group_by("id", "label", "role")
        .agg(means, gain, foldsChosen=pl.len(), foldsReplicated=pl.col("replicates").sum())
        # The folds' gains add up, and so does what each would gain by chance.
        .with_columns(replicates=pl.col("likelihoodGain") >= _REPLICATED + 0.5 * (pl.col("foldsChosen") - 1))
        .sort(["foldsChosen", "likelihoodGain", "id"], descending=[True, True, False])
    )
    return summary(study, parts, causes, folds)
