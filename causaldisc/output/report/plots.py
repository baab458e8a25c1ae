"""The report's charts."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from causaldisc.output.figures import BLUE, GREY, ORANGE, svg_bytes
from causaldisc.output.wording import percent
from causaldisc.pipeline.report import Timing


def timing_svg(timing: Timing, unit: str) -> bytes:
    shares = timing.shares
    edges = -np.append(shares["from"].to_numpy(), 0.0) + 0.0

    def draw(figure: Figure) -> None:
        # Fixed margins, since working out a layout takes longer than the drawing.
        figure.set_layout_engine("none")
        axes = figure.add_axes((0.11, 0.2, 0.87, 0.67))
        for column, name, colour, style in (
            ("targets", "Targets", ORANGE, "-"),
            ("nonTargets", "Non-targets", BLUE, "--"),
        ):
            axes.stairs(shares[column].to_numpy(), edges, baseline=None, label=name, color=colour, ls=style, lw=2)
        if timing.window:
            far, near = timing.window
            start = edges[0] if far is None else -far
            axes.axvspan(start, -near, color=GREY, alpha=0.13, lw=0, label="Window that counts")
        highest = np.nanmax(shares.select("targets", "nonTargets").to_numpy(), initial=0)
        axes.set(xlim=(edges[0], 0), ylim=(0, 1.1 * highest or 1), xlabel=f"{unit.capitalize()}s before the index time")
        axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 3, 5, 10], integer=bool(edges[0] >= 4)))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda share, _: percent(share))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderpad=0, fontsize=9)

    return svg_bytes(draw, (5.6, 2.4))


def fit_svg(roc: pl.DataFrame, calibration: pl.DataFrame) -> bytes:
    """The ROC curve, and observed against predicted shares."""

    def draw(figure: Figure) -> None:
        left, right = figure.subplots(1, 2)
        left.plot(roc["falsePositiveRate"], roc["truePositiveRate"], color=BLUE, lw=2, clip_on=False)
        left.set(title="ROC curve", xlabel="Non-targets flagged", ylabel="Targets found")
        points = calibration.select("predicted", "observed").to_numpy().astype(float)
        right.plot(*points.T, "o", color=BLUE, clip_on=False)
        right.set(title="Calibration", xlabel="Predicted share of targets", ylabel="Observed share of targets")
        for axes, end in ((left, 1), (right, min(1, 1.15 * points.max(initial=0)) or 1)):
            axes.plot([0, end], [0, end], color=GREY, ls=":", lw=1)
            axes.set(xlim=(0, end), ylim=(0, end))
            axes.xaxis.set_major_formatter(lambda share, _: percent(share))
            axes.yaxis.set_major_formatter(lambda share, _: percent(share))

    return svg_bytes(draw, (8.4, 3.6))
