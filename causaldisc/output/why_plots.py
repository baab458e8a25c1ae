"""The plots of `why`: for a state, and for one instance."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from causaldisc.config.units import MICROSECONDS
from causaldisc.output.figures import BLUE, GREY, ORANGE, svg_bytes
from causaldisc.output.findings import titled
from causaldisc.output.ratio_plots import draw_lags, draw_values, ratio_limits, ratio_ticks, tick_text
from causaldisc.output.why import headline
from causaldisc.output.why_instance import history_headline, index_title
from causaldisc.output.wording import number, percent
from causaldisc.pipeline.why.instance import History, IndexTime, Lane
from causaldisc.pipeline.why.state import STANDING, Answer

_WIDTH, _LINE = 8.0, 85  # inches, and the characters of a title that fit in them
_LABEL = 42  # characters, in a line of a lane's label
_MOST_LANES, _MOST_TARGETS = 14, 4  # that are drawn: the first findings, and the last targets
_MOST_MARKS = 500  # events in a lane. More could not be told apart


def _title(figure: Figure, text: str) -> None:
    figure.suptitle(textwrap.fill(text, _LINE), x=0.01, ha="left", fontweight="bold")


def _draw_ratios(axes: Axes, answer: Answer) -> None:
    rows = {
        "Crude": (answer.crude_rate_ratio, GREY, "o"),
        "Adjusted": (answer.rate_ratio, BLUE, "o"),
        "Would be found": (answer.detectable_rate_ratio, ORANGE, "D"),
    }
    shown = {name: (ratio, colour, marker) for name, (ratio, colour, marker) in rows.items() if ratio is not None}
    interval = answer.rate_ratio_interval or (1, 1)
    low, high = ratio_limits([ratio for ratio, *_ in shown.values()], interval)
    for place, (name, (ratio, colour, marker)) in enumerate(shown.items()):
        axes.plot(max(ratio, low), place, color=colour, marker=marker, clip_on=False)
        if name == "Adjusted":
            axes.hlines(place, *np.clip(interval, low, high), color=colour, lw=2)
    axes.axvline(1, color=GREY, lw=0.8)
    axes.set(xscale="log", xlim=(low, high), ylim=(len(shown) - 0.5, -0.5), xlabel="Rate ratio")
    axes.set_xticks(ticks := ratio_ticks(low, high, 8), list(map(tick_text, ticks)))
    axes.set_xticks([], minor=True)
    axes.set_yticks(range(len(shown)), [f"{name}, {number(ratio)}" for name, (ratio, *_) in shown.items()])
    axes.set_title(textwrap.fill(answer.label or "", _LINE - 10), loc="left", fontsize=10)


def answer_svg(answer: Answer) -> bytes:
    """The crude, adjusted and detectable ratios; and the adjusted one over the time since an event, or a number."""
    heights = [1.0] + [2.2] * bool(answer.by_lag or answer.by_value)

    def draw(figure: Figure) -> None:
        _title(figure, headline(answer))
        if not answer.label:
            figure.text(0.01, 0.3, textwrap.fill(answer.reason or "", _LINE + 15))
            return
        panels = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        _draw_ratios(panels[0], answer)
        is_in_model = answer.verdict in STANDING  # only then has the model a window or a threshold to mark
        if answer.by_lag:
            draw_lags(panels[1], answer.by_lag if is_in_model else replace(answer.by_lag, window=None))
        elif answer.by_value:
            draw_values(panels[1], answer.by_value if is_in_model else replace(answer.by_value, thresholds=()))

    return svg_bytes(draw, (_WIDTH, 0.5 + 1.6 * sum(heights) if answer.label else 1))


def _short(label: str, finding: int | None) -> str:
    return textwrap.fill(f"{finding}. " * bool(finding) + label, _LABEL, max_lines=2, placeholder=" …")


def _draw_timeline(axes: Axes, history: History, lanes: Sequence[Lane]) -> None:
    def placed(times: ArrayLike) -> np.ndarray:
        """On matplotlib's axis of dates, which counts days since 1970, or in the data's own unit."""
        return np.asarray(times, np.float64) / MICROSECONDS[history.time_unit or "DAY"]

    for k, stretch in enumerate(history.at_risk):
        axes.axvspan(*placed(stretch), color=GREY, alpha=0.1, lw=0, label=None if k else "At risk")
    for place, lane in enumerate(lanes):
        bars = [(first, last - first) for first, last in placed(lane.holds)]
        if bars:
            axes.broken_barh(bars, (place - 0.25, 0.5), color=BLUE, alpha=0.3, lw=0.8, label="It holds")
        times = np.unique(np.concatenate([np.empty(0, np.int64), *lane.events.values()]))
        times, colour = placed(times[:: 1 + len(times) // _MOST_MARKS]), BLUE if lane.finding else GREY
        axes.plot(
            times, np.full(len(times), place), "|", color=colour, ms=11, mew=1.6, label="Event" * bool(lane.finding)
        )
    indexed = [(index.time, index.is_target) for index in history.index_times if index.time is not None]
    is_event = not history.at_risk or any(history.at_risk[0][0] < time for time, _ in indexed)
    for time, is_target in indexed[-_MOST_MARKS:]:
        axes.axvline(
            float(placed(time)), color=ORANGE, lw=1.4, label="Target" if is_target and is_event else "Index time"
        )
    axes.set_yticks(range(len(lanes)), [_short(lane.label, lane.finding) for lane in lanes], fontsize=9)
    axes.set_ylim(len(lanes) - 0.4, -0.6)
    if history.time_unit:
        axes.set_xlabel(f"{history.time_unit.capitalize()}s")
    else:
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    legend = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    axes.legend(legend.values(), legend, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9)


def _draw_shares(axes: Axes, history: History, index: IndexTime) -> None:
    parts = [part for part in index.shares if part.share is not None][:_MOST_LANES]
    colours = [BLUE if part.role == "cause" else GREY for part in parts]
    bars = axes.barh(range(len(parts)), [part.share or 0 for part in parts], 0.6, color=colours)
    axes.bar_label(bars, [percent(part.share or 0) for part in parts], padding=3, fontsize=9)
    axes.set_yticks(range(len(parts)), [_short(titled(p.label, p.role), p.finding) for p in parts], fontsize=9)
    axes.set(xlim=(0, 1.15), xticks=[], ylim=(len(parts) - 0.5, -0.5))
    axes.spines["bottom"].set_visible(False)
    axes.set_title(f"{index_title(history, index)}: the shares of its rate", loc="left", fontsize=10)


def history_svg(history: History) -> bytes:
    """The timeline, and under it the shares in the last targets."""
    involved = {part.finding for index in history.index_times for part in index.shares}
    kept = sorted(history.lanes, key=lambda lane: bool(lane.finding) and lane.finding not in involved)[:_MOST_LANES]
    lanes, indexed = (
        [lane for lane in history.lanes if any(lane is k for k in kept)],
        history.index_times[-_MOST_TARGETS:],
    )
    sizes = [len(lanes)] * bool(lanes) + [
        min(sum(p.share is not None for p in each.shares), _MOST_LANES) for each in indexed
    ]

    def draw(figure: Figure) -> None:
        _title(figure, history_headline(history))
        panels = list(figure.subplots(len(sizes), height_ratios=sizes, squeeze=False)[:, 0]) if sizes else []
        if lanes:
            _draw_timeline(panels.pop(0), history, lanes)
        for axes, index in zip(panels, indexed, strict=True):
            _draw_shares(axes, history, index)

    return svg_bytes(draw, (_WIDTH + 1, 0.7 + sum(0.45 + 0.4 * size for size in sizes)))
