"""Among very many states, the few that may be a node's causes or effects.

A node's events are set against one sample of all events, whose counts every node shares. What merely comes with
records, as a busy instance's states do, is as common there and drops out.
"""

from dataclasses import replace

import numpy as np

from causaldisc.data.events import Shard
from causaldisc.graphs.events.control_times import Times, distinct
from causaldisc.graphs.events.nodes import Nodes, listed
from causaldisc.runtime.arrays import Floats, Indices, Keys, Microseconds, Numbers
from causaldisc.runtime.randomness import Stream, mix, uniform
from causaldisc.search.counts import LEAST_TARGETS
from causaldisc.stats.poisson import signed_gain
from causaldisc.variables.aggregations import WindowAggregation, count

_SAMPLED, _MOST_OF_NODE = 150_000, 20_000
_MOST_KEPT = 40
_FEW_INSTANCES = 100  # up to which an instance's repeats count in full, as there is little other evidence
_LEAST_RATIO = 1.25  # with many events, any common state is a little too common


def _drawn(keys: Keys, instance: Indices, time: Microseconds, share: float, seed: int) -> Times:
    is_kept = uniform(mix(keys[instance]) + time, seed, Stream.GRAPH_SCREEN) < share
    return instance[is_kept], time[is_kept]


def _sample(shard: Shard, _: Indices, instances: Indices, keys: Keys, stream: str, share: float, seed: int) -> Numbers:
    """(n_drawn, 2) the instance and time of a share of a stream's events."""
    owners, times = _drawn(keys, shard[stream].owners(), shard[stream].ticks(), share, seed)
    return np.column_stack([instances[owners], times])


def _ahead(aggregation: WindowAggregation) -> list[WindowAggregation]:
    """An aggregation's shortest, middle and longest window, mirrored to lie after the index time."""
    near, *fars = aggregation.ages or ()
    picked = sorted({fars[0], fars[len(fars) // 4], fars[len(fars) // 2], fars[-1]})
    return [replace(aggregation, ages=(1 - far, 1 - near)) for far in picked]


class Screen:
    def __init__(self, nodes: Nodes, least_gain: float) -> None:
        self.nodes, self.least_gain = nodes, least_gain
        self.store, self.seed = nodes.study.store, nodes.study.config.seed
        self.keys = self.store.records.keys
        counting = [
            (family.first, replace(space.aggregation, thresholds=np.ones((1, 1))))
            for family in nodes.families
            for space in family.spaces
            if space.aggregation.operation == "COUNT"
        ]
        self._aggregations = {
            False: counting,
            True: [(first, after) for first, before in counting for after in _ahead(before)],
        }
        streams = sorted({family.spaces[0].aggregation.stream for family in nodes.families})
        everyone, share = np.arange(len(self.keys), dtype=np.int32), _SAMPLED / nodes.counts.sum()
        drawn = (self.store.gather(_sample, everyone, [everyone, self.keys], s, share, self.seed) for s in streams)
        sample = distinct([(pairs[:, 0].astype(np.int32), pairs[:, 1]) for pairs in drawn], len(self.keys))
        self._shares = {
            ahead: [(seen + 1) / (len(sample[0]) + 1) for seen in self._counts(sample, ahead)]
            for ahead in (False, True)
        }

    def _counts(self, times: Times, ahead: bool) -> list[Floats]:
        """For each aggregation, (cells, windows): how many of the times have such an event in the window."""
        aggregations, size = [aggregation for _, aggregation in self._aggregations[ahead]], len(times[0])
        return [
            sums[:, :, 1] for sums, _ in count(self.store, aggregations, *times, np.ones(size), np.zeros(size, bool))
        ]

    def near(self, node: int, ahead: bool) -> list[int]:
        """The nodes that are unduly common before a node's events or, with `ahead`, after them."""
        events = listed(self.store, self.nodes.aggregation(node))
        times = _drawn(self.keys, events.instance, events.time, _MOST_OF_NODE / max(len(events.time), 1), self.seed)
        times = distinct([times], len(self.keys))
        # The repeats of an instance share most of their history, so they do not count as fresh evidence.
        instances = len(np.unique(times[0]))
        repeats = len(times[0]) / max(instances, 1) if instances > _FEW_INSTANCES else 1
        gains = np.zeros(len(self.nodes))
        counted = zip(self._aggregations[ahead], self._counts(times, ahead), self._shares[ahead], strict=True)
        for (first, _), seen, shares in counted:
            cells = np.flatnonzero(seen[:, -1] >= LEAST_TARGETS)
            expected = _LEAST_RATIO * len(times[0]) * shares[cells]
            by_window = signed_gain(seen[cells], expected) * (seen[cells] >= LEAST_TARGETS)
            gains[first + cells] = np.maximum(gains[first + cells], by_window.max(axis=1, initial=0) / repeats)
        gains[node] = 0
        best = np.flatnonzero(gains > self.least_gain)
        return [int(other) for other in best[np.argsort(-gains[best], kind="stable")[:_MOST_KEPT]]]
