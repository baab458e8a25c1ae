"""The times of all tables of a tree, settled together, since they must lie on one axis."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from causaldisc.config.units import MICROSECONDS, Unit
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold import samples, timing
from causaldisc.scaffold.lives import Events, Life
from causaldisc.scaffold.questions import STRONG, Answers, Reading, contenders
from causaldisc.scaffold.samples import PerInstance, is_date, numbers
from causaldisc.scaffold.tables import Table
from causaldisc.scaffold.tree import Node

_ADULT_YEARS = 15, 100  # the range in which the median age of a cohort is looked for


def _is_dated(table: Table, column: str) -> bool:
    return is_date(table, column) or timing.epoch_unit(table, column) is not None


def _sure_time(node: Node) -> str | None:
    """The time of a node, if its own table leaves no doubt."""
    level = contenders([*timing.own_readings(node.table, node.foreign_key), timing.NO_TIME]) if node.table else []
    return level[0].column if level and all(reading.column for reading in level) else None


def _own_numbers(root: Node) -> Iterator[PerInstance]:
    for column in timing.candidates(root.table) if root.table and root.key else ():
        if root.table and column not in root.key and (values := numbers(root.table, column)) is not None:
            yield PerInstance.highest(samples.keys(root.table, root.key), values)


def _is_birth(table: Table, column: str, others: list[Events]) -> bool:
    """Whether a column lies long before all events, as births do."""
    values = numbers(table, column)
    alike = [each.times for each in others if each.are_dates == is_date(table, column)]
    if values is None or not alike:
        return False
    times = np.concatenate(alike)
    return bool(np.nanmedian(values) < times.min() - np.ptp(times))


def settle_times(nodes: list[Node], answers: Answers) -> list[Node]:
    """Gives each node below the root its time. Returns those whose own time is not on the others' axis."""
    root, *below = nodes
    sure = {
        node: Events.of(node.table, node.foreign_key, time)
        for node in below
        if node.table and (time := _checked(node.table, answers.column("time", node.table)) or _sure_time(node))
    }
    # The axis is that of the tables of repeated events nearest to the root, and among them of the longest.
    leader = max(sure, key=lambda n: (not n.is_one_to_one, -n.depth, n.table.rows if n.table else 0), default=None)
    is_dated = bool(leader and leader.table and _is_dated(leader.table, sure[leader].column))
    of_root, off_axis = list(_own_numbers(root)), []
    for node in below:
        table, parent = node.table, node.parent
        assert table
        assert parent
        others = [events for other, events in sure.items() if other is not node and other.parent is parent]
        limits = [*(of_root if parent is root else ()), *(events.last for events in others)]
        readings = [replace(timing.NO_TIME, points=timing.NO_TIME.points + STRONG * bool(parent.clock))]
        for own in timing.own_readings(table, node.foreign_key):
            assert own.column
            if own.column in node.key or (sure and _is_dated(table, own.column) != is_dated):
                continue
            if not (node.is_one_to_one and _is_birth(table, own.column, others)):
                axes = [events.times for events in others]
                shared = timing.shared_points(table, node.foreign_key, own.column, axes, limits)
                # A date that all rows under one visit share is still their own.
                if parent.clock and is_date(table, own.column):
                    shared += 2 * STRONG * samples.is_constant_within(table, own.column, node.foreign_key)
                readings.append(Reading(own.column, own.points + shared, own.text))
        node.time = _chosen(table, readings, answers)
        if not node.time and node in sure and _is_dated(table, sure[node].column) != is_dated:
            off_axis.append(node)
    return off_axis


def _checked(table: Table, column: str | None) -> str | None:
    if column and numbers(table, column) is None:
        raise InputError(f'--time: "{table.name}.{column}" holds neither dates nor numbers. Name another column.')
    return column


def _chosen(table: Table, readings: list[Reading], answers: Answers) -> str | None:
    question = "which column says when a row happened?"
    return answers.choose("time", table, question, readings, lambda columns: timing.earliest(table, columns))


def common_unit(nodes: list[Node], life: Life) -> Unit | None:
    """The unit of the numeric times that state none: that of the others, cycles, or the one that makes ages human."""
    root = nodes[0]
    timed = [(node.table, node.time) for node in nodes] + [(root.table, c) for c in (life.end, life.start, life.birth)]
    stated = (timing.stated_unit(table, c) for table, c in timed if table and c and not is_date(table, c))
    if unit := next(filter(None, stated), None):
        return unit
    if not life.birth and any(
        n.table and n.time and samples.counts_within(n.table, n.time, n.foreign_key) for n in nodes
    ):
        return "CYCLE"
    births = numbers(root.table, life.birth) if root.table and life.birth else None
    times = next((numbers(node.table, node.time) for node in nodes if node.table and node.time), None)
    if births is None or times is None:
        return None
    years = (np.nanmedian(times) - np.nanmedian(births)) / MICROSECONDS["YEAR"]
    units: tuple[Unit, ...] = ("DAY", "YEAR", "MONTH", "WEEK")
    return next((unit for unit in units if _ADULT_YEARS[0] <= years * MICROSECONDS[unit] <= _ADULT_YEARS[1]), None)
