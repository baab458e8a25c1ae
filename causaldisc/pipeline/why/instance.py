"""One instance under a saved model: its timeline, and each cause's share in each of its targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort import timeline
from causaldisc.cohort.assemble import Cohort
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.terms import Term, any_event
from causaldisc.config.units import ALWAYS, NEVER, Unit
from causaldisc.model.curves import GROUP
from causaldisc.model.findings import Finding, findings
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Adjustment
from causaldisc.model.scoring import Scorer, default_amounts, scale_at, theta
from causaldisc.runtime.arrays import Floats, Microseconds
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import Study
from causaldisc.variables.labels import DEFAULT_LABEL
from causaldisc.variables.plans import plan_of

Stretch = tuple[int, int]  # its first and last time, in microseconds


class Share(NamedTuple):
    """What is due to one finding, of the rate at an index time."""

    finding: int | None  # its number; None for the default cause
    id: str | None  # None for a group of markers
    label: str
    role: str
    share: float | None  # None for a sign or a protective variable, which only hold


class IndexTime(NamedTuple):
    time: int | None  # None where the study has no time
    is_target: bool
    shares: Sequence[Share]  # the largest first; they add up to 1


class Lane(NamedTuple):
    """The events that one finding is about; or, without a finding, all of one object's."""

    finding: int | None
    label: str
    events: dict[str, Microseconds]  # by their state in words
    holds: Sequence[Stretch] = ()  # of the time at risk


@dataclass(frozen=True)
class History:
    instance: str
    time_unit: Unit | None  # of times that the data gives as numbers
    is_studied: bool  # false if the scope or the design leaves it out
    at_risk: Sequence[Stretch]
    index_times: Sequence[IndexTime]  # its targets; or the index row of a non-target, where that is no sampled time
    lanes: Sequence[Lane]


def _position(study: Study, name: str) -> int:
    places = (study.records.ids.cast(pl.String) == name).arg_true()
    if not len(places):
        raise InputError(f'--instance: "{name}" is no id of {study.database.model}. Give one from predictions.csv.')
    return int(places[0])


def _group_factors(scorer: Scorer, rows: IndexRows) -> dict[int, Floats]:
    """By group, (n_rows,) by how much its markers raise the rate over that of a row without any; at least 1."""
    covariates, curves, factors = scorer.covariates(rows), scorer.model.adjustment.curves, {}
    for number in scorer.model.groups:
        [curve] = [curve for curve in curves if curve.name == f"{GROUP}{number}"]
        over_none = Adjustment(intercept=-curve.log_ratios[0], curves=(curve,))
        factors[number] = np.maximum(scale_at(scorer.study, over_none, covariates, len(rows)), 1)
    return factors


def _shares(scorer: Scorer, rows: IndexRows) -> list[list[Share]]:
    """For each row. A variable has its part of the summed θ; the groups have what they add to the default's."""
    model, variables = scorer.model, scorer.model.final_variable_set
    columns = scorer.evaluator.rows(rows.instance, rows.index_time)
    default = default_amounts(model, columns, len(rows), list(map(theta, variables)))
    factors, listed, of_rows = _group_factors(scorer, rows), findings(model), []
    numbers = {variable.id: finding.number for finding in listed for variable in finding.variables}
    for row in range(len(rows)):
        holding = [v for v, column in zip(variables, columns, strict=True) if row in column]
        parts = [
            Share(numbers.get(v.id), v.id, v.label, v.role, None if v.role in ("sign", "protective") else theta(v))
            for v in holding
            if v.role not in ("default", "reported") and not v.is_pooled
        ]
        logs = {number: float(np.log(factor[row])) for number, factor in factors.items() if factor[row] > 1}
        unmarked = float(default[row] * np.exp(-sum(logs.values())))
        for group in (finding for finding in listed if finding.lead.group in logs):
            amount = (default[row] - unmarked) * logs[group.lead.group or 0] / sum(logs.values())
            parts.append(Share(group.number, None, group.label, "marker", float(amount)))
        total = unmarked + sum(part.share or 0 for part in parts)
        parts.append(Share(None, "default", DEFAULT_LABEL, "default", unmarked if total else 1))
        parts = [part._replace(share=part.share and digits(part.share / (total or 1))) for part in parts]
        of_rows.append(sorted(parts, key=lambda part: -(part.share or 0)))
    return of_rows


def _times(study: Study, stream: str, place: int) -> Microseconds:
    return timeline.all_times(
        study.store, [stream], np.array([place], np.int32), np.array([ALWAYS + 1]), np.array([NEVER - 1])
    )[1]


def _event_times(study: Study, term: Term, place: int) -> Microseconds:
    plan, stream = plan_of(study.database, term), term.object
    if plan.axes:
        is_wanted = np.zeros(len(study.dictionary.vocabulary(plan)), bool)
        is_wanted[study.dictionary.codes_of(plan, term)] = True
        stream = study.store.narrowed(plan.object, plan.column, is_wanted)
    return _times(study, stream, place)


def _lane(scorer: Scorer, cohort: Cohort, finding: Finding, place: int) -> Lane:
    study, holds = scorer.study, list[Stretch]()
    terms = dict.fromkeys(any_event(term) for v in finding.variables for term in v.terms if term.window)
    events = {study.label([term]): times for term in terms if len(times := _event_times(study, term, place))}
    if (risk := cohort.risk) and len(spans := risk.spans.take(np.flatnonzero(risk.spans.instance == place))):
        for _, firsts, steps in scorer.evaluator.intervals(spans, risk.grain, [v.terms for v in finding.variables]):
            holds += zip(firsts.tolist(), (firsts + (steps - 1) * risk.grain).tolist(), strict=True)
    return Lane(finding.number, finding.label, events, sorted(holds))


def history(scorer: Scorer, cohort: Cohort, name: str) -> History:
    """name: the instance's id, as text."""
    study, risk, rows = scorer.study, cohort.risk, cohort.rows
    place, design = _position(study, name), study.design
    rows = rows.take(np.flatnonzero((rows.instance == place) & (rows.is_target | (risk is None))))
    shares = _shares(scorer, rows) if len(rows) else []
    times = rows.index_time.tolist() if design.is_timed else [None] * len(rows)
    if risk:
        spans = risk.spans.take(np.flatnonzero(risk.spans.instance == place))
        at_risk = list(zip(spans.first.tolist(), spans.last.tolist(), strict=True))
    else:
        ends = () if rows.duration is None else (rows.index_time + rows.duration).tolist()
        at_risk = list(zip(rows.index_time.tolist(), ends, strict=False))
    lanes = []
    if design.is_timed:
        lanes = [_lane(scorer, cohort, finding, place) for finding in findings(scorer.model)]
        objects = [each for each in design.timed_objects if each in study.store.stats]
        lanes += [Lane(None, f"Any event in {each}", {each: _times(study, each, place)}) for each in objects]
    return History(
        instance=name,
        time_unit=study.database.unit,
        is_studied=bool(at_risk or len(rows)),
        at_risk=at_risk,
        index_times=list(map(IndexTime, times, rows.is_target.tolist(), shares)),
        lanes=[lane for lane in lanes if lane.holds or any(map(len, lane.events.values()))],
    )
