"""Writes a frame as the tools of each format do."""

import datetime as dt
import sqlite3
from contextlib import closing
from xml.sax.saxutils import quoteattr

import polars as pl
import pytest

from causaldisc.config.objects import Sourced
from causaldisc.data.sources import Source


def read(path, **keys):
    source = Source(Sourced.model_validate({"source": str(path), **keys}), path.parent, "source")
    return source.read(source.schema.names())


def readstat(frame, path, **options):
    """As these packages do, with every number a float."""
    library = pytest.importorskip("pyreadstat")
    write = {".dta": library.write_dta, ".sav": library.write_sav, ".xpt": library.write_xport}[path.suffix]
    write(frame.with_columns(pl.selectors.integer().cast(pl.Float64)), str(path), **options)


def workbook(path, **sheets):
    """Each sheet is a frame, or rows of cells."""
    pytest.importorskip("fastexcel")
    with pytest.importorskip("xlsxwriter").Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for k, row in enumerate([rows.columns, *rows.rows()] if isinstance(rows, pl.DataFrame) else rows):
                sheet.write_row(k, 0, row)


def sqlite(path, **tables):
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, frame in tables.items():
            table = '"' + name.replace('"', '""') + '"'
            connection.execute(f"CREATE TABLE {table} ({', '.join(frame.columns)})")
            rows = frame.with_columns(pl.selectors.temporal().cast(pl.String)).rows()
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * frame.width)})", rows)


def event_log(path, traces):
    """Each trace is its attributes and those of its events."""
    tags = {str: "string", int: "int", float: "float", dt.datetime: "date"}

    def attributes(values):
        text = {key: v.isoformat() if isinstance(v, dt.datetime) else str(v) for key, v in values.items()}
        return "".join(f"<{tags[type(v)]} key={quoteattr(k)} value={quoteattr(text[k])}/>" for k, v in values.items())

    body = "\n".join(
        f"<trace>{attributes(case)}{''.join(f'<event>{attributes(event)}</event>' for event in events)}</trace>"
        for case, events in traces
    )
    path.write_text(
        f'<?xml version="1.0" encoding="UTF-8"?>\n<log xmlns="http://www.xes-standard.org/">\n{body}\n</log>\n'
    )


def delta(frame, path, **options):
    pytest.importorskip("deltalake")
    frame.write_delta(str(path), **options)


WRITERS = {
    "arrow": lambda frame, path: frame.write_ipc(path),
    "arrows": lambda frame, path: frame.write_ipc_stream(path),
    "feather": lambda frame, path: frame.write_ipc(path, compression="lz4"),
    "jsonl": lambda frame, path: frame.write_ndjson(path),
    "xlsx": lambda frame, path: workbook(path, Sheet1=frame, Sheet2=[]),
    "xpt": readstat,
    "dta": readstat,
    "sav": readstat,
    "sqlite": lambda frame, path: sqlite(path, rows=frame),
    "delta": delta,
}
