"""A log as a table with one row an id, which holds the last value of some columns."""

import polars as pl

from causaldisc.config.objects import Object
from causaldisc.config.units import NEVER
from causaldisc.data.clocks import new_clock
from causaldisc.data.sources import Source
from causaldisc.data.values import as_keys, as_text


def last_values_table(source: Source, item: Object, place: str) -> pl.DataFrame:
    """The object's ids and time, and the columns of its `lastValues`. Missing values and times are passed over."""
    assert item.last_values
    ids, by = item.key or item.foreign_key, item.last_values.by
    kept = list(
        dict.fromkeys([*ids, *item.foreign_key, *filter(None, [item.time_dimension]), *item.last_values.columns])
    )
    for column in (*kept, by):
        source.require(column, f"{place}.lastValues")
    rows = source.read(list(dict.fromkeys([*kept, by])))
    ticks = new_clock(source, by, item, place, None).ticks(rows[by])
    if source.is_text:
        texts = (as_text(rows[column]) for column in item.last_values.columns)
        rows = rows.with_columns(text.replace(list(item.missing_values), None) for text in texts)
    order = pl.Series("\0time", ticks).replace(NEVER, None)
    rows = rows.with_columns(order, pl.Series("\0id", as_keys(pl.DataFrame([rows[column] for column in ids]))))
    last = pl.selectors.by_name(kept).drop_nulls().last()
    return rows.sort("\0time", maintain_order=True).group_by("\0id").agg(last).sort("\0id").drop("\0id")
