"""From a study to its model."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from causaldisc.analyses import estimates
from causaldisc.analyses.risk import refit_rates
from causaldisc.analyses.study import Study
from causaldisc.cohort.assemble import Cohort, assemble
from causaldisc.cohort.rows import Rows
from causaldisc.config.windows import Ruler
from causaldisc.errors import InputError
from causaldisc.model.rounding import digits
from causaldisc.model.saved import (
    FORMAT_VERSION,
    Attrition,
    Interval,
    Model,
    Rates,
    Sampling,
    Saved,
    Scope,
    Search,
    Variable,
)
from causaldisc.search.discovery import Discovery
from causaldisc.search.state import State
from causaldisc.shards import Array
from causaldisc.variables.spaces import build_spaces

S = TypeVar("S", bound=Saved)
_ROLES = ("default", "adjustment", "cause", "protective", "reported")


@dataclass(frozen=True)
class Built:
    model: Model
    cohort: Cohort
    state: State
    steps: pl.DataFrame


def _masked(item: S, least: int, counts: tuple[str, ...], derived: tuple[str, ...] = ()) -> S:
    """Hides small counts, and the figures that would give them away."""
    values = {name: getattr(item, name) for name in counts}
    small = [name for name, value in values.items() if 0 < value < least]
    if "support" in values and 0 < values["support"] - values["targets"] < least:
        small.append("support")
    return item.model_copy(update=dict.fromkeys([*small, *derived])) if small else item


def scope_of(study: Study, cohort: Cohort) -> Scope:
    left_out = [{"rule": rule, "removed": n, "of": "rows"} for rule, n in sorted(study.records.left_out.items()) if n]
    least, targets = study.config.min_cell_count, int(cohort.rows.target.sum())
    attrition = tuple(
        _masked(Attrition.model_validate(rule), least, ("removed",)) for rule in left_out + cohort.scope.attrition
    )
    scope = Scope(
        instances=len(study.records), targets=targets, non_targets=len(cohort.rows) - targets, attrition=attrition
    )
    # The default's support is the sum of the two, so neither may stand alone.
    return _masked(_masked(scope, least, ("instances",)), least, ("targets", "non_targets"), ("targets", "non_targets"))


def _follow_up(rows: Rows, ruler: Ruler) -> tuple[Interval, ...] | None:
    if rows.followed is None or rows.duration is None:
        return None
    order = np.lexsort((rows.followed[rows.target], rows.duration[rows.target]))
    times, shares = rows.duration[rows.target][order], np.maximum.accumulate(rows.followed[rows.target][order])
    picks = np.searchsorted(times, np.unique(times[np.linspace(0, len(times) - 1, 11).astype(int)]), "right") - 1
    return tuple((digits(times[k] / ruler.size), digits(shares[k])) for k in picks)


def _leaks(variables: list[Variable], targets: int) -> list[str]:
    return [
        f'"{v.label}" is all but the target itself, which suggests leakage. If it is a record of the target, hide it '
        "with --ignore or set a margin."
        for v in variables
        if v.role == "cause" and v.targets and v.support and v.targets >= max(0.95 * targets, 0.99 * v.support)
    ]


def _variables(study: Study, found: Discovery) -> tuple[list[Variable], Rates | None]:
    config, risk, state, beside = study.config, found.cohort.risk, found.state, found.beside()
    study.engine.progress.stage("Estimating")
    suspects = estimates.reported(study, state)
    if state.adjusted.apart is not None:
        state = found.state = state.readjusted(as_one=True, roughly=True)
    fit, rates = estimates.weighted_fit(state, config.sub_sample_peer_group), None
    figures: dict[Any, dict[str, Any]] = {
        member.terms: estimates.additive_figures(state, fit, k, with_risk=config.estimate_risk and not risk)
        for k, member in enumerate(state.additive)
    }
    for member, ratio in zip(state.having("protective"), state.adjusted.log_ratios, strict=True):
        own = estimates.ratio_figures(state, member, [member])
        figures[member.terms] = own | {"rate_ratio": digits(np.exp(ratio))}
    for terms, companions in beside.items():
        figures[terms] |= estimates.companion_figures(study, companions)
    if risk and config.estimate_risk and (unmoved := found.unmoved()):
        study.engine.progress.stage("Estimating risks")
        unmoved = replace(unmoved, adjusted=unmoved.sample.steadied(unmoved.adjusted))
        rates = Rates(grain=risk.grain, adjustment=estimates.adjustment(unmoved))
        for terms, own in refit_rates(unmoved, risk, found.truth).items():
            figures[terms] |= own
    variables = []
    for member in state.members:
        # A variable that was forced in is a cause only if it gains as much as one that was not.
        is_earned = (
            member.role == "adjustment"
            and found.candidates
            and figures[member.terms]["likelihood_gain"] >= found.required
        )
        variables.append(
            estimates.described(
                study, state, replace(member, role="cause") if is_earned else member, **figures[member.terms]
            )
        )
    return variables + suspects, rates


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
    spaces, warnings = ([], []) if is_given else build_spaces(study.lexicon, study.plans, cohort.rows)
    found = Discovery(study.lexicon, study.nuisances, cohort, spaces)
    if not is_given:
        found.search()
    variables, rates = _variables(study, found)
    warnings = [
        *study.warnings,
        *cohort.warnings,
        *warnings,
        *found.warnings,
        *_leaks(variables, int(cohort.rows.target.sum())),
    ]
    masks = config.min_cell_count, ("support", "targets"), ("impact", "attributable_targets")
    model = Model(
        format_version=FORMAT_VERSION,
        name=config.name,
        config=_saved_config(study),
        scope=scope_of(study, cohort),
        search=Search(
            candidates=found.candidates,
            required_gain=digits(found.required, 3),
            search_space=sum(s.size for s in spaces),
        ),
        final_variable_set=tuple(
            _masked(v, *masks) for v in sorted(variables, key=lambda v: (_ROLES.index(v.role), v.id))
        ),
        adjustment=estimates.adjustment(found.state),
        activity=tuple(study.nuisances.counted),
        sampling=Sampling(spacing=cohort.sampling.spacing, moved=cohort.sampling.moved) if cohort.sampling else None,
        rates=rates,
        follow_up=_follow_up(cohort.rows, Ruler(config)),
        warnings=tuple(warnings),
    )
    schema = {"iteration": pl.Int64, "action": pl.String, "variable": pl.String, "gain": pl.Float64}
    return Built(model, cohort, found.state, pl.DataFrame(found.log.steps, schema, orient="row"))


def build_model(study: Study, among: Array | None = None) -> Built:
    """`among` masks the instances that may take part."""
    # The fits are small, and with one thread their sums come out the same on every run.
    with threadpool_limits(1, "blas"):
        return _build(study, among)
