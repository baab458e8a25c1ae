"""The strategies that give each non-target one surrogate for the target event."""

from dataclasses import replace

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.observation import Spans
from causaldisc.cohort.risk import AtRisk
from causaldisc.cohort.rows import IndexRows, Scope, merged
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.randomness import Stream, uniform

_LEAST_FITTING = 0.02  # caps the weight of a value that hardly any history reaches


def _matched(wanted: Array, first: Array, last: Array, draws: Array) -> Array:
    """Draws from `wanted`, such that the draws that fall in their own range follow it.

    Redrawing until one fits would shorten the non-targets' histories, and so invent causes.
    """
    wanted = np.sort(wanted)
    fitting = np.searchsorted(np.sort(first), wanted, "right") - np.searchsorted(np.sort(last), wanted)
    weights = np.cumsum(1 / np.maximum(fitting / len(draws), _LEAST_FITTING))
    return np.asarray(wanted[np.searchsorted(weights, draws * weights[-1])])


def _times(risk: AtRisk, strategy: str, spans: Spans) -> Array:
    """A surrogate for each stretch. It may fall outside it."""
    store, streams = risk.store, risk.design.streams(risk.design.reference_objects)
    draws = uniform(risk.keys[spans.instance], risk.design.config.seed, Stream.CONTROL_TIMES)
    if strategy == "first_event":
        return timeline.nearest(store, streams, spans.instance, spans.first)
    if strategy == "last_event":
        return timeline.nearest(store, streams, spans.instance, spans.last, forward=False)
    if strategy == "random_event":
        return timeline.drawn(store, streams, spans.instance, spans.first, spans.last, draws)
    _, time, start = risk.targets
    origin, wanted = (spans.start, time - start) if "lifetime" in strategy else (0, time)
    times: Array = origin + _matched(wanted, spans.first - origin, spans.last - origin, draws)
    times -= times % risk.grain
    if strategy.endswith("_event"):
        return np.where(times >= spans.first, risk.next_events(spans.instance, times), NEVER)
    return times


def surrogate_rows(risk: AtRisk, scope: Scope) -> IndexRows:
    design = risk.design
    config, strategy = design.config, design.config.non_target_relative_time_reference_type
    is_target = scope.among(risk.targets[0])
    spans = risk.spans.take(np.flatnonzero(~is_target[risk.spans.instance]))
    if strategy == "first_event" and not config.min_history:
        earliest = design.period[0][0] if config.constrain_surrogate_targets_to_target_time_frame else ALWAYS
        spans = replace(spans, first=np.maximum(spans.start, earliest))
    spans = replace(spans, last=spans.last + risk.grain - 1)
    times = _times(risk, strategy, spans) if len(spans) else spans.first
    fits = np.flatnonzero((spans.first <= times) & (times <= spans.last))
    # An instance with gaps has several stretches, and keeps one surrogate.
    latest_first = fits[::-1] if strategy == "last_event" else fits
    fits = latest_first[np.unique(spans.instance[latest_first], return_index=True)[1]]
    scope.require(is_target | scope.among(spans.instance[fits]), "non-targets with no surrogate that fits")
    floor = risk.store.floor(design.object)
    others = spans.instance[fits], times[fits] // floor * floor, spans.start[fits]
    return merged(risk.targets, others, len(scope.kept))
