"""`causaldisc validate`."""

from typing import Annotated

import typer

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, ModelOption, tune_numpy, with_options


@with_options
def validate(
    input: InputArgument,
    options: Options,
    model: ModelOption = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate the whole search in this many folds.")] = None,
) -> None:
    """Test a saved model on other data, or cross-validate the search."""
    tune_numpy()
    from causaldisc.output.terminal import replication_summary
    from causaldisc.output.wording import HIDDEN_FIT, total

    result = causaldisc.validate(input, model=model, folds=folds, **options)
    console.warn(result.warnings)
    console.say(f"{total(result.targets)} targets, {total(result.non_targets)} non-targets")
    slope = "none" if result.calibration_slope is None else result.calibration_slope
    fit = f"AUC {result.auc}, Brier score {result.brier}, calibration slope {slope}"
    console.say(f"{HIDDEN_FIT if result.auc is None else fit}\n")
    for paragraph in replication_summary(result.causes, result.folds):
        console.paragraph(paragraph.text, paragraph.lead)
