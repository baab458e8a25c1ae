"""Accuracy and speed of `causaldisc interactions` on random signs with one planted pair.

python benchmarks/interactions.py recall|null|speed [--runs 20] [--rows 1000] [--columns 100000]
"""

import argparse
import resource
import time

import numpy as np
import polars as pl
from causaldisc.analyses.interactions.inputs import read_inputs
from causaldisc.analyses.interactions.pipeline import find_interactions, search
from causaldisc.analyses.interactions.settings import InteractionSettings

SETTINGS = InteractionSettings("y", event="1")


def simulate(rows: int, columns: int, seed: int, strength: float = 0.8) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Signs of shape (columns, rows), a response that follows one pair with probability `strength`, and the pair."""
    rng = np.random.default_rng(seed)
    x = rng.integers(2, size=(columns, rows), dtype=np.int8) * 2 - 1
    pair = sorted(rng.choice(columns, 2, replace=False).tolist())
    return x, x[pair].prod(axis=0) * np.where(rng.random(rows) < strength, 1, -1), pair


def as_table(x: np.ndarray, y: np.ndarray) -> pl.DataFrame:
    return pl.from_numpy(x.T, [f"x{i}" for i in range(len(x))], orient="row").with_columns(y=y)


def recall(options: argparse.Namespace) -> None:
    found = 0
    for seed in range(options.runs):
        x, y, pair = simulate(options.rows, options.columns, seed)
        result = find_interactions(as_table(x, y), SETTINGS, seed)
        found += list(result.interactions.select("id1", "id2").row(0)) == pair
    print(f"planted pair ranked first in {found} of {options.runs} runs. {result.coverage}")


def null(options: argparse.Namespace) -> None:
    """No pair matters, but columns are lopsided, one has a main effect, and the response is rare or skewed."""
    false = {"classification": 0, "regression": 0}
    for seed in range(options.runs):
        rng = np.random.default_rng(seed)
        x = (rng.random((options.columns, options.rows)) < rng.uniform(0.02, 0.6, (options.columns, 1))).astype(np.int8)
        for task, y, settings in (
            ("classification", 1 * (rng.random(options.rows) < 0.05 + 0.3 * x[0]), SETTINGS),
            ("regression", x[0] + rng.lognormal(size=options.rows), InteractionSettings("y")),
        ):
            false[task] += (find_interactions(as_table(x, y), settings, seed).interactions["pval"] < 0.05).any()
    print(f"runs of {options.runs} with any pval under 0.05: {false}")


def matrix_product(x: np.ndarray, y: np.ndarray, width: int = 2000) -> float:
    """The best agreement, by a blocked float32 product over the upper triangle."""
    best = 0.0
    for top in range(0, len(x), width):
        weighted = (x[top : top + width] * y).astype(np.float32)
        for left in range(top, len(x), width):
            sums = weighted @ x[left : left + width].astype(np.float32).T
            best = max(best, float((np.triu(sums, 1) if left == top else sums).max()))
    return (1 + best / len(y)) / 2


def speed(options: argparse.Namespace) -> None:
    x, y, _ = simulate(options.rows, options.columns, 0)
    table = as_table(x, y)
    times = [time.perf_counter()]
    problem = read_inputs(table, SETTINGS).problem
    times.append(time.perf_counter())
    best = search(problem, SETTINGS, 0).pairs[:1]
    times.append(time.perf_counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    reference = matrix_product(x, y)
    encoding, searching, product = np.diff([*times, time.perf_counter()])
    print(f"best strength: search {(1 + problem.moments(*best.T)[0]) / 2:.3f}, matrix product {reference:.3f}")
    print(f"encoding {encoding:.2f} s, search {searching:.2f} s, matrix product {product:.1f} s, peak {peak:.2f} GB")
    print(
        f"the search is {product / searching:.1f} times as fast; with encoding, {product / (encoding + searching):.1f}"
    )


if __name__ == "__main__":
    studies = {"recall": recall, "null": null, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--columns", type=int, default=100_000)
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
