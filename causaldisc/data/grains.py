"""Rounding times to a grain: the step, such as a day, in which a table records them."""

import math
from typing import TypeVar

import numpy as np

from causaldisc.config.units import DAY, MICROSECONDS
from causaldisc.runtime.arrays import Grains, Microseconds

Time = TypeVar("Time", int, Microseconds)
_GLANCE = 64  # so many times rule out most grains, before all are looked at


def round_down(time: Time, grain: int) -> Time:
    """The start of the grain that holds a time."""
    return time if grain == 1 else time // grain * grain


def round_up(time: Time, grain: int) -> Time:
    """The first multiple of the grain from a time on."""
    return -round_down(-time, grain)


def last_instant(start: Time, grain: int) -> Time:
    """The last microsecond of the grain that begins at `start`: a date lasts its whole day."""
    return start + (grain - 1)


def whole_grains(time: int, grain: int) -> int:
    """A time as a multiple of the grain, rounded down."""
    return time // grain


def microseconds(times: Grains, grain: int) -> Microseconds:
    return times.astype(np.int64) * grain


def regrained(times: Grains, grain: int, new_grain: int) -> Grains:
    """Multiples of one grain as multiples of another, rounded down. One of the two grains divides the other."""
    if new_grain == grain:
        return times
    return times // np.int64(new_grain // grain) if new_grain > grain else microseconds(times, grain // new_grain)


def on_grain(times: Grains, grain: int) -> bool:
    """Whether all these times are multiples of the grain."""
    step = np.int64(grain)  # which may not fit the times' own type
    return not (times[:_GLANCE] % step).any() and bool((times // step * step == times).all())


def coarsest(times: Grains, grain: int) -> int:
    """The grain to store these multiples of `grain` in: a day, a minute or a second if that loses nothing."""
    for size in (DAY, MICROSECONDS["MINUTE"], MICROSECONDS["SECOND"]):
        if size <= grain or on_grain(times, size // grain):
            return max(size, grain)
    return grain


def common_grain(times: Microseconds) -> int:
    """The longest step, up to a day, of which all these times are multiples."""
    return math.gcd(DAY, int(np.gcd.reduce(times)))
