"""Units of time, and ISO 8601 durations."""

import re
from typing import Literal

Unit = Literal["MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR", "CYCLE"]

# The two ends of the time axis, in microseconds. They lie beyond every real time, and twice as much fits an int64.
NEVER = 2**61
ALWAYS = -NEVER
DAY = 86_400_000_000
YEAR = DAY * 1461 // 4
MICROSECONDS: dict[Unit, int] = {
    "MILLISECOND": 1000,
    "SECOND": 1_000_000,
    "MINUTE": 60_000_000,
    "HOUR": 3_600_000_000,
    "DAY": DAY,
    "WEEK": 7 * DAY,
    "MONTH": DAY * 1461 // 48,
    "QUARTER": DAY * 1461 // 16,
    "YEAR": YEAR,
    "CYCLE": 1_000_000,  # only its room on the time axis: cycles never meet another unit
}

# Far edges of the default windows. They are fixed, so that they hold still as data is added.
BOUNDARIES: dict[Unit, tuple[int, ...]] = {
    "MILLISECOND": (1, 10, 100, 1000, 10_000, 60_000),
    "SECOND": (1, 10, 60, 300, 1800, 3600, 21_600, 86_400),
    "MINUTE": (1, 5, 15, 60, 360, 1440),
    "HOUR": (1, 6, 24, 48, 168, 720),
    "DAY": (1, 7, 30, 90, 180, 365, 730, 1825),
    "WEEK": (1, 2, 4, 13, 26, 52, 104, 260),
    "MONTH": (1, 3, 6, 12, 24, 60),
    "QUARTER": (1, 2, 4, 8, 20),
    "YEAR": (1, 2, 5, 10, 20),
    "CYCLE": (1, 3, 10, 30, 100, 300, 1000, 10_000),
}

_PART = r"(?:(\d{1,9})%s)?"
DURATION = "^([+-]?)P" + "".join(_PART % c for c in "YMWD") + "(?:T" + "".join(_PART % c for c in "HMS") + ")?$"


def duration(text: str) -> tuple[int, int] | None:
    """An ISO 8601 duration as signed (calendar months, microseconds); None if `text` is not one."""
    match = re.match(DURATION, text)
    if not match or not any(match.groups()[1:]):
        return None
    sign = -1 if match[1] == "-" else 1
    years, months, weeks, days, hours, minutes, seconds = (int(part or 0) for part in match.groups()[1:])
    seconds += 60 * (minutes + 60 * (hours + 24 * (days + 7 * weeks)))
    return sign * (12 * years + months), sign * seconds * 1_000_000
