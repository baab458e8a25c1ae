"""Which column says whose event a row is."""

import numpy as np

from causaldisc.data.sources import Source
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold import names, samples, timing
from causaldisc.scaffold.questions import STRONG, WEAK, Reading, contenders
from causaldisc.scaffold.samples import remembered
from causaldisc.scaffold.tables import Table, is_named

_GLANCE = 20_000  # rows that a build looks at, to see whether a flat table is a log
_MOST_UNNAMED = 12  # columns that are tried as the id, beside those named like one
_LEAST_ROWS_PER_ID = 1.5  # with fewer, only a name shows that a column holds ids of instances and not of the rows
_FEW_IDS, _MANY_IDS = 10, 30
_MORE_THAN_CODES = 10  # instances outnumber the states of any other column so many times, in many a log
_WIDEST_LOG = 6  # columns; a wider table more often lists instances and their properties


def linkable(table: Table) -> list[str]:
    return [column for column, kind in table.kinds.items() if kind in ("id", "category") and table.filled(column)]


def name_points(column: str) -> float:
    if names.names_subject(column):
        return STRONG + WEAK
    if is_named(column, names.GROUP):
        return -STRONG
    is_other = is_named(column, f"{names.CODE}|{names.TIME}|{names.AMOUNT}")
    return STRONG * (is_named(column, names.ID) - is_other)


@remembered
def _repeating(table: Table) -> list[str]:
    columns = linkable(table)
    hinted = [column for column in columns if name_points(column) > 0]
    rows = len(table.sample)
    return [
        column
        for column in dict.fromkeys([*hinted, *columns[:_MOST_UNNAMED]])
        if table.filled(column) > samples.NEARLY_ALL
        and not samples.is_date(table, column)
        and 1 < table.distinct(column) <= rows * (samples.NEARLY_ALL if column in hinted else 1 / _LEAST_ROWS_PER_ID)
    ]


def _time_points(table: Table, column: str) -> float:
    """The evidence that each value of a column has a course of time of its own."""
    if not (time := timing.likely_time(table, (column,))):
        return 0
    times = samples.numbers(table, time)
    assert times is not None
    steps = samples.steps(table, time, (column,))
    starts_anew = samples.is_one_way(steps) and samples.is_grouped(table, column)
    starts_anew &= bool((np.diff(samples.known(times)) < 0).any())
    return WEAK * starts_anew + STRONG * samples.is_regular(steps)


@remembered
def id_points(table: Table, column: str) -> float:
    """The evidence, in its own table, that a column holds the ids of instances."""
    distinct, is_grouped = table.distinct(column), samples.is_grouped(table, column)
    time = timing.likely_time(table, (column,))
    others = [other for other in _repeating(table) if other not in (column, time)]
    course = _time_points(table, column)
    points = name_points(column) + course + WEAK * is_grouped + WEAK * (distinct >= _MANY_IDS)
    points += WEAK * (bool(others) and all(distinct >= _MORE_THAN_CODES * table.distinct(c) for c in others))
    return points - STRONG * (distinct < _FEW_IDS and not course)


def _rows_as_instances(table: Table) -> Reading:
    unique = [c for c in table.columns if table.kinds[c] == "id" and table.distinct(c) == len(table.sample)]
    points = WEAK + WEAK * (len(table.columns) > _WIDEST_LOG)
    if any(map(names.names_subject, unique)):
        points += 3 * STRONG
    elif unique:
        points += WEAK / 2  # a log may number its events too
    return Reading(None, points, "each row is an instance of its own")


def id_readings(table: Table) -> list[Reading]:
    """The readings of a table on its own: as the timed events of some repeated id, or as one row an instance."""
    readings = [_rows_as_instances(table)]
    for column in _repeating(table):
        best = max((reading.points for reading in timing.own_readings(table, (column,))), default=0)
        # A number that could merely be a time does not make a log of a table, unless the id is plain.
        if best > timing.NO_TIME.points or (best == timing.NO_TIME.points and name_points(column) > 0):
            readings.append(Reading(column, id_points(table, column), samples.describe(table, column)))
    return readings


def refuse_log(source: Source) -> None:
    """Refuses a table that was given as one row an instance, if its ids repeat and its rows have times."""
    table = Table(source.name, {}, source, _GLANCE)
    if not table.columns:
        return
    for reading in contenders(id_readings(table)):
        times = timing.own_readings(table, (reading.column,)) if reading.column else []
        if reading.column and (time := contenders([timing.NO_TIME, *times])[0].column):
            raise InputError(
                f'{table.source.name}: "{reading.column}" repeats ({table.distinct(reading.column):,} values in '
                f'{len(table.sample):,} rows) and "{time}" looks like a time, so the rows are events, not instances. '
                "Draft a config with `causaldisc init FILE > config.json`, and build that. If each row is an instance "
                "after all, add `--id none` to init."
            )
