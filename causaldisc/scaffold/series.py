"""Tables that follow one machine or plant through time, and so have no column of ids."""

from pathlib import Path

import numpy as np

from causaldisc.config.objects import Sourced
from causaldisc.config.units import DAY, MICROSECONDS, Unit
from causaldisc.data.measurements import guess_measurements, names_signals
from causaldisc.data.sources import Source
from causaldisc.scaffold import names, owners, samples, timing
from causaldisc.scaffold.links import Link
from causaldisc.scaffold.questions import Answers, contenders
from causaldisc.scaffold.tables import Table, is_named
from causaldisc.scaffold.tree import Node

_ID = "series"  # the column that is added
_FEW_MODES = 12
_FEW_SERIES = 30  # a search needs about so many targets
_ONE, _BY_FILE = "all", "{file}"


def _is_export(table: Table, owner: str | None) -> bool:
    """Whether a table is a historian's: a time, a tag and a value, with nothing but the tag that could be an id."""
    long = guess_measurements(table.source)
    if not long or not names_signals(long.name) or owner not in (None, long.name):
        return False
    # Beside further columns, a "sensor_id" may well be an instance.
    is_instance = owner and is_named(owner, names.ID) and len(table.columns) > 2 + len(long.value)
    return not is_instance and timing.likely_time(table, (long.name,)) is not None


def _paced_time(table: Table) -> str | None:
    """A time that moves on by one step with each row."""
    for column in timing.candidates(table):
        values = samples.numbers(table, column)
        is_time = samples.is_date(table, column) or timing.name_points(column) > 0
        if values is not None and is_time and not is_named(column, f"{names.FOLLOW_UP}|{names.BIRTH}"):
            steps = np.diff(samples.known(values))
            if samples.is_paced(steps) or samples.is_paced(-steps):
                return column
    return None


def _series_id(table: Table, links: list[Link]) -> str | None:
    """The text that tells a table's series apart; None if it has instances of its own."""
    owner = contenders(owners.id_readings(table))[0].column
    if _is_export(table, owner):
        return _ONE
    # A switch or a mode that changes slowly groups the rows as an id would.
    is_id = owner and (owners.name_points(owner) > 0 or table.distinct(owner) > _FEW_MODES)
    if is_id or not (time := _paced_time(table)):
        return None
    is_listing = any(link.parent is table and link.key != (time,) for link in links)
    if is_listing or any(names.names_subject(c) and table.distinct(c) > 1 for c in table.columns):
        return None
    if table.distinct(time) >= samples.NEARLY_ALL * len(table.sample):
        return _ONE
    first_file = table.sample[time].head(next(filter(None, table.source.sizes)))
    return _BY_FILE if first_file.n_unique() >= samples.NEARLY_ALL * len(first_file) else None


def _with_id(table: Table, column: str, text: str) -> Table:
    settings = table.settings | {"addedColumns": {column: text}}
    return Table(table.name, settings, Source(Sourced.model_validate(settings), Path(), table.name))


def series_tree(tables: list[Table], links: list[Link], answers: Answers) -> list[Node] | None:
    """The objects, if the largest table is one series, or one in each file. Other timed tables join a single one."""
    largest = max(tables, key=lambda table: table.rows)
    if any(answers.has("id", table) for table in tables) or not (text := _series_id(largest, links)):
        return None
    column = _ID
    while any(column in table.columns for table in tables):
        column += "_"
    root = Node(f"all {_ID}" if any(table.name == _ID for table in tables) else _ID, None)
    nodes = [root]
    for table in tables if text == _ONE else [largest]:
        added = _with_id(table, column, text)
        if (time := timing.likely_time(added, (column,))) or table is largest:
            answers.carry_over(table, added)
            nodes.append(Node(table.name, added, root, (column,), time=time))
    return nodes


def has_few_series(nodes: list[Node]) -> bool:
    """Whether the instances are series, and so few that their first targets alone would show nothing."""
    series = [node.table for node in nodes if node.table and "addedColumns" in node.table.settings]
    return any(table.distinct(*table.settings["addedColumns"]) < _FEW_SERIES for table in series)


def time_scale(nodes: list[Node]) -> Unit | None:
    """The unit for dated readings that come more often than daily: the largest that is no longer than their step."""
    node = max(nodes, key=lambda node: node.table.rows if node.table else 0)
    if not (node.table and node.time and samples.is_date(node.table, node.time)):
        return None
    times = samples.numbers(node.table, node.time)
    assert times is not None
    steps = np.diff(np.unique(samples.known(times))) * DAY
    units: tuple[Unit, ...] = ("DAY", "HOUR", "MINUTE")
    step = np.median(steps) if len(steps) else DAY
    unit = next((unit for unit in units if step >= samples.NEARLY_ALL * MICROSECONDS[unit]), units[-1])
    return None if unit == "DAY" else unit
