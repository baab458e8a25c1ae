"""Rounding times to a grain: the step, such as a day, in which a table records them."""

import math
from typing import TypeVar

import numpy as np

from causaldisc.config.units import DAY
from causaldisc.runtime.arrays import Microseconds

Time = TypeVar("Time", int, Microseconds)


def round_down(time: Time, grain: int) -> Time:
    """The start of the grain that holds a time."""
    return time if grain == 1 else time // grain * grain


def round_up(time: Time, grain: int) -> Time:
    """The first multiple of the grain from a time on."""
    return -round_down(-time, grain)


def last_instant(start: Time, grain: int) -> Time:
    """The last microsecond of the grain that begins at `start`: a date lasts its whole day."""
    return start + (grain - 1)


def common_grain(times: Microseconds) -> int:
    """The longest step, up to a day, of which all these times are multiples."""
    return math.gcd(DAY, int(np.gcd.reduce(times)))
