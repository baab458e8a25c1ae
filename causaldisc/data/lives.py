"""Births, and the starts and ends of observation: what cannot be true of them is refused."""

import numpy as np
import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import ALWAYS, NEVER, YEAR
from causaldisc.data.records import Records
from causaldisc.data.values import parse_number
from causaldisc.runtime.arrays import Floats, Mask
from causaldisc.runtime.errors import InputError

_EPOCH_YEAR = 1970
_BIRTH_YEARS_BELOW = 2300  # a column of births with only smaller numbers holds years, and not dates such as 19800131
_LEAST_BIRTH_YEAR = 1000  # a smaller number is an age, or a year that has lost digits
_FAR_AHEAD = 5 * YEAR  # day numbers from SAS and Stata land 10 years late, and those of spreadsheets 70


def _refuse(records: Records, ref: Reference, is_wrong: Mask, fault: str) -> None:
    if is_wrong.any():
        value = records.values(ref)[int(is_wrong.argmax())]
        raise InputError(f'{records.database.source(ref.object).name}: {ref.dimension}: "{value}" {fault}')


def births(records: Records, ref: Reference) -> Floats:
    """(n_instances,) times of birth in microseconds, or NaN. A year alone stands for its middle."""
    if str(ref) not in records.births:
        records.births[str(ref)] = _parsed_births(records, ref)
    return records.births[str(ref)]


def _parsed_births(records: Records, ref: Reference) -> Floats:
    values = records.values(ref)
    if not values.dtype.is_temporal() and not records.database.unit:
        years = pl.select(parse_number(pl.lit(values.cast(pl.String)))).to_series().to_numpy()
        if np.nanmax(years, initial=0) < _BIRTH_YEARS_BELOW and not np.isnan(years).all():
            fault = "is not a year of birth. Write four digits with no separator, or leave the cell empty."
            _refuse(records, ref, years < _LEAST_BIRTH_YEAR, fault)
            return np.asarray(np.round((years - (_EPOCH_YEAR - 0.5)) * YEAR))
    times = records.times(ref)
    return np.where(times < NEVER, times, np.nan)


def require_possible_births(records: Records, ref: Reference, end: Reference | None) -> None:
    """Refuses a birth after the instance's `end` of life, or after both today and the last event of the data."""
    database = records.database
    if database.unit:
        return
    earliest = births(records, ref) - YEAR  # a record may open in pregnancy, and a year alone is not exact
    fix = "Correct it, or write years with four digits: two are read as 1969 to 2068."
    if end:
        _refuse(records, ref, earliest > records.times(end), f"is a birth after the instance's {end.dimension}. {fix}")
    if (earliest > database.today).any():  # anonymised data may lie in the future as a whole
        latest = max(database.today, database.last_event)
        _refuse(records, ref, earliest > latest, f"is a birth in the future. {fix}")


def require_same_zero(records: Records, ref: Reference, of: str | None = None) -> None:
    """Refuses a column of numbers that, counted from 1970, lies years after all the dated events."""
    database = records.database
    if database.unit or not (clock := database.clock(ref)).unit:
        return
    values = records.values(ref, of)
    times = clock.ticks(values)
    if (times < NEVER).any() and ALWAYS < database.last_event < times.min() - _FAR_AHEAD:
        raise InputError(
            f'{clock.place}: counted from 1970, "{values[int(times.argmin())]}" is {database.when(int(times.min()))}, '
            "years after the last event. Is it a spreadsheet's day number? Save the column as dates."
        )
