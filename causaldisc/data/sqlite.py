"""A table or query of a SQLite file, in which any cell may have any type."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data.contents import chosen_table, quoted, subquery

if TYPE_CHECKING:
    import sqlite3

_BATCH = 100_000  # rows that are held as Python objects at a time


def _connect(path: Path) -> "closing[sqlite3.Connection]":
    import sqlite3  # some builds of Python lack it

    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True))


def _tables(connection: "sqlite3.Connection") -> list[str]:
    listed = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name")
    return [name for (name,) in listed if not name.startswith("sqlite_")]


def table_names(path: Path) -> list[str]:
    with _connect(path) as connection:
        return _tables(connection)


def _typed(column: str, stored: set[str], is_flag: bool) -> tuple[str, pl.DataType]:
    """How to select a column whose cells have these storage classes, and the type that holds them all."""
    if "blob" in stored:
        return f"CAST({column} AS BLOB)", pl.Binary()
    if "text" in stored or not stored & {"integer", "real"}:
        is_whole = f"typeof({column}) = 'real' AND {column} = CAST({column} AS INTEGER)"
        return f"CAST(CASE WHEN {is_whole} THEN CAST({column} AS INTEGER) ELSE {column} END AS TEXT)", pl.String()
    # The shell's .import leaves empty text for a missing number.
    return f"NULLIF({column}, '')", pl.Float64() if "real" in stored else pl.Boolean() if is_flag else pl.Int64()


def read_sqlite(path: Path, name: str, settings: Sourced) -> pl.DataFrame:
    with _connect(path) as connection:
        connection.execute("BEGIN")  # so that both passes see the same rows
        flags = set()
        if settings.query:
            table = subquery(settings.query)
        else:
            table = quoted(chosen_table(_tables(connection), settings, name))
            declared = connection.execute(f"PRAGMA table_info({table})")
            flags = {column for _, column, kind, *_ in declared if kind.upper().startswith("BOOL")}
        names = [column for column, *_ in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]
        classes = ", ".join(f"group_concat(DISTINCT typeof(NULLIF({quoted(column)}, '')))" for column in names)
        stored = connection.execute(f"SELECT {classes} FROM {table}").fetchone()
        selected, schema = [], {}
        for column, found in zip(names, stored, strict=True):
            expression, schema[column] = _typed(quoted(column), set((found or "").split(",")), column in flags)
            selected.append(expression)
        rows = connection.execute(f"SELECT {', '.join(selected)} FROM {table}")
        batches = [pl.DataFrame(batch, schema, orient="row") for batch in iter(lambda: rows.fetchmany(_BATCH), [])]
    return pl.concat([pl.DataFrame(schema=schema), *batches])
