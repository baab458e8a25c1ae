"""Trends and tails of laboratory values, where the ill are tested more."""

import argparse

from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, seeds
from benchmarks.runs import built_model
from benchmarks.scorers.variables import having_role
from benchmarks.simulators.database import simulated
from benchmarks.simulators.layout import Json
from benchmarks.simulators.measurements import TAIL, Labs

_NEAR = 0.03  # of the planted threshold


def is_planted(world: str, variable: Json) -> bool:
    """Whether a variable is a rise in T0 or, in the world `tail`, a high T0 near the planted threshold."""
    term, *others = variable["terms"]
    if others or term["states"] != {"test": "T0"} or term["atLeast"] is None:
        return False
    if world == "trend":
        return term["aggregation"] in ("SLOPE", "CHANGE") and term["atLeast"] > 0
    return term["aggregation"] in ("LAST", "MAX") and abs(term["atLeast"] / TAIL - 1) < _NEAR


def register(suites: Suites) -> None:
    parser = add_suite(suites, "labs", run)
    add_count(parser, "--subjects", Labs.subjects)
    add_seeds(parser, count=10, first=101)
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """A rising trend and a threshold in the top 1%, and worlds in which values mean nothing."""
    for world, null in (("trend", False), ("tail", False), ("trend", True), ("tail", True), ("tested", True)):
        found = with_others = 0
        for seed in seeds(options):
            causes = having_role(
                built_model(simulated(Labs(world, null, options.subjects, seed), options.cache)), "cause"
            )
            others = [cause["label"] for cause in causes if null or not is_planted(world, cause)]
            found, with_others = found + (len(others) < len(causes)), with_others + bool(others)
            if others:
                print(f"  seed {seed}: {others}")
        print(f"{world}{' (null)' * null}: found in {found}, another cause in {with_others} of {options.seeds} runs")
