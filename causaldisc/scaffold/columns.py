"""What a table's columns are for: its times, its codes, and those that must stay out of the search."""

from collections.abc import Collection
from typing import Any

import polars as pl

from causaldisc.config.units import Unit
from causaldisc.scaffold.links import ID, Key
from causaldisc.scaffold.tables import Table, is_named

BIRTH = r"birth|\bdob\b|\bborn\b"
START = r"start|begin|since|\bfrom\b|admit|admis|onset|install|enrol+(ed|ment)?( date| on)?$|\bin ?time"
END = r"\bend|end ?(date|time)|end$|stop|until|\bto$|disch|\bout ?time|resol|closed|finish"
_BOOKKEEPING = r"updat|modif|load|insert|valid"
_NUMERIC_TIME = r"time(stamp)?\b|date\b|offset|^(ts|t|day|hour|minute|second|week|month|year|cycle|step|tick)$"
_LATER = r"disch|death|died|dead|expire|outcome|\bfinal|cancel|resol|\bstop|\bend\b|closed|readmi|surviv|variant"
_CODE = r"code|concept|icd|\batc\b|\bndc\b|\bsku\b|\bcd\b|type|class|categ|item|error|alarm|fault|event ?name"
_AMOUNT = r"qty|quantity|dos(e|age)|amount|count$|days|\bage\b|\bnum\b|\bseq\b|index|value|year|price|cost|duration"
_NUMBER = r"^[+-]?\d+([.,]\d+)?$"
_UNITS: dict[str, Unit] = {
    r"\bms\b|milli": "MILLISECOND",
    r"\bsec": "SECOND",
    r"\bmin|offset$": "MINUTE",
    r"\bhour": "HOUR",
    r"\bday": "DAY",
    r"\bweek": "WEEK",
    r"\bmonth": "MONTH",
    r"\byear": "YEAR",
    r"timestamp|^ts$": "SECOND",
}
_FEW_STATES = 20  # with more, a column may be an id or an amount
_NEARLY_ALL = 0.9  # of a column's values; the rest may be slips, or marks for missing
_EPOCH_SECONDS, _EPOCH_MILLISECONDS = 5e8, 1e11  # larger times are counted from 1970; these are 1985 and 1973
_OWNERS_PER_ID = 1.02  # a state that hardly ever occurs under a second owner is an id


def calendar_times(table: Table) -> list[str]:
    """Columns of dates, also written as 20141022. A time of day alone is none."""
    return [
        column
        for column, kind in table.kinds.items()
        if (kind == "time" and table.share(column, r"^\d\d?:\d\d") < 0.5)
        or (is_named(column, "date|day|time") and table.share(column, r"^[12]\d{3}[01]\d[0-3]\d$") > _NEARLY_ALL)
    ]


def _times(table: Table) -> list[str]:
    numeric = (c for c in table.columns if is_named(c, _NUMERIC_TIME) and table.share(c, _NUMBER) > _NEARLY_ALL)
    return [column for column in calendar_times(table) or numeric if not is_named(column, BIRTH)]


def event_time(table: Table) -> str | None:
    """The column that best says when a row happened."""

    def fitness(column: str) -> tuple[bool, ...]:
        is_plain = not is_named(column, f"{END}|{_BOOKKEEPING}")
        return table.filled(column) > 0.5, is_plain, is_named(column, START)

    return max((column for column in _times(table) if table.filled(column)), key=fitness, default=None)


def end_time(table: Table) -> str | None:
    start = event_time(table)
    return next((c for c in _times(table) if c != start and is_named(c, END) and table.filled(c) > 0.5), None)


def time_unit(table: Table, column: str) -> Unit | None:
    """A guess for a time that is a number, from its size and name."""
    if column in calendar_times(table):
        return None
    largest = table.sample[column].cast(pl.Float64, strict=False).abs().fill_null(0).to_numpy().max()
    if largest > _EPOCH_SECONDS:
        return "MILLISECOND" if largest > _EPOCH_MILLISECONDS else "SECOND"
    return next((unit for pattern, unit in _UNITS.items() if is_named(column, pattern)), "DAY")


def label_column(table: Table, key: Key) -> str | None:
    """The column that gives a catalogue's codes their names, if any."""
    named = (c for c in table.columns if c not in key and is_named(c, r"name|label|title|desc|text|term"))
    return next((column for column in named if table.distinct(column) > len(table.sample) / 2), None)


def level_columns(table: Table, taken: Collection[str | None]) -> list[str]:
    """The columns of a catalogue that group its codes, coarsest first."""
    columns = [column for column, kind in table.kinds.items() if kind == "category" and column not in taken]
    return sorted((c for c in columns if 1 < table.distinct(c) < _NEARLY_ALL * len(table.sample)), key=table.distinct)


def spelt_hierarchy(table: Table, column: str) -> dict[str, Any]:
    """The levels that the codes themselves spell out."""
    for separator in ("//", "|", " > ", "::"):
        if table.share(column, pl.escape_regex(separator)) > 0.5:
            return {"separator": separator}
    if is_named(column, r"\batc"):
        return {"prefixLengths": [1, 3, 4, 5]}
    return {"prefixLengths": [3]} if is_named(column, r"icd(?!.*(version|title|name))") else {}


def _objection(table: Table, column: str, owner: Key) -> str | None:
    """Why a column of states would mislead a search."""
    states, pairs = table.distinct(column), table.distinct(column, *owner)
    owners = table.sample.drop_nulls(column)[list(owner)].n_unique()
    is_repeated = table.sample[column].count() >= 2 * owners
    if states > _FEW_STATES and pairs <= _OWNERS_PER_ID * states:
        return "ids"
    if (time := event_time(table)) and states > 1 and table.distinct(time, column) == table.distinct(time) <= pairs / 2:
        return "follows from the time"
    if is_named(column, _LATER) or (is_repeated and pairs == owners > _FEW_STATES and states > 1):
        return "ids" if is_named(column, ID) else "possibly known only later"
    return None


def code_columns(table: Table, owner: Key, taken: Collection[str], listed: Collection[str]) -> dict[str, list[str]]:
    """A table's columns by why they are left out of the search; under "" are its codes.

    `owner` is the foreign key, and `listed` are the columns that have a catalogue.
    """
    verdicts: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    for column, kind in table.kinds.items():
        if column in taken or column in _times(table) or kind in ("time", "ignore") or not table.filled(column):
            continue
        is_code = column in listed or is_named(column, _CODE)
        if kind != "category" and column not in listed:
            verdicts[column] = {"id": "ids", "text": "free text"}.get(kind, "numbers")
        elif objection := _objection(table, column, owner):
            verdicts[column] = objection
        elif not is_code and is_named(column, _AMOUNT):
            verdicts[column] = "numbers"
        elif not is_code and is_named(column, ID):
            doubtful[column] = "ids"
        elif not is_code and table.distinct(column) > _FEW_STATES and table.share(column, _NUMBER) > _NEARLY_ALL:
            doubtful[column] = "numbers"
        elif table.distinct(column) > 1:
            verdicts[column] = ""
    # Where nothing else says what happened, such a column is the table's code.
    verdicts |= doubtful if "" in verdicts.values() else dict.fromkeys(doubtful, "")
    by_verdict: dict[str, list[str]] = {"": []}
    for column, verdict in verdicts.items():
        by_verdict.setdefault(verdict, []).append(column)
    return by_verdict
