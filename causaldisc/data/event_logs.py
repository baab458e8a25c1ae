"""An event log in XES, as the table of its events or that of its cases."""

import gzip
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

import polars as pl

from causaldisc.config.objects import Object, Sourced
from causaldisc.runtime.errors import InputError

_CASE = "case:concept:name"  # the id of a trace
_PLAIN = ("string", "date", "int", "float", "boolean", "id")  # lists and containers are left out
_BATCH = 50_000  # rows that are held as Python objects at a time


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _rows(path: Path, of_cases: bool, tags: dict[str, set[str]]) -> Iterator[dict[str, str | None]]:
    """Each case or event as text. `tags` gathers the types that the log states for each column."""

    def attributes(element: Element, prefix: str = "") -> dict[str, str | None]:
        row = {}
        for child in element:
            if (tag := _tag(child)) in _PLAIN:
                row[key := prefix + child.get("key", "")] = child.get("value")
                tags[key].add(tag)
        return row

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        for _, trace in iterparse(file):
            if trace.tag.endswith("trace"):
                case = attributes(trace, "case:")
                yield from [case] if of_cases else (case | attributes(e) for e in trace if _tag(e) == "event")
                trace.clear()


def _typed(text: pl.Series, tags: set[str]) -> pl.Series:
    """Times stay text, which keeps their offsets, and so do numbers that are not what the log says."""
    with suppress(pl.exceptions.InvalidOperationError):
        if tags <= {"int", "float"}:
            return text.cast(pl.Int64 if tags == {"int"} else pl.Float64)
        if tags == {"boolean"}:
            return text.str.to_lowercase().replace_strict({"true": True, "1": True, "false": False, "0": False})
    return text


def read_event_log(path: Path, name: str, settings: Sourced) -> pl.DataFrame:
    """One row an event, with its trace's attributes as case:NAME; or, as the table "cases", one row a trace.

    An object whose key is the trace's name means the cases.
    """
    if settings.table not in (None, "cases", "events"):
        raise InputError(f'{name}: has no table "{settings.table}". Choose from "cases", "events".')
    is_keyed = isinstance(settings, Object) and settings.key == (_CASE,)
    tags: dict[str, set[str]] = defaultdict(set)
    rows = _rows(path, settings.table == "cases" if settings.table else is_keyed, tags)
    batches = []
    while batch := list(islice(rows, _BATCH)):
        batches.append(pl.from_dicts(batch, dict.fromkeys(tags, pl.String)))
    if not batches:
        raise InputError(f"{name}: holds no trace with events. Check that it is an event log in XES.")
    text = pl.concat(batches, how="diagonal")
    return pl.DataFrame({column.name: _typed(column.alias(""), tags[column.name]) for column in text})
