"""States that happen later than the time of their row, as the status in survival data does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causaldisc.runtime.arrays import Indices
from causaldisc.scaffold import names, samples, timing
from causaldisc.scaffold.samples import is_date, numbers
from causaldisc.scaffold.tables import Table, is_named
from causaldisc.scaffold.tree import Node

_MOST_STATES = 8  # ways in which observation can end
_REPEATS = 0.05  # of successive periods, in which a status stays the same; in a list of episodes it never does
_HOLDS = 0.95  # the share of rows that must lie at or before the end


@dataclass(frozen=True)
class LateStates:
    """Columns of a node's table that hold at another time than its rows do."""

    node: Node
    column: str  # that time; if it is the node's own, then that of the instance's last row
    states: list[str]
    ends_record: bool = True  # whether an instance's observation ends with the last of them
    is_searched: bool = True
    suffix: str = "end"  # of the name of their object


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


def copied_end(nodes: list[Node]) -> LateStates | None:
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
            return LateStates(node, ends[0], states)
    return None


def _few_states(node: Node, table: Table) -> list[str]:
    taken = (*node.key, *node.foreign_key, node.time)
    return [c for c in table.columns if c not in taken and 1 < table.distinct(c) <= _MOST_STATES]


def copied_status(nodes: list[Node]) -> LateStates | None:
    """An outcome that stands on every row of its instance, with no time: it is taken to hold from the last row."""
    for node in nodes:
        if (table := node.table) and node.time and node.depth == 1:
            named = (c for c in _few_states(node, table) if is_named(c, f"{names.OUTCOME}|{names.LATER}"))
            if states := [column for column in named if samples.is_constant_within(table, column, node.foreign_key)]:
                return LateStates(node, node.time, states, ends_record=False, is_searched=False)
    return None


def _successive(node: Node, table: Table) -> tuple[Indices, Indices]:
    """The rows that have a next one of their instance, by time, and those next ones."""
    assert node.time
    times, owners = numbers(table, node.time), samples.groups(table, node.foreign_key)
    assert times is not None
    rows = np.lexsort((times, owners))
    has_next = np.diff(owners[rows]) == 0
    return rows[:-1][has_next], rows[1:][has_next]


def _counting_status(node: Node, table: Table, end: str) -> list[str]:
    """The status of counting-process rows: periods that follow on each other, and say whether an event ended them."""
    assert node.time
    earlier, later = _successive(node, table)
    starts, ends = numbers(table, node.time), numbers(table, end)
    assert starts is not None
    assert ends is not None
    if not len(earlier) or (starts[later] == ends[earlier]).mean() < samples.NEARLY_ALL:
        return []
    named, final = [], []
    for column in _few_states(node, table):
        states = samples.groups(table, (column,))
        if column == end or samples.is_constant_within(table, column, node.foreign_key):
            continue
        if is_named(column, f"{names.OUTCOME}|{names.LATER}") and (states[earlier] == states[later]).mean() > _REPEATS:
            named.append(column)
        elif len(np.unique(states[earlier])) == 1:
            final.append(column)
    # A treatment that never stops is in last rows only too, so such a column counts where it is the one candidate.
    return named or (final if len(final) == 1 else [])


def period_ends(nodes: list[Node]) -> Iterator[LateStates]:
    """For tables with a start and an end: what is known only at the end, and a time of death that some rows have."""
    for node in nodes:
        if not (table := node.table) or not node.time:
            continue
        if end := timing.end_time(table, node.time):
            status = _counting_status(node, table, end) if node.depth == 1 else []
            named = [
                c for c in _few_states(node, table) if c != end and is_named(c, names.LATER) and not is_date(table, c)
            ]
            if states := status or named:
                yield LateStates(node, end, states, ends_record=bool(status), is_searched=False)
        for column in table.columns:
            if column not in (node.time, end) and is_named(column, names.DEATH) and is_date(table, column):
                yield LateStates(node, column, [], ends_record=False, is_searched=False, suffix=column)
