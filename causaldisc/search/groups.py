"""Markers that travel together, as groups: each stands for one hidden thing."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causaldisc.config.terms import Term, can_be_pooled, variable_id
from causaldisc.config.windows import Window
from causaldisc.model.curves import GROUP, Groups
from causaldisc.runtime.arrays import Floats
from causaldisc.search.companions import any_event, event_terms
from causaldisc.search.triage import CLEAR_GAIN, Fault, Triage, Verdict, own_states
from causaldisc.search.working_model import WorkingModel
from causaldisc.stats.poisson import signed_gain
from causaldisc.variables.evaluator import Latest, Variable

_CLOSEST = 3  # companions whose median lift shows how closely one hidden thing ties its states
_CLOSE_SHARE = 0.5  # of that lift's logarithm: a looser companion belongs to something that only goes with this
_SHARED = 1 / 3  # of a marker's close companions: with so many in a group, it joins that group
_MEMBER_GAIN = 2.0  # that a companion must show of its own, to count in a group


@dataclass(frozen=True)
class Grouping:
    pooled: Groups
    numbers: Mapping[Variable, int]  # the group of each variable that was found to be a marker


def _close(verdict: Verdict) -> list[Term]:
    """In real records nearly everything travels with something, so only the closest companions are grouped."""
    lifts = sorted((math.log(companion.lift) for companion in verdict.companions), reverse=True)
    least = _CLOSE_SHARE * statistics.median(lifts[:_CLOSEST] or [0])
    return [companion.state for companion in verdict.companions if math.log(companion.lift) >= least]


def _clusters(markers: Sequence[Verdict], longest: Window) -> list[tuple[list[Term], list[Verdict]]]:
    """The states and the verdicts of each cluster. The strongest marker founds the first."""
    clusters: list[tuple[list[Term], list[Verdict]]] = []
    taken: set[Term] = set()
    for verdict in markers:
        mine, close = own_states(verdict.terms, longest), _close(verdict)
        shared = [sum(state in states for state in close) / max(len(close), 1) for states, _ in clusters]
        place = next((k for k, (states, _) in enumerate(clusters) if mine and mine[0] in states), None)
        if place is None and max(shared, default=0) >= _SHARED:
            place = int(np.argmax(shared))
        if place is None:
            place, shared = len(clusters), [*shared, 1]
            clusters.append(([], []))
        states, verdicts = clusters[place]
        new = [state for state in dict.fromkeys([*mine[:1], *close * (shared[place] >= _SHARED)]) if state not in taken]
        states += new
        taken.update(new)
        verdicts.append(verdict)
    return clusters


def _gains(latest: Latest, is_target: Floats, expected: Floats, n_windows: int) -> Floats:
    """(n_windows,) the gain of a state's events in each window, against all other rows."""
    seen, wanted = (
        np.bincount(latest.window, values[latest.rows], n_windows).cumsum() for values in (is_target, expected)
    )
    total = is_target.sum()
    return signed_gain(seen, wanted) - signed_gain(total - seen, total - wanted)


def _members(states: list[Term], leads: list[Verdict], gains: Floats, windows: Sequence[Window]) -> list[Term]:
    """Those states of a cluster that count in its curve, all in one window. gains: (n_states, n_windows).

    The window is all history if the first lead marks something lasting, and else that in which they foretell best.
    """
    gains = np.where(gains >= _MEMBER_GAIN, gains, 0)
    is_lasting = leads[0].fault in (Fault.LASTING, Fault.NOT_RECENT)
    best = len(windows) - 1 if is_lasting else int(gains.sum(axis=0).round(6).argmax())
    foretelling = {state for state, gain in zip(states, gains[:, best], strict=True) if gain}
    # A cause's earlier events mark what it was given for, though the cause itself may have taken their share.
    with_causes = best == len(windows) - 1 and gains[:, best].sum() >= CLEAR_GAIN
    chosen = (lead.terms for lead in leads if is_state_count(lead.terms) and (lead.fault or with_causes))
    kept = foretelling.union(*(own_states(terms, windows[-1]) for terms in chosen))
    return sorted((any_event(state, windows[best]) for state in states if state in kept), key=lambda term: term.id)


def group_markers(model: WorkingModel, triage: Triage, windows: Sequence[Window], required: float) -> Grouping:
    """Groups the markers with those companions that foretell the target beside the model's causes."""
    every_row, curves = model.fitter.every_row, [f"{GROUP}{number}" for number in model.groups]
    regression, _ = model.regression(every_row, (), curves)
    is_target, expected = model.rows.is_target.astype(np.float64), regression.fit(np.ones((1, len(every_row))))[2]
    groups = []
    for states, leads in _clusters(triage.leads, windows[-1]):
        gains = np.reshape(
            [_gains(triage.latest[s], is_target, expected, len(windows)) for s in states], (-1, len(windows))
        )
        markers = [lead.terms for lead in leads if lead.fault]
        if markers or gains.clip(0).sum(axis=0).max() >= required:
            groups.append((_members(states, leads, gains, windows), markers))
    # Numbered by their first state, so that the same groups have the same numbers tomorrow.
    groups.sort(key=lambda group: (not group[0], variable_id(group[0][:1] or sum(group[1][:1], ()))))
    return Grouping(
        {number: tuple(members) for number, (members, _) in enumerate(groups, 1) if members},
        {terms: number for number, (_, markers) in enumerate(groups, 1) for terms in markers},
    )


def is_state_count(terms: Variable) -> bool:
    """Whether a variable only counts one state's events. As a marker, it gives way to its group's curve."""
    return can_be_pooled([term.but(at_least=1) for term in terms]) and bool(terms[0].states)


def admitted(markers: Sequence[Verdict], groups: Groups, longest: Window) -> Callable[[Variable], bool]:
    """Bars the counts of a marker's state from its window on, and those of a group's states over all history."""
    failed = [verdict.terms[0] for verdict in markers if is_state_count(verdict.terms)]
    reach: dict[str, float] = {}  # by subject: how far back a window may not reach
    for term in (*failed, *(any_event(term, longest) for group in groups.values() for term in group)):
        reach[term.subject] = min(_far(term), reach.get(term.subject, math.inf))

    def admits(terms: Variable) -> bool:
        return not any(term.subject in reach and _far(term) >= reach[term.subject] for term in event_terms(terms))

    return admits


def _far(term: Term) -> float:
    return math.inf if not term.window or term.window[0] is None else -term.window[0]
