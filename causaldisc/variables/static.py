"""Columns of the instances as a stream of events, so that they take the same path as all other terms."""

from collections.abc import Sequence

import numpy as np

from causaldisc.cohort.observation import birth_times
from causaldisc.config.units import YEAR
from causaldisc.data.events import Column, Events
from causaldisc.data.lives import births
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Codes, Floats, Indices, Numbers, narrow
from causaldisc.runtime.spill import Kept
from causaldisc.variables.aggregations import WindowAggregation
from causaldisc.variables.cells import CodeDictionary, code_map
from causaldisc.variables.plans import Plan

_CODE, _VALUE = ("code",), "value"


def numbers_of(dictionary: CodeDictionary, plan: Plan) -> Floats:
    """(n_instances,) a plan's column of numbers, or births for AGE; NaN where missing or hidden by a constraint."""
    assert plan.value
    records = dictionary.records
    if plan.aggregation == "AGE" and dictionary.design.birth:
        return np.asarray(birth_times(dictionary.design, dictionary.store))
    values = births(records, plan.value) if plan.aggregation == "AGE" else records.numbers(plan.value)
    visible = dictionary.is_visible(plan.value)
    return values if visible is None else np.where(visible, values, np.nan)


def _stream(store: Store, columns: Sequence[Numbers], offsets: Codes | None) -> str:
    """Adds and names a stream with one event for each instance and column.

    With `offsets`, (n_columns,), the columns hold codes, which those shift apart. Without, they hold numbers: an
    event's code is then its column's position, and its value the number.
    """
    width = len(columns)

    def events(first: int, end: int) -> Events:
        table = np.column_stack([column[first:end] for column in columns])
        codes = np.tile(np.arange(width), end - first) if offsets is None else (table + offsets).ravel()
        event_columns: dict[Column, Kept] = {_CODE: narrow(codes, np.uint16, np.int32)}
        if offsets is None:
            event_columns[_VALUE] = table.ravel()
        return Events(
            np.arange(end - first + 1, dtype=np.int32) * width, np.zeros(len(codes), np.int16), 1, event_columns
        )

    return store.add(events)


def state_aggregation(
    dictionary: CodeDictionary, parts: Sequence[tuple[Plan, Codes, Indices, int]]
) -> WindowAggregation:
    """The terms "has this state". Each part is a plan and its `CodeCells`, whose cells follow those of the last."""
    code_ends = np.cumsum([0, *(len(dictionary.coded(plan)[0]) for plan, *_ in parts)])
    cell_ends = np.cumsum([0, *(count for *_, count in parts)])
    codes = np.concatenate([part[1] + end for part, end in zip(parts, code_ends, strict=False)])
    cells = np.concatenate([part[2] + end for part, end in zip(parts, cell_ends, strict=False)])
    stream = _stream(dictionary.store, [dictionary.coded(plan)[1] for plan, *_ in parts], code_ends[:-1])
    return WindowAggregation(stream, _CODE, *code_map(codes, cells, code_ends[-1]), int(cell_ends[-1]), np.ones((1, 1)))


def number_aggregation(
    dictionary: CodeDictionary, columns: Sequence[Floats], thresholds: Sequence[Floats], is_age: bool
) -> WindowAggregation:
    """Terms that compare numbers, or ages, with thresholds. Each column, (n_instances,), is one cell."""
    table = np.full((len(columns), max(1, *map(len, thresholds))), np.nan)
    for row, of_column in zip(table, thresholds, strict=True):
        row[: len(of_column)] = of_column
    each = np.arange(len(columns) + 1, dtype=np.int32)
    cells = _stream(dictionary.store, columns, None), _CODE, each, each[:-1].copy(), len(columns), table
    return WindowAggregation(*cells, operation="AGE" if is_age else "VALUE", value=_VALUE, parameter=float(YEAR))
