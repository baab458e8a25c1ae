"""`causaldisc report`."""

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import EachOption, InputArgument, ModelOption, with_options


@with_options
def report(input: InputArgument, options: Options, model: ModelOption = None, each: EachOption = None) -> None:
    """Write one self-contained page on a saved model and the analyses beside it."""
    result = causaldisc.report(input, model=model, each=each, **options)
    console.warn(result.warnings)
    beside = f", with the results of {', '.join(result.analyses)}" if result.analyses else ""
    console.say(f"The report is in {result.path}{beside}")
