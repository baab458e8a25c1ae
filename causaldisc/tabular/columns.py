"""Columns and values that a user named, matched against a table."""

from collections.abc import Iterable

import polars as pl

from causaldisc.data.yes_no import yes_among
from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.errors import InputError, suggest


def column(table: pl.DataFrame, name: str, place: str) -> pl.Series:
    """The named column, with NaN and infinity as missing."""
    values: pl.Series | None = table.get_column(name, default=None)
    if values is None:
        raise InputError(
            f'{place}: there is no column "{name}" of numbers or categories.{suggest(name, table.columns)}'
        )
    return values.set(~values.is_finite().fill_null(True), None) if values.dtype.is_float() else values


def listed(table: pl.DataFrame, entries: Iterable[str], place: str) -> list[str]:
    """Column names from entries that are each one name, or several joined by commas."""
    known = set(table.columns)
    names = [part for entry in entries for part in ([entry] if entry in known else map(str.strip, entry.split(",")))]
    for name in names:
        if name not in known:
            column(table, name, place)
    return names


def is_number(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype == pl.Boolean


def labels(values: pl.Series) -> list[str]:
    """The distinct values in order, as a user would type them."""
    texts = values.drop_nulls().unique().sort().cast(pl.String)
    return (texts.str.strip_suffix(".0") if values.dtype.is_float() else texts).to_list()


def equals(values: pl.Series, label: str) -> Mask:
    """(n_rows,) the rows that hold `label`. In a column of numbers, 1, 1.0 and true are one value."""
    if not is_number(values):
        spellings = {label, label.lower() if label in ("True", "False") else label}
        return values.cast(pl.String).is_in(spellings).fill_null(False).to_numpy()
    text = {"true": "1", "false": "0"}.get(label.casefold(), label.strip().replace("–", "-").replace("−", "-"))
    number = pl.Series([text]).cast(values.dtype if values.dtype.is_float() else pl.Float64, strict=False)
    return (values.cast(number.dtype) == number).fill_null(False).to_numpy()


def having(values: pl.Series, label: str, place: str) -> Mask:
    """As `equals`, for a label that has to occur."""
    rows = equals(values, label)
    if not rows.any():
        raise InputError(
            f'{place}: "{label}" occurs nowhere in column "{values.name}".{suggest(label, labels(values))}'
        )
    return rows


def yes_label(values: pl.Series, *, is_response: bool = False) -> str | None:
    """The label that means yes, in a column that holds nothing but yes and no."""
    if values.drop_nulls().n_unique() > 2:
        return None
    return yes_among(labels(values), is_response=is_response and not is_number(values))
