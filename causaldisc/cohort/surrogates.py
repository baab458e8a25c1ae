"""The strategies that give each non-target one surrogate for the target event."""

from dataclasses import replace

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import Design
from causaldisc.cohort.observation import Spans
from causaldisc.cohort.risk import AtRisk
from causaldisc.cohort.rows import IndexRows, Scope, Times, merged
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.grains import last_instant, round_down
from causaldisc.runtime.arrays import Floats, Microseconds
from causaldisc.runtime.randomness import Stream, uniform

_LEAST_FITTING = 0.02  # caps the weight of a value that hardly any history reaches


def _matched(wanted: Microseconds, first: Microseconds, last: Microseconds, draws: Floats) -> Microseconds:
    """One of the `wanted` times for each range, so weighted that those which fall inside theirs follow `wanted`.

    first, last, draws: (n_ranges,) the ranges, and a number in [0, 1) for each.
    Redrawing until one fits would shorten the non-targets' histories, and so invent causes.
    """
    wanted = np.sort(wanted)
    fitting = np.searchsorted(np.sort(first), wanted, "right") - np.searchsorted(np.sort(last), wanted)
    weights = np.cumsum(1 / np.maximum(fitting / len(draws), _LEAST_FITTING))
    return np.asarray(wanted[np.searchsorted(weights, draws * weights[-1])])


def _times(risk: AtRisk, strategy: str, spans: Spans) -> Microseconds:
    """A surrogate for each span, which may fall outside it."""
    store, streams = risk.store, risk.reference_streams
    draws = uniform(risk.keys[spans.instance], risk.seed, Stream.CONTROL_TIMES)
    if strategy == "first_event":
        return timeline.nearest(store, streams, spans.instance, spans.first)
    if strategy == "last_event":
        return timeline.nearest(store, streams, spans.instance, spans.last, forward=False)
    if strategy == "random_event":
        return timeline.drawn(store, streams, spans.instance, spans.first, spans.last, draws)
    _, time, start = risk.targets
    last = spans.last
    if strategy.endswith("_event"):  # a later draw has no event to move to
        last = np.maximum(timeline.nearest(store, streams, spans.instance, last, forward=False), spans.first)
    origin, wanted = (spans.start, time - start) if "lifetime" in strategy else (0, time)
    times: Microseconds = origin + _matched(wanted, spans.first - origin, last - origin, draws)
    times = round_down(times, risk.grain)
    if strategy.endswith("_event"):
        return np.where(times >= spans.first, risk.next_events(spans.instance, times), NEVER)
    return times


def surrogate_rows(design: Design, risk: AtRisk, scope: Scope) -> IndexRows:
    """The targets, and one row for each other instance. One for which no surrogate fits leaves the scope."""
    config = design.config
    strategy = config.non_target_relative_time_reference_type
    is_target = scope.among(risk.targets.instance)
    spans = risk.spans.of_instances(~is_target)
    if strategy == "first_event" and not config.min_history:
        earliest = design.period[0][0] if config.constrain_surrogate_targets_to_target_time_frame else ALWAYS
        spans = replace(spans, first=np.maximum(spans.start, earliest))
    spans = replace(spans, last=last_instant(spans.last, risk.grain))
    times = _times(risk, strategy, spans) if len(spans) else spans.first
    fits = np.flatnonzero((spans.first <= times) & (times <= spans.last))
    # An instance with gaps has several spans, and keeps one surrogate.
    latest_first = fits[::-1] if strategy == "last_event" else fits
    fits = latest_first[np.unique(spans.instance[latest_first], return_index=True)[1]]
    scope.require(is_target | scope.among(spans.instance[fits]), "non-targets with no surrogate that fits")
    others = Times(spans.instance[fits], round_down(times[fits], risk.floor), spans.start[fits])
    return merged(risk.targets, others, len(scope.kept))
