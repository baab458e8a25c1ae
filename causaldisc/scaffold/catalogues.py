"""The names and classes of codes: from a table that lists them, or from how they are spelt."""

from collections.abc import Collection
from typing import Any

import polars as pl

from causaldisc.scaffold.samples import NEARLY_ALL, Key
from causaldisc.scaffold.tables import Table, is_named


def label_column(table: Table, key: Key) -> str | None:
    """The column that gives a catalogue's codes their names, if any."""
    varied = [c for c in table.columns if c not in key and table.distinct(c) > len(table.sample) / 2]
    named = (column for column in varied if is_named(column, r"name|label|title|desc|text|term"))
    worded = (c for c in varied if table.kinds[c] != "time" and table.share(c, r"^\p{L}{3}") > NEARLY_ALL)
    return next(named, None) or next((c for c in worded if table.distinct(c) > NEARLY_ALL * len(table.sample)), None)


def _level_columns(table: Table, taken: Collection[str | None]) -> list[str]:
    """The columns of a catalogue that group its codes, coarsest first."""
    columns = [column for column, kind in table.kinds.items() if kind == "category" and column not in taken]
    return sorted((c for c in columns if 1 < table.distinct(c) < NEARLY_ALL * len(table.sample)), key=table.distinct)


def listed_catalogue(column: str, table: Table, key: Key) -> dict[str, Any]:
    """The entry of `catalogues` for a column whose codes are the key of `table`."""
    label = label_column(table, key)
    keys = {"key": key[0], "label": label, "levels": _level_columns(table, [*key, label])}
    return {"dimension": column, **table.settings, **{name: value for name, value in keys.items() if value}}


def spelt_hierarchy(table: Table, column: str) -> dict[str, Any]:
    """The levels that the codes themselves spell out."""
    for separator in ("//", "|", " > ", "::"):
        if table.share(column, pl.escape_regex(separator)) > 0.5:
            return {"separator": separator}
    if is_named(column, r"\batc"):
        return {"prefixLengths": [1, 3, 4, 5]}
    return {"prefixLengths": [3]} if is_named(column, r"icd(?!.*(version|title|name))") else {}
