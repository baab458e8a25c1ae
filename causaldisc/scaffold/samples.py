"""The columns of a table's sample as arrays, and the patterns in them that tell ids and times from the rest."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar, cast

import numpy as np
import polars as pl

from causaldisc.config.units import DAY
from causaldisc.data.times import STYLES, parse, with_clocks
from causaldisc.data.values import MISSING, as_keys, nameless, parse_number
from causaldisc.runtime.arrays import Codes, Floats, Indices, Keys, Numbers
from causaldisc.scaffold.tables import Table, is_named

Key = tuple[str, ...]
NEARLY_ALL = 0.9  # of a column's values; the rest may be slips, or marks for missing
_LEAST_STEPS = 10  # fewer steps may all go one way by chance
_LEAST_EXPECTED = 5  # exceptions that chance must be expected to make, for their absence to say something
_SLIPS = 0.03  # of the instances, in which a copied column may have a mistyped cell
_JITTER = 0.25  # of a step, by which a logger may be early or late
_PARTS, _HEAP = 5, 2  # numbers are heaped if those of one fifth are twice as common as those of another
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
_SHORT_DATE = r"^[0-3]?\d([/.-])[0-3]?\d[/.-]\d\d( |$)"
_SHORT_FORMATS = ("%d/%m/%y", "%d.%m.%y", "%d-%m-%y"), ("%m/%d/%y", "%m-%d-%y")

P = ParamSpec("P")
R = TypeVar("R")


def remembered(function: Callable[Concatenate[Table, P], R]) -> Callable[Concatenate[Table, P], R]:
    """Keeps a function's results with the table that they describe."""

    @functools.wraps(function)
    def wrapper(table: Table, /, *args: P.args, **options: P.kwargs) -> R:
        key = (function, args, *options.items())
        if key not in table.memory:
            table.memory[key] = function(table, *args, **options)
        return cast(R, table.memory[key])

    return wrapper


@remembered
def is_date(table: Table, column: str) -> bool:
    """Whether a column holds dates, also written as 20141022. A time of day alone is none, nor is a duration."""
    dtype = table.source.schema[column]
    if dtype.is_temporal():
        return dtype in (pl.Date, pl.Datetime)
    if table.kinds[column] == "time":
        return table.share(column, r"^\d\d?:\d\d") < 0.5
    first = nameless(table.sample[column]).drop_nulls().head(_LEAST_STEPS)
    return any(
        first.str.contains(shape).any() and table.share(column, shape) > NEARLY_ALL
        for shape in (_COMPACT_DATE, _SHORT_DATE)
    ) and not is_named(column, r"\bid$")


def _days(text: pl.Series) -> pl.Series:
    """Dates as days since 1970, by the style that reads most of them."""
    distinct = text.drop_nulls().unique()
    styles = [days for shape, readings in STYLES.items() if distinct.str.contains(shape).any() for days in readings]
    parsed = max((parse(distinct, with_clocks(days)) for days in styles or _SHORT_FORMATS), key=pl.Series.count)
    return text.replace_strict(distinct, parsed / DAY, default=None, return_dtype=pl.Float64)


@remembered
def numbers(table: Table, column: str) -> Floats | None:
    """(n_rows,) a column's numbers, or its dates as days, with NaN for the missing. None if it holds neither."""
    text = nameless(table.sample[column])
    if not text.count():
        return None
    if is_date(table, column):
        values = _days(text)
    else:
        values = pl.select(parse_number(pl.lit(text))).to_series()
        words = text.filter(values.is_null()).drop_nulls()
        if values.count() < NEARLY_ALL * (text.count() - int(words.str.to_lowercase().is_in(MISSING).sum())):
            return None
    array = values.to_numpy()
    return np.where(np.isfinite(array), array, np.nan) if np.isfinite(array).any() else None


def known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


@remembered
def keys(table: Table, key: Key) -> Keys:
    """(n_rows,) ids as the build joins them."""
    return as_keys(pl.DataFrame([table.sample[column] for column in dict.fromkeys(key)]))


@remembered
def groups(table: Table, key: Key) -> Codes:
    """(n_rows,) the rows' values of these columns, numbered from 0."""
    return np.asarray(np.unique(keys(table, key), return_inverse=True)[1])


@remembered
def by_group(table: Table, key: Key) -> Indices:
    """(n_rows,) the rows, those of one value together and in the order of the file."""
    return np.argsort(groups(table, key), kind="stable")


def steps(table: Table, column: str, owner: Key) -> Floats:
    """How a column of numbers changes from each row to the next of the same owner."""
    values = numbers(table, column)
    assert values is not None
    rows = by_group(table, owner)
    rows = rows[~np.isnan(values[rows])]
    return np.asarray(np.diff(values[rows])[np.diff(groups(table, owner)[rows]) == 0])


def is_one_way(changes: Floats) -> bool:
    """Whether there are enough changes to judge, and nearly all have the same sign."""
    moves = changes[changes != 0]
    return len(moves) >= _LEAST_STEPS and max((moves > 0).mean(), (moves < 0).mean()) >= NEARLY_ALL


def is_regular(changes: Floats) -> bool:
    """Whether nearly all changes are one and the same step, as on a grid of times."""
    step = np.median(changes) if len(changes) >= _LEAST_STEPS else 0
    return bool(step and np.isclose(changes, step, rtol=1e-3, atol=0).mean() >= NEARLY_ALL)


