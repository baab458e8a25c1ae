"""The models of many targets as tables."""

from collections.abc import Mapping

import polars as pl

from causaldisc.model.findings import findings
from causaldisc.model.saved import Model
from causaldisc.output.variables import variables_table
from causaldisc.output.wording import number

_SCHEMA = {
    "target": pl.String,
    "label": pl.String,
    **dict.fromkeys(("targets", "causes", "markerGroups", "signs"), pl.Int64),
    "leadingCause": pl.String,
    "rateRatio": pl.Float64,
}


def targets_table(models: Mapping[str, Model]) -> pl.DataFrame:
    """The rows of targets.csv: the state, and then the columns of its variables.csv."""
    return pl.concat(
        variables_table(model).select(pl.lit(state, pl.String).alias("target"), pl.all())
        for state, model in models.items()
    )


def overview_table(models: Mapping[str, Model], labels: Mapping[str, str]) -> pl.DataFrame:
    """A row for each target: those with causes first, then those with other findings."""
    rows = []
    for state, model in models.items():
        roles = [finding.role for finding in findings(model)]
        lead = next((finding.lead for finding in findings(model) if finding.role == "cause"), None)
        counts = (roles.count(role) for role in ("cause", "marker", "sign"))
        rows.append((state, labels[state], model.scope.targets, *counts, lead and lead.label, lead and lead.rate_ratio))
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    return table.sort(pl.col("causes") == 0, pl.col("markerGroups") + pl.col("causes") + pl.col("signs") == 0, "target")


def narrow_overview(overview: pl.DataFrame) -> pl.DataFrame:
    """An `overview_table` for a terminal, without the kinds of finding that no target has."""
    rows = overview.select("leadingCause", "rateRatio").rows()
    leads = [f"{label} ({number(ratio)})" if ratio else label for label, ratio in rows]
    kinds = {"markers": overview["markerGroups"], "signs": overview["signs"]}
    shown = {name: counts for name, counts in kinds.items() if counts.sum()}
    table = overview.select(pl.col("label").alias("target"), "targets", "causes", **shown)
    return table.with_columns(pl.Series("leading cause (rate ratio)", leads, pl.String))
