"""Reasons to drop a variable that the search chose."""

from dataclasses import replace

import numpy as np

from causaldisc.config.settings import Config
from causaldisc.config.terms import variable_id
from causaldisc.search.options import Log
from causaldisc.search.selection import STEP_GAIN, stepped
from causaldisc.search.working_model import ModelVariable, WorkingModel
from causaldisc.stats.robust import design_effect
from causaldisc.stats.targets import coarse


def _gain_within_instances(state: WorkingModel, member: ModelVariable) -> float:
    """A variable's gain, allowing that instances differ in their rates and that targets come in bursts."""
    rows, rest = state.sample.rows, state.holding([other for other in state.members if other is not member])
    instances, residuals = rows.instance[member.rows], np.subtract(rows.is_target, state.expected)[member.rows]
    inflation = design_effect(residuals, instances)
    observed, expected = np.bincount(rows.instance, rows.is_target), np.bincount(rows.instance, rest.expected)
    frailty = max(((observed - expected) ** 2 - observed).sum() / (expected**2).sum(), 0)
    if any(term.window for term in member.terms):
        own_rate = (1 + frailty * observed) / (1 + frailty * expected)
        scale = coarse(state.adjusted.scale * own_rate[rows.instance])
        state = replace(state, adjusted=replace(state.adjusted, scale=scale))
    else:  # what never changes within an instance can only be compared between them
        exposed = np.bincount(instances, rest.expected[member.rows], len(expected))
        share = exposed.sum() / expected.sum()
        uneven = ((exposed - share * expected) ** 2).sum() / max(exposed.sum() * (1 - share), 1e-9)
        inflation = max(inflation, 1 + frailty * uneven)
    return float(state.fit.gain(state.additive.index(member)) / inflation)


def _apart_from_repeats(state: WorkingModel, member: ModelVariable, config: Config) -> WorkingModel:
    """Earlier targets mark the instances with a high rate. One that is a cause must show it without their help."""

    def repeats(other: ModelVariable) -> bool:
        return other.role == "cause" and any(
            term.object == own.attribute.object and term.states.get(own.attribute.dimension) in own.selected_states
            for term in other.terms
            for own in config.target_selections
        )

    if not repeats(member):
        return state
    rest = state.holding([other for other in state.members if not repeats(other)]).readjusted()
    return rest.holding([*rest.members, member])


def _is_one_incident(state: WorkingModel, member: ModelVariable) -> bool:
    """Whether most of what a variable explains happened at one moment, as when a table begins or a batch is entered."""
    fit, place = state.fit, state.additive.index(member)
    own, times = fit.variables[place].targets, state.sample.rows.index_time[state.fitter.target_rows]
    shares = fit.theta[place] / np.maximum(fit.columns.times(fit.theta, len(times))[own], 1e-300)
    moments, which = np.unique(times[own], return_inverse=True)
    explained = np.bincount(which, shares, 1)
    return bool(explained.max() > explained.sum() / 2 and (times == moments[explained.argmax()]).mean() < 0.25)


def _needed(state: WorkingModel, member: ModelVariable, required: float) -> float:
    """The gain that a cause must have beside the others."""
    others = (other.terms for other in state.having("cause") if other is not member)
    scale = stepped(member.terms)
    return min(STEP_GAIN, required) if scale and scale in map(stepped, others) else required


def without_activity_effects(state: WorkingModel, required: float, log: Log) -> WorkingModel:
    """Drops the causes that gain too little once the adjustment is free to take their place."""
    state = state.readjusted(as_one=True)
    while True:
        rests = {
            member: state.holding([other for other in state.members if other is not member]).readjusted(as_one=True)
            for member in state.having("cause")
        }
        gains = {member: state.adjusted.likelihood - rest.adjusted.likelihood for member, rest in rests.items()}
        weak = [member for member in rests if gains[member] < _needed(state, member, required) * len(member.terms)]
        if not weak:
            return state
        member = min(weak, key=lambda member: round(gains[member], 3))
        log.note("drop: explained by activity", variable_id(member.terms), gains[member])
        state = rests[member]


def _fault(
    state: WorkingModel, member: ModelVariable, gain: float, config: Config, required: float, in_time: bool
) -> str | None:
    beta, needed = -np.expm1(-state.fit.theta[state.additive.index(member)]), _needed(state, member, required)
    recurs = config.target_occurrences == "every"
    faults = {
        "gains too little": gain < needed,
        "within what instances differ by anyway": recurs
        and _gain_within_instances(_apart_from_repeats(state, member, config), member) < needed,
        "rests on one moment": in_time and _is_one_incident(state, member),
        "minSupport": len(member.rows) < config.min_support,
        "minBeta": beta < config.min_beta,
        "minImpact": beta * len(member.rows) < config.min_impact,
    }
    return next((name for name, is_so in faults.items() if is_so), None)


def without_weak(state: WorkingModel, config: Config, required: float, in_time: bool, log: Log) -> WorkingModel:
    """Prunes and refits until every cause gains enough and meets the config's limits.

    `in_time` says that the rows' times are those of the targets.
    """
    most = config.max_independent_variables
    while causes := state.having("cause"):
        gains = {member: state.fit.gain(state.additive.index(member)) for member in causes}
        causes.sort(key=lambda member: (round(gains[member], 4), variable_id(member.terms)))
        faults = ((member, _fault(state, member, gains[member], config, required, in_time)) for member in causes)
        too_many = causes[0], "maxIndependentVariables" if most is not None and len(causes) > most else None
        member, fault = next((pair for pair in faults if pair[1]), too_many)
        if not fault:
            break
        log.note(f"drop: {fault}", variable_id(member.terms), gains[member])
        state = state.holding([other for other in state.members if other is not member])
    return state
