"""One time axis: whole microseconds (ticks), from 1970 or from the zero of a numeric time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from causaldisc.config.selections import Moment
from causaldisc.config.units import ALWAYS, DAY, MICROSECONDS, NEVER, Unit, duration
from causaldisc.data.grains import last_instant, microseconds, on_grain, regrained, whole_grains
from causaldisc.data.midnights import local_days
from causaldisc.data.values import MISSING, as_number, as_text, nameless
from causaldisc.runtime.arrays import Grains, Mask, Microseconds
from causaldisc.runtime.errors import InputError

EPOCH = datetime(1970, 1, 1)

_ISO = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d")
_NAMED = ("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d%b%Y")
_CLOCKS = (" %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p")
OFFSET = r"(:\d\d(?:\.\d+)?) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)$"
AS_WRITTEN = "as written"  # in place of a zone: the wall clock that the text shows
_ZONED = ("T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z", " %H:%M:%S%.f %#z", "T%H:%M%#z", " %H:%M%#z", " %H:%M:%S%.f UTC")
# Each way of writing the day, with the shape of text that it applies to.
STYLES = {
    r"^\d{4}[-/.]\d\d?[-/.]\d": (_ISO,),
    r"^\d\d?\.\d\d?\.\d{4}": (("%d.%m.%Y",),),
    r"^\d\d?[/-]\d\d?[/-]\d{4}": (("%m/%d/%Y", "%m-%d-%Y"), ("%d/%m/%Y", "%d-%m-%Y")),
    r"^(\d\d?[- ]?[A-Za-z]{3,9}[- ]?|[A-Za-z]{3,9} \d\d?, )\d{4}": (_NAMED,),
    r"^[12]\d{3}[01]\d[0-3]\d(\.0)?$": (("%Y%m%d", "%Y%m%d.0"),),
}
_NO_TIME = (*MISSING, "nat", "0000-00-00", "0000-00-00 00:00:00", "00000000", "99999999")


def _ticks(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


# Databases write a missing time as the end of their range, or as one of a few days. Those are placeholders.
_EARLIEST, _LATEST = _ticks(datetime(1754, 1, 1)), _ticks(datetime(2262, 1, 1))
_YEAR_1000 = _ticks(datetime(1000, 1, 1))
_STAND_INS = [_ticks(datetime(*day)) for day in ((1899, 12, 30), (1900, 1, 1), (2099, 12, 31))]
_FARTHEST = NEVER / 4  # of a numeric time from 0, so that no window around it reaches NEVER
_GLANCE, _MANY_TEXTS = 20, 1000  # of so many texts or more, the first few show which formats to try first
_MOST_MONTHS = 12 * 70_000  # a longer shift leaves the time axis


def _instants(times: pl.Series, zone: str | None) -> pl.Series:
    if zone and zone != AS_WRITTEN and isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone:
        times = times.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return times.dt.epoch("us")


def _likely_first(text: pl.Series, formats: tuple[str, ...]) -> Iterator[str]:
    """The formats, with those last that fit none of the first texts: trying one on all texts takes long."""
    unlikely = []
    for pattern in formats:
        if len(text) < _MANY_TEXTS or text.head(_GLANCE).str.to_datetime(pattern, time_unit="us", strict=False).count():
            yield pattern
        else:
            unlikely.append(pattern)
    yield from unlikely


def parse(text: pl.Series, formats: tuple[str, ...], zone: str | None = None) -> pl.Series:
    """Ticks by the format that fits each text, or null."""
    parsed = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    if zone == AS_WRITTEN:
        text, formats = text.str.replace(OFFSET, "$1"), tuple(re.sub(r" ?%[:#]*z", "", pattern) for pattern in formats)
    patterns = _likely_first(text, formats)
    while parsed.count() < text.count() and (pattern := next(patterns, None)) is not None:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False)
        times = _instants(times.dt.replace_time_zone("UTC") if pattern.endswith(" UTC") else times, zone)
        if (is_ancient := times < _YEAR_1000).any():
            # %Y takes the 24 of 01/02/24 for the year 24, which would then pass for a placeholder.
            times = times.set(is_ancient.fill_null(False) & ~text.str.contains(r"\d{4}").fill_null(True), None)
        parsed = parsed.fill_null(times)
    return parsed


def with_clocks(days: tuple[str, ...]) -> tuple[str, ...]:
    """These formats, then each with the known ways of writing a time of day."""
    bare = [day for day in days if not re.search(r"%[-_0]?[HIklRTXcrs+]", day)]
    return (*days, *(day + clock for clock in _CLOCKS + _ZONED for day in bare))


def _written(values: pl.Series) -> pl.Series:
    text = as_text(values)
    return text.set(text.str.to_lowercase().is_in(_NO_TIME).fill_null(False), None)


def text_formats(values: pl.Series, place: str) -> list[tuple[str, ...]]:
    """The formats that fit all these texts: two sets of them where day and month cannot be told apart."""
    text = _written(values).drop_nulls().unique().sort()
    if not len(text):
        return [()]
    for shape, readings in STYLES.items():
        if text.str.contains(shape).any():
            options = [with_clocks(days) for days in readings]
            failures = [text.filter(parse(text, formats).is_null()) for formats in options]
            fitting = [formats for formats, failed in zip(options, failures, strict=True) if not len(failed)]
            if fitting:
                return fitting
            text = min(failures, key=len)
            break
    raise _unreadable(place, text[0])


def only_formats(values: pl.Series, place: str, key: str = "timeFormat") -> tuple[str, ...]:
    """The formats of these texts, which must leave no doubt."""
    formats, *others = text_formats(values, place)
    if others:
        raise InputError(
            f'{place}: in "{_written(values).drop_nulls().sort()[0]}" and the other times, day and month cannot be '
            f'told apart. Set {key}, such as "%d/%m/%Y" or "%m/%d/%Y".'
        )
    return formats


def _unreadable(place: str, value: str) -> InputError:
    return InputError(
        f'{place}: "{value}" is not a time in the format of the others, or in a known one. Correct it, or set '
        '"timeFormat" (such as "%d/%m/%y %H:%M") or, for numbers, "timeUnit".'
    )


@dataclass(frozen=True)
class Clock:
    """Reads one column of times."""

    place: str = field(repr=False)  # for errors; the rest is a key of the cache
    unit: Unit | None = None  # of a numeric time
    formats: tuple[str, ...] = ()
    zone: str | None = None  # beside dates, zoned times are read off this zone's wall clock
    separator: str = ","
    holds_midnights: bool = False  # each time is a date, stored as its local midnight in UTC

    def read(self, values: pl.Series, are_distinct: bool = False) -> tuple[Grains, int, Mask | None]:
        """Gives (n_rows,) multiples of a grain, the grain, and which rows have a time (None if all do).

        A placeholder, such as 1900-01-01 or 9999-12-31, counts as no time.
        """
        values, grain, on_calendar = nameless(values), 1, True
        if values.dtype == pl.Date:
            times, grain = values.to_physical(), DAY
        elif isinstance(values.dtype, pl.Datetime):
            times = _instants(values, self.zone)
        elif values.dtype == pl.Duration:
            times, on_calendar = values.dt.total_microseconds(), False
        elif self.unit:
            times, on_calendar = self._numbers(values, MICROSECONDS[self.unit]), False
        else:
            times = self._distinct_text(values) if are_distinct else self._text(values)
        ticks = (times.fill_null(0) if times.has_nulls() else times).to_numpy()
        known = times.is_not_null().to_numpy() if times.has_nulls() else None
        if self.holds_midnights and grain == 1:
            ticks, grain = local_days(ticks), DAY
        if on_calendar and len(ticks):
            low, high = int(ticks.min()) * grain, int(ticks.max()) * grain
            if low < _STAND_INS[1] + DAY or high >= _STAND_INS[2]:
                real = (ticks >= whole_grains(_EARLIEST, grain)) & (ticks < whole_grains(_LATEST, grain))
                real &= ~np.isin(regrained(ticks, grain, DAY), [whole_grains(day, DAY) for day in _STAND_INS])
                known = real if known is None else known & real
        return ticks, grain, known

    def ticks(self, values: pl.Series, missing: int = NEVER) -> Microseconds:
        """(n_rows,) times, with `missing` for the rows that have none."""
        multiples, grain, known = self.read(values)
        times = microseconds(multiples, grain)
        return times if known is None else np.where(known, times, missing)

    def _numbers(self, values: pl.Series, size: int) -> pl.Series:
        if not values.dtype.is_numeric():
            values, odd = as_number(values, self.place, self.separator)
            if len(odd := _written(odd).drop_nulls()):
                raise _unreadable(self.place, odd[0])
        ticks = (values.cast(pl.Float64).fill_nan(None) * size).round()
        if len(far := values.filter(ticks.is_finite() & (ticks.abs() > _FARTHEST))):
            raise InputError(
                f'{self.place}: {far[0]} is too far from 0 for the "timeUnit" {self.unit}. Check the unit.'
            )
        return ticks.cast(pl.Int64, strict=False)

    def _text(self, values: pl.Series) -> pl.Series:
        values = values.cast(pl.String) if not values.dtype.is_numeric() else values
        distinct = values.unique()
        return values.replace_strict(distinct, self._distinct_text(distinct), return_dtype=pl.Int64)

    def _distinct_text(self, values: pl.Series) -> pl.Series:
        text = _written(values)
        parsed = parse(text, self.formats or only_formats(text, self.place), self.zone)
        if parsed.count() < text.count():
            raise _unreadable(self.place, text.filter(parsed.is_null()).drop_nulls().sort()[0])
        return parsed


def shifted(time: int, months: int, ticks: int) -> int:
    """A time moved by calendar months and then by ticks, and kept between ALWAYS and NEVER."""
    if abs(months) > _MOST_MONTHS:
        return NEVER if months > 0 else ALWAYS
    if months:
        time = int(pl.Series([time]).cast(pl.Datetime("us")).dt.offset_by(f"{months}mo").to_physical()[0])
    return max(ALWAYS, min(NEVER, time + ticks))


def period(moment: Moment, place: str, unit: Unit | None, zone: str | None = None) -> tuple[int, int]:
    """The first and last tick of a year, quarter, month, day or instant; or of a number of `unit`."""
    text = str(moment).strip()
    if unit and re.fullmatch(r"[+-]?\d{1,30}(\.\d+)?", text):
        time = shifted(0, 0, round(float(text) * MICROSECONDS[unit]))
        return time, time
    try:
        if match := re.fullmatch(r"(\d{4})(?:[ -]?Q([1-4])|-(\d\d?))?", text):
            month, length = (3 * int(match[2]) - 2, 3) if match[2] else (int(match[3]), 1) if match[3] else (1, 12)
            start = _ticks(datetime(int(match[1]), month, 1))
            return start, shifted(start, length, -1)
        instant = datetime.fromisoformat(text)
        if instant.tzinfo and zone != AS_WRITTEN:
            instant = instant.astimezone(ZoneInfo(zone) if zone else UTC)
        start = _ticks(instant.replace(tzinfo=None))
        return start, last_instant(start, DAY) if len(text) <= len("2020-03-15") else start
    except (ValueError, OverflowError):
        raise InputError(
            f'{place}: "{text}" is not a time. Write it like 2020, 2020 Q1, 2020-03, 2020-03-15, 2020-03-15T08:00 '
            "or, counted from asOf, -P2Y."
        ) from None


def span_ticks(span: float | str, unit: Unit) -> int:
    """A length of time, given as a number of `unit` or as an ISO 8601 duration."""
    months, ticks = (duration(span) or (0, 0)) if isinstance(span, str) else (0, round(span * MICROSECONDS[unit]))
    return min(abs(months * MICROSECONDS["MONTH"] + ticks), NEVER)


def shown(times: Microseconds, unit: Unit | None) -> pl.Series:
    """Ticks as a user would write them: numbers of `unit`, dates or datetimes."""
    series = pl.Series(times)
    if unit:
        size = MICROSECONDS[unit]
        return series // size if on_grain(times, size) else series / size
    return (series // DAY).cast(pl.Int32).cast(pl.Date) if on_grain(times, DAY) else series.cast(pl.Datetime("us"))
