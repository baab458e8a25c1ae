"""Tables that say how long an instance was observed, where no columns of the instances do."""

import numpy as np
import polars as pl

from causaldisc.scaffold import samples, timing
from causaldisc.scaffold.lives import Events
from causaldisc.scaffold.tree import Node, events_of

_MOST_PERIODS = 3  # an instance's periods of observation, on average; more are visits or treatments
_WIDEST_PERIODS = 5  # columns: two ids, a start, an end and a kind
_HOLDS = 0.95  # the share of events that must lie within observation


def _beside(node: Node, nodes: list[Node]) -> list[Events]:
    """The events of the other tables, if a node is a timed leaf right below the root."""
    is_leaf = node.table and node.time and node.depth == 1 and not node.key
    return events_of([other for other in nodes if other is not node]) if is_leaf else []


def _share_within(node: Node, start: str, end: str, events: list[Events]) -> float:
    """Of these events, the share that lies in one of the node's periods of their instance. A missing end is open."""
    assert node.table
    ids, starts, ends = (
        samples.keys(node.table, node.foreign_key),
        *(samples.numbers(node.table, c) for c in (start, end)),
    )
    periods = pl.DataFrame({"id": ids, "start": starts, "end": ends}).fill_nan(None).drop_nulls("start").sort("start")
    rows = pl.concat(pl.DataFrame({"id": each.ids, "time": each.times}) for each in events).sort("time")
    if not node.table.is_sampled_whole:
        rows = rows.join(periods, on="id", how="semi", maintain_order="left")
    rows = rows.join_asof(periods, left_on="time", right_on="start", by="id", check_sortedness=False)
    is_within = pl.col("start").is_not_null() & (pl.col("time").floor() <= pl.col("end")).fill_null(True)
    return float(rows.select(is_within.mean()).item() or 0)


def period_table(nodes: list[Node]) -> tuple[Node, str, str] | None:
    """A narrow table of starts and ends between which nearly all events lie, with those two columns."""
    for node in nodes:
        table, events = node.table, _beside(node, nodes)
        if not (table and node.time and events and len(table.columns) <= _WIDEST_PERIODS and not node.catalogues):
            continue
        end = timing.end_time(table, node.time)
        is_few = len(table.sample) <= _MOST_PERIODS * table.distinct(*node.foreign_key)
        if end and is_few and _share_within(node, node.time, end, events) >= _HOLDS:
            return node, node.time, end
    return None


def exit_table(nodes: list[Node]) -> Node | None:
    """A table with one row for nearly every instance, at or after nearly all its events: its outcome or censoring."""
    for node in nodes:
        if node.table and node.time and node.is_one_to_one and (events := _beside(node, nodes)):
            exits = Events.of(node.table, node.foreign_key, node.time).last
            holds = np.concatenate([np.floor(each.times) <= exits.at(each.ids) for each in events])
            if holds.mean() >= _HOLDS:
                return node
    return None
