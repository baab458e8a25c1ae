"""From a study to its model."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from causaldisc.cohort.assemble import Cohort, assemble
from causaldisc.cohort.rows import Exclusion, IndexRows
from causaldisc.config.windows import WindowGrid
from causaldisc.model.rounding import digits
from causaldisc.model.saved import FORMAT_VERSION, Attrition, Interval, Model, Rates, Saved, Scope, Search, Variable
from causaldisc.pipeline import advice, estimates
from causaldisc.pipeline.risk import refit_rates
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.errors import InputError
from causaldisc.search.discovery import Selection, refit, select
from causaldisc.search.timing import on_other_times
from causaldisc.search.working_model import WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import Variable as Terms
from causaldisc.variables.spaces import build_spaces

S = TypeVar("S", bound=Saved)
Figures = dict[Terms, dict[str, Any]]  # by variable: fields of its saved form
_ROLES = ("default", "adjustment", "cause", "marker", "sign", "protective", "reported")


@dataclass(frozen=True)
class Built:
    model: Model
    cohort: Cohort
    state: WorkingModel
    steps: pl.DataFrame


def _masked(item: S, least: int, counts: tuple[str, ...], derived: tuple[str, ...] = ()) -> S:
    """Hides small counts, and the figures that would give them away."""
    values = {name: getattr(item, name) for name in counts}
    small = [name for name, value in values.items() if 0 < value < least]
    if "support" in values and 0 < values["support"] - values["targets"] < least:
        small.append("support")
    return item.model_copy(update=dict.fromkeys([*small, *derived])) if small else item


def scope_of(study: Study, cohort: Cohort) -> Scope:
    left_out = [Exclusion(rule, n, "rows") for rule, n in sorted(study.records.left_out.items()) if n]
    least, targets = study.config.min_cell_count, int(cohort.rows.is_target.sum())
    attrition = tuple(
        _masked(Attrition(rule=rule.rule, removed=rule.removed, of=rule.of), least, ("removed",))
        for rule in left_out + cohort.scope.attrition
    )
    scope = Scope(
        instances=len(study.records), targets=targets, non_targets=len(cohort.rows) - targets, attrition=attrition
    )
    # The default's support is the sum of the two, so neither may stand alone.
    return _masked(_masked(scope, least, ("instances",)), least, ("targets", "non_targets"), ("targets", "non_targets"))


def _follow_up(rows: IndexRows, grid: WindowGrid) -> tuple[Interval, ...] | None:
    if rows.duration is None:
        return None
    order = np.lexsort((rows.person_time[rows.is_target], rows.duration[rows.is_target]))
    times, shares = rows.duration[rows.is_target][order], np.maximum.accumulate(rows.person_time[rows.is_target][order])
    picks = np.searchsorted(times, np.unique(times[np.linspace(0, len(times) - 1, 11).astype(int)]), "right") - 1
    return tuple((digits(times[k] / grid.size), digits(shares[k])) for k in picks)


def _risks(study: Study, cohort: Cohort, selection: Selection, model: WorkingModel) -> tuple[Rates | None, Figures]:
    """The refit in continuous time, where the targets are events and the config asks for risks."""
    risk, evaluator = cohort.risk, selection.evaluator
    if not (risk and study.config.estimate_risk) or study.config.is_self_controlled:
        return None, {}
    if not (even := selection.on_even_times or on_other_times(study, risk, model, evaluator, 0)):
        return None, {}
    study.engine.progress.stage("Estimating risks")
    even = replace(even, baseline=even.design.shrink_calendar(even.baseline))
    return Rates(grain=risk.grain, adjustment=estimates.adjustment(even)), refit_rates(even, risk, evaluator)


def _variables(
    study: Study, cohort: Cohort, selection: Selection, model: WorkingModel, risks: Figures
) -> list[Variable]:
    """The model's variables with all their figures."""
    config = study.config
    fit, with_risk = (
        estimates.weighted_fit(model, config.sub_sample_peer_group),
        config.estimate_risk and not cohort.risk,
    )
    figures: Figures = {
        member.terms: estimates.additive_figures(model, fit, k, with_risk) for k, member in enumerate(model.additive)
    }
    for member, ratio in zip(model.having("protective"), model.baseline.log_ratios, strict=True):
        figures[member.terms] = estimates.ratio_figures(model, member, [member]) | {"rate_ratio": digits(np.exp(ratio))}
    for terms, diagnostics in selection.diagnostics.items():
        figures[terms] |= estimates.companion_figures(study, diagnostics)
    variables = []
    for member in model.variables:
        mine = figures[member.terms] | risks.get(member.terms, {})
        mine["group"] = selection.group_of.get(member.terms)
        # A variable that was forced in is a cause only if it gains as much as one that was not.
        if member.role == "adjustment" and selection.n_candidates and mine["likelihood_gain"] >= selection.required:
            member = replace(member, role="cause")
        variables.append(estimates.described(study, model, member, **mine))
    for number, group in model.groups.items():
        for marker in variables_at(selection.evaluator, model.rows, [((term,), "marker") for term in group]):
            variables.append(estimates.described(study, model, marker, group=number))
    return variables


