"""The forest, tree, waterfall and dependence plots of a subgroup analysis."""

import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from causaldisc.output.figures import BLUE, GREY, ORANGE, svg_bytes
from causaldisc.subgrouping.pipeline import SubgroupsResult
from causaldisc.subgrouping.rules import Branch

Drawing = tuple[Callable[[Figure], None], tuple[float, float]]
Row = Mapping[str, Any]
_COLOURS = (BLUE, ORANGE, "#2f8a5b", "#8e4fa8", "#b8313f", "#1a8fa3", "#8a6d1f", "#c2569b")
_MOST_BARS = 400


def plot_files(result: SubgroupsResult) -> dict[str, bytes]:
    return {f"{plot.__name__}.svg": svg_bytes(*plot(result)) for plot in (forest, tree, waterfall, dependence)}


def effect_text(row: Row) -> str:
    """An estimate with its interval; a log hazard ratio is shown as the ratio."""
    est, low, high = _shown(row)
    if est is None:
        return "hidden" if row.get("N", 0) is None else "not estimable"
    if low is None or high is None or not 0 < high - low < np.inf:
        return f"{est:.3g} (no interval)"
    places = max(0, 1 - int(np.floor(np.log10(min(high - low, low * 10) if "HR" in row and low else high - low))))
    return f"{est:.{places}f} ({low:.{places}f} to {high:.{places}f})"


def effect_name(row: Row) -> str:
    return str(row["estimand"]).removeprefix("log " if "HR" in row else "")


def _shown(row: Row) -> list[Any]:
    return [row[key] for key in (("HR", "HR_LCL", "HR_UCL") if "HR" in row else ("est", "LCL", "UCL"))]


def _colour(subgroup: int) -> str:
    return _COLOURS[(subgroup - 1) % len(_COLOURS)] if subgroup else GREY


def _wrapped(text: str, width: int, lines: int = 3) -> str:
    # Control characters are not allowed in SVG.
    printable = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.fill(printable, width, max_lines=lines, placeholder=" …")


def forest(result: SubgroupsResult) -> Drawing:
    rows = result.subgroups.to_dicts()

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        ratio = "HR" in rows[0]
        axes.axvline(int(ratio), color=GREY, linewidth=0.8, linestyle="--")
        for place, row in enumerate(rows):
            est, low, high = (np.nan if value is None else value for value in _shown(row))
            colour = _colour(row["subgroup"])
            axes.plot([low, high], [place, place], color=colour, linewidth=2)
            axes.plot(est, place, "s" if row["subgroup"] else "D", color=colour, markersize=7)
            figures = f"{effect_text(row)}\n{100 * (1 - row['alpha']):g}% interval from {row['NEstimation']:,} rows"
            axes.text(1.03, place, figures, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
        if ratio:
            axes.set_xscale("log")
            low, high = np.log(axes.get_xlim())
            ticks = sorted({1.0, *(float(f"{tick:.2g}") for tick in np.exp(np.linspace(0.9 * low, 0.9 * high, 5)))})
            ticks = [tick for tick in ticks if tick == 1 or abs(np.log(tick)) > (high - low) / 8]
            axes.xaxis.set(major_locator=FixedLocator(ticks), major_formatter="{x:g}", minor_locator=NullLocator())
        names = [f"{_wrapped(row['rule'], 38)}\nN = {row['N']:,}" for row in rows]
        axes.set_yticks(range(len(rows)), names)
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_wrapped(effect_name(rows[0]), 70))
        axes.spines["left"].set_visible(False)
        axes.tick_params(left=False)

    return draw, (9, 0.9 + 0.7 * len(rows))


