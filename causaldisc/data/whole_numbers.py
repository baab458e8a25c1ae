"""Which columns of whole numbers in a table of events are readings, such as a heart rate, and not codes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from causaldisc.data.sources import Source
from causaldisc.data.values import as_text, nameless
from causaldisc.runtime.arrays import Floats, Mask

_GLANCE = 200  # rows that show which columns hold whole numbers
_LEAST_ROWS, _LEAST_VALUES = 100, 8  # fewer show no shape; grades and stages have fewer values
_BINS = 16
_TAIL = 0.01  # left out of the histogram on each side, since sensors have outliers
_IDLE = 0.25  # a value with a larger share, such as the 0 of a motor at rest, is left out too
_ROUGHNESS = 1.25  # the most that a histogram may rise and fall, where one with a single peak has 1
_THIN = 0.4  # of the peak: a bell's outer bins are lower
_SMALL_STEPS = 0.6  # the mean step between an instance's readings, over that between any two
_BOTH_WAYS = 0.2  # the least share of steps up, and of steps down: the stages of a process only rise


def _histogram(values: Floats) -> Floats | None:
    """Counts in bins that hold equally many possible values; None if too few values occur, or a bin is empty."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < _LEAST_VALUES:
        return None
    if counts.max() > _IDLE * len(values) and counts.argmax() in (0, len(counts) - 1):
        values = values[values != distinct[counts.argmax()]]
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
    steps = (values[(values >= low) & (values <= high)] - low).astype(np.int64)
    steps //= max(int(np.gcd.reduce(steps)), 1)
    width = int(steps.max()) // _BINS + 1
    bins = np.bincount(steps // width)[: (int(steps.max()) + 1) // width].astype(np.float64)
    return bins if len(bins) >= _LEAST_VALUES / 2 and bins.all() else None


def _wanders(values: Floats, is_same_instance: Mask) -> bool:
    """Whether an instance's values move up and down in smaller steps than lie between any two."""
    steps = np.diff(values)[is_same_instance]
    steps, apart = steps[steps != 0], np.random.default_rng(0).permutation(values) - values
    if len(steps) < _LEAST_ROWS / 2 or not _BOTH_WAYS < (steps > 0).mean() < 1 - _BOTH_WAYS:
        return False
    return bool(np.abs(steps).mean() < _SMALL_STEPS * np.abs(apart[apart != 0]).mean())


def _is_reading(values: Floats, is_same_instance: Mask) -> bool:
    """values: (n_rows,) by instance and time. is_same_instance: (n_rows - 1,) of each row and the next."""
    if len(values) < _LEAST_ROWS or (bins := _histogram(values)) is None:
        return False
    if _wanders(values, is_same_instance):
        return True
    moves = np.abs(np.diff(bins, prepend=0, append=0))
    chance = np.sqrt(bins).sum()
    is_smooth = moves.sum() <= _ROUGHNESS * 2 * bins.max() + chance
    has_shoulders = np.sort(bins)[-3] > _THIN * bins.max()  # one common code among rare ones has none
    return bool(is_smooth and has_shoulders and max(bins[0], bins[-1]) < _THIN * bins.max())


def _whole(values: pl.Series) -> pl.Series | None:
    """The values as floats, if all that are numbers are written as whole ones, and most are numbers."""
    text = as_text(nameless(values))
    is_whole = text.str.contains(r"^-?(0|[1-9]\d{0,14})$")
    if (text.str.contains(r"\d") & ~is_whole).any() or 2 * is_whole.sum() < text.count():
        return None
    return text.cast(pl.Float64, strict=False)


def readings_among(source: Source, columns: Sequence[str], foreign_key: Sequence[str], time: str | None) -> list[str]:
    """Those columns whose whole numbers fill their range, and either wander within an instance or form a bell."""
    glance = source.read(columns, _GLANCE) if columns else pl.DataFrame()
    if not (columns := [values.name for values in glance if _whole(values) is not None]):
        return []
    sample = source.sample(list(dict.fromkeys([*foreign_key, *filter(None, [time]), *columns])))
    order = pl.DataFrame({"instance": pl.DataFrame([sample[name] for name in foreign_key]).hash_rows()})
    if time:
        times = nameless(sample[time])
        numbers = times.cast(pl.Float64, strict=False) if times.dtype == pl.String else times
        order = order.with_columns(time=numbers if numbers.count() else times)
    order = order.with_row_index("row").sort(*order.columns, "row")
    readings = []
    for name in columns:
        if (values := _whole(sample[name])) is not None:
            rows = order.with_columns(value=values.gather(order["row"])).drop_nulls("value")
            instances = rows["instance"].to_numpy()
            if _is_reading(rows["value"].to_numpy(), instances[1:] == instances[:-1]):
                readings.append(name)
    return readings
