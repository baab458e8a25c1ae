"""`causaldisc why`."""

from typing import Annotated

import typer

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, ModelOption, tune_numpy, with_options

_STATE = "A code, a class or the name of either; or a column of numbers, without a state."


@with_options
def why(
    input: InputArgument,
    options: Options,
    state: Annotated[str | None, typer.Argument(metavar="[OBJECT.]DIMENSION=STATE", help=_STATE)] = None,
    instance: Annotated[str | None, typer.Option(metavar="ID", help="Explain this instance's targets instead.")] = None,
    model: ModelOption = None,
) -> None:
    """Say why a state is, or is not, in a saved model."""
    from causaldisc.output.folder import WHY_INSTANCE

    tune_numpy()
    result = causaldisc.why(input, state, instance=instance, model=model, **options)
    console.warn(result.warnings)
    for paragraph in result.paragraphs:
        console.paragraph(paragraph.text, paragraph.lead)
    stem = "why" if instance is None else WHY_INSTANCE
    console.say("")
    console.paragraph(f"{stem}.json and {stem}.svg are in {result.folder}")
