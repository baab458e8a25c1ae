"""How well a model's probabilities match the outcomes, on its own rows or on others."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from causaldisc.model.masking import without_small_groups, without_small_steps
from causaldisc.output.report.markup import Html, chart, join, note, table
from causaldisc.output.report.plots import fit_svg
from causaldisc.output.wording import HIDDEN_FIT, number

_FIGURES = {
    "auc": ("AUC", "How often a target scores above a non-target: 0.5 is chance, and 1 is perfect."),
    "brier": ("Brier score", "The mean squared error of the probabilities: lower is better."),
    "calibrationSlope": ("Calibration slope", "1 is ideal; below 1, the probabilities are too extreme."),
    "expectedOverObserved": ("Expected ÷ observed", "Targets predicted for each one seen: 1 is ideal."),
}


def fit_block(figures: Mapping[str, Any], least: int) -> Html:
    """`figures` has the keys of validation.json."""
    if figures["auc"] is None:
        return note(HIDDEN_FIT)
    roc = without_small_steps(pl.DataFrame(figures["roc"]), figures["targets"], figures["nonTargets"], least)
    schema = dict.fromkeys(("rows", "targets", "predicted", "observed"), pl.Float64)
    groups = without_small_groups(pl.DataFrame(figures["calibration"], schema), least)
    rows = [(*words, number(figures[key])) for key, words in _FIGURES.items() if figures[key] is not None]
    legend = (
        "The further the ROC curve lies above the dotted line, the better the model tells targets from non-targets."
    )
    return join(
        [
            table(("Figure", "Meaning", "Value"), rows, texts=2),
            chart(fit_svg(roc, groups), "ROC curve and calibration"),
            note(legend, " Each dot is a group of rows; on the dotted line, its prediction came true."),
        ]
    )
