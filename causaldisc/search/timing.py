"""The timing check. A true cause raises the rate both on the days of other records and between them."""

from causaldisc.cohort.assemble import Cohort
from causaldisc.cohort.risk import AtRisk
from causaldisc.config.terms import variable_id
from causaldisc.runtime.randomness import Stream, uniform
from causaldisc.search.baseline import baseline_design
from causaldisc.search.options import Log
from causaldisc.search.protective import protective_gain, without
from causaldisc.search.working_model import WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

_PROBED_ROWS = 80_000
_PROVING_GAIN, _PROVING_TARGETS = 60, 5000  # that a part of the instances must leave the weakest cause, and hold
_LARGEST_PART = 0.6  # a larger one saves too little
LEAST_GAIN = 2.0  # under each way of placing the control times
Verdict = tuple[float, Variable, Variable]  # a gain, the variable, and what is left of it


def _weakest(probe: WorkingModel, evaluator: TermEvaluator) -> Verdict:
    """The variable, or the term of an AND, that gains least."""
    additive = probe.additive
    verdicts: list[tuple[float, str, Variable, Variable]] = [(1e18, "", (), ())]
    ands = [
        (m, m.terms[:k] + m.terms[k + 1 :])
        for m in probe.having("cause")
        if len(m.terms) > 1
        for k in range(len(m.terms))
    ]
    for (member, _), part in zip(
        ands, variables_at(evaluator, probe.sample, [(part, "cause") for _, part in ands]), strict=True
    ):
        loss = probe.fit.likelihood - probe.holding([part if m is member else m for m in additive]).fit.likelihood
        verdicts.append((loss, variable_id(part.terms), member.terms, part.terms))
    for member in probe.having("cause"):
        verdicts.append((probe.fit.gain(additive.index(member)), "", member.terms, ()))
    for member in probe.having("protective"):
        verdicts.append((protective_gain(without(probe, member), member), "", member.terms, ()))
    gain, _, terms, rest = min(verdicts, key=lambda v: (round(v[0], 3), v[1], variable_id(v[2])))
    return gain, terms, rest


def holds(probe: WorkingModel, evaluator: TermEvaluator) -> bool:
    return _weakest(probe, evaluator)[0] >= LEAST_GAIN


def _replaced(state: WorkingModel, evaluator: TermEvaluator, terms: Variable, rest: Variable) -> WorkingModel:
    [old] = [member for member in state.members if member.terms == terms]
    if old.role == "protective":
        return without(state, old)
    is_new = rest and all(member.terms != rest for member in state.members)
    new = variables_at(evaluator, state.sample, [(rest, "cause")] if is_new else [])
    return state.holding([*(member for member in state.members if member is not old), *new])


def without_timing(
    state: WorkingModel, probes: list[WorkingModel], evaluator: TermEvaluator, log: Log
) -> tuple[WorkingModel, list[WorkingModel]]:
    """Drops what holds with control times only on events, or only between them: it describes when records are made."""
    while probes:
        gain, terms, rest = min((_weakest(probe, evaluator) for probe in probes), key=lambda verdict: verdict[0])
        if gain >= LEAST_GAIN:
            break
        log.note("drop: describes when records are made", variable_id([t for t in terms if t not in rest]), gain)
        state, *probes = (_replaced(each, evaluator, terms, rest) for each in (state, *probes))
    return state, probes


def on_other_times(
    study: Study, risk: AtRisk, model: WorkingModel, evaluator: TermEvaluator, moved: float, share: float = 1
) -> WorkingModel | None:
    """The model on fewer control times of a `share` of the instances, of which the share `moved` lie on events."""
    if share < 1:
        is_in = uniform(study.keys, study.config.seed, Stream.TIMING_CHECK) < share
        risk = risk.of_instances(is_in)
    if not len(risk.targets[0]) or (rows := risk.rows(risk.spacing(_PROBED_ROWS * share), moved)).is_target.all():
        return None
    return model.moved_to(baseline_design(study, rows, curves=model.sample.curves), evaluator)


def check_timing(
    study: Study, cohort: Cohort, model: WorkingModel, evaluator: TermEvaluator, log: Log
) -> tuple[WorkingModel, WorkingModel | None]:
    """The model less what fails the check, and the same on evenly drawn control times."""
    causes, protective, risk = model.having("cause"), model.having("protective"), cohort.risk
    if not (risk and cohort.sampling and (causes or protective)):
        return model, None
    study.engine.progress.stage("Checking the causes")
    # Strong causes prove themselves on a part of the instances. Only a failure there is tried on all.
    weakest = min((model.fit.gain(model.additive.index(cause)) for cause in causes), default=0)
    part = max(_PROVING_GAIN / max(weakest, 1), _PROVING_TARGETS / len(model.fit.targets))
    for share in [part, 1] if part < _LARGEST_PART and not protective else [1]:
        even = on_other_times(study, risk, model, evaluator, 0, 1 if study.config.estimate_risk else share)
        probes = [probe for probe in (even, on_other_times(study, risk, model, evaluator, 1, share)) if probe]
        if share == 1 or all(holds(probe, evaluator) for probe in probes):
            break
    if share == 1:
        model, probes = without_timing(model, probes, evaluator, log)
    return model, probes[0] if even else None
