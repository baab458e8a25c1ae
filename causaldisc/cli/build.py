"""`causaldisc build`."""

import os

import causaldisc
from causaldisc.api.options import Options
from causaldisc.cli import console
from causaldisc.cli.options import InputArgument, with_options
from causaldisc.cli.summaries import show_model


@with_options
def build(input: InputArgument, options: Options) -> None:
    """Find the causes of the target."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a build uses one, and idle ones spin at start-up
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # clearing huge pages for short-lived arrays costs a tenth
    result = causaldisc.build(input, **options)
    console.warn(result.warnings)
    if not console.volume.quiet:
        show_model(result.model)
        console.say(f"Results are in {result.folder}")
