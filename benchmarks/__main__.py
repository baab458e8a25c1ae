"""Rerun the figures in the docs. `SUITE --help` gives a suite's options."""

import argparse
import compileall
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import (
    accuracy,
    clinic,
    curves,
    graph,
    headline,
    interactions,
    labs,
    many_targets,
    nightly,
    registry,
    speed,
    subgroups,
    traffic,
    vocabulary,
    why,
    worlds,
)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    suites = top.add_subparsers(title="suites", metavar="SUITE", required=True)
    for module in (
        headline,
        accuracy,
        clinic,
        curves,
        registry,
        labs,
        worlds,
        nightly,
        why,
        many_targets,
        speed,
        vocabulary,
        traffic,
        graph,
        subgroups,
        interactions,
    ):
        module.register(suites)
    return top


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        if getattr(options, "no_cache", False):
            options.cache = Path(scratch)
        options.run(options)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # Runs are long, so show each line at once, also through a pipe.
    # As pip does, unless it installs in place. With PYTHONDONTWRITEBYTECODE, each timed run would parse it anew.
    compileall.compile_dir(Path(__file__).resolve().parent.parent / "causaldisc", quiet=2)
    main()
