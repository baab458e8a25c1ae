"""One term in many windows that need not be nested. Windows that hold the same events of a row share one aggregate."""

from dataclasses import replace

import numpy as np

from causaldisc.data.events import Events, Shard
from causaldisc.data.grains import round_down
from causaldisc.runtime.arrays import Indices, Mask, Microseconds
from causaldisc.variables.aggregates import Aggregator
from causaldisc.variables.aggregations import WindowAggregation

_AT_ONCE = 400_000  # pairs of a row and a window, which stay in the processor's cache


def _holds(events: Events, instances: Indices, times: Microseconds, edges: Indices, term: WindowAggregation) -> Mask:
    """(n_rows,) whether the term holds for the events between each row's two `edges`."""
    holds, event_times = np.zeros(len(edges), bool), events.times[:]
    for series in term.series(events, instances, edges):
        aggregator = Aggregator(series, event_times, events.grain, times)
        for ranges in series.ranges():
            results = aggregator.results(term.operation, term.parameter, ranges)
            holds[ranges.rows] = np.diff(term.compared(ranges, results, np.arange(len(ranges.starts) - 1)).starts)
    return holds


def shard_holding(
    shard: Shard, instances: Indices, index_times: Microseconds, term: WindowAggregation, ages: Microseconds
) -> Mask:
    """(n_rows, n_windows) whether a term holds.

    term: an aggregation with one cell and one threshold.
    ages: (n_windows, 2) at which an event enters each window, and leaves it. Like windows should follow each other.
    """
    events, term = term.events_in_cells(term.own_columns(shard)), replace(term, ages=None)
    distinct, places = np.unique(ages, return_inverse=True)
    holding, at_once = np.empty((len(instances), len(ages)), bool), _AT_ONCE // len(ages) + 1
    for rows in (slice(first, first + at_once) for first in range(0, len(instances), at_once)):
        owners, times = instances[rows], round_down(index_times[rows], term.floor)
        # (n_rows, n_windows, 2), and each pair of edges as one number.
        edges = events.edges(owners, times, distinct).take(places, axis=1)
        pairs, is_new = edges.view(np.int64)[:, :, 0], np.ones(edges.shape[:2], bool)
        np.not_equal(pairs[:, 1:], pairs[:, :-1], out=is_new[:, 1:])
        new = np.flatnonzero(is_new)
        row = new // len(ages)
        holds = _holds(events, owners.take(row), times.take(row), edges.reshape(-1, 2).take(new, axis=0), term)
        holding[rows] = holds.repeat(np.diff(new, append=is_new.size)).reshape(is_new.shape)
    return holding
