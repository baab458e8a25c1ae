"""Dates that are stored as datetimes: as a local midnight in UTC, or as midnight among real times of day."""

from dataclasses import replace

import numpy as np

from causaldisc.config.units import DAY, MICROSECONDS
from causaldisc.data.events import Column, Events, Shard, arrange
from causaldisc.data.grains import common_grain, last_instant
from causaldisc.runtime.arrays import Counts, Mask, Microseconds, Numbers
from causaldisc.runtime.spill import Kept, SpillStore

MANY_MIDNIGHTS = 50  # so many datetimes that all fall on midnight are taken for dates
_HOUR = MICROSECONDS["HOUR"]
_ZONE_STEP = _HOUR // 4  # every zone's offset is a multiple
_EARLIEST_MIDNIGHT = 11 * _HOUR  # in UTC, of the next day: that of New Zealand's summer
_STEADY_MONTHS = (0, 4, 5, 6, 7, 11)  # from January as 0: hardly any country changes its clocks in these
_CHANCE = 1e-6  # of so many midnights among real times; small, since every code is tested
_EXCESS = 2  # times the midnights of an even spread; a busy night shift, or rounding to the hour, gives fewer


def could_be_midnights(times: Microseconds) -> bool:
    """Whether all these times show one zone's midnight: one time of day, or two that are an hour apart."""
    hours = np.unique(times % DAY)
    is_one_zone = len(hours) == 1 or (len(hours) == 2 and hours[1] - hours[0] in (_HOUR, DAY - _HOUR))
    return bool(is_one_zone and not (hours % _ZONE_STEP).any())


def follows_summer_time(times: Microseconds) -> bool:
    """Whether times that `could_be_midnights` have two times of day, which change with the season alone."""
    hours, months = times % DAY, times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64) % 12
    return len(np.unique(hours)) == 2 and all(len(np.unique(hours[months == month])) < 2 for month in _STEADY_MONTHS)


def local_days(times: Microseconds) -> Microseconds:
    """The days, counted from 1970, that begin at these local midnights."""
    return (times + (DAY - _EARLIEST_MIDNIGHT)) // DAY


def _at_midnight(events: Events) -> Mask:
    times = events.times[:].astype(np.int64, copy=False)
    per_day = DAY // events.grain
    is_midnight: Mask = times // per_day * per_day == times
    return is_midnight


def count_midnights(shard: Shard, stream: str, sizes: dict[Column, int]) -> tuple[int, int, dict[Column, Counts]]:
    """A stream's events at midnight, the step of its clock, and by column (n_codes,) the events at midnight.

    sizes: the number of codes of each column.
    """
    events = shard[stream]
    rows = np.flatnonzero(_at_midnight(events))
    by_code: dict[Column, Counts] = {
        key: np.bincount(events.columns[key][:][rows], minlength=size) for key, size in sizes.items()
    }
    return len(rows), common_grain(events.ticks(slice(10_000))), by_code


def too_many(midnights: Counts, events: Numbers, step: int) -> Mask:
    """Which counts of midnights, among so many events, a clock that moves by `step` does not explain."""
    from scipy.special import bdtrc

    share = step / DAY
    is_excess: Mask = (midnights > 0) & (midnights >= _EXCESS * max(share, _HOUR / DAY) * events)
    is_excess[is_excess] = bdtrc(midnights[is_excess] - 1, events[is_excess].astype(np.int64), share) < _CHANCE
    return is_excess


def dates_last(shard: Shard, stream: str, dated: dict[Column, Mask] | None, spill: SpillStore) -> Shard:
    """The stream with its dates moved to their day's last instant, so that they precede nothing on that day.

    dated: by column, (n_codes,) the codes whose midnights are dates; None if all midnights are.
    """
    events = shard[stream]
    is_date, times = _at_midnight(events), events.ticks()
    if dated is not None:
        is_date &= np.logical_or.reduce([codes[events.columns[key][:]] for key, codes in dated.items()])
    times = np.where(is_date, last_instant(times, DAY), times)
    _, times, order = arrange(events.owners(), None, times, events.starts.size - 1)
    columns: dict[Column, Kept] = {k: v[:] if order is None else v[:].take(order) for k, v in events.columns.items()}
    return {stream: replace(events, times=times, grain=1, columns=columns).kept(spill)}
