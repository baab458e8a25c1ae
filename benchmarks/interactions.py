"""Accuracy and speed of `causaldisc interactions` on random signs with one planted pair."""

import argparse
import resource
import time
from collections import Counter

import numpy as np

import causaldisc
from benchmarks.options import Suites, add_count, add_group, add_seeds, add_suite, seeds
from benchmarks.peers.product import matrix_product
from benchmarks.simulators.signs import as_table, simulate
from benchmarks.timing import RSS_PER_MB, Stages

LEVEL = 0.05


def register(suites: Suites) -> None:
    group = add_group(suites, "interactions", "Accuracy and speed of `interactions`.")
    for suite in (recall, null, speed):
        parser = add_suite(group, suite.__name__, suite)
        add_count(parser, "--rows", 1000)
        add_count(parser, "--columns", 100_000)
        if suite is not speed:
            add_seeds(parser, count=20, first=0)


def recall(options: argparse.Namespace) -> None:
    """How often the planted pair is ranked first."""
    first = 0
    for seed in seeds(options):
        x, y, pair = simulate(options.rows, options.columns, seed)
        result = causaldisc.interactions(as_table(x, y), event=1, target="y", seed=seed)
        first += result.interactions.select("id1", "id2").head(1).rows() == [tuple(pair)]
    print(f"planted pair ranked first in {first} of {options.seeds} runs. {result.coverage}")


def null(options: argparse.Namespace) -> None:
    """No pair matters, but columns are lopsided, one has a main effect, and the response is rare or skewed."""
    false: Counter[str] = Counter()
    for seed in seeds(options):
        rng = np.random.default_rng(seed)
        x = (rng.random((options.columns, options.rows)) < rng.uniform(0.02, 0.6, (options.columns, 1))).astype(np.int8)
        for task, y, event in (
            ("classification", 1 * (rng.random(options.rows) < 0.05 + 0.3 * x[0]), 1),
            ("regression", x[0] + rng.lognormal(size=options.rows), None),
        ):
            pairs = causaldisc.interactions(as_table(x, y), event=event, target="y", seed=seed).interactions
            false[task] += (pairs["pval"] < LEVEL).any()
    for task, count in false.items():
        print(f"{task}: a pval under {LEVEL} in {count} of {options.seeds} runs")


def speed(options: argparse.Namespace) -> None:
    """The search, with its encoding of the columns, against a matrix product."""
    causaldisc.interactions(as_table(*simulate(100, 10, 0)[:2]), event=1, target="y")  # Loads the libraries.
    x, y, _ = simulate(options.rows, options.columns, 0)
    table, stages = as_table(x, y), Stages()
    began = time.perf_counter()
    strength = causaldisc.interactions(table, event=1, target="y", progress=stages).interactions["strength"][0]
    whole, searching = time.perf_counter() - began, stages.seconds["Searching"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_PER_MB
    began = time.perf_counter()
    reference = matrix_product(x, y)
    product = time.perf_counter() - began
    print(f"best strength: search {strength:.3f}, matrix product {reference:.3f}; matrix product {product:.1f} s")
    print(f"encoding and search {searching:.2f} s, {product / searching:.1f} times as fast")
    print(f"the whole call {whole:.2f} s, {product / whole:.1f} times as fast; peak {peak:.0f} MB")
