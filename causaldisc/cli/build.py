"""`causaldisc build`."""

from typing import TYPE_CHECKING

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import EachOption, InputArgument, tune_numpy, with_options
from causaldisc.cli.summaries import show_model
from causaldisc.runtime.errors import RunError

if TYPE_CHECKING:
    from causaldisc.api.each import EachResult


def _show_each(result: "EachResult") -> None:
    from causaldisc.output.findings import counted
    from causaldisc.output.overview import narrow_overview

    overview = narrow_overview(result.overview)
    n_explained = int((overview["causes"] > 0).sum())
    found = f"{counted(len(overview), 'target')}, {n_explained:,} with a cause"
    console.show(overview, f"{found}; each at a significance of {result.significance:.6g}")
    console.say(f"Results are in {result.folder}")
    for state, reason in result.failed.items():
        console.log(f"error: {console.one_line(state)} was not built. {reason}")
    if result.failed:
        raise RunError(f"{len(result.failed):,} of the targets could not be built. The others' results are written.")


@with_options
def build(input: InputArgument, options: Options, each: EachOption = None) -> None:
    """Find the causes of the target, or of each of many."""
    tune_numpy()
    from causaldisc.api.build import BuildResult

    result: BuildResult | EachResult = causaldisc.build(input, each=each, **options)
    console.warn(result.warnings)
    if not isinstance(result, BuildResult):
        _show_each(result)
    elif not console.volume.quiet:
        show_model(result.model, result.candidates)
        console.say(f"Results are in {result.folder}")
