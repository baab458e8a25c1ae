"""Which columns of a table of events must stay out of the search, and which whole numbers are amounts."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from causaldisc.config.objects import Measurements
from causaldisc.data.values import as_number, nameless
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold import names, samples, timing
from causaldisc.scaffold.samples import Key, PerInstance, determines, groups, numbers
from causaldisc.scaffold.tables import Table, is_named

FUTURE = "may be known only later"
UNREADABLE = "numbers with separators or units"
_FEW_STATES = 20  # with more, a column may be an id or an amount
_FEW_LEVELS = 12  # whole numbers with no more values may be modes or grades
_FEW_KINDS = 5  # so few codes may be kinds of one thing, such as the doses of a vaccine
_ROUNDING = 0.05  # two steps that differ by less may be one step, rounded in the file
_OWNERS_PER_ID = 1.02  # a state that hardly ever occurs under a second owner is an id


@dataclass(frozen=True)
class Roles:
    codes: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)  # with the reason
    measurements: Measurements | Literal[False] | None = None  # as the config's key


def _follows_time(table: Table, column: str, owner: Key, time: str) -> str | None:
    """Why a column merely tells the time: that of the calendar, since the instance began, or until it ends."""
    times, values = numbers(table, time), numbers(table, column)
    assert times is not None
    is_known = ~np.isnan(times) & nameless(table.sample[column]).is_not_null().to_numpy()
    ids, states = samples.keys(table, owner), groups(table, (column,))[is_known]
    if table.distinct(*owner, time) >= 2 * table.distinct(time) and determines(times[is_known], states):
        # A number that all instances share at a time, such as the weather, may still be a cause.
        wanders = values is not None and not samples.is_one_way(np.diff(samples.known(values[np.argsort(times)])))
        if not wanders or table.distinct(column) <= _FEW_STATES:
            return "follows from the time"
    time_left = (PerInstance.highest(ids, times).at(ids) - times).round(6)
    if (time_left[is_known] > 0).mean() > 0.5 and determines(time_left[is_known], states):
        return FUTURE
    if values is None:
        return None
    rows = np.flatnonzero(is_known & ~np.isnan(values))
    rows = rows[np.lexsort((times[rows], ids[rows]))]
    is_step = (np.diff(ids[rows]) == 0) & (np.diff(times[rows]) > 0)
    slopes = np.diff(values[rows])[is_step] / np.diff(times[rows])[is_step]
    if samples.is_regular(slopes):
        return "follows from the time" if np.median(slopes) > 0 else FUTURE
    # A share of the whole life grows at a steady rate too, which differs between instances.
    is_same = np.diff(ids[rows][1:][is_step]) == 0
    is_steady = np.isclose(slopes[1:], slopes[:-1], rtol=_ROUNDING, atol=0) & (slopes[1:] != 0)
    if is_same.sum() >= _FEW_STATES and is_steady[is_same].mean() >= samples.NEARLY_ALL:
        return FUTURE
    is_named_so = timing.name_points(column) > 0 and is_named(column, f"{names.START}|{names.END}|offset|stamp")
    is_other_time = timing.is_later(table, column, time) or timing.is_later(table, time, column)
    return "another time" if is_named_so or (is_other_time and timing.shares_axis(values, times)) else None


def _objection(table: Table, column: str, owner: Key, time: str | None) -> str | None:
    """Why the values of a column would mislead a search."""
    states, kind = table.distinct(column), table.kinds[column]
    if samples.numbers_rows(table, column) or samples.counts_within(table, column, owner):
        return "counts the rows"
    if samples.is_constant_within(table, column, owner):
        return f"the same in all rows of an instance, so it {FUTURE}"
    if samples.is_date(table, column):
        return "another time"
    if time and (objection := _follows_time(table, column, owner, time)):
        return objection
    if kind == "category" and states > _FEW_STATES and table.distinct(column, *owner) <= _OWNERS_PER_ID * states:
        return None if _is_amount(table, column) else "ids"
    if kind == "number":
        try:
            as_number(table.sample[column], column, table.source.separator)
        except InputError:
            return UNREADABLE
    return None


def _is_amount(table: Table, column: str) -> bool:
    """Whether a column's whole numbers are amounts: by its name, or as they are too many for codes and yet no ids."""
    values = numbers(table, column)
    if values is None or is_named(column, f"{names.CODE}|{names.ID}") or table.share(column, r"^0\d"):
        return False
    if is_named(column, f"{names.AMOUNT}|{names.TIME}"):
        return True
    return table.kinds[column] == "id" and not samples.is_one_way(np.diff(samples.known(values)))


