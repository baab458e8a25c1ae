"""A flat table as typed columns, in the order of its file."""

from collections import defaultdict

import numpy as np
import polars as pl

from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.data.held_out import is_held_out
from causaldisc.data.missing import is_marked_missing, with_missing
from causaldisc.data.records import not_numbers, repeated
from causaldisc.data.selections import matchers
from causaldisc.data.sheets import blank_rows, refuse_margins
from causaldisc.data.sources import Source
from causaldisc.data.values import NO_KEY, as_keys, as_number, as_text, id_text, plain_numbers
from causaldisc.runtime.errors import InputError

# A call into Polars costs more than a short column does, so this many cells are converted as one.
_BLOCK = 1_000_000


def _selected(config: Config, database: Database, frame: pl.DataFrame) -> pl.DataFrame:
    """The rows in scope, with hidden states as missing values."""
    name = database.model
    if key := database.objects[name].key:
        ids = pl.DataFrame([frame[column] for column in key])
        numbered = pl.Series(as_keys(ids))
        if len(twice := ids.filter(numbered.is_duplicated() & (numbered != NO_KEY))):
            raise repeated(database, name, key, id_text(twice)[0])
    if config.held_out:
        keys = as_keys(pl.DataFrame([frame[column] for column in key])) if key else np.empty(0, np.int64)
        frame = frame.filter(~is_held_out(database, config.held_out, keys))
    if time := database.arrival():
        frame = frame.filter(database.is_seen(time, frame[time.dimension]))
    for test in matchers(database, config.model_scope_selections, "modelScopeSelections"):
        frame = frame.filter(test(frame[test.ref.dimension]))
        if not len(frame):
            raise InputError(f"{test.place}: leaves no row of {database.model}. Widen it.")
    required = matchers(database, config.independent_aggregation_constraints, "independentAggregationConstraints")
    ignored = [test for test in matchers(database, config.ignore_events, "ignoreEvents") if not test.selection.is_whole]
    for test, shows in [*((test, True) for test in required), *((test, False) for test in ignored)]:
        values = frame[test.ref.dimension]
        frame = frame.with_columns(pl.when(pl.Series(test(values) == shows)).then(values).alias(values.name))
    return frame


def _cut(joined: pl.Series, block: list[pl.Series]) -> list[pl.Series]:
    return [joined.slice(k * len(values), len(values)).alias(values.name) for k, values in enumerate(block)]


def _categories(block: list[pl.Series]) -> list[pl.Series]:
    return _cut(as_text(pl.concat(block, rechunk=True)), block)


def _numbers(block: list[pl.Series], source: Source, warnings: list[str]) -> list[pl.Series]:
    if len(block) > 1 and (plain := plain_numbers(pl.concat(block, rechunk=True), source.separator)) is not None:
        return _cut(plain, block)
    columns = []
    for values in block:
        numbers, odd = as_number(values, f"{source.name}: {values.name}", source.separator)
        if len(odd):
            warnings.append(not_numbers(values.name, len(odd)))
        columns.append(numbers)
    return columns


def typed_table(config: Config, database: Database, warnings: list[str]) -> pl.DataFrame:
    """Numbers as numbers and categories as text, without ids, times and free text."""
    name, source = database.model, database.source(database.model)
    skipped = {selection.attribute.dimension for selection in config.ignore_events if selection.is_whole}
    kinds = database.kinds(name, [column for column in database.columns(name) if column not in skipped])
    frame = source.read(database.columns(name))
    if source.is_text:
        refuse_margins(frame, source.name)
        if (is_blank := blank_rows(frame)).any():
            frame = frame.filter(~is_blank)
    frame = _selected(config, database, frame)
    warnings += [warning for warning in database.tree.warnings if warning not in warnings]
    if not len(frame):
        raise InputError(f"{source.name}: has no rows. Check the file.")
    typed: dict[str, pl.Series] = {}
    alike: dict[tuple[str, pl.DataType], list[pl.Series]] = defaultdict(list)
    for values in frame.get_columns():
        if (kind := kinds.get(values.name)) in ("category", "number"):
            typed[values.name] = values
            alike[kind, values.dtype].append(values)
    if not typed:
        raise InputError(f"{source.name}: has no numbers or categories. Check the file.")
    step = max(1, _BLOCK // len(frame))
    for (role, dtype), columns in alike.items():
        for start in range(0, 0 if role == "number" and dtype.is_integer() else len(columns), step):
            block = columns[start : start + step]
            if role == "category" and is_marked_missing(pl.concat(block), database, name).any():
                block = [with_missing(values, database, name, warnings) for values in block]
            converted = _categories(block) if role == "category" else _numbers(block, source, warnings)
            typed.update((values.name, values) for values in converted)
    return pl.DataFrame(list(typed.values()))
