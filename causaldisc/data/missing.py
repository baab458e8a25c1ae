"""The words that stand for a missing value in a text file's columns of instances."""

import polars as pl

from causaldisc.data.database import Database


def is_marked_missing(values: pl.Series, database: Database, name: str) -> pl.Series:
    """Which cells of the object `name` hold one of its `missingValues`. Typed files and events have none."""
    if values.dtype != pl.String or not database.is_static(name) or not database.source(name).is_text:
        return pl.repeat(False, len(values), eager=True)
    return values.str.strip_chars().is_in(list(database.objects[name].missing_values)).fill_null(False)


def with_missing(values: pl.Series, database: Database, name: str, warnings: list[str]) -> pl.Series:
    """A column with those cells as nulls, and a warning that counts them. Ids are kept as they are."""
    item, is_missing = database.objects[name], is_marked_missing(values, database, name)
    if not is_missing.any() or values.name in (*item.key, *item.foreign_key):
        return values
    warning = (
        f"{name}.{values.name}: {is_missing.sum():,} cell(s) count as missing, as they hold one of "
        f'{", ".join(item.missing_values)}. If that is a state, set "missingValues" of the object to [].'
    )
    if warning not in warnings:
        warnings.append(warning)
    return values.set(is_missing, None)
