"""What the search of a build finds for one node, in terms of the other nodes."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.assemble import assemble
from causaldisc.cohort.design import TARGET
from causaldisc.cohort.risk import AtRisk
from causaldisc.config.terms import Term, any_event
from causaldisc.config.units import ALWAYS
from causaldisc.config.windows import Window
from causaldisc.graphs.events.nodes import Nodes
from causaldisc.graphs.events.order import Order
from causaldisc.runtime.errors import InputError
from causaldisc.search.checks import without_weak
from causaldisc.search.counts import LEAST_TARGETS
from causaldisc.search.discovery import Selection, select
from causaldisc.search.exact_time import exact_model
from causaldisc.search.options import Log, Manner
from causaldisc.search.working_model import ModelVariable, WorkingModel, variables_at
from causaldisc.study.study import Study
from causaldisc.variables.evaluator import TermEvaluator, Variable

# Fewer control times than a single build draws. What they cannot settle is judged on exact time all the same.
_CONTROLS, _CONTROLS_A_TARGET = 30_000, 4


@dataclass(frozen=True)
class Arc:
    """All variables of the effect's model that are about one cause. The main one accounts for most of its events."""

    cause: int
    effect: int
    term: Term | None = None  # about the cause, in the main variable
    partners: tuple[int, ...] = ()  # the other nodes in the main variable
    tied: tuple[int, ...] = ()  # nodes that would explain the same events just as well
    attributable: float = 0.0
    strength: float = 0.0
    gain: float = 0.0
    lead: float = 0.0


@dataclass(frozen=True)
class Findings:
    arcs: Mapping[int, Arc] = field(default_factory=dict)  # by cause
    groups: Sequence[frozenset[int]] = ()  # each the markers of one hidden thing
    warnings: Sequence[str] = ()


def _repeat_windows(study: Study, risk: AtRisk) -> list[Window]:
    """The windows that are the shortest to hold some target's latest forerunner. No other could get a weight."""
    (instance, time, _), windows = risk.targets, study.grid.windows
    near, *fars = study.grid.ages(windows)
    latest = timeline.nearest(study.store, [TARGET], instance, time - near, forward=False)
    places = np.unique(np.searchsorted(fars, (time - latest)[latest > ALWAYS], "right"))
    return [windows[place] for place in places if place < len(windows)]


def _unseen(study: Study, term: Term) -> list[Variable]:
    """A state's events that are too recent for any window: at the very time, and inside the margin."""
    at_once, margin = any_event(term, (0, 0)).but(at_index=True), study.grid.margin
    return [(at_once,), *([(any_event(term, (-margin, 0)),)] if margin else [])]


def _direct_model(selection: Selection, nodes: Nodes, node: int, manner: Manner) -> WorkingModel:
    """The model on exact time, beside what each cause does too soon to be seen.

    That would otherwise be put down to the causes of that cause.
    """
    assert selection.exact
    study, model, exact = selection.study, selection.model, selection.exact
    terms = [term for cause in model.having("cause") for term in cause.terms if nodes.of_term(term) != node]
    if len(set(map(nodes.of_term, terms))) < 2:
        return exact.model
    unseen = list(dict.fromkeys(variable for term in terms for variable in _unseen(study, term)))
    exposures = exact.time.exposures(unseen)
    unseen = [terms for terms, each in zip(unseen, exposures, strict=True) if len(each.targets) >= LEAST_TARGETS]
    if not unseen:
        return exact.model
    evaluator = TermEvaluator(study.dictionary, unseen)
    added = variables_at(evaluator, model.rows, [(terms, "adjustment") for terms in unseen])
    adjusted = exact_model(exact.time, model.holding([*model.variables, *added])).model
    return without_weak(adjusted, None, study.config, selection.required, True, Log(), manner.is_timely)


def _arc(selection: Selection, model: WorkingModel, nodes: Nodes, cause: int, effect: int, order: Order) -> Arc:
    def events_of(variable: ModelVariable) -> float:
        return model.theta(variable) * model.fit.variables[model.additive.index(variable)].total

    def others(*variables: Variable) -> tuple[int, ...]:
        return tuple(sorted({nodes.of_term(term) for terms in variables for term in terms} - {cause, effect}))

    its = [variable for variable in model.having("cause") if cause in map(nodes.of_term, variable.terms)]
    its.sort(key=lambda variable: -round(events_of(variable), 6))
    terms = [term for variable in its for term in variable.terms if nodes.of_term(term) == cause]
    attributable, partners = sum(map(events_of, its)), others(its[0].terms)
    return Arc(
        cause=cause,
        effect=effect,
        term=terms[0],
        partners=partners,
        tied=tuple(other for other in others(*selection.ties.get(its[0].terms, ())) if other not in partners),
        attributable=attributable,
        strength=-math.expm1(-attributable / nodes.states[cause].n_events),
        gain=model.fit.likelihood - model.without(*its).fit.likelihood,
        lead=max(map(order.lead, terms)),
    )


def _groups(selection: Selection, nodes: Nodes) -> list[set[int]]:
    groups = {number: set(map(nodes.of_term, terms)) for number, terms in selection.model.groups.items()}
    for terms, number in selection.group_of.items():
        groups.setdefault(number, set()).update(map(nodes.of_term, terms))
    return [group for _, group in sorted(groups.items())]


def direct_causes(study: Study, nodes: Nodes, node: int, barred: Collection[int], least_closeness: float) -> Findings:
    """Searches a node's study among the nodes that are not `barred`. Its own past is adjusted for, and is no edge."""
    most_controls = max(_CONTROLS, _CONTROLS_A_TARGET * study.store.sizes[TARGET])
    try:
        cohort = assemble(study.design, study.store, most_controls=most_controls)
    except InputError:
        if node == nodes.target:
            raise
        return Findings()  # it can be no target, as is so of the state that starts every record
    assert cohort.risk
    warnings = cohort.warnings if node == nodes.target else []  # those of other nodes would speak of "the target"
    if not (spaces := nodes.spaces(node, barred)):
        return Findings(warnings=warnings)
    if cohort.risk.is_recurring and not study.design.primary and (windows := _repeat_windows(study, cohort.risk)):
        spaces.append(nodes.own_past(node, windows))
    order = Order(study, cohort.risk, least_closeness)
    manner = Manner(has_signs=False, is_brief=True, is_timely=order.is_timely, is_in_order=order.is_in_order)
    selection = select(study, cohort, spaces, manner)
    model = _direct_model(selection, nodes, node, manner)
    # What goes with the node only from instance to instance marks something that makes some instances prone to both.
    timely, untimely = (
        {nodes.of_term(term) for v in model.having("cause") if order.is_timely(v.terms) == is_so for term in v.terms}
        for is_so in (True, False)
    )
    arcs = {cause: _arc(selection, model, nodes, cause, node, order) for cause in sorted(timely - {node})}
    groups = [frozenset(group - {node, *arcs}) for group in (*_groups(selection, nodes), untimely)]
    return Findings(arcs, list(filter(None, groups)), [*warnings, *selection.warnings])
