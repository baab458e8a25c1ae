"""The command-line options that suites share, and what they need from their surroundings."""

import argparse
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

ROOT = Path(__file__).resolve().parent.parent
Suites: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_suite(
    suites: Suites, name: str, run: Callable[[argparse.Namespace], None], summary: str | None = None
) -> argparse.ArgumentParser:
    """A suite that calls `run`. Its help is `summary`, or else the docstring of `run`."""
    summary = summary or run.__doc__
    parser = suites.add_parser(name, help=summary and summary.replace("%", "%%"), description=summary)
    parser.set_defaults(run=run)
    return parser


def add_group(suites: Suites, name: str, summary: str) -> Suites:
    """A name under which further suites go."""
    parser = suites.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(title="suites", metavar="SUITE", required=True)


def add_count(parser: argparse.ArgumentParser, flag: str, default: int, meaning: str = "") -> None:
    parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})")


def add_seeds(parser: argparse.ArgumentParser, count: int, first: int) -> None:
    add_count(parser, "--seeds", count, "how many seeds to run")
    parser.add_argument("--first-seed", type=int, default=first, metavar="N", help=f"(default: {first})")


def seeds(options: argparse.Namespace) -> range:
    return range(options.first_seed, options.first_seed + options.seeds)


def add_cache(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--cache",
        type=lambda text: Path(text).absolute(),
        default=ROOT / ".bench_cache",
        metavar="DIR",
        help="keeps simulated data for the next run; empty it after changing a simulator (default: .bench_cache)",
    )
    either.add_argument("--no-cache", action="store_true", help="delete the simulated data at the end")


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is too few. Give 1 or more.")
    return number


def require(*modules: str) -> None:
    """Stops before any work if a library of the extra `bench` is missing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        sys.exit(f'This suite needs {" and ".join(missing)}. Run it with `make bench`, or pip install ".[bench]".')


def public_data(*parts: str) -> Path:
    """A file or folder among the public data sets."""
    if not (folder := os.environ.get("CAUSALDISC_DATASETS")):
        sys.exit(f"This suite runs on public data. Set CAUSALDISC_DATASETS to the folder with {'/'.join(parts)}.")
    if not (path := Path(folder, *parts)).exists():
        sys.exit(f"CAUSALDISC_DATASETS: there is no {path}.")
    return path
