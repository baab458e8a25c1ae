"""Which of two states comes first.

A hidden common cause makes each of two states foretell the other, and no fit to earlier events can tell. But a bad week
has as much of a state after the effect as before it, and a cause has more before.
"""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import TARGET
from causaldisc.cohort.risk import AtRisk
from causaldisc.config.terms import Term
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.graphs.events.nodes import Nodes
from causaldisc.runtime.arrays import Floats, Indices, Mask, Microseconds
from causaldisc.search.counts import LEAST_TARGETS
from causaldisc.search.triage import CLEAR_GAIN
from causaldisc.stats.poisson import signed_gain
from causaldisc.stats.robust import design_effect
from causaldisc.study.study import Study
from causaldisc.variables.aggregations import count
from causaldisc.variables.evaluator import Variable
from causaldisc.variables.plans import plan_of

_BLOCK = 4  # windows, beyond which two events share little
_MOST_TIMES = 20_000  # events of a state, around which others are counted
_KEPT_SAMPLES = 16  # of such events; each state is set against many others in a row
_LEAST_REPEATS = 0.1  # of the targets, for the target to recur; fewer may be records that were entered twice
_Times = tuple[Indices, Microseconds]  # instances and times, in order


def _gain(times: _Times, among: Mask, far: int, is_hit: Mask, chances: Floats) -> float:
    """What a surplus of hits among some times gains. The times of one burst share their luck, and count as one.

    among, is_hit, chances: (n_times,)
    """
    instance, time, is_hit, chances = times[0][among], times[1][among], is_hit[among], chances[among]
    seen, expected, size = is_hit.sum(), chances.sum(), len(is_hit)
    if seen <= expected:
        return 0.0
    blocks = (time - time.min()) // far // _BLOCK
    cluster = np.cumsum(np.append(False, (np.diff(instance) != 0) | (np.diff(blocks) != 0)))
    gains = signed_gain(np.array([seen, size - seen]), np.array([expected, size - expected]))
    return float(np.abs(gains).sum() / design_effect(is_hit - chances - (seen - expected) / size, cluster))


def _best(gains: list[float]) -> float:
    """The largest gain among several windows, less what having tried them all is worth (Bonferroni)."""
    return max(max(gains) - math.log(len(gains)), 0)


def sampled_times(study: Study, stream: str) -> _Times:
    """The distinct times of a stream's events, evenly thinned if they are many."""
    everyone = np.arange(len(study.records), dtype=np.int32)
    always = np.full(len(everyone), ALWAYS), np.full(len(everyone), NEVER)
    instance, time = timeline.all_times(study.store, [stream], everyone, *always)
    step = 1 + len(time) // _MOST_TIMES
    return instance[::step].astype(np.int32), time[::step].copy()


