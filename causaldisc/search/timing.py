"""The timing check. A true cause raises the rate both on the days of other records and between them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from causaldisc.cohort.assemble import Cohort
from causaldisc.cohort.risk import AtRisk
from causaldisc.config.derived import Ending
from causaldisc.config.terms import variable_id
from causaldisc.runtime.randomness import Stream, uniform
from causaldisc.search.options import Log
from causaldisc.search.protective import protective_gain
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

_PROBED_ROWS = 80_000
_PROVING_GAIN, _PROVING_TARGETS = 60, 5000  # that a part of the instances must leave the weakest cause, and hold
_LARGEST_PART = 0.6  # a larger one saves too little
LEAST_GAIN = 2.0  # under each way of placing the control times


class _Weakest(NamedTuple):
    gain: float
    terms: Variable
    rest: Variable  # what is left of an AND without its weakest term


class _Probe(NamedTuple):
    """The model on one kind of control times."""

    model: WorkingModel
    # Control times on events never lie after a record's last event, so they cannot show what its closing prevents.
    unseen: Ending = Ending()

    def sees(self, variable: ModelVariable) -> bool:
        absent = (term for term in variable.terms if term.negated or variable.role == "protective")
        return not any(self.unseen.leaves_at_risk(term.object, term.states) for term in absent)


def _likelihood_with(model: WorkingModel, cause: ModelVariable, part: ModelVariable) -> float:
    """With a part of an AND in its place. That starts out explaining as many targets."""
    place, candidates, start = model.additive.index(cause), list(model.fit.variables), model.fit.theta.copy()
    whole, candidates[place] = candidates[place], model.fitter.candidate(part.rows)
    start[place] *= whole.total / (candidates[place].total or 1)
    return model.fitter.fit(candidates, start).likelihood


def _weakest(probe: WorkingModel, sees: Callable[[ModelVariable], bool], evaluator: TermEvaluator) -> _Weakest:
    """Of the variables that a probe sees, the one, or the term of an AND, that gains least."""
    causes = list(filter(sees, probe.having("cause")))
    ands = [(c, c.terms[:k] + c.terms[k + 1 :]) for c in causes if len(c.terms) > 1 for k in range(len(c.terms))]
    parts = variables_at(evaluator, probe.rows, [(rest, "cause") for _, rest in ands])
    gains = [_Weakest(gain, cause.terms, ()) for cause, gain in zip(causes, probe.gains(causes), strict=True)]
    simpler = probe.for_each(lambda k: _likelihood_with(probe, ands[k][0], parts[k]), range(len(ands)))
    for (cause, rest), likelihood in zip(ands, simpler, strict=True):
        gains.append(_Weakest(probe.fit.likelihood - likelihood, cause.terms, rest))
    for variable in filter(sees, probe.having("protective")):
        gains.append(_Weakest(protective_gain(probe.without(variable).refitted(), variable), variable.terms, ()))
    return min(
        gains,
        key=lambda each: (round(each.gain, 3), bool(each.rest), variable_id(each.rest), variable_id(each.terms)),
        default=_Weakest(np.inf, (), ()),
    )


def _without(model: WorkingModel, evaluator: TermEvaluator, weakest: _Weakest) -> WorkingModel:
    [old] = [variable for variable in model.variables if variable.terms == weakest.terms]
    model = model.without(old)
    if old.role == "protective":
        return model.refitted()
    if not weakest.rest or any(variable.terms == weakest.rest for variable in model.variables):
        return model
    return model.holding([*model.variables, *variables_at(evaluator, model.rows, [(weakest.rest, "cause")])])


def _without_timing(model: WorkingModel, probes: list[_Probe], evaluator: TermEvaluator, log: Log) -> WorkingModel:
    """Drops what holds with control times only on events, or only between them: it describes when records are made."""
    while probes:
        weakest = min((_weakest(probe.model, probe.sees, evaluator) for probe in probes), key=lambda each: each.gain)
        if weakest.gain >= LEAST_GAIN:
            break
        dropped = tuple(term for term in weakest.terms if term not in weakest.rest)
        log.note("drop", dropped, weakest.gain, "describes when records are made")
        model = _without(model, evaluator, weakest)
        probes = [probe._replace(model=_without(probe.model, evaluator, weakest)) for probe in probes]
    return model


def on_other_times(
    study: Study, risk: AtRisk, model: WorkingModel, evaluator: TermEvaluator, moved: float, share: float = 1
) -> WorkingModel | None:
    """The model on fewer control times of a `share` of the instances, of which the share `moved` lie on events."""
    if share < 1:
        is_in = uniform(study.keys, study.config.seed, Stream.TIMING_CHECK) < share
        risk = risk.of_instances(is_in)
    if not len(risk.targets[0]) or (rows := risk.rows(risk.spacing(_PROBED_ROWS * share), moved)).is_target.all():
        return None
    return model.on_rows(study, rows, evaluator).refitted()


def check_timing(
    study: Study, cohort: Cohort, model: WorkingModel, exact: WorkingModel | None, evaluator: TermEvaluator, log: Log
) -> WorkingModel:
    """The model less what fails the check. `exact` is the same on exact time, where it has been fitted there."""
    causes, protective, risk = model.having("cause"), model.having("protective"), cohort.risk
    if not (risk and cohort.sampling and (causes or protective)):
        return model
    study.engine.progress.stage("Checking the causes")
    # Strong causes prove themselves on a part of the instances. Only a failure there is tried on all.
    part = _PROVING_TARGETS / model.design.n_targets
    if part < _LARGEST_PART and not protective:
        part = max(part, _PROVING_GAIN / max(min(model.gains(causes)), 1))
    for share in [part, 1] if part < _LARGEST_PART and not protective else [1]:
        even = exact or on_other_times(study, risk, model, evaluator, 0, share)
        on_events = on_other_times(study, risk, model, evaluator, 1, share)
        probes = ([_Probe(even)] if even else []) + ([_Probe(on_events, study.design.ending)] if on_events else [])
        if share == 1 or all(_weakest(probe.model, probe.sees, evaluator).gain >= LEAST_GAIN for probe in probes):
            break
    return _without_timing(model, probes, evaluator, log) if share == 1 else model
