"""A flat table as typed columns, in the order of its file."""

from collections.abc import Collection

import polars as pl

from causaldisc.data.database import Database
from causaldisc.data.records import blank_rows, not_numbers
from causaldisc.data.values import as_number, as_text
from causaldisc.errors import InputError


def typed_table(database: Database, skipped: Collection[str], warnings: list[str]) -> pl.DataFrame:
    """Numbers as numbers and categories as text, without ids, times and free text."""
    name, source = database.model, database.source(database.model)
    kinds = database.kinds(name, [column for column in database.columns(name) if column not in skipped])
    frame = source.read(database.columns(name))
    if source.is_text and (is_blank := blank_rows(frame)).any():
        frame = frame.filter(~is_blank)
    columns = []
    for values in frame:
        kind = kinds.get(values.name)
        if kind == "category":
            columns.append(as_text(values))
        elif kind == "number" and values.dtype.is_integer():
            columns.append(values)
        elif kind == "number":
            numbers, odd = as_number(values, f"{source.name}: {values.name}", source.separator)
            if len(odd):
                warnings.append(not_numbers(values.name, len(odd), odd.sort()[0]))
            columns.append(numbers)
    if not columns or not len(frame):
        raise InputError(f"{source.name}: has no {'numbers or categories' if len(frame) else 'rows'}. Check the file.")
    return pl.DataFrame(columns)