class Order:
    """Tests of when the events of a term's state lie, within each instance, beside the targets of a study."""

    def __init__(self, study: Study, risk: AtRisk, least_closeness: float) -> None:
        self._study, self._least_closeness = study, least_closeness
        self._targets = instance, time = risk.targets.instance, risk.targets.time
        last = timeline.observed_extent(study.store, study.design.streams(study.design.timed_objects))[1]
        self._first, self._last = risk.targets.start, np.maximum(last[instance], time)  # of each target's record
        opens, closes = timeline.recorded_span(study.store, study.design.object)
        self._longest = closes - opens + 1
        self._recurs = (np.diff(risk.targets.instance) == 0).sum() > _LEAST_REPEATS * len(risk.targets.time)
        self._is_timely: dict[Term, bool] = {}
        self._sampled_times = lru_cache(_KEPT_SAMPLES)(partial(sampled_times, study))

    def _stream(self, term: Term) -> str:
        study = self._study
        plan = plan_of(study.database, term)
        is_wanted = np.zeros(len(study.dictionary.vocabulary(plan)), bool)
        is_wanted[study.dictionary.codes_of(plan, term)] = True
        return study.store.narrowed(plan.stream, plan.column, is_wanted) if plan.column else plan.stream

    def _ages(self, term: Term) -> list[tuple[int, int]]:
        """At which an event enters the term's window, and leaves it. What is under way has none, so each is tried."""
        grid = self._study.grid
        windows = [term.window] if term.window and not term.under_way else grid.windows
        return [(near, min(far, near + self._longest)) for near, far in (grid.ages([window]) for window in windows)]

    def _sign_tests(
        self, stream: str, times: _Times, near: int, far: int, room: Microseconds | int = NEVER
    ) -> tuple[float, float]:
        """The gains that a stream has more events at these ages than as far ahead, and that it has fewer.

        room: (n_times,) how far each time may look, either way.
        """
        events, time = partial(timeline.between, self._study.store, [stream], times[0]), times[1]
        reach = np.maximum(np.minimum(far - 1, room), near - 1)
        before, after = events(time - reach, time - near), events(time + near, time + reach)
        test = partial(_gain, times, before != after, far, chances=np.full(len(time), 0.5))
        return test(before > after), test(before < after)

    def lead(self, term: Term) -> float:
        """A sign test's gain: targets with more of the state in the window, against those with more as far ahead.

        A target late in its record has more of everything before it, so both sides are cut to the shorter. Not so for a
        target that comes once, which may end its record.
        """
        time = self._targets[1]
        room = np.minimum(time - self._first, self._last - time) if self._recurs else NEVER
        return _best([self._sign_tests(self._stream(term), self._targets, *ages, room)[0] for ages in self._ages(term)])

    def _closeness(self, term: Term) -> float:
        """The gain of the targets with the state in the window, over as many as if it came at random times."""
        (instance, time), first, last, gains = self._targets, self._first, self._last, []
        events = partial(timeline.between, self._study.store, [self._stream(term)], instance)
        total = events(first, last)
        for near, far in self._ages(term):
            share = (np.minimum(far, time - first + 1) - near).clip(0) / (last - first + 1)
            is_hit = events(np.maximum(time - far + 1, first), time - near) > 0
            gains.append(_gain(self._targets, total > 0, far, is_hit, 1 - (1 - share) ** total))
        return _best(gains)

    def is_timely(self, terms: Variable) -> bool:
        """As in `Manner`. A state that is too common to be closer than by chance may still show an order."""
        for term in (term for term in terms if term not in self._is_timely):
            gain = max(self._closeness(term), self.lead(term))
            self._is_timely[term] = gain >= self._least_closeness
        return any(self._is_timely[term] for term in terms)

    def is_in_order(self, terms: Variable, state: Term) -> bool:
        """As in `Manner`."""
        stream, near = self._stream(state), 1
        pairs = ((self._sampled_times(self._stream(term)), self._ages(term)) for term in terms)
        return any(
            max(self._sign_tests(stream, times, near, far)) >= CLEAR_GAIN for times, ages in pairs for _, far in ages
        )


def following(study: Study, nodes: Nodes) -> Floats:
    """(n_nodes,) how clearly each state is more common after the targets than before, as a gain in its best window.

    It takes one pass over the events, and so finds the few states among many that may be effects.
    """
    (instance, time), gains = sampled_times(study, TARGET), np.zeros(len(nodes))
    near, *fars = study.grid.ages(study.grid.windows)
    for space, of_cells in nodes.counting():
        back = replace(space.aggregation, thresholds=np.ones((1, 1)), ages=(near, *fars))
        ahead = [replace(back, ages=(1 - far, 1 - near)) for far in fars]
        counted = count(study.store, [back, *ahead], instance, time, np.ones(len(time)), np.zeros(len(time), bool))
        before, *later = (sums[:, :, 1] for sums, _ in counted)
        after = np.hstack(later)
        half = np.maximum(after + before, 1) / 2
        by_window = (signed_gain(after, half) - signed_gain(before, half)) * (after >= LEAST_TARGETS)
        np.maximum.at(gains, of_cells, by_window.max(axis=1))
    return gains
