"""Causes told from markers, on data that does not follow the model."""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, seeds
from benchmarks.peers import self_controlled
from benchmarks.runs import built_model, totals
from benchmarks.scorers.clinic import ClinicScore, score
from benchmarks.simulators.clinic import WORLDS, Clinic
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import CONFIG, TRUTH

FOLDS = 5


@dataclass(frozen=True)
class Run:
    score: ClinicScore
    seconds: float
    auc: float | None  # cross-validated


def register(suites: Suites) -> None:
    parser = add_suite(suites, "clinic", run)
    parser.add_argument("--only", nargs="+", choices=WORLDS, default=WORLDS)
    add_count(parser, "--subjects", 200_000)
    add_seeds(parser, count=5, first=1)
    parser.add_argument("--null", action="store_true", help="no drug has an effect")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--auc", action="store_true", help="also run `validate`, for the cross-validated AUC")
    either.add_argument("--peer", action="store_true", help="score a self-controlled case series in place of a build")
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """Harmful drugs among negative controls, with hidden diseases and habits."""
    find_causes = self_controlled.find_causes if options.peer else built_model
    runs: dict[str, list[Run]] = {world: [] for world in options.only}
    for world in runs:
        for seed in seeds(options):
            folder = simulated(Clinic(world, options.subjects, options.null, seed), options.cache)
            began = time.perf_counter()
            model = find_causes(folder)
            seconds = time.perf_counter() - began
            latest = Run(score(model, read_json(folder / TRUTH)), seconds, _auc(folder) if options.auc else None)
            runs[world].append(latest)
            print(f"  {world:10} seed {seed:<3} {summary([latest])}")
    if len(runs) > 1:
        runs["total"] = [one for of_world in runs.values() for one in of_world]
    for name, some in runs.items():
        print(f"{name:12} {len(some):3} runs {summary(some)}")


def summary(runs: Sequence[Run]) -> str:
    """The counts summed, the most findings of any run, and the mean AUC and time."""
    sums, false = totals(one.score for one in runs), sum((one.score.false for one in runs), Counter())
    aucs = [one.auc for one in runs if one.auc is not None]
    parts = [
        f"found {sums['found']}/{sums['planted']}",
        f"false codes {false.total()}",
        f"shown {sums['shown']}/{sums['hidden']}",
        f"mixed {sums['mixed']}",
        f"{'most findings' if len(runs) > 1 else 'findings'} {max(one.score.findings for one in runs)}",
        f"ratios covered {sums['covered']}/{sums['rated']}",
        f"window ends {sums['timed']}/{sums['found']}",
        *([f"AUC {statistics.mean(aucs):.4f}"] if aucs else []),
        f"{statistics.mean(one.seconds for one in runs):.1f} s",
    ]
    roles = "; ".join(f"{role}: {count}" for role, count in false.most_common())
    return ", ".join(parts) + (f" ({roles})" if roles else "")


def _auc(folder: Path) -> float:
    with tempfile.TemporaryDirectory() as out:
        return causaldisc.validate(folder / CONFIG, folds=FOLDS, out=out).auc
