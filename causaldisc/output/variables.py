"""A model's variables as tables."""

import polars as pl

from causaldisc.model.saved import Model, Variable

_TEXTS = ("id", "label", "role")
_FIGURES = (
    *("beta", "betaLow", "betaHigh", "support", "targets", "impact", "likelihoodGain", "stability"),
    *("risk", "riskLow", "riskHigh", "riskPeriod", "attributableTargets", "rateRatio", "rateRatioLow", "rateRatioHigh"),
)
_LISTS = ("related", "alternatives", "adjustedFor")


def _row(variable: Variable) -> dict[str, object]:
    row = variable.model_dump(mode="json")
    for name in ("beta", "risk", "rateRatio"):
        row[f"{name}Low"], row[f"{name}High"] = row.get(f"{name}Interval", (None, None))
    for name in _LISTS:
        row[name] = "; ".join(item if isinstance(item, str) else item["label"] for item in row.get(name, ())) or None
    return row


def variables_table(model: Model) -> pl.DataFrame:
    """By falling impact."""
    types = {name: pl.Int64 if name in ("support", "targets") else pl.Float64 for name in _FIGURES}
    schema = {**dict.fromkeys(_TEXTS, pl.String), **types, **dict.fromkeys(_LISTS, pl.String)}
    rows = [[row.get(name) for name in schema] for row in map(_row, model.final_variable_set)]
    return pl.DataFrame(rows, schema, orient="row").sort(["impact", "id"], descending=[True, False], nulls_last=True)
