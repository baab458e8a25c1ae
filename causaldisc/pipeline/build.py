"""From a study to its model."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from causaldisc.cohort.assemble import Cohort, assemble
from causaldisc.cohort.rows import Exclusion, IndexRows
from causaldisc.config.selections import Reference
from causaldisc.config.terms import variable_id
from causaldisc.config.windows import WindowGrid
from causaldisc.model.masked_model import masked_scope, masked_variables
from causaldisc.model.masking import Totals
from causaldisc.model.rounding import digits
from causaldisc.model.saved import FORMAT_VERSION, Adjustment, Attrition, Interval, Model, Scope, Search
from causaldisc.pipeline import advice
from causaldisc.pipeline.candidates import candidates_table
from causaldisc.pipeline.estimates import Estimates, adjustment
from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.errors import InputError
from causaldisc.search.discovery import Selection, refit, select
from causaldisc.search.premiums import PREMIUM, least_premiums
from causaldisc.search.working_model import WorkingModel
from causaldisc.study.private import config_without_ids
from causaldisc.study.study import Study
from causaldisc.variables.spaces import build_spaces

_ROLES = ("default", "adjustment", "cause", "marker", "sign", "protective", "reported")  # in the order saved
_FOLLOW_UP_POINTS = 11  # the first target, and then each tenth of them
_SITE = 30  # instances that share an id, on average: so many make it a site's, and not a person's
_STEPS = {"iteration": pl.Int64, "action": pl.String, "variable": pl.String, "gain": pl.Float64}


@dataclass(frozen=True)
class Built:
    model: Model
    cohort: Cohort
    fitted: WorkingModel  # the same on the cohort's rows
    steps: pl.DataFrame  # the rows of search.csv
    candidates: pl.DataFrame


def scope_of(study: Study, cohort: Cohort) -> Scope:
    left_out = [Exclusion(rule, n, "rows") for rule, n in sorted(study.records.left_out.items()) if n]
    attrition = (
        Attrition(rule=each.rule, removed=each.removed, of=each.of) for each in left_out + cohort.scope.attrition
    )
    n_targets = int(cohort.rows.is_target.sum())
    scope = Scope(
        instances=len(study.records),
        targets=n_targets,
        non_targets=len(cohort.rows) - n_targets,
        attrition=tuple(attrition),
    )
    return masked_scope(scope, Totals.of(cohort, study.config.min_cell_count))


def _follow_up(rows: IndexRows, grid: WindowGrid) -> tuple[Interval, ...] | None:
    """With a time at risk: some times since the index, and the share of the hazard that has passed by each."""
    if rows.duration is None:
        return None
    order = np.lexsort((rows.person_time[rows.is_target], rows.duration[rows.is_target]))
    times, shares = rows.duration[rows.is_target][order], np.maximum.accumulate(rows.person_time[rows.is_target][order])
    points = np.unique(times[np.linspace(0, len(times) - 1, _FOLLOW_UP_POINTS).astype(int)])
    picks = np.searchsorted(times, points, "right") - 1
    return tuple((digits(times[k] / grid.size), digits(shares[k])) for k in picks)


def _saved_config(study: Study) -> dict[str, Any]:
    """With every default, but no source, and only the number of any ids that a selection lists."""
    unsaved = {"graph", "links"} if study.config.each_target else {"graph", "links", "each_target"}
    return config_without_ids(study.database, study.config).model_dump(mode="json", exclude=unsaved)


def _without_id_levels(study: Study, fitted: Adjustment) -> Adjustment:
    """With a digest for each level that is the id of a few instances, as a patient's is of their admissions."""
    refs = (ref for ref in (*study.config.adjust_for, study.config.cluster_dimension) if isinstance(ref, Reference))
    private = {str(ref) for ref in refs if study.database.is_private(ref)}
    curves = (
        curve.with_digests() if curve.name in private and len(study.records) < _SITE * len(curve.levels) else curve
        for curve in fitted.curves
    )
    return fitted.model_copy(update={"curves": tuple(curves)})


def _steps(selection: Selection, model: Model) -> pl.DataFrame:
    """Under minCellCount, a gain is given only for a variable whose counts the model shows: it would give others."""
    steps = pl.DataFrame([step.row for step in selection.log.steps], _STEPS, orient="row")
    if not model.config["minCellCount"]:
        return steps
    shown = [variable_id(v.terms) for v in model.final_variable_set if v.targets is not None and not model.is_coarse]
    return steps.with_columns(gain=pl.when(pl.col("variable").is_in(pl.lit(shown, pl.List(pl.String)))).then("gain"))


def run_stages(study: Study, among: Mask | None = None) -> Built:
    """As `build_model`, for a caller that has entered `repeatable_sums` itself."""
    config, progress = study.config, study.engine.progress
    progress.stage("Drawing index times")
    cohort = assemble(study.design, study.store, among)
    is_given = config.final_variable_set is not None
    if not study.plans and not is_given:
        raise InputError("independentVariableSets: there is no column to search. Name some, or set dimensionTypes.")
    spaces, warnings = ([], []) if is_given else build_spaces(study.dictionary, study.plans, cohort.rows)
    selection = refit(study, cohort) if is_given else select(study, cohort, spaces)
    study = selection.study
    progress.stage("Estimating")
    estimates = Estimates(study, cohort, selection)
    variables = sorted(estimates.variables(), key=lambda variable: (_ROLES.index(variable.role), variable.id))
    warnings = [
        *study.warnings,
        *cohort.warnings,
        *warnings,
        *selection.warnings,
        *advice.leaks(study, cohort, estimates.comparison.time, variables),
    ]
    shown, is_coarse = masked_variables(variables, Totals.of(cohort, config.min_cell_count))
    rates, premium = estimates.rates, PREMIUM * max(map(least_premiums, spaces), default=0)
    model = Model(
        format_version=FORMAT_VERSION,
        name=config.name,
        config=_saved_config(study),
        scope=scope_of(study, cohort),
        search=Search(
            candidates=selection.n_candidates,
            required_gain=digits(selection.required, 3),
            search_space=sum(s.size for s in spaces),
            required_gain_of_values=digits(selection.required + premium, 3) if premium else None,
        ),
        final_variable_set=shown,
        is_coarse=is_coarse or None,
        adjustment=_without_id_levels(study, adjustment(selection.scoring_model)),
        activity=tuple(study.covariates.counted),
        ending=study.design.ending if study.design.infers_end else None,
        sampling=cohort.sampling,
        rates=rates and rates.model_copy(update={"adjustment": _without_id_levels(study, rates.adjustment)}),
        follow_up=_follow_up(cohort.rows, study.grid),
        warnings=tuple(warnings),
    )
    return Built(
        model,
        cohort,
        selection.scoring_model,
        _steps(selection, model),
        candidates_table(study, cohort, selection, model),
    )


def repeatable_sums() -> AbstractContextManager[object]:
    """Holds the whole process's linear algebra to one thread, with which sums come out the same on every run."""
    limits: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limits


def build_model(study: Study, among: Mask | None = None) -> Built:
    """among: (n_instances,) who may take part; by default, all."""
    with repeatable_sums():
        return run_stages(study, among)
