"""Columns and values that a user named, matched against a table."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from causaldisc.runtime.errors import InputError, suggest
from causaldisc.subgrouping.arrays import Mask

_YES = {"1", "true", "yes", "y"}
_NO = {"0", "false", "no", "n"}
_OPERATOR = re.compile(r"<=|>=|!=|==|=|<|>")
# "and" joins conditions only where another comparison follows, so a value may hold the word.
_AND = re.compile(r"\s+and\s+(?=[^<>=]+[<>=])", re.IGNORECASE)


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
    """Rows that hold `label`. In a column of numbers, 1, 1.0 and true are one value."""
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


def plain_positive(values: pl.Series) -> str | None:
    """The label that means yes, in a column that holds nothing but yes and no."""
    if values.drop_nulls().n_unique() > 2:
        return None
    found = labels(values)
    yes = [label for label in found if label.casefold() in _YES]
    return yes[0] if len(yes) == 1 and all(label.casefold() in _YES | _NO for label in found) else None


def meeting(table: pl.DataFrame, conditions: Iterable[str]) -> Mask:
    """Rows that meet every condition, such as `age >= 50` or `site = a,b`. A missing value meets none."""
    rows = np.ones(table.height, dtype=bool)
    for condition in conditions:
        for part in _AND.split(condition):
            rows = rows & _compare(table, part)
    return rows


def _compare(table: pl.DataFrame, condition: str) -> Mask:
    readings = [
        (condition[: each.start()].strip().strip("\"'"), each[0], condition[each.end() :].strip())
        for each in _OPERATOR.finditer(condition)
    ]
    if not readings:
        raise InputError(f'--where: "{condition}" is no comparison. Write it like "etype=2" or "age>=50".')
    # The name of an event variable holds an equals sign of its own.
    name, operator, text = next((each for each in reversed(readings) if each[0] in table.columns), readings[0])
    values = column(table, name, "--where")
    if operator in ("=", "==", "!="):
        choices = [text] if equals(values, text.strip("\"'")).any() else text.split(",")
        hit: Mask = np.any([having(values, choice.strip().strip("\"'"), "--where") for choice in choices], axis=0)
        return np.where(values.is_not_null(), ~hit, False) if operator == "!=" else hit
    bound = pl.Series([text]).cast(pl.Float64, strict=False).item()
    if bound is None or not is_number(values):
        raise InputError(f'--where: "{condition}" needs numbers on both sides of {operator}. Use = or != for text.')
    numbers = values.cast(pl.Float64)
    compare = {"<": numbers.lt, "<=": numbers.le, ">": numbers.gt, ">=": numbers.ge}[operator]
    met: Mask = compare(bound).fill_null(False).to_numpy()
    return met
