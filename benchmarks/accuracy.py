"""Planted causes that are found, and causes that are invented, on cohorts and traps."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, require, seeds
from benchmarks.runs import built_model, totals
from benchmarks.scorers.claims import ClaimsScore, score
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import TRUTH, Json
from benchmarks.simulators.traps import TRAPS, Trap

NULL_COHORT = Cohort(200_000, baseline=0.008, null=True)


@dataclass(frozen=True)
class Suite:
    summary: str
    cases: Mapping[str, Cohort | Trap]
    seeds: int
    first_seed: int = 31


SUITES = {
    "causes": Suite("Cohorts with 12 causes.", {"at_onset": Cohort(50_000)}, seeds=6),
    "next_visit": Suite("The same, with targets noticed late.", {"next_visit": Cohort(50_000, late=True)}, seeds=6),
    "risks": Suite("Do the intervals hold the planted risks?", {"at_onset": Cohort(100_000)}, seeds=6, first_seed=11),
    "null": Suite(
        "Cohorts with no cause.", {"at_onset": NULL_COHORT, "next_visit": replace(NULL_COHORT, late=True)}, seeds=15
    ),
    "traps": Suite("Six traps in the timing of records, and no cause.", {trap: Trap(trap) for trap in TRAPS}, seeds=10),
    "planted": Suite("The six traps with three causes.", {trap: Trap(trap, planted=True) for trap in TRAPS}, seeds=2),
}


def register(suites: Suites) -> None:
    for name, suite in SUITES.items():
        parser = add_suite(suites, name, run, suite.summary)
        parser.set_defaults(cases=suite.cases, only=list(suite.cases))
        if len(suite.cases) > 1:
            parser.add_argument("--only", nargs="+", choices=suite.cases, default=list(suite.cases))
        add_count(parser, "--subjects", next(iter(suite.cases.values())).subjects)
        add_seeds(parser, suite.seeds, suite.first_seed)
        parser.add_argument("--peer", action="store_true", help="score DuckDB and a lasso in place of a build")
        add_cache(parser)


def run(options: argparse.Namespace) -> None:
    find_causes = built_model
    if options.peer:
        require("duckdb", "pyarrow")
        from benchmarks.peers.lasso import find_causes
    cases = {name: replace(options.cases[name], subjects=options.subjects) for name in options.only}
    report(cases, seeds(options), options.cache, find_causes)


def report(
    cases: Mapping[str, Cohort | Trap], seeds: range, cache: Path, find_causes: Callable[[Path], Json] = built_model
) -> None:
    """Prints a line for each run, then one for each case and one for all."""
    scores: dict[str, list[ClaimsScore]] = {name: [] for name in cases}
    for name, case in cases.items():
        for seed in seeds:
            folder = simulated(replace(case, seed=seed), cache)
            scores[name].append(scored := score(find_causes(folder), read_json(folder / TRUTH)))
            print(f"  {name:10} seed {seed:<3} {_counts([scored])}", *scored.false)
    if len(cases) > 1:
        scores["total"] = [scored for runs in scores.values() for scored in runs]
    for name, runs in scores.items():
        print(f"{name:21} {_counts(runs)}, in {sum(bool(scored.false) for scored in runs)} of {len(runs)} runs")


def _counts(scores: Sequence[ClaimsScore]) -> str:
    sums, false = totals(scores), f"false codes {sum(len(scored.false) for scored in scores)}"
    if not sums["planted"]:
        return false
    found = "found {found}/{planted}, exact {exact}/{planted}, risks covered {covered}/{exact}".format_map(sums)
    return f"{found}, {false}"
