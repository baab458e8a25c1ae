"""Which column says when a row happened, and in which unit."""

from collections.abc import Sequence

import numpy as np

from causaldisc.config.units import Unit
from causaldisc.runtime.arrays import Floats
from causaldisc.scaffold import names, samples
from causaldisc.scaffold.questions import STRONG, WEAK, Reading, contenders
from causaldisc.scaffold.samples import Key, PerInstance, is_date, known, numbers, remembered
from causaldisc.scaffold.tables import Table, is_named

NO_TIME = Reading(None, WEAK, "its rows have no time")
_DATE = 3 * STRONG  # a date is a time whatever else speaks against it, unless another column is a better one
_MOST_UNNAMED = 40  # numbers of a wide table that are tried as its time, beside those named like one
_FEW_VALUES, _MANY_VALUES = 5, 10
_MOST_SORTING_STATES = 200  # a long table may be sorted by a column of up to so many codes before it is by time
_EPOCH_SECONDS, _EPOCH_MILLISECONDS = 5e8, 1e11  # larger times are counted from 1970; these are 1985 and 1973
_SLIVER = 0.02  # of the span of another table's times
_OLDEST = 120  # years
_UNITS: dict[str, Unit] = {
    r"\bms\b|milli": "MILLISECOND",
    r"\bsec| s$": "SECOND",
    r"\bmin": "MINUTE",
    r"\b(hour|hrs?\b)| h$": "HOUR",
    r"\bday": "DAY",
    r"\bweek": "WEEK",
    r"\bmonth": "MONTH",
    r"\byear": "YEAR",
    r"\b(cycle|step|tick)": "CYCLE",
    r"offset$": "MINUTE",
    r"timestamp|^ts$": "SECOND",
}


@remembered
def candidates(table: Table) -> list[str]:
    """The columns of dates or numbers that could be times."""
    hinted = [c for c in table.columns if table.kinds[c] == "time" or is_named(c, names.TIME)]
    columns = dict.fromkeys([*hinted, *table.columns[:_MOST_UNNAMED]])
    return [column for column in table.columns if column in columns and numbers(table, column) is not None]


def name_points(column: str) -> float:
    if is_named(column, names.TIME) and not is_named(column, r"supply|duration|length|\bnum\b|count$"):
        return STRONG
    is_other = is_named(column, f"{names.ID}|{names.CODE}|{names.AMOUNT}") and not is_named(column, r"\bage\b")
    return -STRONG if is_other else 0


def _is_ordered(table: Table, column: str, owner: Key) -> bool:
    """Whether a column runs one way within each owner, or within each owner's rows of one code."""
    codes = [c for c in table.columns[:_MANY_VALUES] if c not in (column, *owner) and table.kinds[c] == "category"]
    sortings = [owner, *((*owner, c) for c in codes if 1 < table.distinct(c) <= _MOST_SORTING_STATES)]
    return any(samples.is_one_way(samples.steps(table, column, key)) for key in sortings)


def _ends_period(table: Table, column: str, owner: Key) -> bool:
    """Whether a column of dates closes a period that another column of the row opens."""
    starts = [c for c in candidates(table) if c != column and table.filled(c) >= table.filled(column)]
    return not is_named(column, names.START) and any(
        is_later(table, column, start) and not samples.is_constant_within(table, start, owner) for start in starts
    )


@remembered
def own_readings(table: Table, owner: Key) -> list[Reading]:
    """Each column that may time the rows, by the evidence in its own table. `owner` is the foreign key."""
    readings = []
    for column in candidates(table):
        values = numbers(table, column)
        if column in owner or values is None or is_named(column, names.BIRTH):
            continue
        distinct = table.distinct(column)
        if is_date(table, column):
            points = _DATE - WEAK * _ends_period(table, column, owner)
        else:
            points = name_points(column) + WEAK * ((distinct > _MANY_VALUES) - (distinct <= _FEW_VALUES))
            points -= 2 * STRONG * samples.numbers_rows(table, column)
        if _is_ordered(table, column, owner):
            points += STRONG - WEAK * samples.counts_within(table, column, owner)
        points -= 2 * STRONG * samples.is_constant_within(table, column, owner)
        points -= 2 * STRONG * np.isnan(values).mean()
        if is_date(table, column) or name_points(column) > 0:
            points += WEAK * (is_named(column, names.START) - is_named(column, f"{names.END}|{names.BOOKKEEPING}"))
        readings.append(Reading(column, float(points), samples.describe(table, column)))
    return readings


