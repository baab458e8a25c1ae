"""Accuracy and speed of `causaldisc subgroups`."""

import argparse
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import causaldisc
from benchmarks.options import Suites, add_count, add_group, add_seeds, add_suite, positive, public_data, seeds
from benchmarks.simulators.trial import simulate
from benchmarks.timing import CAUSALDISC, measure

CUT_DISTANCES = (0.2, 0.25, 0.3, 0.5)  # from the true cut of X1, which is 0
HORIZON = 900  # days, for the restricted means of the public trials
# For each public trial: its rows to compare, and its columns of event, time and treatment.
TRIALS = {
    "actg175": (pl.col("arms") < 2, "cens", "days", pl.col("arms")),
    "gbsg2": (pl.lit(True), "status", "rfstime", pl.col("hormon")),
    "colon": ((pl.col("etype") == 2) & (pl.col("rx") != "Lev"), "status", "time", pl.col("rx") != "Obs"),
}


def register(suites: Suites) -> None:
    group = add_group(suites, "subgroups", "Accuracy and speed of `subgroups`.")
    for name, rows, summary in (
        ("coverage", 800, "Do the intervals hold each subgroup's true effect?"),
        ("constant", 800, "One effect for all, so that every split is false."),
        ("first-split", 4000, "Is the first split on the right covariate, at the right place?"),
    ):
        parser = add_suite(group, name, accuracy, summary)
        parser.set_defaults(constant=name == "constant")
        add_count(parser, "--rows", rows)
        add_seeds(parser, count=200, first=0)
        parser.add_argument("--family", choices=["continuous", "binary", "survival"], default="continuous")
        parser.add_argument("--confounded", action="store_true", help="the treatment depends on X2 and X3")
        parser.add_argument("--holdout", type=float, help="as in the command")
    add_suite(group, "speed", speed).add_argument("--rows", type=positive, nargs="+", default=[800, 100_000])
    add_suite(group, "trials", trials)


def accuracy(options: argparse.Namespace) -> None:
    settings = {"time": "T" if options.family == "survival" else None, "propensity": options.confounded}
    if options.holdout is not None:
        settings["holdout"] = options.holdout
    overall, within, roots = [], [], []
    for seed in seeds(options):
        table, effects = simulate(options.rows, seed, options.constant, options.family, options.confounded)
        result = causaldisc.subgroups(table, "Y", "A", seed=seed, **settings)
        groups = result.patients["subgroup"].to_numpy()
        for number, low, high in result.subgroups.select("subgroup", "LCL", "UCL").iter_rows():
            truth = effects[(groups == number) | (number == 0)].mean()
            (within if number else overall).append(low is not None and low <= truth <= high)
        if result.rules.tree:
            roots.append(result.rules.tree)
    print(f"{options.seeds} runs of {options.rows} rows, {options.family}; {len(roots)} split")
    # A marginal hazard ratio is not the mean of the conditional ones, so there is no simple truth to cover.
    if options.family != "survival":
        print(f"truth in the interval: everyone {sum(overall)}/{len(overall)}, subgroups {sum(within)}/{len(within)}")
    cuts = np.abs([root.threshold for root in roots if root.feature == "X1"])
    near = "; ".join(f"within {distance} of 0: {(cuts <= distance).sum()}" for distance in CUT_DISTANCES)
    print(f"first split on X1: {len(cuts)}; {near}")


def speed(options: argparse.Namespace) -> None:
    """The whole command, with start-up and plots, beside the time that Python takes to import its libraries."""
    importing = [sys.executable, "-c", "import polars, sklearn.ensemble, matplotlib.figure"]
    imports = min(measure(importing).seconds for _ in range(2))
    print(f"importing the libraries: {imports:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for rows in options.rows:
            path = Path(folder, f"trial{rows}.parquet")
            simulate(rows, 0)[0].write_parquet(path)
            seconds = measure([*CAUSALDISC, "subgroups", path, "--outcome", "Y", "--treatment", "A", "--quiet"]).seconds
            print(f"{rows} rows: {seconds:.2f} s, {seconds / imports:.1f} times the imports")


def trials(options: argparse.Namespace) -> None:
    """The overall effects in the trials under $CAUSALDISC_DATASETS/trials, beside lifelines if it is installed."""
    public_data("trials")
    if not (has_peer := find_spec("lifelines") is not None):
        print("The peer is left out. For it, pip install lifelines, in another environment: it may downgrade pandas.")
    line = "{:8} {:10} log hazard ratio {:.6g}, its error {:.6g}, difference in restricted means {:.6g}"
    for name, (is_compared, event, time, treated) in TRIALS.items():
        table = pl.read_csv(public_data("trials", f"{name}.csv"), null_values=["NA"]).filter(is_compared)
        table = table.select("age", event=event, time=time, treated=treated.cast(pl.Int8))
        cox, means = (
            causaldisc.subgroups(table, "event", "treated", time="time", horizon=HORIZON, param=param).subgroups
            for param in ("cox", "rmst")
        )
        print(line.format(name, "causaldisc", cox["est"][0], cox["SE"][0], means["est"][0]))
        if has_peer:
            from benchmarks.peers.survival import overall_effects

            print(line.format(name, "lifelines", *overall_effects(table, HORIZON)))
