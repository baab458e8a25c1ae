"""Reasons to drop a variable that the search chose."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causaldisc.config.settings import Config
from causaldisc.config.terms import variable_id
from causaldisc.model.curves import GROUP
from causaldisc.search.options import Log
from causaldisc.search.selection import STEP_GAIN, stepped
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.robust import design_effect
from causaldisc.stats.targets import coarse
from causaldisc.variables.evaluator import TermEvaluator, Variable

# A time that holds this share of all targets is when targets happen, as with a yearly batch, and no incident.
_USUAL_TIME = 0.25
_GROUP_ROWS = 15_000  # on which a group is tested first


def _gain_within_instances(model: WorkingModel, variable: ModelVariable) -> float:
    """A variable's gain, allowing that instances differ in their rates (frailty) and that targets come in bursts."""
    rows, rest = model.rows, model.without(variable)
    instances = rows.instance[variable.rows]
    inflation = design_effect((rows.is_target - model.expected)[variable.rows], instances)
    observed, expected = np.bincount(rows.instance, rows.is_target), np.bincount(rows.instance, rest.expected)
    frailty = max(((observed - expected) ** 2 - observed).sum() / (expected**2).sum(), 0)  # the variance of a gamma
    if any(term.window for term in variable.terms):
        instance_rate = (1 + frailty * observed) / (1 + frailty * expected)
        scale = coarse(model.baseline.scale * instance_rate[rows.instance])
        model = replace(model, baseline=replace(model.baseline, scale=scale))
    else:  # what never changes within an instance can only be compared between them
        exposed = np.bincount(instances, rest.expected[variable.rows], len(expected))
        share = exposed.sum() / expected.sum()
        uneven = ((exposed - share * expected) ** 2).sum() / max(exposed.sum() * (1 - share), 1e-9)
        inflation = max(inflation, 1 + frailty * uneven)
    return model.gain(variable) / inflation


def _is_one_incident(model: WorkingModel, variable: ModelVariable) -> bool:
    """Whether most of what a variable explains happened at one time, as when a table begins or a batch is entered."""
    fit, place = model.fit, model.additive.index(variable)
    its_targets, times = fit.variables[place].targets, model.rows.index_time.take(model.fitter.target_rows)
    shares = fit.theta[place] / np.maximum(fit.theta_sums[its_targets], 1e-300)
    distinct, which = np.unique(times[its_targets], return_inverse=True)
    explained = np.bincount(which, shares, 1)
    return bool(explained.max() > explained.sum() / 2 and (times == distinct[explained.argmax()]).mean() < _USUAL_TIME)


def _needed(model: WorkingModel, variable: ModelVariable, required: float) -> float:
    """The gain that a cause must have beside the others."""
    others = (other.terms for other in model.having("cause") if other is not variable)
    number = stepped(variable.terms)
    return min(STEP_GAIN, required) if number and number in map(stepped, others) else required


def _fault(
    model: WorkingModel, judged: WorkingModel, place: int, gain: float, recurs: bool, required: float, in_time: bool
) -> str | None:
    """Of the variable at this place in both models."""
    cause = model.variables[place]
    needed = _needed(model, cause, required)
    faults = {
        "gains too little": gain < needed,
        "within what instances differ by anyway": recurs
        and _gain_within_instances(judged, judged.variables[place]) < needed,
        "rests on one moment": in_time and _is_one_incident(model, cause),
    }
    return next((name for name, is_so in faults.items() if is_so), None)


def without_weak(
    model: WorkingModel,
    exact: WorkingModel | None,
    config: Config,
    required: float,
    in_time: bool,
    log: Log,
    is_timely: Callable[[Variable], bool] | None = None,
) -> WorkingModel:
    """Drops the weakest cause that fails a check, and refits, until every cause passes all.

    exact: the same model on exact time. Where there is one, it gives the gains.
    in_time: whether the rows' times are those of the targets.
    is_timely: as in `Manner`.
    """
    most = config.max_independent_variables

    def may_be_frailty(cause: ModelVariable) -> bool:
        return config.target_occurrences == "every" and not (is_timely and is_timely(cause.terms))

    while causes := model.having("cause"):
        judged, places = exact.holding_same_as(model) if exact else model, {v: k for k, v in enumerate(model.variables)}
        gains = dict(zip(causes, judged.gains([judged.variables[places[cause]] for cause in causes]), strict=True))
        causes.sort(key=lambda cause: (round(gains[cause], 4), variable_id(cause.terms)))
        faults = ((c, _fault(model, judged, places[c], gains[c], may_be_frailty(c), required, in_time)) for c in causes)
        too_many = causes[0], "maxIndependentVariables" if most is not None and len(causes) > most else None
        cause, fault = next((pair for pair in faults if pair[1]), too_many)
        if not fault:
            break
        log.note("drop", cause.terms, gains[cause], fault)
        model = model.without(cause)
    return model


def _missed_limit(model: WorkingModel, cause: ModelVariable, config: Config) -> str | None:
    beta = -np.expm1(-model.theta(cause))
    limits = {
        "minSupport": len(cause.rows) < config.min_support,
        "minBeta": beta < config.min_beta,
        "minImpact": beta * len(cause.rows) < config.min_impact,
    }
    return next((name for name, is_missed in limits.items() if is_missed), None)


def within_limits(model: WorkingModel, config: Config, log: Log) -> WorkingModel:
    """Drops the causes that miss one of the config's limits, the weakest first.

    The baseline stays as it was fitted beside them: they are causes all the same, and it must not take their effect.
    """
    while missed := {c: limit for c in model.having("cause") if (limit := _missed_limit(model, c, config))}:
        gains = {cause: model.gain(cause) for cause in missed}
        weakest = min(missed, key=lambda cause: (round(gains[cause], 4), variable_id(cause.terms)))
        log.note("drop", weakest.terms, gains[weakest], missed[weakest])
        model = model.without(weakest)
    return model


def _group_gain(model: WorkingModel, number: int, required: float) -> float:
    """What a group's score adds to the rest of the model. Most show it on a part of the rows."""
    design, name = model.design, f"{GROUP}{number}"
    score = design.positions[:, [curve.name for curve in design.curves].index(name)]
    for most in (_GROUP_ROWS, len(score)):
        rows = np.flatnonzero(design.draws * len(score) < most)
        regression, log_g = model.regression(rows, (), [name])
        gain = regression.effect(score[rows].astype(np.float64), [log_g]).gain
        if gain >= required or len(rows) == len(score):
            break
    return gain


def without_idle_groups(model: WorkingModel, evaluator: TermEvaluator, required: float, log: Log) -> WorkingModel:
    """Drops the groups that gain too little, as when their markers were chosen before a cause that explains them."""
    each = model.design.mapper(lambda number: _group_gain(model, number, required), model.groups)
    gains = dict(zip(model.groups, each, strict=True))
    if not (idle := [number for number, gain in gains.items() if gain < required]):
        return model
    weakest = min(idle, key=lambda number: round(gains[number], 4))
    for term in model.groups[weakest]:
        log.note("drop", (term,), gains[weakest], "its group gains too little")
    groups = {number: group for number, group in model.groups.items() if number != weakest}
    return without_idle_groups(model.with_groups(groups, evaluator).refitted(), evaluator, required, log)
