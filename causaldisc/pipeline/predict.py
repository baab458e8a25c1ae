"""Who is at risk now: the probability of the target within a horizon, from earlier events alone."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from causaldisc.cohort import timeline
from causaldisc.cohort.assemble import in_scope
from causaldisc.cohort.design import END_OF_LIFE
from causaldisc.cohort.first_targets import drop_earlier_targets, has_had_target
from causaldisc.cohort.indexed import indexed_rows
from causaldisc.cohort.observation import Spans, first_selected, observe
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.units import MICROSECONDS, NEVER
from causaldisc.data.grains import last_instant, round_down
from causaldisc.data.store import Store
from causaldisc.model.curves import GROUP
from causaldisc.model.groups import group_scores
from causaldisc.model.saved import Adjustment, Model, Rates, Variable
from causaldisc.model.scoring import Scorer, Scores, default_amounts, multiplier, scale_at, summed
from causaldisc.pipeline.absent_codes import check_codes
from causaldisc.pipeline.activity import RecentActivity, recent_curves
from causaldisc.pipeline.risk import usual_period
from causaldisc.runtime.arrays import Floats
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import Study
from causaldisc.variables.covariates import ACTIVITY

_POINTS = 500  # in the horizon, at which the calendar and season are looked up; a few would skip whole months
_INTEGRATION_STEPS = 200  # of the midpoint rule in `unforeseen`


def unforeseen(variable: Variable, horizon: float) -> float:
    """The share of a horizon's exposure that comes from events which have yet to happen.

    A term that needs k events in its window holds at a later time on past events alone if all k lie in the part of
    the window that is already past. Events are taken to be spread evenly over the window.
    """
    ahead = (np.arange(_INTEGRATION_STEPS) + 0.5) / _INTEGRATION_STEPS * horizon
    foreseen = np.ones(_INTEGRATION_STEPS)
    for term in variable.terms:
        far, near = term.window or (None, 0)
        if far is not None and not term.negated:
            needed = term.at_least or 1 if term.aggregation == "COUNT" else 1
            foreseen *= np.clip((-far - ahead) / max(near - far, 1e-9), 0, 1) ** needed
    return float(1 - foreseen.mean())


def _last_seen(store: Store, as_of: int) -> int:
    """The last instant of which anything is known: `as_of` unless that is NEVER, and else the end of the data."""
    return as_of if as_of != NEVER else max(timeline.recorded_span(store, name)[1] for name in store.stats)


def _present(study: Study, last_seen: int) -> IndexRows:
    """A row just after `last_seen` for each instance that is in scope, observed, and can still have the target."""
    design, store = study.design, study.store
    scope = in_scope(design, store)
    drop_earlier_targets(design, store, scope)
    if study.config.target_occurrences == "first":
        scope.require(~has_had_target(design, store), "has had the target")
    if design.end_of_life:  # also on the last day, which is observed to its end
        scope.require(first_selected(design, store, END_OF_LIFE) > last_seen, "life has ended")
    spans = observe(design, store, scope, open_ended=True).clip(first=last_seen)
    spans = spans.take(np.flatnonzero(scope.kept[spans.instance] & (spans.start <= last_seen)))
    return IndexRows.binary(spans.instance, np.full(len(spans), last_seen + 1), np.zeros(len(spans), bool), spans.start)


def _group_factors(scorer: Scorer, rates: Rates, rows: IndexRows, horizon: float) -> dict[str, Floats]:
    """By the name of its curve, (n_rows,) each group's factor, averaged over the horizon.

    As the markers' window fills with time that is yet to come, the factor tends from the row's own to the mean of all.
    """
    model, adjustment = scorer.model, rates.adjustment
    scores, factors = group_scores(scorer.evaluator, model.groups, rows), {}
    markers = {f"{GROUP}{marker.group}": marker for marker in model.final_variable_set if marker.is_pooled}
    for curve in (curve for curve in adjustment.curves if curve.name in markers):
        present = scale_at(scorer.study, Adjustment(intercept=0, curves=(curve,)), scores, len(rows))
        mean = (adjustment.group_means or {}).get(curve.name, present)
        factors[curve.name] = present + unforeseen(markers[curve.name], horizon) * (mean - present)
    return factors


def _mean_scale(scorer: Scorer, rates: Rates, rows: IndexRows, horizon: float) -> Floats:
    """(n_rows,) the adjustment's scale, averaged over the horizon.

    Age, the calendar and the season move on, and recent activity fades, unless the model is of format 1. The length of
    history and the activity in all of it stay as they are, as the curve of each was fitted given the other.
    """
    study, ticks = scorer.study, scorer.study.grid.ticks(horizon)
    factors = _group_factors(scorer, rates, rows, horizon)
    shared = [curve for curve in rates.adjustment.curves if curve.name in ("calendar", "season")]
    covariates, recent = study.covariates.at(rows), recent_curves(study, rates.adjustment) if rates.bursts else ()
    individual = [c for c in rates.adjustment.curves if c not in (*shared, *recent) and c.name not in factors]
    if "age" in covariates:
        covariates["age"] = study.covariates.of_time(replace(rows, index_time=rows.index_time + ticks // 2))["age"]
    # Time passes alike for everyone, so one row is followed through the horizon.
    points = rows.take(np.zeros(_POINTS, np.int32))
    points = replace(points, index_time=points.index_time + ticks // (2 * _POINTS) * np.arange(1, 2 * _POINTS, 2))
    passing = scale_at(study, Adjustment(intercept=0, curves=tuple(shared)), study.covariates.of_time(points), _POINTS)
    scale = scale_at(study, rates.adjustment.model_copy(update={"curves": individual}), covariates, len(rows))
    if recent and rates.bursts:
        factors[ACTIVITY] = RecentActivity(study, recent, rows, covariates).mean_factor(horizon, rates.bursts)
    return math.prod(factors.values(), start=scale * float(passing.mean()))


def _mean_hazard(variables: Iterable[Variable], horizon: float, only_unforeseen: bool = False) -> float:
    """What these variables add over a horizon, on average over all instances."""
    return sum(
        (v.rate or 0) * (v.exposed_share or 0) * horizon * (unforeseen(v, horizon) if only_unforeseen else 1)
        for v in variables
    )


def _forecast(scorer: Scorer, rates: Rates, rows: IndexRows, horizon: float) -> Scores:
    """Each row's hazard, summed over the horizon, for a model of events in continuous time."""
    study, model, evaluator = scorer.study, scorer.model, scorer.evaluator
    grid = study.grid
    variables, ticks = model.final_variable_set, grid.ticks(horizon)
    columns, scale = evaluator.rows(rows.instance, rows.index_time), _mean_scale(scorer, rates, rows, horizon)
    additive = [variable for variable in variables if variable.is_additive and variable.role != "default"]
    grain = rates.grain if ticks >= rates.grain else 1
    spans = Spans(rows.instance, rows.index_time, last_instant(rows.index_time, ticks), rows.start)
    exposed = evaluator.exposure(spans, grain, [variable.terms for variable in additive], each=True)
    parts = []
    for variable, steps in zip(additive, exposed.T, strict=True):
        holding = np.flatnonzero(steps)
        parts.append((variable, holding, steps[holding] * grain / grid.size * (variable.rate or 0)))
    default = default_amounts(model, columns, len(rows), [(v.rate or 0) * horizon for v in variables])
    scores = summed(default * scale, parts)
    # Causes also strike those who have no record of them yet, and the busy more often.
    no_signs = [variable for variable in additive if variable.role != "sign"]
    eta = scores.eta + _mean_hazard(no_signs, horizon, only_unforeseen=True) * scale
    if to_come := _mean_hazard(model.having("sign"), horizon, only_unforeseen=True):
        # The rest of the model foretells a sign as it foretells the target, so future signs fall where the risk is.
        of_present_signs = summed(np.zeros(len(rows)), [part for part in parts if part[0].role == "sign"]).eta
        usual = _mean_hazard([*model.having("default"), *no_signs], horizon)
        eta = eta + to_come * ((eta - of_present_signs) / usual if usual else scale)
    return Scores(eta * multiplier(model, columns, len(rows)), scores.top_cause)


