"""`causaldisc build`."""

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, tune_numpy, with_options
from causaldisc.cli.summaries import show_model


@with_options
def build(input: InputArgument, options: Options) -> None:
    """Find the causes of the target."""
    tune_numpy()
    result = causaldisc.build(input, **options)
    console.warn(result.warnings)
    if not console.volume.quiet:
        show_model(result.model, result.candidates)
        console.say(f"Results are in {result.folder}")
