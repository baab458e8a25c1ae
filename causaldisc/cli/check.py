"""`causaldisc check`."""

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, with_options
from causaldisc.cli.summaries import show_scope


@with_options
def check(input: InputArgument, options: Options) -> None:
    """Check a config and its data, without fitting."""
    result = causaldisc.check(input, **options)
    console.warn(result.warnings)
    console.show(result.objects, "Objects", most=200)
    console.show(result.searched, "Searched")
    if result.scope:
        show_scope(result.scope)
        console.say(f"The search space has {result.search_space:,} candidates.")
