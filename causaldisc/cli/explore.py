"""`causaldisc explore`."""

from typing import Annotated

import typer

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, ModelOption, with_options
from causaldisc.runtime.errors import InputError

_MOST_HELD = 20  # that are printed
_VARY = "A count (default 4), ranks (2:4), a NAME, NAME=A,B,C or NAME=FROM:TO:STEP; repeatable."
_HOLD = "An instance's ID, COLUMN=VALUE, or numerics=mean; repeatable. Default: medians and modes."
_NUMERICS = "How many quantiles of a number, or which: 0,0.5,1. Default: 0.05,0.25,0.5,0.75,0.95."


def _quantiles(text: str | None) -> int | list[float] | None:
    try:
        return None if text is None else int(text) if text.isdigit() else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f'--numerics: "{text}" should be a count, or quantiles such as 0,0.5,1.') from None


@with_options
def explore(
    input: InputArgument,
    options: Options,
    model: ModelOption = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="FEATURES", help=_VARY)] = None,
    hold: Annotated[list[str] | None, typer.Option(metavar="WHERE", help=_HOLD)] = None,
    numerics: Annotated[str | None, typer.Option(metavar="QUANTILES", help=_NUMERICS)] = None,
    characters: Annotated[int, typer.Option(help="How many of a category's most common states.")] = 5,
    plot: Annotated[int, typer.Option(help="How many features explore.svg shows, up to 4; 0 for no plot.")] = 2,
) -> None:
    """Show how a saved model's prediction moves with some features."""
    result = causaldisc.explore(
        input,
        model=model,
        vary=4 if not vary else vary[0] if len(vary) == 1 else vary,
        hold=hold,
        numerics=_quantiles(numerics),
        characters=characters,
        plot=plot,
        **options,
    )
    console.warn(result.warnings)
    table = result.predictions
    held = [
        values for values in table.get_columns()[:-1] if values.name not in result.varied and values.n_unique() == 1
    ]
    console.show(table.drop(values.name for values in held), f"The prediction is {result.meaning}.", most=25)
    for values in held[:_MOST_HELD]:
        console.say(f"held: {values.name} = {'missing' if values[0] is None else values[0]}")
    if len(held) > _MOST_HELD:
        console.say(f"… and {len(held) - _MOST_HELD:,} more held")
    console.say(f"All are in {result.folder}/{result.stem}.csv")
