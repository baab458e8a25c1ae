"""Markers that travel together, as groups: each stands for one hidden thing."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from causaldisc.config.terms import Term, any_event, can_be_pooled, variable_id
from causaldisc.config.windows import Window
from causaldisc.model.curves import Groups
from causaldisc.runtime.arrays import Floats
from causaldisc.search.companions import event_terms, holding_window, reach
from causaldisc.search.results import is_spent
from causaldisc.search.triage import Fault, Verdict, own_states
from causaldisc.search.working_model import WorkingModel
from causaldisc.stats.poisson import signed_gain
from causaldisc.variables.evaluator import Latest, Variable

_CLOSEST = 3  # companions whose median lift shows how closely one hidden thing ties its states
_CLOSE_SHARE = 0.5  # of that lift's logarithm: a looser companion belongs to something that only goes with this
_SHARED = 1 / 3  # of a variable's close companions: with so many in a cluster, it belongs there
_MEMBER_GAIN = 2.0  # that a companion must show of its own, to count in a group's curve


@dataclass(frozen=True)
class Cluster:
    """States that travel together. Each is given as any event in the longest window."""

    window: Window  # in which they count
    states: frozenset[Term] = frozenset()
    pooled: frozenset[Term] = frozenset()  # those that foretell the target, and so count in the curve
    markers: tuple[Variable, ...] = ()  # the chosen variables that were found to mark it

    @property
    def members(self) -> tuple[Term, ...]:
        return tuple(sorted((any_event(state, self.window) for state in self.pooled), key=lambda term: term.id))


@dataclass(frozen=True)
class Grouping:
    clusters: tuple[Cluster, ...] = ()

    def _numbered(self) -> dict[int, Cluster]:
        """By their first state, so that the same groups have the same numbers tomorrow."""
        shown = (cluster for cluster in self.clusters if cluster.pooled or cluster.markers)
        return dict(enumerate(sorted(shown, key=lambda c: variable_id(c.members[:1] or c.markers[0])), 1))

    @property
    def pooled(self) -> Groups:
        return {number: cluster.members for number, cluster in self._numbered().items() if cluster.pooled}

    @property
    def numbers(self) -> dict[Variable, int]:
        """The group of each variable that was found to be a marker."""
        return {terms: number for number, cluster in self._numbered().items() for terms in cluster.markers}


def is_state_count(terms: Variable) -> bool:
    """Whether a variable only counts one state's events. As a marker, it gives way to its group's curve."""
    return can_be_pooled([term.but(at_least=1) for term in terms]) and bool(terms[0].states)


def _close(verdict: Verdict) -> set[Term]:
    """In real records nearly everything travels with something, so only the closest companions are grouped."""
    lifts = sorted((math.log(companion.lift) for companion in verdict.companions), reverse=True)
    least = _CLOSE_SHARE * statistics.median(lifts[:_CLOSEST] or [0])
    return {companion.state for companion in verdict.companions if math.log(companion.lift) >= least}


class Grouper:
    """Places states in clusters. A state counts in its cluster's curve if it foretells the target beside a model."""

    def __init__(
        self, model: WorkingModel, latest: Mapping[Term, Latest], windows: Sequence[Window], required: float
    ) -> None:
        self._latest, self._windows, self._required = latest, windows, required
        self._is_target, self._expected = model.rows.is_target, model.expected
        self._n_targets, self._n_expected = model.design.n_targets, float(model.expected.sum())

    def _gains(self, states: Sequence[Term]) -> Floats:
        """(n_states, n_windows) the gain of each state's events in each window, or 0 where that is too small."""
        gains = np.zeros((len(states), len(self._windows)))
        for gain, (rows, window) in zip(gains, map(self._latest.__getitem__, states), strict=True):
            seen, expected = (
                np.bincount(window, each[rows], len(gain)).cumsum() for each in (self._is_target, self._expected)
            )
            expected = expected * (self._n_targets / self._n_expected)
            gain += signed_gain(seen, expected) - signed_gain(self._n_targets - seen, self._n_targets - expected)
        return np.where(gains >= _MEMBER_GAIN, gains, 0)

    def _founding_window(self, verdict: Verdict, gains: Floats) -> Window:
        """All history for what lasts, and else the window in which the states foretell the target best."""
        if verdict.fault in (Fault.LASTING, Fault.NOT_RECENT) or (verdict.marks_instances and not verdict.fault):
            return self._windows[-1]
        # A marker whose recent events matter marks something short. What a cause is given for may be either.
        end = holding_window(verdict.terms, self._windows) + 2 if verdict.fault else None
        return self._windows[int(gains.sum(axis=0)[:end].round(6).argmax())]

    def _placed(self, clusters: list[Cluster], verdict: Verdict) -> list[Cluster]:
        """The clusters with a marker, or a cause that is confounded, in the one that it belongs to or in a new one."""
        mine, close = set(own_states(verdict.terms, self._windows[-1])[:1]), _close(verdict)
        shared = {cluster: len(close & cluster.states) / max(len(close), 1) for cluster in clusters}
        home = max(clusters, key=lambda cluster: (bool(mine & cluster.states), shared[cluster]), default=None)
        if home and shared[home] < _SHARED:
            home, close = (home, set()) if mine & home.states else (None, close)
        others = [cluster for cluster in clusters if cluster is not home]
        states = sorted((mine | close).difference(*(cluster.states for cluster in others)), key=lambda state: state.id)
        gains = self._gains(states)
        cluster = home or Cluster(self._founding_window(verdict, gains))
        gain = gains[:, self._windows.index(cluster.window)]
        if not (home or verdict.fault or verdict.marks_instances or gain.sum() >= self._required):
            return clusters
        pooled = cluster.pooled | {state for state, its_gain in zip(states, gain, strict=True) if its_gain}
        # A cause's earlier events mark what it was given for, though the cause may have taken their share so far.
        if is_state_count(verdict.terms) and (verdict.fault or cluster.window == self._windows[-1]):
            pooled |= mine.intersection(states)
        markers = (*cluster.markers, verdict.terms) if verdict.fault else cluster.markers
        return [*others, replace(cluster, states=cluster.states.union(states), pooled=pooled, markers=markers)]

    def with_verdicts(self, grouping: Grouping, verdicts: Sequence[Verdict]) -> Grouping:
        """With what these verdicts show to be hidden. The strongest marker founds the first cluster."""
        clusters = list(grouping.clusters)
        for verdict in sorted(verdicts, key=lambda verdict: (not verdict.fault, -round(verdict.gain, 4))):
            if verdict.shows_something_hidden:
                clusters = self._placed(clusters, verdict)
        return Grouping(tuple(clusters))


def admitted(markers: Sequence[Verdict], groups: Groups, longest: Window) -> Callable[[Variable], bool]:
    """Bars the counts of a marker's state from its window on, and those of a group's states over all history.

    It also bars the values that said no more than that they were taken.
    """
    failed = [verdict.terms[0] for verdict in markers if verdict.action == "marker" and is_state_count(verdict.terms)]
    barred: dict[str, float] = {}  # by subject: how far back a window may not reach
    for term in (*failed, *(any_event(term, longest) for group in groups.values() for term in group)):
        barred[term.subject] = min(reach(term), barred.get(term.subject, math.inf))

    idle = [verdict for verdict in markers if verdict.fault == Fault.ONLY_TESTED]

    def admits(terms: Variable) -> bool:
        return not any(is_spent(terms, other.terms, other.passed) for other in idle) and not any(
            term.subject in barred and reach(term) >= barred[term.subject] for term in event_terms(terms)
        )

    return admits
