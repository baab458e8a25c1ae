"""How records end, which says how long an instance is observed where the config does not.

A closing state is one that mostly comes last in its record. If such states end most records and the target can still
follow one, the records are those of a process, and every instance is observed to the end of the data. Otherwise
instances leave unannounced, some time after their last event.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causaldisc.cohort import timeline
from causaldisc.cohort.design import TARGET, Design
from causaldisc.config.derived import ClosingStates, Ending
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.data.events import Shard
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Counts, Indices, Mask, Microseconds
from causaldisc.runtime.randomness import Stream, uniform

_JUDGED_INSTANCES = 20_000  # which give shares to within a hundredth
_JUDGED_EVENTS = 1_000_000  # fewer instances are judged where they would have more, to bound the time and memory
# A state must end so many records, and such a share of them. A rarer one can come last by chance.
_LEAST_RECORDS, _LEAST_SHARE = 10, 0.01
# After a final state the target is this much rarer than among all instances. Not zero, as some records are misdated.
_STRAY_SHARE = 1 / 50
_LEAST_FOLLOWING = 3  # targets after a closing state, to show that it leaves an instance at risk


def last_gaps(store: Store, streams: list[str], instances: Indices, last: Microseconds) -> Microseconds:
    """(n_instances,) the time between each instance's last two times of events, or the median where it has only one.

    Events that come at random leave a silence before the instance goes, which is on average as long as any other gap.
    """
    previous = timeline.nearest(store, streams, instances, last - 1, forward=False)
    has_gap = previous > ALWAYS
    gaps = last[has_gap] - previous[has_gap]
    lengths = np.full(len(last), np.quantile(gaps, 0.5, method="lower") if len(gaps) else 0, np.int64)
    lengths[has_gap] = gaps
    return lengths


def _coded_events(shard: Shard, instances: Indices, positions: Indices, streams: list[str], column: str) -> Counts:
    """(n_events, 3) of each event of these instances: its instance's entry in `positions`, its time and its code."""
    parts = [np.empty((0, 3), np.int64)]
    for events in (shard[stream].of_instances(instances) for stream in streams if stream in shard):
        parts.append(np.column_stack([positions[events.owners()], events.ticks(), events.columns[column,][:]]))
    return np.concatenate(parts)


def _in_final_state(shard: Shard, instances: Indices, streams: list[str], column: str, is_final: Mask) -> Mask:
    """(n_instances,) who has an event whose code is final. is_final: (n_codes,)."""
    has_event = np.zeros(len(instances), bool)
    for stream in (stream for stream in streams if stream in shard):
        has_event |= np.diff(shard[stream].where((column,), is_final).starts[:])[instances] > 0
    return has_event


def finished(design: Design, store: Store) -> Mask:
    """(n_instances,) who has reached a final state, such as a death."""
    everyone = np.arange(len(store.records), dtype=np.int32)
    is_finished = np.zeros(len(everyone), bool)
    for closing in design.ending.closing:
        if closing.final and (states := store.stats[closing.object].vocabularies.get((closing.column,))) is not None:
            is_final = states.to_series().is_in(closing.final).fill_null(False).to_numpy()
            streams = design.streams([closing.object])
            is_finished |= store.gather(_in_final_state, everyone, [], streams, closing.column, is_final)
    return is_finished


@dataclass(frozen=True)
class _Records:
    """The instances by which the ending is judged. Each array is (n_judged,)."""

    instance: Indices
    last: Microseconds  # event
    last_target: Microseconds  # ALWAYS for none
    is_silent: Mask  # has no target, and its last gap has passed again before the data ends


class _Closings(NamedTuple):
    states: ClosingStates
    is_closed: Mask  # (n_judged,) whose record ends with one of them


def _judged_records(design: Design, store: Store) -> _Records:
    keys, streams = store.records.keys, design.streams(design.timed_objects)
    last = timeline.observed_extent(store, streams)[1]
    share = min(_JUDGED_INSTANCES / len(keys), _JUDGED_EVENTS / max(sum(store.sizes[name] for name in streams), 1))
    is_drawn = uniform(keys, 0, Stream.ENDING) < share
    instances = np.flatnonzero(is_drawn & (last > ALWAYS)).astype(np.int32)
    last, last_target = last[instances], timeline.extent(store, [TARGET])[1][instances]
    is_over = last + last_gaps(store, streams, instances, last) < store.stats[design.object].last
    return _Records(instances, last, last_target, is_over & (last_target == ALWAYS))


