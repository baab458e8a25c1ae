"""Whether each of a model's findings shows again in other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort.assemble import Cohort
from causaldisc.config.terms import Term
from causaldisc.model.curves import GROUP
from causaldisc.model.findings import Finding, findings, match_groups
from causaldisc.model.groups import group_scores
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Adjustment, Model, Variable
from causaldisc.model.scoring import Scorer, scale_at
from causaldisc.pipeline.estimates import Betas
from causaldisc.pipeline.ratios import Comparison, RateRatio, finding_ratios, multiplier_ratio, pooled_markers
from causaldisc.search.baseline import baseline_design
from causaldisc.search.exact_time import exact_model, exact_time
from causaldisc.search.working_model import ModelVariable, WorkingModel, unadjusted_model, variables_at
from causaldisc.stats.splines import Covariate

_REPLICATED = 1.353  # the gain of a one-sided test at 5%
_CHANCE_GAIN = 0.5  # what a variable without effect gains in a fold, at most and on average
_SCHEMA = {
    "finding": pl.Int64,
    **dict.fromkeys(("id", "label", "role", "measure"), pl.String),
    **dict.fromkeys(("saved", "estimate", "low", "high", "likelihoodGain"), pl.Float64),
}


class _Retest(NamedTuple):
    measure: str  # rateRatio, or beta for a variable that was saved without one
    saved: float | None
    estimate: float
    low: float
    high: float
    gain: float  # 0 if the effect points the other way


def _ratio_retest(ratio: RateRatio, saved: float | None, is_protective: bool = False) -> _Retest:
    is_same_way = (ratio.rate_ratio < 1) == is_protective
    return _Retest(
        "rateRatio", saved, ratio.rate_ratio, *ratio.rate_ratio_interval, ratio.likelihood_gain * is_same_way
    )


def _variable_retest(
    betas: Betas, variable: ModelVariable, saved: Variable, ratios: Mapping[tuple[Term, ...], RateRatio]
) -> _Retest:
    """An additive variable is tested by its likelihood gain, which holds also for a rule without exceptions."""
    if variable.role == "protective":
        return _ratio_retest(multiplier_ratio(betas.model, variable), saved.rate_ratio, is_protective=True)
    gain = round(betas.model.gain(variable), 1)
    if saved.rate_ratio is not None:
        return _ratio_retest(ratios[variable.terms], saved.rate_ratio)._replace(gain=gain)
    beta, interval, _ = betas.strength(variable)
    return _Retest("beta", saved.beta, beta, *interval, gain)


def _ratios(
    scorer: Scorer, cohort: Cohort, refit: WorkingModel, signs: Sequence[ModelVariable]
) -> dict[tuple[Term, ...], RateRatio]:
    """As a build estimates them."""
    refit, time = replace(refit, groups=scorer.model.groups), exact_time(scorer.study, cohort.risk)
    exact = exact_model(time, refit, [sign.terms for sign in signs]) if time else None
    comparison = Comparison.of(scorer.study, cohort.risk, refit, exact)
    return finding_ratios(comparison, signs, pooled_markers(refit, scorer.evaluator))


def _group_retest(scorer: Scorer, refit: WorkingModel, scores: Mapping[str, Covariate], name: str) -> _Retest:
    """Compares the rows that a group's saved curve puts above its mean with the rest, beside all other findings."""
    curves = tuple(curve for curve in scorer.model.adjustment.curves if curve.name == name)
    factor = scale_at(scorer.study, Adjustment(intercept=0, curves=curves), scores, len(refit.rows))
    is_marked = factor > max(factor.mean(), factor.min())
    saved = digits(factor[is_marked].mean() / factor[~is_marked].mean()) if is_marked.any() else None
    others = refit.design.with_groups({other: score for other, score in scores.items() if other != name})
    marked = ModelVariable((), "marker", np.flatnonzero(is_marked))
    return _ratio_retest(multiplier_ratio(replace(refit, design=others), marked), saved)


