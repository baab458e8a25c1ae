"""The conditions of `--where`."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.errors import InputError
from causaldisc.tabular.columns import column, equals, having, is_number

_OPERATOR = re.compile(r"<=|>=|!=|==|=|<|>")
# "and" joins conditions only where another comparison follows, so a value may hold the word.
_AND = re.compile(r"\s+and\s+(?=[^<>=]+[<>=])", re.IGNORECASE)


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
