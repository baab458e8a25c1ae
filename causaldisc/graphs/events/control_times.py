"""Weighted control times that stand for all time at risk, however short the windows are.

Time is cut at each event and where the event leaves a window, and one time is drawn from each piece and weighted by
its length. Evenly spaced times would miss a window of seconds in months of records.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.cohort.rows import IndexRows
from causaldisc.cohort.timeline import spread
from causaldisc.config.units import NEVER
from causaldisc.data.events import Events, arrange
from causaldisc.data.grains import round_up
from causaldisc.graphs.events.nodes import Listed
from causaldisc.runtime.arrays import Counts, Floats, Indices, Keys, Microseconds
from causaldisc.runtime.randomness import Stream, mix, salted, uniform

MOST_EVENTS = 500_000
_EVEN = 10_000  # further cuts, evenly spaced
_LEAST_EACH = 200  # events of each state, in effect, whose pieces are kept
_BLOCKS = 2000  # into which time is cut, to keep a share of them, where there are more than MOST_EVENTS
_EFFECTS_PER_EVENT = 20  # with many events of the effect, one of each state is kept for this many

_SPANS_KEPT, _TIMES_KEPT, _JITTER = 5, 6, 7  # seeds of three draws from keys that the config's seed has salted
Times = tuple[Indices, Microseconds]  # instance, time


def distinct(parts: Sequence[Times], n_instances: int) -> Times:
    """In order, and each pair once."""
    instance, time = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    _, time, order = arrange(instance, None, time, n_instances)
    instance = instance if order is None else instance[order]
    is_new = np.append(True, (instance[1:] != instance[:-1]) | (time[1:] != time[:-1]))[: len(time)]
    return instance[is_new], time[is_new]


def aged(events: Events, times: Times, near: int, far: int) -> Counts:
    """At each time, how many of the instance's events are at least `near` old, and not yet `far`."""
    counts: Counts = -np.diff(events.edges(*times, [near, far]))[:, 0]
    return counts


def _split(spans: Spans, pieces: int, grain: int) -> Spans:
    """The same time, cut into about `pieces` more spans."""
    lengths = spans.last - spans.first + grain
    size = int(lengths.sum(dtype=np.float64) / pieces // grain + 1) * grain
    owner, nth = spread(round_up(lengths, size) // size)
    first = spans.first[owner] + nth * size
    return replace(spans.take(owner), first=first, last=np.minimum(first + size - grain, spans.last[owner]))


def _cuts(events: Times, ages: Sequence[int]) -> list[Times]:
    """Each event and its window edges, up to where those of the next take over."""
    instance, time = events
    gap = np.append(np.where(instance[1:] == instance[:-1], np.diff(time), NEVER), NEVER)[: len(time)]
    alone = [(np.flatnonzero(gap > age - ages[0]), age) for age in ages if age < NEVER]
    return [events, *((instance[kept], time[kept] + age) for kept, age in alone)]


def _chances(events: Sequence[Listed], effect: Times | None, spans: Spans, n_instances: int) -> Floats:
    """How likely each instance's pieces are to be kept: the more so, the rarer its rarest state."""
    rarest = np.full(n_instances, np.inf)
    for listed in events:
        np.minimum.at(rarest, listed.instance, np.bincount(listed.cell)[listed.cell].astype(np.float64))
    wanted = 1e18 if effect is None else max(_LEAST_EACH, len(effect[0]) / _EFFECTS_PER_EVENT)
    chances: Floats = np.clip(wanted / rarest, min(1, _EVEN / max(len(spans), 1)), 1)
    return chances


def draw_control_times(
    spans: Spans,
    events: Sequence[Listed],
    effect: Times | None,
    ages: Sequence[int],
    grain: int,
    keys: Keys,
    seed: int,
) -> tuple[IndexRows, float]:
    """Rows with no target yet, and the share of all time that they stand for.

    Every time of the `effect` is a row. Without one, every event's is, so that the rows serve any effect.
    """
    n_instances, hashes = len(keys), mix(salted(keys, seed, Stream.CONTROL_TIMES))
    spans = spans.on_grain(grain)
    starts = distinct([(listed.instance, listed.time) for listed in events], n_instances)
    ends = [(listed.instance[listed.end < NEVER], listed.end[listed.end < NEVER] + 1) for listed in events]
    if (share := min(1.0, MOST_EVENTS / max(len(starts[0]), 1))) < 1:
        spans = _split(spans, _BLOCKS, grain)
        spans = spans.take(
            np.flatnonzero(uniform(hashes[spans.instance] + spans.first, _SPANS_KEPT, Stream.CONTROL_TIMES) < share)
        )
        is_inside = spans.locate(*starts, n_instances) >= 0
        starts = starts[0][is_inside], starts[1][is_inside]
    spans, targets = _split(spans, _EVEN, grain), effect or starts
    cuts = [(spans.instance, spans.first), (targets[0], targets[1] + grain), *_cuts(starts, ages), *ends]
    instance, time = distinct([(instance, round_up(time, grain)) for instance, time in cuts], n_instances)
    span = spans.locate(instance, time, n_instances)
    instance, time, span = instance[span >= 0], time[span >= 0], span[span >= 0]
    until = spans.last[span] + grain
    np.copyto(until[:-1], time[1:], where=span[1:] == span[:-1])
    is_target = aged(Events.of(*targets, n_instances), (instance, time), 0, 1) > 0
    chances = np.where(is_target, 1, _chances(events, effect, spans, n_instances)[instance])
    kept = np.flatnonzero(uniform(hashes[instance] + time, _TIMES_KEPT, Stream.CONTROL_TIMES) < chances)
    instance, steps = instance[kept], (until - time)[kept] // grain
    time = (
        time[kept]
        + (uniform(hashes[instance] + time[kept], _JITTER, Stream.CONTROL_TIMES) * steps).astype(np.int64) * grain
    )
    weights = steps / chances[kept]
    # A mean weight of 1 keeps the rates where the fitter expects them.
    weights *= len(weights) / max(weights.sum(), 1)
    return IndexRows(instance, time, np.zeros(len(time), bool), spans.start[span[kept]], weights, "rate"), share