def likely_time(table: Table, owner: Key) -> str | None:
    """The column that leads as a table's time before other tables are heard, if any has a case."""
    return contenders([*own_readings(table, owner), NO_TIME])[0].column


def shares_axis(values: Floats, times: Floats) -> bool:
    """Whether numbers lie in the range of some times, and are spread about as widely."""
    (low, high), (first, last) = (np.quantile(known(each), [0.05, 0.95]) for each in (values, times))
    span = last - first
    return bool(first - span / 2 <= low and high <= last + span / 2 and high - low >= span / 3 > 0)


def _is_off_axis(values: Floats, times: Floats) -> bool:
    """Whether numbers lie outside the range of some times, or fill only a sliver of it."""
    values = known(values)
    return bool(not times.min() <= np.median(values) <= times.max() or np.ptp(values) < _SLIVER * np.ptp(times))


def shared_points(
    table: Table, owner: Key, column: str, axes: Sequence[Floats], limits: Sequence[PerInstance]
) -> float:
    """The evidence from other tables that a column is a time.

    axes: the times of other tables.
    limits: numbers of each instance that may bound its times, such as its last event in another table.
    """
    values = numbers(table, column)
    assert values is not None
    ids = samples.keys(table, owner)
    bounds = (limit.at(ids) for limit in limits)
    is_tied = any(samples.is_own_bound(values, each) or samples.is_own_bound(each, values) for each in bounds)
    longer = [times for times in axes if len(times) > len(values)]
    if longer and name_points(column) <= 0 and all(_is_off_axis(values, times) for times in longer):
        return -STRONG - WEAK
    return WEAK * any(shares_axis(values, times) for times in axes) + STRONG * (is_tied and not is_date(table, column))


def earliest(table: Table, columns: Sequence[str]) -> str | None:
    """The column that is nowhere later than the others, as the start of a period is."""
    return next((a for a in columns if all(is_later(table, b, a) for b in columns if b != a)), None)


def is_later(table: Table, column: str, time: str) -> bool:
    """Whether a column holds times that follow each row's own time closely, as its end does."""
    values, times = numbers(table, column), numbers(table, time)
    if values is None or times is None or is_date(table, column) != is_date(table, time):
        return False
    gaps = known(values - times)
    is_close = len(gaps) > 0 and (is_date(table, time) or np.median(gaps) < np.nanstd(times))
    return bool(is_close and (gaps >= 0).mean() > samples.NEARLY_ALL and samples.is_own_bound(times, values))


def end_time(table: Table, time: str) -> str | None:
    """The column that says when a row ended."""
    alike = [c for c in candidates(table) if c != time and is_date(table, c) == is_date(table, time)]
    named = (c for c in alike if is_named(c, names.END) and (is_date(table, c) or name_points(c) > 0))
    later = (c for c in alike if is_later(table, c, time) and not is_named(c, names.BOOKKEEPING))
    return next((column for column in (*named, *later) if table.filled(column) > 0.5), None)


def epoch_unit(table: Table, column: str) -> Unit | None:
    """The unit of numbers that are so large that they count from 1970."""
    values = None if is_date(table, column) else numbers(table, column)
    if values is None or (size := np.nanmedian(values)) <= _EPOCH_SECONDS:
        return None
    return "MILLISECOND" if size > _EPOCH_MILLISECONDS else "SECOND"


def stated_unit(table: Table, column: str) -> Unit | None:
    """The unit of a numeric time, if its size or its name gives one."""
    values = numbers(table, column)
    named = next((unit for pattern, unit in _UNITS.items() if is_named(column, pattern)), None)
    is_age = is_named(column, r"\bage\b") and values is not None and np.nanmax(values) < _OLDEST
    return epoch_unit(table, column) or named or ("YEAR" if is_age else None)
