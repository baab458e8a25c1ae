"""Numbers rounded as a person would, which also holds them still from night to night."""

from decimal import Decimal

import numpy as np

from causaldisc.runtime.arrays import Floats

_STEPS_IN_RANGE = 4  # rounding leaves at least this many steps between the lowest quantile and the highest
_SLACK = 1e-9  # of a step: 0.3 is three tenths, although its quotient falls short of 3


def _scaled(counts: Floats, power: Floats) -> Floats:
    """counts · 10^power, as the number that its decimal spelling stands for."""
    return np.where(power < 0, counts / 10.0 ** np.abs(power), counts * 10.0 ** np.abs(power))


def rounded(quantiles: Floats, width: float | None = None) -> Floats:
    """(n_cells, n_quantiles) rounded to two significant digits, or more where they lie close. Repeats become NaN.

    width: the range that closeness is judged by; by default, that of each row.
    """
    with np.errstate(all="ignore"):
        range_digit = np.floor(np.log10((width or np.ptp(quantiles, axis=1, keepdims=True)) / _STEPS_IN_RANGE))
        second_digit = np.floor(np.log10(np.abs(quantiles))) - 1
        digit = np.nan_to_num(
            np.minimum(second_digit, np.where(np.isfinite(range_digit), range_digit, second_digit)), neginf=0
        )
        values = _scaled(np.round(_scaled(quantiles, -digit)), digit)
    values[:, 1:][values[:, 1:] == values[:, :-1]] = np.nan
    return values


def roundest(low: Floats, high: Floats) -> Floats:
    """The roundest number above each `low` and up to its `high`. A last digit of 5 is rounder than any other."""
    best = np.array(high, np.float64)
    with np.errstate(all="ignore"):
        power = np.ceil(np.log10(high - low)) - 1
        for step in (1, 5, 10):  # the last has at most one multiple in the range, and the first has at least one
            first, last = (np.floor(_scaled(end, -power) / step + _SLACK) for end in (low, high))
            best = np.where(first < last, _scaled(np.ceil((first + last + 1) / 2) * step, power), best)
    return np.where((low < best) & (best <= high), best, high) + 0.0


def multiples(low: float, high: float, most: int) -> Floats:
    """At most `most` multiples of 1 or 5 times a power of ten, as close as can be, that span a range."""
    if not low < high:
        return np.empty(0)
    power = np.floor(np.log10((high - low) / (most - 2)))
    step = next(step for step in (1, 5, 10) if _scaled(np.array(high - low), -power) / step < most - 2)
    first, last = _scaled(np.array([low, high]), -power) / step
    return _scaled(np.arange(np.floor(first), np.ceil(last) + 1) * step, power) + 0.0


def last_digit(number: float) -> float:
    """The power of ten of the last digit that is not 0, and a half more if it is a 5. Infinite for 0."""
    _, digits, power = Decimal(repr(float(number))).normalize().as_tuple()
    return int(power) + (digits[-1] == 5) / 2 if number else np.inf
