"""Causes by targets, as tables whose cells are shaded by the rate ratio."""

import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from causaldisc.model.saved import Model, Variable
from causaldisc.output import findings as words
from causaldisc.output.report.markup import Html, join, note, tag
from causaldisc.output.wording import number
from causaldisc.variables.labels import without_windows

_MOST_COLUMNS = 18  # targets side by side; so many fit the page's width
_SHADES = (2, 4, 10, 30)  # the rate ratios from which a cell is a shade darker
_LARGEST = 999  # a larger ratio does not fit its cell
_HEAD, _TAIL = 30, 14  # the characters that a long label keeps above its column; its end is the code
Column = dict[str, list[Variable]]  # a target's causes, by their label without its windows


def _column(model: Model) -> Column:
    column: Column = {}
    for cause in sorted(model.having("cause"), key=lambda cause: -(cause.rate_ratio or 0)):
        column.setdefault(without_windows(cause.label), []).append(cause)
    return column


def _panels(columns: Mapping[str, Column]) -> Iterator[list[str]]:
    """The targets, a panel at a time. Each is followed by the one that shares most causes with its panel so far."""
    left = {state: set(column) for state, column in columns.items()}
    n_panels = -(-len(left) // _MOST_COLUMNS)
    for panels_left in range(n_panels, 0, -1):
        panel, shown = list[str](), set[str]()
        for _ in range(-(-len(left) // panels_left)):
            panel.append(max(left, key=lambda state: (len(left[state] & shown), len(left[state]))))
            shown |= left.pop(panel[-1])
        yield panel


def _cell(causes: Sequence[Variable], target: str) -> Html:
    if not causes:
        return tag("td")
    ratio = causes[0].rate_ratio
    figures = ((cause.label, words.rate_ratio(cause)) for cause in causes)
    lines = [f"{label}: {value}{detail and f' ({detail})'}".removesuffix(": ") for label, (value, detail) in figures]
    text = "•" if ratio is None else "1k+" if ratio > _LARGEST else number(round(ratio, ratio < 10) * 1.0)
    return tag("td", text, class_=f"shade{bisect.bisect(_SHADES, ratio or 0)}", title="\n".join([target, *lines]))


def _shortened(label: str) -> str:
    return label if len(label) <= _HEAD + _TAIL else f"{label[:_HEAD]}…{label[-_TAIL:]}"


def _legend() -> Html:
    names = [f"below {_SHADES[0]}", *(f"from {least}" for least in _SHADES)]
    keys = (tag("span", name, class_=f"key shade{k}") for k, name in enumerate(names))
    return note("Rate ratio: ", *keys, " Point at a cell for its window and interval.")


def heat_map(models: Mapping[str, Model], labels: Mapping[str, str], anchors: Mapping[str, str]) -> Html | None:
    """Of the targets that have a cause. A panel has rows only for the causes of its own targets."""
    columns = {state: column for state, model in models.items() if (column := _column(model))}
    n_targets = Counter(cause for column in columns.values() for cause in column)
    tables = []
    for panel in _panels(columns):
        links = (tag("a", _shortened(labels[state]), href=f"#{anchors[state]}", title=labels[state]) for state in panel)
        header = tag("tr", tag("th", "Cause"), tag("th", tag("span", "Models with it")), *(tag("th", a) for a in links))
        rows = (
            tag(
                "tr",
                tag("th", cause, scope="row"),
                tag("td", f"{n_targets[cause]:,}", class_="reach"),
                *(_cell(columns[state].get(cause, ()), labels[state]) for state in panel),
            )
            for cause in dict.fromkeys(cause for state in panel for cause in columns[state])
        )
        table = tag("table", tag("thead", header), tag("tbody", *rows), class_="heat")
        tables.append(tag("div", table, class_="panel"))
    parts = (
        note(f"The map is in {len(tables):,} parts. Targets that share causes stand together.") if tables[1:] else ""
    )
    return join([_legend(), parts, *tables]) if tables else None