def predict(study: Study, model: Model, horizon: float | None) -> tuple[pl.DataFrame, str, list[str]]:
    """The table of instance, probability and topCause, in words what the probability is of, and any warnings."""
    design, scorer, grid = study.design, Scorer(study, model), study.grid
    unit = f"{study.config.unit.lower()}s"
    if design.mode == "sampled":
        if not model.rates:
            raise InputError("The model has no rates to predict with. Build it with estimateRisk set to true.")
        horizon = horizon or usual_period(grid)
        last_seen = _last_seen(study.store, study.database.horizon)
        rows = _present(study, last_seen)
        # The last tick of a day reads as the next day. An event's own time reads as it is.
        start = round_down(last_seen + 1, MICROSECONDS["MILLISECOND"])
        meaning = f"the target within {horizon:g} {unit} of {study.database.when(start)}"
    else:
        rows = indexed_rows(design, study.store, in_scope(design, study.store), with_targets=False)
        meaning = "the target within the time at risk" if model.follow_up else "the target"
        if horizon and not model.follow_up:
            raise InputError("--horizon: this model's target has no time of its own. Leave the option out.")
    if not len(rows):
        raise InputError("No instance is in scope and under observation at that time. Check --as-of and the data.")
    warnings = check_codes(scorer, len(rows))
    if model.rates and horizon and design.mode == "sampled":
        scores = _forecast(scorer, model.rates, rows, horizon)
    else:
        scores = scorer.scores(rows)
        if horizon and model.follow_up:
            times, shares = zip((0.0, 0.0), *model.follow_up, strict=True)
            scores = replace(scores, eta=scores.eta * np.interp(horizon, times, shares))
            meaning = f"the target within {horizon:g} {unit} of the index time"
    ids = study.records.ids.gather(rows.instance)
    table = pl.DataFrame({"instance": ids, "probability": scores.probability.round(8), "topCause": scores.top_cause})
    return table, meaning, warnings
