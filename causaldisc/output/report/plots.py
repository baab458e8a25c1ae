"""The report's charts."""

import polars as pl
from matplotlib.figure import Figure

from causaldisc.output.figures import BLUE, GREY, svg_bytes
from causaldisc.output.ratio_plots import draw_lags, draw_values
from causaldisc.output.wording import percent
from causaldisc.pipeline.lags import LagCurve
from causaldisc.pipeline.values import ValueCurve


def curve_svg(curve: LagCurve | ValueCurve) -> bytes:
    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0.11, 0.2, 0.84, 0.68))
        if isinstance(curve, LagCurve):
            draw_lags(axes, curve)
        else:
            draw_values(axes, curve)

    return svg_bytes(draw, (5.6, 2.4), is_laid_out=False)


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
