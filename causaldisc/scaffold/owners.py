"""Which column says whose event a row is."""

from collections.abc import Collection

import numpy as np
import polars as pl

from causaldisc.data.sources import Source
from causaldisc.data.values import as_text, nameless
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
    # A count of all rows is regular within any common state too.
    is_own_grid = samples.is_regular(steps) and (starts_anew or not samples.is_regular(np.diff(samples.known(times))))
    return WEAK * starts_anew + STRONG * is_own_grid


@remembered
def id_points(table: Table, column: str) -> float:
    """The evidence, in its own table, that a column holds the ids of instances."""
    distinct, is_grouped = table.distinct(column), samples.is_grouped(table, column)
    time = timing.likely_time(table, (column,))
    others = [other for other in _repeating(table) if other not in (column, time)]
    course = _time_points(table, column)
    points = name_points(column) + course + WEAK * is_grouped + WEAK * (distinct >= _MANY_IDS)
    points += WEAK * (bool(others) and all(distinct >= _MORE_THAN_CODES * table.distinct(c) for c in others))
    if not (course or name_points(column) > 0) and samples.is_heaped(table, column):
        points -= STRONG if is_grouped else 2 * STRONG
    return points - STRONG * (distinct < _FEW_IDS and not course)


def _rows_as_instances(table: Table) -> Reading:
    unique = [c for c in table.columns if table.kinds[c] == "id" and table.distinct(c) == len(table.sample)]
    points = WEAK + WEAK * (len(table.columns) > _WIDEST_LOG)
    if any(map(names.names_subject, unique)):
        points += 3 * STRONG
    elif unique:
        points += WEAK / 2  # a log may number its events too
    return Reading(None, points, "each row is an instance of its own")


def _times(table: Table, column: str) -> list[Reading]:
    """The columns that could time the events of the ids in `column`."""
    readings = timing.own_readings(table, (column,))
    return [reading for reading in readings if not is_named(reading.column or "", names.FOLLOW_UP)]


def id_readings(table: Table) -> list[Reading]:
    """The readings of a table on its own: as the timed events of some repeated id, or as one row an instance."""
    readings = [_rows_as_instances(table)]
    for column in _repeating(table):
        best = max((each.points for each in _times(table, column)), default=0)
        # A number that could merely be a time does not make a log of a table, unless the id is plain.
        if best > timing.NO_TIME.points or (best == timing.NO_TIME.points and name_points(column) > 0):
            readings.append(Reading(column, id_points(table, column), samples.describe(table, column)))
    return readings


def _glance(source: Source) -> Table | None:
    """The columns that could make a log of a table; None if none could be the id. Most flat tables end here."""
    plain = Table(source.name, {}, source).columns
    named = [column for column in plain if is_named(column, f"{names.ID}|{names.SUBJECT}|{names.TIME}")]
    columns = list(dict.fromkeys([*plain[:_MOST_UNNAMED], *named[:_MOST_UNNAMED]]))
    if len(columns) < 2:
        return None
    sample = source.read(columns, _GLANCE)

    def could_be_id(values: pl.Series) -> bool:
        distinct, rows = values.n_unique(), len(values)
        if name_points(values.name) > 0:
            return distinct <= rows * samples.NEARLY_ALL
        if values.dtype.is_temporal() or not 1 < distinct <= rows / _LEAST_ROWS_PER_ID:
            return False
        stretches = len(nameless(values).rle())
        if distinct < _FEW_IDS:
            return stretches == distinct
        has_fractions = as_text(nameless(values).unique()).str.contains(r"^[+-]?\d*[.,]\d+$").any()
        is_grouped = stretches - distinct <= (1 - samples.NEARLY_ALL) * rows
        return not has_fractions and (is_grouped or len(plain) <= _WIDEST_LOG)

    return Table(source.name, {}, source, _GLANCE, columns) if any(map(could_be_id, sample)) else None


def log_columns(source: Source) -> list[tuple[str, str]]:
    """Each column of repeated ids that makes a log of a table, with the column of its times."""
    if not (table := _glance(source)):
        return []
    ids = [reading.column for reading in contenders(id_readings(table)) if reading.column]
    return [(c, time) for c in ids if (time := contenders([timing.NO_TIME, *_times(table, c)])[0].column)]


def refuse_log(source: Source, known: Collection[str] | None) -> None:
    """Refuses a table that was given as one row an instance, if its ids repeat and its rows have times.

    known: the columns whose role a config states; None without a config.
    """
    for column, time in log_columns(source):
        if column not in (known or ()):
            fix = "add `--id none` to init" if known is None else f'give "{column}" a type in dimensionTypes'
            raise InputError(
                f'{source.name}: "{column}" repeats and "{time}" looks like a time, so the rows are events, not '
                "instances. Draft a config with `causaldisc init FILE > config.json`, and build that. If each row is "
                f"an instance after all, {fix}."
            )