def _with_unseen_default(variables: Sequence[ModelVariable], n_rows: int) -> list[ModelVariable]:
    """New rows may lie in a cell of exhaustiveOneAttributes that has no default yet."""
    is_unseen = np.ones(n_rows, bool)
    for default in (variable for variable in variables if variable.role == "default"):
        is_unseen[default.rows] = False
    unseen = ModelVariable((), "default", np.flatnonzero(is_unseen).astype(np.int32))
    return [unseen, *variables] if is_unseen.any() else list(variables)


def _finding_id(finding: Finding) -> str:
    return f"{GROUP}{finding.lead.group}" if finding.role == "marker" else finding.lead.id


def replication(scorer: Scorer, cohort: Cohort) -> pl.DataFrame:
    """A row for each finding, from a refit on new rows. As in a build, only signs are fitted beside signs."""
    model, study, rows = scorer.model, scorer.study, cohort.rows
    saved = [v for v in model.final_variable_set if v.is_additive or v.role == "protective"]
    evaluated = variables_at(scorer.evaluator, rows, [(variable.terms, variable.role) for variable in saved])
    by_id = {variable.id: on_rows for variable, on_rows in zip(saved, evaluated, strict=True)}
    scores, variables = group_scores(scorer.evaluator, model.groups, rows), _with_unseen_default(evaluated, len(rows))
    design = baseline_design(study, rows).with_groups(scores)
    without_signs = unadjusted_model(design, [v for v in variables if v.role != "sign"]).refitted(free_powers=False)
    with_signs = without_signs.holding(variables).refitted(free_powers=False) if model.having("sign") else without_signs
    ratios, table = _ratios(scorer, cohort, without_signs, with_signs.having("sign")), []
    for finding in findings(model):
        refit, lead = with_signs if finding.role == "sign" else without_signs, finding.lead
        if lead.group in model.groups:
            unpooled = (by_id[marker.id] for marker in finding.variables if marker.is_additive)
            retest = _group_retest(scorer, refit.without(*unpooled), scores, _finding_id(finding))
        else:
            retest = _variable_retest(Betas(refit, study.config.sub_sample_peer_group), by_id[lead.id], lead, ratios)
        table.append((finding.number, _finding_id(finding), finding.label, finding.role, *retest))
    return pl.DataFrame(table, _SCHEMA, orient="row").with_columns(replicates=pl.col("likelihoodGain") >= _REPLICATED)


def _common_ids(models: Sequence[Model]) -> list[dict[str, str]]:
    """For each model, its groups' ids in a numbering that all share."""
    common: dict[int, frozenset[str]] = {}
    renamings = []
    for model in models:
        groups = {finding.lead.group: finding.subjects for finding in findings(model) if finding.lead.group}
        matches = match_groups(common, groups)
        for number, subjects in groups.items():
            shared_number = matches.setdefault(number, len(common) + 1)
            common[shared_number] = common.get(shared_number, frozenset()) | subjects
        renamings.append({f"{GROUP}{number}": f"{GROUP}{shared}" for number, shared in matches.items()})
    return renamings


def across_folds(models: Sequence[Model], tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A row for each finding of any fold, from each fold's model and its `replication` on the instances left out."""
    renamed = (
        table.with_columns(pl.col("id").replace(ids)) for table, ids in zip(tables, _common_ids(models), strict=True)
    )
    return (
        pl.concat(renamed)
        .group_by("id", "role")
        .agg(
            pl.col("label", "measure").first(),
            pl.col("saved", "estimate").mean().round_sig_figs(4),
            pl.col("likelihoodGain").sum().round(1),
            foldsChosen=pl.len(),
            foldsReplicated=pl.col("replicates").sum(),
        )
        # The folds' gains add up, and so does what each would gain by chance.
        .with_columns(replicates=pl.col("likelihoodGain") >= _REPLICATED + _CHANCE_GAIN * (pl.col("foldsChosen") - 1))
        .sort(["foldsChosen", "likelihoodGain", "id", "role"], descending=[True, True, False, False])
        .select("id", "label", pl.exclude("id", "label"))
    )
