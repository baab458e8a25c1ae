"""What-if predictions as a plot."""

import re
import textwrap
from itertools import product
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causaldisc.output.figures import BLUE, svg_bytes
from causaldisc.pipeline.explore.features import PREDICTION
from causaldisc.pipeline.explore.grid import WhatIf

_MOST_LEVELS = (40, 8, 5, 5)  # categories along x; lines; columns and rows of panels


def _words(value: Any, width: int = 60) -> str:
    text = "missing" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return textwrap.fill(re.sub(r"[\x00-\x1f]", " ", text), width, max_lines=3, placeholder=" …")


def _levels(values: pl.Series, most: int) -> list[Any]:
    """Its values, thinned evenly to as many as can be told apart."""
    levels = values.unique(maintain_order=True)
    return levels.gather(np.unique(np.linspace(0, len(levels) - 1, most).round().astype(int))).to_list()


def _panel(axes: Axes, table: pl.DataFrame, xs: list[Any] | None, lines: list[Any]) -> None:
    """`xs` lists the categories along x, or is None for a number."""
    colours = mpl.colormaps["viridis"](np.linspace(0.85, 0, len(lines))) if len(lines) > 1 else [BLUE]
    for k, (line, colour) in enumerate(zip(lines, colours, strict=True)):
        own = table.filter(table["1"].eq_missing(line))
        if xs is None:
            axes.plot(*own.sort("0").select("0", PREDICTION), "o-", color=colour, markersize=4)
        else:
            heights, width = dict(own.select("0", PREDICTION).iter_rows()), 0.8 / len(lines)
            places = np.arange(len(xs)) - 0.4 + (k + 0.5) * width
            axes.bar(places, [heights.get(x, np.nan) for x in xs], width, color=colour)
    if xs is not None:
        axes.set_xticks(range(len(xs)), [_words(x, 14) for x in xs], rotation=90 * (len(xs) > 7))
    elif table["0"].dtype.is_integer():
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.25)


def explore_svg(found: WhatIf, count: int) -> bytes:
    """The `count` most important varied features as x, colour, columns and rows; the median over any others."""
    data = found.predictions
    is_scale = {name: data[name].dtype.is_numeric() and not data[name].has_nulls() for name in found.varied}
    names = sorted(found.varied[:count], key=lambda name: not is_scale[name])
    keys = [data[names[k]].alias(str(k)) if k < len(names) else pl.lit(0).alias(str(k)) for k in range(4)]
    table = data.select(PREDICTION).with_columns(keys)
    table = table.group_by(*"0123", maintain_order=True).agg(pl.col(PREDICTION).median())
    xs, lines, columns, rows = (_levels(table[str(k)], most) for k, most in enumerate(_MOST_LEVELS))

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(rows), len(columns), sharex=True, sharey=True, squeeze=False)
        for axes, (row, column) in zip(panels.flat, product(rows, columns), strict=True):
            own = table.filter(table["3"].eq_missing(row) & table["2"].eq_missing(column))
            _panel(axes, own, None if is_scale[names[0]] else xs, lines)
            titles = (_words(f"{name}: {_words(v)}", 30) for name, v in zip(names[2:], (column, row), strict=False))
            axes.set_title("\n".join(titles), fontsize=8)
        first = panels[0, 0]
        first.set_ylim(0, min(1.02, 1.08 * table[PREDICTION].to_numpy().max()) or 1)
        figure.supxlabel(_words(names[0], 90), fontsize=10)
        figure.supylabel(
            "Prediction" + " (median over the other varied features)" * (len(found.varied) > count), size=9
        )
        if len(names) > 1:
            handles, labels = first.containers or first.lines, [_words(line, 24) for line in lines]
            figure.legend(handles, labels, title=_words(names[1], 26), loc="outside right upper", frameon=False)

    return svg_bytes(draw, (5.6 + 2 * len(columns), 2 + 2 * len(rows)))
