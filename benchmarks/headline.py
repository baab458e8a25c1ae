"""The figures in the README."""

import argparse

from benchmarks import accuracy, speed
from benchmarks.options import Suites, add_cache, add_suite, require

ACCURACY_SUITES = ("causes", "null", "traps")
SUBJECTS_OF_A_BILLION_EVENTS = 10_000_000


def register(suites: Suites) -> None:
    parser = add_suite(suites, "headline", run)
    parser.add_argument("--no-billion", action="store_true", help="leave out the last part, a billion events in 4 GB")
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """The README's figures: causes, null, traps, speed peer, and a billion events in 4 GB."""
    require("duckdb", "pyarrow")
    for name in ACCURACY_SUITES:
        suite = accuracy.SUITES[name]
        print(f"\n{name}: {suite.summary}")
        accuracy.report(suite.cases, range(suite.first_seed, suite.first_seed + suite.seeds), options.cache)
    print(f"\nspeed peer: {speed.peer.__doc__}")
    speed.compare(speed.peer, speed.SUBJECTS, speed.REPEATS, options.cache)
    if not options.no_billion:
        print("\nA billion events, with --memory-limit 4GB. This needs about 15 GB of disk.")
        speed.compare(speed.limited_sorted, SUBJECTS_OF_A_BILLION_EVENTS, 1, options.cache)
