"""The tables of `graph` and `subgroups`, as they may be shown under minCellCount."""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from causaldisc.model.masking import is_small
from causaldisc.output.wording import masked_text

if TYPE_CHECKING:
    from causaldisc.subgrouping.pipeline import SubgroupsResult

_FEW_VALUES = 5  # of a column: with more, an edge's two figures cannot give the cells of its cross table
_COUNTS = ("N", "NEstimation", "events")
_NAMING = ("subgroup", "rule", "estimand", "alpha")


def _blanked(frame: pl.DataFrame, is_hidden: list[bool], names: list[str]) -> pl.DataFrame:
    is_shown = ~pl.Series(is_hidden, dtype=pl.Boolean)
    return frame.with_columns(pl.when(is_shown).then(pl.col(name)).alias(name) for name in names if name in frame)


def masked_table_edges(edges: pl.DataFrame, table: pl.DataFrame, least: int) -> pl.DataFrame:
    """Without the figures of an edge whose two columns have a small cell in their cross table."""

    def has_small_cell(*pair: str) -> bool:
        is_few = all(table[name].n_unique() <= _FEW_VALUES for name in pair)
        return is_few and is_small(least, *table.select(pl.struct(pair)).to_series().unique_counts())

    is_hidden = [has_small_cell(*pair) for pair in edges.select("cause", "effect").rows()]
    return _blanked(edges, is_hidden, ["strength", "pval"])


def masked_event_edges(edges: pl.DataFrame, least: int) -> pl.DataFrame:
    """Without the figures of an edge that accounts for few events."""
    figures = [name for name, dtype in edges.schema.items() if dtype == pl.Float64]
    return _blanked(edges, [is_small(least, events) for events in edges["attributableEvents"]], figures)


def masked_subgroups(result: "SubgroupsResult", least: int) -> "SubgroupsResult":
    """Without the figures of a group that has a small count, or the counts of the others, which add up to the rest."""
    frame, is_hidden = result.subgroups, [is_small(least, n) for n in result.smallest_counts]
    if not any(is_hidden):
        return result
    frame = _blanked(frame, is_hidden, [name for name in frame.columns if name not in _NAMING])
    frame = _blanked(frame, (frame["subgroup"] > 0).to_list(), list(_COUNTS))
    numbers = ", ".join(map(str, frame["subgroup"].filter(pl.Series(is_hidden))))
    hidden = f"minCellCount hides the figures of subgroup {numbers}, and the drawings: an arm has few rows or events."
    warnings = [masked_text(warning, least) for warning in result.warnings]
    return replace(result, subgroups=frame, heterogeneity_pval=None, warnings=[*warnings, hidden])
