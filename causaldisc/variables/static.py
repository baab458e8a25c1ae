"""Columns of the instances as a stream of events, so that they take the same path as all other terms."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import MICROSECONDS, NEVER
from causaldisc.data.events import Column, Events
from causaldisc.data.reading import narrow
from causaldisc.data.records import Records
from causaldisc.data.values import parse_number
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.spill import Kept
from causaldisc.variables.aggregations import WindowAggregation
from causaldisc.variables.cells import CodeDictionary, code_map
from causaldisc.variables.plans import Plan

YEAR = MICROSECONDS["YEAR"]
_CODE, _VALUE = ("code",), "value"


def births(records: Records, ref: Reference) -> Array:
    """In ticks, or NaN. A year alone stands for its middle."""
    values = records.values(ref)
    if not values.dtype.is_temporal() and not records.database.unit:
        years = pl.select(parse_number(pl.lit(values.cast(pl.String)))).to_series().to_numpy()
        if np.nanmax(years, initial=0) < 2300 and not np.isnan(years).all():
            return np.asarray(np.round((years - 1969.5) * YEAR))
    times = records.times(ref)
    return np.where(times < NEVER, times, np.nan)


def numbers_of(dictionary: CodeDictionary, plan: Plan) -> Array:
    assert plan.value
    records = dictionary.store.records
    values = births(records, plan.value) if plan.aggregation == "AGE" else records.numbers(plan.value)
    visible = dictionary.is_visible(plan.value)
    return values if visible is None else np.where(visible, values, np.nan)


def _stream(dictionary: CodeDictionary, columns: Sequence[Array], offsets: Array | None) -> str:
    """One event for each column of each instance. With `offsets` the columns hold codes, and else numbers."""
    width = len(columns)

    def events(first: int, end: int) -> Events:
        table = np.column_stack([column[first:end] for column in columns])
        codes = np.tile(np.arange(width), end - first) if offsets is None else (table + offsets).ravel()
        own: dict[Column, Kept] = {_CODE: narrow(codes, np.uint16, np.int32)}
        if offsets is None:
            own[_VALUE] = table.ravel()
        return Events(np.arange(end - first + 1, dtype=np.int32) * width, np.zeros(len(codes), np.int16), 1, own)

    return dictionary.store.add(events)


def state_aggregation(dictionary: CodeDictionary, parts: Sequence[tuple[Plan, Array, Array, int]]) -> WindowAggregation:
    """Each part is a plan, its pairs of code and cell, and its number of cells. Cells are numbered through."""
    code_ends = np.cumsum([0, *(len(dictionary.coded(plan)[0]) for plan, *_ in parts)])
    cell_ends = np.cumsum([0, *(count for *_, count in parts)])
    codes = np.concatenate([part[1] + end for part, end in zip(parts, code_ends, strict=False)])
    cells = np.concatenate([part[2] + end for part, end in zip(parts, cell_ends, strict=False)])
    stream = _stream(dictionary, [dictionary.coded(plan)[1] for plan, *_ in parts], code_ends[:-1])
    return WindowAggregation(stream, _CODE, *code_map(codes, cells, code_ends[-1]), int(cell_ends[-1]), np.ones((1, 1)))


def number_aggregation(
    dictionary: CodeDictionary, columns: Sequence[Array], thresholds: Sequence[Array], is_age: bool
) -> WindowAggregation:
    """One cell for each column."""
    table = np.full((len(columns), max(1, *map(len, thresholds))), np.nan)
    for row, own in zip(table, thresholds, strict=True):
        row[: len(own)] = own
    each = np.arange(len(columns) + 1, dtype=np.int32)
    cells = _stream(dictionary, columns, None), _CODE, each, each[:-1].copy(), len(columns), table
    return WindowAggregation(*cells, operation="AGE" if is_age else "MAX", value=_VALUE, parameter=float(YEAR))
