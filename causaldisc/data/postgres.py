"""A table or query of a PostgreSQL database. No part of its URL is ever shown."""

import re
from contextlib import suppress
from typing import Any

import polars as pl

from causaldisc.config.objects import Sourced
from causaldisc.data.contents import chosen_table, quoted, subquery
from causaldisc.data.formats import library
from causaldisc.runtime.errors import InputError, RunError, is_out_of_memory

SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)  # SQLAlchemy's URLs name a driver too
_TABLES = """
    SELECT nspname::text, relname::text, pg_table_is_visible(pg_class.oid)
    FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^(pg_|information_schema$)'
"""
# libpq's complaints quote parts of the URL, and a password with an @ or / in it may be any of them.
_REFUSALS = {
    "no password supplied": "the server asks for a password. Set PGPASSWORD, or add it to ~/.pgpass.",
    "authentication failed": "the server refused the user or password. Check them, PGPASSWORD and ~/.pgpass.",
    r'role ".*" does not exist|pg_hba|permission denied for|not permitted to log': (
        "the server does not admit this user. Check the URL, or ask for access."
    ),
    r'database ".*" does not exist': "the server has no database of that name. Check the URL.",
    r"invalid .*(URI|token|value|option)|in URI|URI query": (
        "the URL is malformed. Write special characters as %40 and the like, or set the password in PGPASSWORD."
    ),
}


def _connect(url: str, name: str) -> Any:
    driver = library("adbc_driver_postgresql.dbapi", "postgres", name)
    try:
        return driver.connect(SCHEME.sub("postgresql://", url, count=1))
    except (driver.Error, ValueError) as error:
        refusal = next((text for sign, text in _REFUSALS.items() if re.search(sign, str(error))), None)
    # Raised out here, so that the driver's error is not attached.
    if refusal:
        raise InputError(f"{name}: {refusal}")
    raise RunError(f"{name}: no connection was made. Check that the server runs, and the URL's host, port and sslmode.")


def _fetch(cursor: Any, query: str) -> pl.DataFrame:
    cursor.execute(query)
    return pl.DataFrame(cursor.fetch_arrow_table())


def _table(cursor: Any, settings: Sourced, name: str) -> str:
    """A table on the search path goes by its own name, and any table by schema.name."""
    listed = _fetch(cursor, _TABLES).rows()
    tables = {table: (schema, table) for schema, table, is_visible in listed if is_visible}
    if settings.table or not tables:
        tables = {f"{schema}.{table}": (schema, table) for schema, table, _ in listed} | tables
    return ".".join(map(quoted, tables[chosen_table(list(tables), settings, name)]))


def _plain(field: Any) -> str:
    """How to select a column. Types that Arrow lacks, such as uuid, come as text, and infinite times as missing."""
    column, kind = quoted(field.name), str(field.type)
    if kind.startswith(("date", "timestamp")):
        return f"CASE WHEN isfinite({column}) THEN {column} END AS {column}"
    if "interval" in kind:
        return f"(extract(epoch FROM {column}) * 1000000)::int8 AS {column}"
    return column if kind.startswith(("bool", "int", "float", "double", "time", "list")) else f"{column}::text"


def _numeric(text: pl.Series) -> pl.Series:
    """A column of type numeric, which may hold ids of more digits than a float has."""
    whole = text.replace("NaN", None).str.replace(r"\.0+$", "")
    if not whole.str.contains(r"[^-\d]").any():
        with suppress(pl.exceptions.InvalidOperationError):
            return whole.cast(pl.Int64)
        return whole
    return text.cast(pl.Float64).fill_nan(None)


def _rows(cursor: Any, settings: Sourced, name: str) -> pl.DataFrame:
    cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    table = subquery(settings.query) if settings.query else _table(cursor, settings, name)
    fields = list(cursor.adbc_execute_schema(f"SELECT * FROM {table}"))
    frame = _fetch(cursor, f"SELECT {', '.join(map(_plain, fields))} FROM {table}")
    # The session's zone tells on which day the database's users see a time.
    zone = _fetch(cursor, "SELECT current_setting('TimeZone')").item()
    columns = []
    for field, values in zip(fields, frame, strict=True):
        values = values.alias("")
        if (field.metadata or {}).get(b"ADBC:postgresql:typname") == b"numeric":
            values = _numeric(values)
        elif "interval" in str(field.type):
            values = values.cast(pl.Duration("us"))
        elif isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone and zone not in ("Etc/UTC", "GMT"):
            with suppress(pl.exceptions.PolarsError):  # a zone without a name, such as <+02>-02
                values = values.dt.convert_time_zone(zone)
        columns.append(values.alias(field.name))
    return pl.DataFrame(columns)


def read_postgres(url: str, name: str, settings: Sourced) -> pl.DataFrame:
    """Reads in one read-only transaction. `name` is how messages refer to the database."""
    library("pyarrow", "postgres", name)
    with _connect(url, name) as connection, connection.cursor() as cursor:
        try:
            return _rows(cursor, settings, name)
        except (connection.Error, OSError) as error:
            if is_out_of_memory(error):
                raise MemoryError from None
            if not (refusal := re.search(r"ERROR: +(.*)", str(error))):
                raise RunError(f"{name}: the connection broke while the table was read. Run again.") from None
            raise InputError(f'{name}: the server answers: {refusal[1]}. Check "table" or "query".') from None
