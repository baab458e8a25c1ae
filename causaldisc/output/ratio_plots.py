"""Rate ratios with their intervals, drawn on given axes."""

import itertools
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedFormatter, FixedLocator, NullLocator

from causaldisc.output.figures import BLUE, GREY, ORANGE
from causaldisc.output.wording import span
from causaldisc.pipeline.bands import Band
from causaldisc.pipeline.lags import LagCurve
from causaldisc.pipeline.values import ValueCurve

_BEYOND_ESTIMATES = 3  # the factor by which a ratio's axis may reach past the estimates, to show their intervals
_LEAST_REACH = 1.2  # of such an axis, on both sides of 1
_ROUND_RATIOS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))  # in each power of ten, from the finest on
_OPEN_END = 1.25  # how far a stretch without an end is drawn, as a multiple of the axis before it
_WIDTH_OF_A_DIGIT = 0.019  # as a share of an axis, to keep the ticks' numbers from touching
_LONGEST_LABEL = 60  # of an axis, in characters


def ratio_limits(ratios: Sequence[float], ends: Sequence[float]) -> tuple[float, float]:
    """Of a logarithmic axis that shows 1, these ratios, and the ends of their intervals unless those lie far out."""
    shown = [1.0, *(ratio for ratio in ratios if ratio > 0)]
    low = max(min([*ends, 1 / _LEAST_REACH]), min(shown) / _BEYOND_ESTIMATES)
    high = min(max([*ends, _LEAST_REACH]), max(shown) * _BEYOND_ESTIMATES)
    return min(low, *shown) / 1.1, max(high, *shown) * 1.1


def ratio_ticks(low: float, high: float, most: int) -> list[float]:
    """At `most` so many round ratios between these limits, with 1 among them."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    choices = itertools.chain(
        ([step * 10.0**power for power in powers for step in steps] for steps in _ROUND_RATIOS),
        ([10.0**power for power in powers if power % stride == 0] for stride in itertools.count(2)),
    )
    return next(inside for ticks in choices if len(inside := [x for x in ticks if low <= x <= high]) <= most)


def tick_text(value: float) -> str:
    return f"{value:,.10g}"


def _brief(ratio: float) -> str:
    return f"{ratio:.1f}" if 1 <= round(ratio, 2) < 10 else tick_text(float(f"{ratio:.2g}"))


def _set_ticks(axis: Axis, ticks: Sequence[float], texts: Sequence[str]) -> None:
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_major_formatter(FixedFormatter(texts))
    axis.set_minor_locator(NullLocator())


def _spaced(places: Sequence[float], apart: float) -> list[int]:
    """Which places on an axis get a number, so that all are `apart`. The earlier in the list go first."""
    kept: list[int] = []
    for k, place in enumerate(places):
        if all(abs(place - places[j]) >= apart for j in kept):
            kept.append(k)
    return kept


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderpad=0, fontsize=9)


def _draw_bands(axes: Axes, bands: Sequence[Band], lefts: Sequence[float], rights: Sequence[float]) -> None:
    """Each as a level with its interval behind it. A band without a ratio is the reference."""
    ratios = np.array([1 if band.rate_ratio is None else band.rate_ratio for band in bands])
    ends = np.array([band.rate_ratio_interval or (1, 1) for band in bands])
    bottom, top = ratio_limits(ratios.tolist(), ends.ravel().tolist())
    axes.set(yscale="log", ylim=(bottom, top), ylabel="Rate ratio")
    ticks = ratio_ticks(bottom, top, 6)
    _set_ticks(axes.yaxis, ticks, list(map(tick_text, ticks)))
    sides, (lows, highs) = np.column_stack([lefts, rights]).ravel(), np.repeat(ends.clip(bottom, top), 2, axis=0).T
    axes.fill_between(sides, lows, highs, color=BLUE, alpha=0.2, lw=0)
    axes.axhline(1, color=GREY, lw=0.8)
    axes.hlines(np.maximum(ratios, bottom), lefts, rights, color=BLUE, lw=2.2, clip_on=False)


def draw_lags(axes: Axes, curve: LagCurve) -> None:
    """The rate ratio over time since the event, on a root scale, which gives the early stretches room."""
    stretches, lasting = curve.stretches, curve.lasting
    edges = sorted({edge for band in stretches for edge in (band.low, band.high) if edge is not None})
    end = (math.sqrt(edges[-1]) or 1) * (_OPEN_END if lasting else 1)
    lefts = [math.sqrt(band.low or 0) for band in stretches]
    _draw_bands(axes, stretches, lefts, [end if band.high is None else math.sqrt(band.high) for band in stretches])
    far, near = curve.window or (None, 0)
    if far is not None or near:
        right = end if far is None else math.sqrt(-far)
        axes.axvspan(math.sqrt(-near), right, color=GREY, alpha=0.12, lw=0, zorder=0, label="The model's window")
    if lasting and lasting.rate_ratio and len(stretches) > 1:
        interval = span(lasting.rate_ratio_interval, _brief)
        label = f"Lasting level: {_brief(lasting.rate_ratio)}{interval and f' ({interval})'}"
        axes.axhline(lasting.rate_ratio, color=ORANGE, ls="--", lw=1.2, label=label)
    edges = [*(-edge for edge in (far, near) if edge), edges[0], *reversed(edges)]
    apart = max(len(tick_text(edge)) + 0.5 for edge in edges) * _WIDTH_OF_A_DIGIT * end
    edges = [edges[k] for k in _spaced(np.sqrt(edges).tolist(), apart)]
    texts = list(map(tick_text, edges))
    _set_ticks(axes.xaxis, np.sqrt(edges).tolist() + [end] * bool(lasting), texts + ["longer"] * bool(lasting))
    axes.set(xlim=(0, end), xlabel=f"{curve.unit.capitalize()}s since the latest event")
    _legend(axes)


def _counts_text(band: Band) -> str:
    low = band.low or 0
    if band.high is None:
        return f"{tick_text(low)}+"
    return tick_text(low) if band.high == low + 1 else f"{tick_text(low)}\N{EN DASH}{tick_text(band.high - 1)}"


def draw_values(axes: Axes, curve: ValueCurve) -> None:
    """The rate ratio over a number's values. All bands are drawn equally wide, so that a long tail squeezes none."""
    bands, n_bands = curve.bands, len(curve.bands)
    _draw_bands(axes, bands, range(n_bands), range(1, n_bands + 1))
    marked = [k for k in range(1, n_bands) if bands[k].low in curve.thresholds]
    for k in marked:
        label = f"The model's threshold{'s' * (len(marked) > 1)}" if k == marked[0] else None
        axes.axvline(k, color=ORANGE, ls="--", lw=1.2, label=label)
    reference = next(k for k, band in enumerate(bands) if band.rate_ratio is None)
    axes.plot(reference + 0.5, 1, "o", color=BLUE, mfc="white", label="Reference")
    if curve.is_count:
        _set_ticks(axes.xaxis, [k + 0.5 for k in range(n_bands)], list(map(_counts_text, bands)))
    else:
        texts = {k: tick_text(bands[k].low or 0) for k in (*marked, *range(1, n_bands))}
        places, apart = list(texts), (max(map(len, texts.values())) + 1) * _WIDTH_OF_A_DIGIT * n_bands
        places = [places[k] for k in _spaced(places, apart)]
        _set_ticks(axes.xaxis, places, [texts[k] for k in places])
    axes.set(xlim=(0, n_bands), xlabel=textwrap.shorten(curve.number, _LONGEST_LABEL, placeholder="…"))
    _legend(axes)