def _is_reading(table: Table, column: str, owner: Key, time: str | None) -> bool:
    """Whether whole numbers are many, in a table with a row at each step of time: a counter or a gauge."""
    if not time or table.distinct(column) <= _FEW_LEVELS or numbers(table, column) is None:
        return False
    if is_named(column, f"{names.CODE}|{names.ID}|{names.STATE}|{names.OUTCOME}") or table.share(column, r"^0\d"):
        return False
    return len(table.columns) > len(owner) + 2 and samples.is_paced(samples.steps(table, time, owner))


def _repeated_code(table: Table, column: str, codes: list[str], is_number: bool) -> str | None:
    """The code that a column only spells in another way, or that settles its amount."""
    # The first rows of a long table may hold just a few of its codes.
    if not table.is_sampled_whole and table.distinct(column) < _FEW_STATES:
        return None
    own = groups(table, (column,))
    for code in codes:
        is_as_fine = is_number or table.distinct(code) == table.distinct(column)
        if is_as_fine and table.filled(code) >= table.filled(column) and determines(groups(table, (code,)), own):
            return code
    return None


def repeats(code: str) -> str:
    """The reason to leave out a column that follows from a code."""
    return f"repeats {code}"


def roles(table: Table, owner: Key, time: str | None, taken: Collection[str], listed: Collection[str]) -> Roles:
    """What the columns of a table of events are for.

    owner: the foreign key. taken: columns with another job. listed: columns that have a catalogue.
    """
    found, hinted = Roles(), {}
    has_end = bool(time and timing.end_time(table, time))
    for column, kind in table.kinds.items():
        is_amount = column not in listed and (kind == "number" or (kind != "time" and _is_amount(table, column)))
        is_amount |= column not in listed and kind == "category" and _is_reading(table, column, owner, time)
        if column in taken or not table.filled(column) or not (is_amount or kind == "category" or column in listed):
            continue
        if objection := _objection(table, column, owner, time):
            found.ignored[column] = objection
        elif is_named(column, names.LATER) and (has_end or not is_amount):
            hinted[column] = FUTURE
        elif is_named(column, names.ID) and column not in listed and not is_named(column, names.CODE):
            hinted[column] = "ids"
        else:
            (found.numbers if is_amount else found.codes).append(column)
    # Where nothing else says what happened, a name is not reason enough to leave a column out.
    if found.codes or found.numbers:
        found.ignored.update(hinted)
    else:
        found.codes.extend(hinted)
    # Beside the codes of a log, a word that stands in every row only counts how busy an instance is.
    # So does a gauge that never moves, beside others that do.
    has_codes = any(table.distinct(column) > _FEW_KINDS for column in found.codes)
    for column in [column for column in found.codes if table.distinct(column) == 1 == table.filled(column)]:
        is_gauge = found.numbers and numbers(table, column) is not None and not is_named(column, names.CODE)
        if table.is_sampled_whole and (has_codes or is_gauge):
            found.codes.remove(column)
            found.ignored[column] = "the same in every row"
    found.codes.sort(key=lambda column: column not in listed)
    for column in (*found.codes[1:], *found.numbers):
        is_number = column in found.numbers
        earlier = found.codes if is_number else found.codes[: found.codes.index(column)]
        if code := _repeated_code(table, column, earlier, is_number):
            (found.numbers if is_number else found.codes).remove(column)
            found.ignored[column] = repeats(code)
    return found
