"""Accuracy and speed of `causaldisc subgroups` on simulated trials.

python benchmarks/subgroups.py coverage|constant|first-split [--runs 200] [--family F] [--confounded]
python benchmarks/subgroups.py speed
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from causaldisc.analyses.subgroups.pipeline import find_subgroups
from causaldisc.analyses.subgroups.settings import SubgroupSettings
from scipy.special import expit


def simulate(
    rows: int, seed: int, constant: bool = False, family: str = "continuous", confounded: bool = False
) -> tuple[pl.DataFrame, np.ndarray]:
    """The trial of the PRISM vignette, and each row's true effect (for survival, its conditional log hazard ratio)."""
    rng = np.random.default_rng(seed)
    x = np.sqrt(0.9) * rng.normal(size=(rows, 50)) + np.sqrt(0.1) * rng.normal(size=(rows, 1))
    a = (rng.random(rows) < (expit(0.6 * x[:, 1] + 0.6 * x[:, 2]) if confounded else 0.5)).astype(int)
    tau = np.full(rows, 0.35) if constant else np.array([[0, 0.25], [0.45, 0.65]])[1 * (x[:, 0] > 0), 1 * (x[:, 1] > 0)]
    prognosis = 0.15 * x[:, 0] + 0.2 * x[:, 1] + 0.1 * x[:, [2, 4, 6]].sum(axis=1)
    table = {f"X{i + 1}": x[:, i] for i in range(50)} | {"A": a}
    if family == "binary":
        tau = tau / 2
        table["Y"] = (rng.random(rows) < 0.6 * expit(2 * prognosis) + a * tau).astype(int)
    elif family == "survival":
        tau = -tau
        event, censoring = rng.exponential(np.exp(-2 * prognosis - a * tau)), rng.exponential(3, rows)
        table |= {"Y": (event < censoring).astype(int), "T": np.minimum(event, censoring)}
    else:
        table["Y"] = 1.5 + a * tau + prognosis + rng.normal(size=rows)
    return pl.DataFrame(table), tau


def accuracy(options: argparse.Namespace) -> None:
    rows = options.rows or (4000 if options.study == "first-split" else 800)
    follow_up = "T" if options.family == "survival" else None
    settings = SubgroupSettings("Y", "A", time=follow_up, propensity=options.confounded, holdout=options.holdout)
    overall, within, roots = [], [], []
    for seed in range(options.seed, options.seed + options.runs):
        table, tau = simulate(rows, seed, options.study == "constant", options.family, options.confounded)
        result = find_subgroups(table, settings, seed)
        groups = result.patients["subgroup"].to_numpy()
        for number, low, high in result.subgroups.select("subgroup", "LCL", "UCL").iter_rows():
            truth = tau[(groups == number) | (number == 0)].mean()
            (within if number else overall).append(low is not None and low <= truth <= high)
        roots += [result.rules.tree] if result.rules.tree else []
    print(f"{options.study}: {options.runs} runs of {rows} rows, {options.family}; {len(roots)} split")
    # A marginal hazard ratio is not the mean of the conditional ones, so there is no simple truth to cover.
    if options.family != "survival":
        print(f"truth in the interval: everyone {sum(overall)}/{len(overall)}, subgroups {sum(within)}/{len(within)}")
    cuts = np.abs([root.threshold for root in roots if root.feature == "X1"])
    print(
        f"first split on X1: {len(cuts)};", *(f"within {d} of 0: {(cuts <= d).sum()};" for d in (0.2, 0.25, 0.3, 0.5))
    )


def speed() -> None:
    """The whole command, with start-up and plots, beside the time that Python takes to import its libraries."""

    def seconds(*command: object) -> float:
        start = time.perf_counter()
        subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    imports = min(seconds(sys.executable, "-c", "import polars, sklearn.ensemble, matplotlib.figure") for _ in range(2))
    print(f"importing the libraries: {imports:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (800, 100_000):
            path = Path(folder, f"trial{rows}.parquet")
            simulate(rows, 0)[0].write_parquet(path)
            program = Path(sys.executable).with_name("causaldisc")
            took = seconds(program, "subgroups", path, "--outcome", "Y", "--treatment", "A")
            print(f"{rows} rows: {took:.2f} s, {took / imports:.1f} times the imports")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["coverage", "constant", "first-split", "speed"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", choices=["continuous", "binary", "survival"], default="continuous")
    parser.add_argument("--confounded", action="store_true")
    parser.add_argument("--holdout", type=float, default=SubgroupSettings.holdout)
    arguments = parser.parse_args()
    speed() if arguments.study == "speed" else accuracy(arguments)