def tree(result: SubgroupsResult) -> Drawing:
    rows = {row["subgroup"]: row for row in result.subgroups.to_dicts()}
    # The way down to each subgroup, as the condition at each step.
    ways = {number: _conditions(result, branch) for number, branch in result.rules.numbered().items()}
    if not result.rules.complete:
        ways = {number: (row["rule"],) for number, row in rows.items() if number}
    depth = max(map(len, ways.values()))

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.set(xlim=(-0.5, len(ways) - 0.5), ylim=(depth + 0.4, -0.4))
        axes.set_axis_off()
        axes.set_title(_wrapped(effect_name(rows[0]), 55), fontsize=10)

        def node(below: list[int], level: int) -> float:
            """Draw the node that holds these subgroups, and all under it. Returns how far across it stands."""
            leaf = len(ways[below[0]]) == level
            steps = [] if leaf else list(dict.fromkeys(ways[number][level] for number in below))
            places = [node([number for number in below if ways[number][level] == step], level + 1) for step in steps]
            across = float(list(ways).index(below[0]) if leaf else np.mean(places))
            for step, place in zip(steps, places, strict=True):
                axes.plot([across, place, place], [level, level, level + 1], color=GREY, linewidth=1)
                box = {"facecolor": "white", "edgecolor": "none", "pad": 2}
                axes.text(place, level + 0.45, _wrapped(step, 24), ha="center", va="center", fontsize=9, bbox=box)
            subgroup = below[0] if leaf else 0
            lines = [f"N = {sum(rows[number]['N'] for number in below):,}"]
            if leaf or not level:
                lines = [f"Subgroup {subgroup}" if subgroup else "Everyone", *lines, effect_text(rows[subgroup])]
            frame = {
                "boxstyle": "round,pad=0.5",
                "facecolor": "white",
                "edgecolor": _colour(subgroup),
                "linewidth": 1.5,
            }
            axes.text(across, level, "\n".join(lines), ha="center", va="center", fontsize=9, bbox=frame)
            return across

        node(list(ways), 0)

    return draw, (max(5, 2.1 * len(ways)), 1.5 + 1.5 * depth)


def _conditions(result: SubgroupsResult, branch: Branch) -> tuple[str, ...]:
    return tuple(result.rules.describe((step,)) for step in branch)


def waterfall(result: SubgroupsResult) -> Drawing:
    ranked = result.patients.sort("PLE", "row", descending=[True, False])
    # Evenly spaced patients stand for the rest, which keeps the file small.
    shown = ranked[np.linspace(0, ranked.height - 1, min(ranked.height, _MOST_BARS)).round().astype(int)]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        edges = np.linspace(0, 100, shown.height + 1)
        for number in shown["subgroup"].unique().sort():
            heights = np.repeat(np.where(shown["subgroup"] == number, shown["PLE"], 0), 2)
            label = _wrapped(result.subgroups["rule"][number], 45)
            axes.fill_between(np.repeat(edges, 2)[1:-1], heights, color=_colour(number), linewidth=0, label=f" {label}")
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xlim=(0, 100), xlabel="Patients by estimated effect (%)", ylabel="PLE")
        axes.set_title(_wrapped(f"Patient-level estimates of {result.ple_estimand}", 85), fontsize=10)
        figure.legend(loc="outside right center", frameon=False, fontsize=8)

    return draw, (9, 4)


def dependence(result: SubgroupsResult) -> Drawing:
    panels = result.dependence

    def draw(figure: Figure) -> None:
        if not panels:
            figure.text(0.5, 0.5, "The patient-level estimates depend on no covariate.", ha="center", va="center")
            return
        figure.suptitle(_wrapped(f"Mean PLE with covariates set (descriptive): {result.ple_estimand}", 95), size=10)
        span = np.concatenate([each.ple.ravel() for each in panels])
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            axes.set_xlabel(_wrapped(panel.names[0], 35))
            axes.locator_params(nbins=4)
            if len(panel.names) == 1:
                axes.plot(panel.grids[0], panel.ple, "o-", color=BLUE, markersize=4)
                # One scale for all panels, so that a flat curve looks flat.
                axes.update_datalim([(panel.grids[0][0], span.min()), (panel.grids[0][0], span.max())])
                axes.set_ylabel("PLE")
            else:
                mesh = axes.pcolormesh(*panel.grids, panel.ple.T, shading="nearest", cmap="viridis")
                axes.set_ylabel(_wrapped(panel.names[1], 35))
                figure.colorbar(mesh, label="PLE", ticks=MaxNLocator(4))

    return draw, (max(7, 3.4 * len(panels)), 3.4)
