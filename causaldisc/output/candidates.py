"""What is not in a model, in words, for the terminal and the report alike."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from causaldisc.model.findings import findings
from causaldisc.model.saved import Model
from causaldisc.output.folder import MODEL, digest, facts_of, stale_files
from causaldisc.output.wording import number, percent
from causaldisc.pipeline.candidates import SCHEMA
from causaldisc.stats.power import detectable_ratio

CANDIDATES = "candidates.csv"
TITLE = "What came nearest, but was not chosen"
_SHARES = (0.01, 0.1)  # of the time, for which a detectable ratio is given: a rare event and a common one


class Miss(NamedTuple):
    label: str
    targets: int | None
    rate_ratio: float | None
    reason: str


def saved_candidates(folders: Sequence[Path], model: Model) -> pl.DataFrame | None:
    """From the first of these folders whose run.json says that its candidates.csv was written with this model."""
    for folder in folders:
        facts = facts_of(folder, "build")
        is_of_model = facts.get("madeWith", {}).get("model") == digest(model.to_bytes())
        if is_of_model and CANDIDATES in facts["files"] and not stale_files(folder, [CANDIDATES, MODEL]):
            table = pl.read_csv(folder / CANDIDATES, schema=SCHEMA, missing_columns="insert")
            # The apostrophe kept a spreadsheet from running a cell as a formula.
            return table.with_columns(pl.col(pl.String).str.replace(r"^'([=+\-@\t\r])", "$1"))
    return None


def _finding_numbers(model: Model, ids: str) -> str:
    """Such as "finding 2" or "findings 1 and 3". ids: as the column explainedBy lists them."""
    numbers = [str(f.number) for f in findings(model) if any(f"; {v.id}; " in f"; {ids}; " for v in f.variables)]
    *first, last = numbers or ["of the model"]
    return f"findings {', '.join(first)} and {last}" if first else f"finding {last}"


def _reason(row: Mapping[str, Any], model: Model) -> str:
    verdict, gain, required = row["verdict"], row["likelihoodGain"], row["requiredGain"]
    if verdict == "dropped":
        return f"dropped: {row['check']}"
    if verdict in ("tied", "explained"):
        return f"{'tied with' if verdict == 'tied' else 'explained by'} {_finding_numbers(model, row['explainedBy'])}"
    words = "too few targets to tell" if verdict == "too_few" else "no more than chance gives"
    return (
        f"{words} (gain {gain:g}, of {required:.1f} needed)" if gain is not None and gain < (required or 0) else words
    )


def nearest(candidates: pl.DataFrame, model: Model, most: int) -> list[Miss]:
    """The first rows. A tie that the model names stands with its cause already."""
    tied = [other.label for variable in model.final_variable_set for other in variable.tied or ()]
    rows = [row for row in candidates.iter_rows(named=True) if row["label"] not in tied][:most]
    return [Miss(row["label"], row["targets"], row["rateRatio"], _reason(row, model)) for row in rows]


def _detectable(model: Model, required_gain: float) -> str:
    """The rate ratios that reach a gain four times in five, in words; nothing if none does."""
    n_targets, n_others = model.scope.targets or 0, model.scope.non_targets or 0
    controls = math.inf if model.follow_up else n_others / n_targets
    is_risk = not model.has_time_at_risk and model.settings.sub_sample_peer_group == 1
    of_what, clauses = "the time" if model.sampling else "the rows", []
    for share in _SHARES:
        if ratio := detectable_ratio(share * n_targets, (1 - share) * n_targets, controls, required_gain, is_risk):
            clauses.append(f"{number(float(f'{ratio:.2g}'))} in what holds for {percent(share)} of {of_what}")
    return ", or of ".join(clauses)


def what_would_be_found(model: Model) -> str:
    """How strong an effect the search would have found; nothing if there was no search, or the counts are masked."""
    search = model.search
    if not (model.scope.targets and model.scope.non_targets and search.candidates):
        return ""
    if not (ratios := _detectable(model, search.required_gain)):
        return "With so few rows, even a very strong cause would have been missed."
    words = f"Four times in five, the search would have found a rate ratio of {ratios}."
    if search.required_gain_of_values is None:
        return words
    if not (ratios := _detectable(model, search.required_gain_of_values)):
        return f"{words} A number's values must gain more, and even a very strong effect of them may have been missed."
    return f"{words} A number's values must gain more, and take a ratio of up to {ratios}."
