"""The report's section on what is not in the model."""

import polars as pl

from causaldisc.model.saved import Model
from causaldisc.output.candidates import CANDIDATES, TITLE, nearest, what_would_be_found
from causaldisc.output.report.markup import Html, note, section, table, tag
from causaldisc.output.wording import HIDDEN, count, number

_SHOWN = 5
_LEGEND = (
    "Among many candidates, some always come near by chance. These rate ratios are rough, and flattered by being the "
    f"highest. {CANDIDATES} lists more, and “causaldisc why” answers for any one."
)
_ABSENT = f"This model's {CANDIDATES} is not at hand. Build again to see what came nearest."


def candidates_section(model: Model, candidates: pl.DataFrame | None, least: int) -> Html | None:
    """candidates: None where those of the model's build are gone. least: minCellCount."""
    power = "" if model.having("cause") else what_would_be_found(model)
    rows = [
        (
            miss.label,
            miss.reason,
            number(miss.rate_ratio),
            HIDDEN if miss.targets is None else count(miss.targets, least),
        )
        for miss in (() if candidates is None else nearest(candidates, model, _SHOWN))
    ]
    if not (rows or power):
        return None
    listing = [table(("Candidate", "Why not", "Rate ratio", "Targets with it"), rows, texts=2), note(_LEGEND)]
    absent = [note(_ABSENT)] if candidates is None else []
    return section("candidates", TITLE, tag("p", power) if power else None, *(listing if rows else absent))
