"""`causaldisc predict`."""

from typing import Annotated

import typer

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, ModelOption, tune_numpy, with_options


@with_options
def predict(
    input: InputArgument,
    options: Options,
    model: ModelOption = None,
    horizon: Annotated[float | None, typer.Option(help="In the model's time scale. Default for days: 365.")] = None,
) -> None:
    """Score instances with a saved model."""
    tune_numpy()
    result = causaldisc.predict(input, model=model, horizon=horizon, **options)
    console.warn(result.warnings)
    highest = result.scores.top_k(10, by="probability").sort("probability", descending=True)
    console.show(highest, f"The highest of {len(result.scores):,} probabilities of {result.meaning}")
    console.say(f"All are in {result.folder}/scores.csv")