def is_paced(changes: Floats) -> bool:
    """Whether nearly all changes are about one step forwards, as a logger's times are."""
    step = np.median(changes) if len(changes) >= _LEAST_STEPS else 0
    return bool(step > 0 and (np.abs(changes - step) <= _JITTER * step).mean() >= NEARLY_ALL)


@remembered
def numbers_rows(table: Table, column: str) -> bool:
    """Whether a column holds each whole number of a range once, as a count of the rows does."""
    values = None if is_date(table, column) else numbers(table, column)
    if values is None or np.isnan(values).any() or (values % 1).any():
        return False
    return bool(table.distinct(column) == len(values) == np.ptp(values) + 1)


def counts_within(table: Table, column: str, owner: Key) -> bool:
    """Whether a column counts each owner's rows: 1, 2, 3 and so on."""
    values = None if is_date(table, column) else numbers(table, column)
    if values is None or np.isnan(values).any() or values.min() not in (0, 1):
        return False
    owners = groups(table, owner)
    rows = np.lexsort((values, owners))
    is_same = np.diff(owners[rows]) == 0
    firsts = values[rows][np.append(True, ~is_same)]
    by_one = np.diff(values[rows])[is_same] == 1
    return len(by_one) >= _LEAST_STEPS and min(by_one.mean(), (firsts == values.min()).mean()) >= NEARLY_ALL


@remembered
def is_grouped(table: Table, column: str) -> bool:
    """Whether the rows of each value stand together, in one stretch of the file or a few."""
    codes = groups(table, (column,))
    counts = np.bincount(codes)
    breaks = int(np.count_nonzero(np.diff(codes))) + 1 - len(counts)
    by_chance = len(codes) - (counts**2).sum() / len(codes) - len(counts)
    return bool(by_chance >= _LEAST_STEPS and breaks <= (1 - NEARLY_ALL) * by_chance)


def is_heaped(table: Table, column: str) -> bool:
    """Whether a column's numbers are much more common in one part of their range, as measures are and ids are not."""
    values = numbers(table, column)
    if values is None or table.distinct(column) < _LEAST_STEPS:
        return False
    counts = np.unique(known(values), return_counts=True)[1]
    means = [part.mean() for part in np.array_split(counts, _PARTS) if len(part)]
    return bool(max(means) > _HEAP * min(means))


@remembered
def is_constant_within(table: Table, column: str, owner: Key) -> bool:
    """Whether a column differs between owners and, but for slips, not within one, where by chance it would have."""
    is_filled = nameless(table.sample[column]).is_not_null().to_numpy()
    rows = by_group(table, owner)
    rows = rows[is_filled[rows]]
    states = nameless(table.sample[column]).hash().to_numpy()[rows]
    owners = groups(table, owner)[rows]
    is_same_owner = np.diff(owners) == 0
    if not is_same_owner.any():
        return False
    distinct, counts = np.unique(states, return_counts=True)
    changing = np.unique(owners[1:][is_same_owner & (np.diff(states) != 0)])
    # Of those who could have changed: owners with several rows, and not just the commonest state.
    unusual = np.unique(owners[1:][is_same_owner & (states[1:] != distinct[counts.argmax()])])
    expected = is_same_owner.sum() * (1 - ((counts / len(rows)) ** 2).sum())
    return bool(len(changing) <= _SLIPS * len(unusual) and expected >= _LEAST_EXPECTED)


def determines(causes: Numbers, effects: Codes) -> bool:
    """Whether `causes` mostly repeat, and rows that agree in them always agree in `effects`, beyond chance."""
    rows = np.argsort(causes, kind="stable")
    is_same = np.diff(causes[rows]) == 0
    if 2 * is_same.sum() < len(rows) or (np.diff(effects[rows])[is_same] != 0).any():
        return False
    shares = np.bincount(effects) / max(len(effects), 1)
    return bool(is_same.sum() * (1 - (shares**2).sum()) >= _LEAST_EXPECTED)


@dataclass(frozen=True)
class PerInstance:
    """One number for each of some ids."""

    ids: Keys  # sorted
    values: Floats

    @staticmethod
    def highest(ids: Keys, values: Floats) -> "PerInstance":
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[np.argsort(ids[rows], kind="stable")]
        distinct, firsts = np.unique(ids[rows], return_index=True)
        return PerInstance(distinct, np.maximum.reduceat(values[rows], firsts))

    def at(self, ids: Keys) -> Floats:
        """The numbers of these ids, or NaN."""
        if not len(self.ids):
            return np.full(len(ids), np.nan)
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == ids, self.values[places], np.nan)


def is_own_bound(low: Floats, high: Floats) -> bool:
    """Whether `low` is hardly ever above the `high` of its own row, though it often is above those of others."""
    is_known = ~np.isnan(low + high)
    low, high = low[is_known], high[is_known]
    expected = np.searchsorted(np.sort(high), low).sum() / max(len(low), 1)
    return bool(expected >= _LEAST_EXPECTED and (low > high).sum() <= 2 * (1 - NEARLY_ALL) * expected)


def describe(table: Table, column: str) -> str:
    """What a column holds, in a few words for a question."""
    values = numbers(table, column)
    if values is None:
        return f"{table.distinct(column):,} different texts in {len(table.sample):,} rows"
    low, high = np.nanmin(values), np.nanmax(values)
    if is_date(table, column):
        return f"dates from {np.datetime64(int(low), 'D')} to {np.datetime64(int(high), 'D')}"
    return f"{table.distinct(column):,} different numbers from {low:g} to {high:g} in {len(table.sample):,} rows"