def _closings(design: Design, store: Store, judged: _Records, name: str, column: str) -> _Closings | None:
    """The closing states of one column, if it has any. They are told by the records without a target."""
    states, has_target = store.stats[name].vocabularies[column,].to_series(), judged.last_target > ALWAYS
    positions = np.arange(len(judged.instance))
    owner, time, code = store.gather(_coded_events, judged.instance, [positions], design.streams([name]), column).T

    def records_by_state(is_counted: Mask) -> Counts:
        pairs = np.unique(owner[is_counted] * len(states) + code[is_counted])
        return np.bincount(pairs % len(states), minlength=len(states))

    is_telling = ~has_target[owner]
    is_last = is_telling & (time == judged.last[owner])
    events, followed = (np.bincount(code[mask], minlength=len(states)) for mask in (is_telling, is_telling & ~is_last))
    least = max(_LEAST_RECORDS, design.config.min_cell_count, _LEAST_SHARE * (~has_target).sum())
    # Where records are short, any event is often the last. So a state is set against events in general.
    is_closing = followed < events * (followed.sum() / max(events.sum(), 1)) / 2
    is_closing &= (records_by_state(is_last) >= least) & states.is_not_null().to_numpy()
    if not is_closing.any():
        return None
    later_targets = records_by_state(is_closing[code] & (time < judged.last_target[owner]))
    is_final = later_targets < _STRAY_SHARE * has_target.mean() * records_by_state(is_closing[code])
    is_open = ~is_final & (later_targets >= _LEAST_FOLLOWING)
    at_risk, final = (tuple(states.filter(is_closing & mask)) for mask in (is_open, is_final))
    is_closed = np.bincount(owner[is_last & is_closing[code]], minlength=len(positions)) > 0
    return _Closings(ClosingStates(object=name, column=column, at_risk=at_risk, final=final), is_closed)


def _closings_of_table(design: Design, store: Store, judged: _Records, name: str) -> _Closings | None:
    """Those of the target's column if it has any, or else of the column whose states close the most records."""
    columns = sorted(key[0] for key in store.requests[name].coded if len(key) == 1 and store.stats[name].rows)
    of_target = {test.ref.dimension for test in design.target if test.ref.object == name}
    for tried in ([c for c in columns if c in of_target], [c for c in columns if c not in of_target]):
        if closings := [each for column in tried if (each := _closings(design, store, judged, name, column))]:
            return max(closings, key=lambda each: int(each.is_closed.sum()))
    return None


def infer_ending(design: Design, store: Store) -> Ending:
    """What ends observation in this data. A design that states the end, or follows no one, needs nothing inferred."""
    stated = design.config.end_of_observation
    if not design.infers_end or stated == "last_event" or not store.sizes[TARGET]:
        return Ending(until=stated or "last_gap")
    judged = _judged_records(design, store)
    if not len(judged.instance):
        return Ending(until=stated or "last_gap")
    closings = [each for name in design.timed_objects if (each := _closings_of_table(design, store, judged, name))]
    is_process = any(each.states.at_risk for each in closings) and (
        2 * np.any([each.is_closed for each in closings], axis=0)[judged.is_silent].sum() > judged.is_silent.sum()
    )
    return Ending(
        until=stated or ("end_of_data" if is_process else "last_gap"),
        closing=tuple(each.states for each in closings if each.states.at_risk or each.states.final),
    )


def inferred_ends(design: Design, store: Store, last: Microseconds, open_ended: bool) -> Microseconds:
    """(n_instances,) the last instant of observation, given each instance's `last` event (ALWAYS for none).

    open_ended: silence ends no one's observation; only a final state does.
    """
    until = design.config.end_of_observation or design.ending.until
    if open_ended or until == "end_of_data":
        ends = np.full(len(last), NEVER)
    elif until == "last_gap":
        ends, seen = last.copy(), np.flatnonzero(last > ALWAYS).astype(np.int32)
        streams = design.streams(design.timed_objects)
        ends[seen] += store.shared(("last gaps", *streams), lambda: last_gaps(store, streams, seen, last[seen]))
    else:
        return last
    return np.where(finished(design, store), last, ends)
