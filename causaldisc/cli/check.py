"""`causaldisc check`."""

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import EachOption, InputArgument, tune_numpy, with_options
from causaldisc.cli.summaries import show_scope, show_target


@with_options
def check(input: InputArgument, options: Options, each: EachOption = None) -> None:
    """Check a config and its data, without fitting."""
    tune_numpy()
    result = causaldisc.check(input, each=each, **options)
    console.warn(result.warnings)
    console.show(result.objects, "Objects", most=200)
    console.show(result.searched, "Searched")
    if result.targets is not None:
        console.show(result.targets, f"Targets to build: {len(result.targets):,}")
    if result.scope:
        show_target(result.target_selections)
        show_scope(result.scope)
        console.say(f"The search space has {result.search_space:,} candidates.")
