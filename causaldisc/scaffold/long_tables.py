"""Whether a table is a long one of measurements, also where its names do not say so."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from causaldisc.config.objects import Measurements
from causaldisc.data.measurements import guess_measurements
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold import names, samples
from causaldisc.scaffold.columns import Roles
from causaldisc.scaffold.questions import WEAK, Answers, Reading
from causaldisc.scaffold.tables import Table, is_named

_MANY_VALUES = 12  # a test gives more distinct results than this, and a drug comes in fewer doses
_OWN_SCALES = 0.3  # the least share of the variance of a column's ranks that lies between the tests


def _between_states(table: Table, name: str, value: str) -> float:
    """The share of the variance of a column's ranks that lies between the states of `name`; 0 if few values occur."""
    number, rank = pl.col("value"), pl.col("rank")
    values = table.sample[value].cast(pl.Float64, strict=False)
    rows = pl.DataFrame({"name": table.sample[name], "value": values}).drop_nulls().with_columns(rank=number.rank())
    share, varied = rows.select(
        share=rank.mean().over("name").var() / rank.var(), varied=(number.n_unique().over("name") > _MANY_VALUES).mean()
    ).row(0)
    return float(np.nan_to_num(share or 0)) if (varied or 0) > 0.5 else 0


def _measurements(
    table: Table, taken: Collection[str], roles: Roles, answers: Answers
) -> Measurements | Literal[False] | None:
    """The columns of names and results. False if the user says that there are none, and None if none are seen."""
    guessed = guess_measurements(table.source, list(taken))
    said = answers.column("value", table)
    if guessed and (not answers.has("value", table) or said in guessed.value):
        return guessed
    if answers.has("value", table) and not said:
        return False
    if not said:
        # A table with several numbers in a row is a wide one, and a price or a dose is no result.
        open_to = [c for c in table.columns if c not in taken and c not in roles.ignored]
        open_to = [c for c in open_to if table.share(c, r"^[+-]?\d") > 0.5 and table.distinct(c) > _MANY_VALUES]
        if len(open_to) != 1 or is_named(open_to[0], f"{names.AMOUNT}|{names.ID}|{names.CODE}|{names.TIME}"):
            return None
    value = said or open_to[0]
    shares = {code: _between_states(table, code, value) for code in roles.codes if code != value}
    if not (name := max(shares, key=shares.__getitem__, default=None)) and said:
        raise InputError(f'--value: {table.name} has no column that could name the tests of "{said}". Leave it out.')
    if not name or (not said and shares[name] < _OWN_SCALES):
        return None
    readings = [
        Reading(value, WEAK, f"the result of the test or signal in {name}; that a test was done is no cause"),
        Reading(None, WEAK, f"{name} says what happened, and may be a cause; {value} is an amount"),
    ]
    is_long = answers.choose("value", table, f"what is {value}, with {samples.describe(table, value)}?", readings)
    return Measurements(name=name, value=(value,)) if is_long else False


def with_measurements(table: Table, taken: Collection[str], roles: Roles, answers: Answers) -> Roles:
    """The roles of a table that may be long. A column that follows from the test, such as its unit, is left out."""
    if not (long := _measurements(table, taken, roles, answers)):
        return replace(roles, measurements=False if long is False else None)
    own = (long.name, *long.value)
    tests = samples.groups(table, (long.name,))
    ignored = {column: why for column, why in roles.ignored.items() if column not in own}
    for column in (*roles.codes, *roles.numbers):
        if column not in own and samples.determines(tests, samples.groups(table, (column,))):
            ignored[column] = f"follows from {long.name}"
    codes, amounts = ([c for c in each if c not in (*own, *ignored)] for each in (roles.codes, roles.numbers))
    return Roles([long.name, *codes], amounts, ignored, long)
