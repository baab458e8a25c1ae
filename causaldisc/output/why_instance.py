"""One instance's history, as JSON, frames and plain text. All of it holds single records, so none goes to git."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from causaldisc.data.times import shown
from causaldisc.output.findings import counted, titled
from causaldisc.output.terminal import Paragraph
from causaldisc.output.wording import percent
from causaldisc.pipeline.why.instance import History, IndexTime, Stretch

_MOST_TARGETS = 10  # that are printed: the last ones
_TIME_DIGITS = 15  # all that a float has, without the noise of a division
_LEAD = 12  # columns, for a share or a role
_ROLE_WORDS = {"sign": "holds", "protective": "lowers it"}


def written(history: History, times: Sequence[int]) -> pl.Series:
    """Times as the data writes them."""
    series = shown(np.array(times, np.int64), history.time_unit)
    return series.round_sig_figs(_TIME_DIGITS) if series.dtype.is_float() else series


def _when(history: History, index: IndexTime) -> Any:
    return None if index.time is None else written(history, [index.time])[0]


def shares_table(history: History) -> pl.DataFrame:
    """A row for each index time and what holds at it."""
    rows = [(index.is_target, *share) for index in history.index_times for share in index.shares]
    schema = {"target": pl.Boolean, "finding": pl.Int64} | dict.fromkeys(("id", "label", "role"), pl.String)
    times = [index.time for index in history.index_times for _ in index.shares if index.time is not None]
    when = (
        written(history, times) if len(times) == len(rows) else pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    )
    return pl.DataFrame(rows, {**schema, "share": pl.Float64}, orient="row").insert_column(0, when.alias("time"))


def timeline_table(history: History) -> pl.DataFrame:
    """A row for each time at which the instance had an event that a finding is about."""
    lanes = (lane for lane in history.lanes if lane.finding)
    rows = sorted(
        (int(t), lane.finding, event) for lane in lanes for event, times in lane.events.items() for t in times
    )
    table = pl.DataFrame([row[1:] for row in rows], {"finding": pl.Int64, "event": pl.String}, orient="row")
    return table.insert_column(0, written(history, [row[0] for row in rows]).alias("time"))


def history_document(history: History) -> dict[str, Any]:
    def stretches(pairs: Sequence[Stretch]) -> list[list[Any]]:
        return [written(history, pair).to_list() for pair in pairs]

    def index_times(are_targets: bool) -> list[dict[str, Any]]:
        chosen = (index for index in history.index_times if index.is_target == are_targets)
        return [{"time": _when(history, each), "shares": [s._asdict() for s in each.shares]} for each in chosen]

    return {
        "instance": history.instance,
        "studied": history.is_studied,
        "atRisk": stretches(history.at_risk),
        "targets": index_times(True),
        "nonTargets": index_times(False),
        "timeline": timeline_table(history).to_dicts(),
        "exposures": [
            {"finding": lane.finding, "label": lane.label, "holds": stretches(lane.holds)}
            for lane in history.lanes
            if lane.holds
        ],
    }


def history_headline(history: History) -> str:
    n_targets = sum(index.is_target for index in history.index_times)
    if not history.is_studied:
        return f"Instance {history.instance} is left out of this study"
    return f"Instance {history.instance} has {counted(n_targets, 'target') if n_targets else 'no target'}"


def index_title(history: History, index: IndexTime) -> str:
    return ("Target" if index.is_target else "No target") + ("" if index.time is None else f", {_when(history, index)}")


def history_text(history: History) -> Iterator[Paragraph]:
    at_risk = written(history, [history.at_risk[0][0], history.at_risk[-1][1]]) if history.at_risk else None
    yield Paragraph(
        history_headline(history) + ("." if at_risk is None else f", at risk from {at_risk[0]} to {at_risk[1]}.")
    )
    if (n_earlier := len(history.index_times) - _MOST_TARGETS) > 0:
        yield Paragraph(f"The first {n_earlier:,} are not printed.")
    for index in history.index_times[-_MOST_TARGETS:]:
        yield from (Paragraph(), Paragraph(f"{index_title(history, index)}. The shares of its rate:"))
        for part in index.shares:
            size = _ROLE_WORDS[part.role] if part.share is None else percent(part.share)
            numbered = f"{part.finding}. " * bool(part.finding) + titled(part.label, part.role)
            yield Paragraph(numbered, f"{size}  ".rjust(_LEAD))
    if not history.index_times and (exposed := [lane for lane in history.lanes if lane.holds]):
        yield from (Paragraph(), Paragraph("For a part of that time, these held:"))
        yield from (Paragraph(lane.label, f"{lane.finding:>2}. ") for lane in exposed)