def _saved_config(study: Study) -> dict[str, Any]:
    """With every default, but no source, and only the number of any ids that a selection lists."""

    def without_ids(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(without_ids, value))
        if not isinstance(value, dict):
            return value
        if isinstance(ref := value.get("attribute"), dict) and (ids := value.get("selectedStates")):
            item = study.database.objects[ref["object"]]
            if ref["dimension"] in item.key + item.foreign_key:
                return value | {"selectedStates": [f"({len(ids)} ids)"]}
        return {key: without_ids(member) for key, member in value.items()}

    saved: dict[str, Any] = without_ids(study.config.model_dump(mode="json", exclude={"graph"}))
    return saved


def _build(study: Study, among: Array | None) -> Built:
    config, progress = study.config, study.engine.progress
    progress.stage("Drawing index times")
    cohort = assemble(study.design, study.store, among)
    is_given = config.final_variable_set is not None
    if not study.plans and not is_given:
        raise InputError("independentVariableSets: there is no column to search. Name some, or set dimensionTypes.")
    spaces, warnings = ([], []) if is_given else build_spaces(study.dictionary, study.plans, cohort.rows)
    selection = refit(study, cohort) if is_given else select(study, cohort, spaces)
    progress.stage("Estimating")
    fitted, suspects = selection.model, estimates.reported(study, selection.model)
    rates, risks = _risks(study, cohort, selection, fitted)
    if fitted.having("cause") or selection.signs:
        # In a saved model g multiplies every variable alike, and the signs help to score a row.
        fitted = fitted.holding([*fitted.variables, *selection.signs]).refitted(roughly=True, free_powers=False)
    variables = _variables(study, cohort, selection, fitted, risks) + suspects
    warnings = [
        *study.warnings,
        *cohort.warnings,
        *warnings,
        *selection.warnings,
        *advice.leaks(study, cohort, variables),
    ]
    masks = config.min_cell_count, ("support", "targets"), ("impact", "attributable_targets")
    model = Model(
        format_version=FORMAT_VERSION,
        name=config.name,
        config=_saved_config(study),
        scope=scope_of(study, cohort),
        search=Search(
            candidates=selection.n_candidates,
            required_gain=digits(selection.required, 3),
            search_space=sum(s.size for s in spaces),
        ),
        final_variable_set=tuple(
            _masked(v, *masks) for v in sorted(variables, key=lambda v: (_ROLES.index(v.role), v.id))
        ),
        adjustment=estimates.adjustment(fitted),
        activity=tuple(study.covariates.counted),
        ending=study.design.ending if study.design.infers_end else None,
        sampling=cohort.sampling,
        rates=rates,
        follow_up=_follow_up(cohort.rows, study.grid),
        warnings=tuple(warnings),
    )
    schema = {"iteration": pl.Int64, "action": pl.String, "variable": pl.String, "gain": pl.Float64}
    return Built(model, cohort, fitted, pl.DataFrame(selection.log.steps, schema, orient="row"))


def build_model(study: Study, among: Array | None = None) -> Built:
    """`among` masks the instances that may take part."""
    # The fits are small, and with one thread their sums come out the same on every run.
    with threadpool_limits(1, "blas"):
        return _build(study, among)
