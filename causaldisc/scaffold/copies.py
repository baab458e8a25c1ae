"""A log that carries each instance's end of observation and final state on every row, as survival data often does."""

from dataclasses import dataclass

import numpy as np

from causaldisc.scaffold import names, samples, timing
from causaldisc.scaffold.samples import is_date, numbers
from causaldisc.scaffold.tables import is_named
from causaldisc.scaffold.tree import Node

_MOST_STATES = 8  # ways in which observation can end
_HOLDS = 0.95  # the share of rows that must lie at or before the end


@dataclass(frozen=True)
class CopiedEnd:
    node: Node
    column: str
    states: list[str]  # the copied columns that may say how observation ended


def _ends_rows(node: Node, column: str) -> bool:
    """Whether a column is a time of the instance that its rows do not pass."""
    assert node.table
    assert node.time
    values, times = numbers(node.table, column), numbers(node.table, node.time)
    if values is None or times is None or is_date(node.table, column) != is_date(node.table, node.time):
        return False
    if np.isnan(values).any() or (np.floor(times) <= values).mean() < _HOLDS:
        return False
    return samples.is_own_bound(np.floor(times), values) and samples.is_constant_within(
        node.table, column, node.foreign_key
    )


def copied_end(nodes: list[Node]) -> CopiedEnd | None:
    """The first table right below the root that has such an end, and a state beside it."""
    for node in nodes:
        if not (table := node.table) or not node.time or node.depth != 1:
            continue
        ends = [column for column in timing.candidates(table) if column != node.time and _ends_rows(node, column)]
        ends = [column for column in ends if is_named(column, names.END)] or ends
        if len(ends) != 1:
            continue
        few = [c for c in table.columns if c not in (*ends, *node.foreign_key) and table.distinct(c) <= _MOST_STATES]
        states = [column for column in few if samples.is_constant_within(table, column, node.foreign_key)]
        if states := [column for column in states if is_named(column, f"{names.OUTCOME}|{names.LATER}")] or states:
            return CopiedEnd(node, ends[0], states)
    return None
