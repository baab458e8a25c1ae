"""A model's variables as a table."""

from typing import Any

import polars as pl

from causaldisc.model.findings import findings
from causaldisc.model.saved import Model, Variable

_LISTS = ("tied", "related", "alternatives", "adjustedFor")
_COLUMNS = (
    *("finding", "id", "label", "role", "group", "rateRatio", "rateRatioLow", "rateRatioHigh"),
    *("exposedTargets", "exposedTime", "unexposedTargets", "unexposedTime"),
    *("risk", "riskLow", "riskHigh", "riskPeriod", "attributableTargets"),
    *("beta", "betaLow", "betaHigh", "support", "targets", "impact", "likelihoodGain", "stability", *_LISTS),
)
_SCHEMA = {
    **dict.fromkeys(_COLUMNS, pl.Float64),
    **dict.fromkeys(("id", "label", "role", *_LISTS), pl.String),
    **dict.fromkeys(("finding", "group", "exposedTargets", "unexposedTargets", "support", "targets"), pl.Int64),
}


def _row(variable: Variable, finding: int | None) -> list[object]:
    row: dict[str, Any] = variable.model_dump(mode="json") | {"finding": finding}
    for name in ("beta", "risk", "rateRatio"):
        row[f"{name}Low"], row[f"{name}High"] = row.get(f"{name}Interval", (None, None))
    for side in ("exposed", "unexposed"):
        row |= {f"{side}{key.capitalize()}": value for key, value in row.get(side, {}).items()}
    for name in _LISTS:
        row[name] = "; ".join(item if isinstance(item, str) else item["label"] for item in row.get(name, ())) or None
    return [row.get(name) for name in _COLUMNS]


def variables_table(model: Model) -> pl.DataFrame:
    """The findings by their numbers, with a row for each marker; then the suspects and the background."""
    rows = [_row(variable, finding.number) for finding in findings(model) for variable in finding.variables]
    rows += [_row(variable, None) for variable in (*model.having("reported"), *model.having("default", "adjustment"))]
    return pl.DataFrame(rows, _SCHEMA, orient="row")
