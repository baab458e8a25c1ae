"""Lasting causes, and causes that are given together."""

import argparse
from collections import defaultdict
from dataclasses import dataclass

from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, seeds
from benchmarks.runs import built_model, totals
from benchmarks.scorers.variables import having_role, states
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import TRUTH, Json
from benchmarks.simulators.registry import Registry


@dataclass(frozen=True)
class Score:
    planted: int
    as_causes: int
    as_markers: int  # of the planted causes, those that are shown, but only as markers
    entangled: int
    entangled_shown: int
    hidden: int
    hidden_shown: int
    mixed: int  # groups with the diagnoses of several diseases
    signs_found: int
    false_codes: int
    notes: str


def score(model: Json, truth: Json) -> Score:
    causes, markers, signs = (states(*having_role(model, role)) for role in ("cause", "marker", "sign"))
    planted, entangled, records = set(truth["causes"]), set(truth["entangled"]), list(map(set, truth["records"]))
    groups = defaultdict(set)
    for marker in having_role(model, "marker"):
        groups[marker["group"]] |= states(marker)
    false = causes - planted.union(entangled, *records)
    return Score(
        planted=len(planted),
        as_causes=len(planted & causes),
        as_markers=len(planted & markers - causes),
        entangled=len(entangled),
        entangled_shown=len(entangled & (causes | markers)),
        hidden=len(records),
        hidden_shown=sum(bool(codes & (causes | markers)) for codes in records),
        mixed=sum(sum(bool(codes & group) for codes in records) > 1 for group in groups.values()),
        signs_found=len(signs & set(truth["signs"])),
        false_codes=len(false),
        notes=f"not causes: {sorted(planted - causes)}; false: {sorted(false)}",
    )


def register(suites: Suites) -> None:
    parser = add_suite(suites, "registry", run)
    add_count(parser, "--subjects", Registry.subjects)
    add_seeds(parser, count=5, first=1)
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """Lasting causes and causes that are given together, among hidden diseases that go together."""
    scores = []
    for seed in seeds(options):
        folder = simulated(Registry(options.subjects, seed), options.cache)
        scores.append(score(built_model(folder), read_json(folder / TRUTH)))
        print(f"  seed {seed}: {scores[-1].notes}")
    print(", ".join(f"{name.replace('_', ' ')} {count}" for name, count in totals(scores).items()))
