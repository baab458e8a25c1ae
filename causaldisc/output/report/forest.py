"""A forest plot of all findings. It is a table, so that labels wrap, link and stay text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from causaldisc.model.findings import MOST_NAMED, Finding
from causaldisc.model.saved import Model, Variable
from causaldisc.output import findings as words
from causaldisc.output.ratio_plots import ratio_limits, ratio_ticks, tick_text
from causaldisc.output.report.markup import Html, join, note, numbered, section, tag

_HEADINGS = {
    "cause": "Causes",
    "marker": "Groups of markers",
    "sign": "Early signs",
    "protective": "With a lower rate",
    "reported": "Named suspects",
}
_MOST_TICKS = 7
_LEGEND = "Dots are adjusted rate ratios, and lines their 95% intervals, on a logarithmic scale."
_HOLLOW = " What has a hollow dot is not claimed to be a cause."


@dataclass(frozen=True)
class _Scale:
    low: float
    high: float

    def place(self, ratio: float) -> float:
        """From 0 to 1."""
        return math.log(min(max(ratio, self.low), self.high) / self.low) / math.log(self.high / self.low)

    def _at(self, ratio: float, kind: str, text: str | None = None) -> Html:
        return tag("i", text, class_=kind, style=f"left:{self.place(ratio):.1%}")

    def _cell(self, kind: str, *marks: Html | None) -> Html:
        return tag(kind, tag("div", *marks), class_="plot", aria_hidden="true")

    def axis(self) -> Html:
        ticks = ratio_ticks(self.low, self.high, _MOST_TICKS)
        return self._cell("th", *(self._at(tick, "tick", tick_text(tick)) for tick in ticks))

    def cell(self, variable: Variable | None) -> Html:
        """The grid, and on it a variable's ratio and interval. An arrow ends an interval that leaves the scale."""
        grid = join(self._at(x, "one" if x == 1 else "grid") for x in ratio_ticks(self.low, self.high, _MOST_TICKS))
        if not variable or variable.rate_ratio is None:
            return self._cell("td", grid)
        low, high = variable.rate_ratio_interval or (variable.rate_ratio,) * 2
        style = f"left:{self.place(low):.1%};right:{1 - self.place(high):.1%}"
        line = tag("i", class_="interval" + " from" * (low < self.low) + " to" * (high > self.high), style=style)
        return self._cell("td", grid, line, self._at(variable.rate_ratio, "dot"))


def _row(scale: _Scale, label: str, variable: Variable | None, kind: str) -> Html:
    value, interval = words.rate_ratio(variable) if variable else words.Figure()
    figure = tag("td", value, " " if interval else None, tag("span", interval) if interval else None, class_="figure")
    return tag("tr", tag("td", label), scale.cell(variable), figure, class_=kind)


def _rows(scale: _Scale, finding: Finding) -> list[Html]:
    def link(label: str) -> Html:
        return tag("a", numbered(finding.number, label), href=f"#finding-{finding.number}")

    if finding.role != "marker":
        return [_row(scale, link(finding.label), finding.lead, finding.role)]
    size = words.counted(len(finding.variables), "marker") + (finding.window and f",{finding.window}")
    heading = f"A group of {size}" + f"; the strongest {MOST_NAMED}" * (len(finding.variables) > MOST_NAMED)
    return [
        _row(scale, link(heading), None, "group"),
        *(_row(scale, v.label.removesuffix(finding.window), v, "marker") for v in finding.variables[:MOST_NAMED]),
    ]


def forest(model: Model, findings: Sequence[Finding]) -> Html | None:
    """None where nothing has a rate ratio, as in a model of format 1."""
    suspects = model.having("reported")
    shown = [*(variable for finding in findings for variable in finding.variables[:MOST_NAMED]), *suspects]
    if not (ratios := [variable.rate_ratio for variable in shown if variable.rate_ratio is not None]):
        return None
    scale = _Scale(*ratio_limits(ratios, [end for variable in shown for end in variable.rate_ratio_interval or ()]))
    by_role = {role: [row for f in findings if f.role == role for row in _rows(scale, f)] for role in _HEADINGS}
    by_role["reported"] = [_row(scale, suspect.label, suspect, "reported") for suspect in suspects]
    bodies = (
        tag(
            "tbody",
            tag("tr", tag("th", _HEADINGS[role]), scale.axis(), tag("th", "Rate ratio", class_="figure")),
            *rows,
        )
        for role, rows in by_role.items()
        if rows
    )
    return section(
        "forest",
        "All findings",
        tag("table", *bodies, class_="forest"),
        note(_LEGEND, _HOLLOW * any(v.role != "cause" for v in shown)),
    )
