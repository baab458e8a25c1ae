"""How `diff` judges the models of slightly different databases."""

import argparse
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_seeds, add_suite, seeds
from benchmarks.simulators.clinic import HARMFUL_DRUGS, WORLDS, Clinic
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import CODE_COLUMNS, CONFIG, TRUTH


def register(suites: Suites) -> None:
    parser = add_suite(suites, "nightly", run)
    parser.add_argument("--clinic", choices=WORLDS, help="this world of the clinic, in place of the cohort")
    add_count(parser, "--subjects", 50_000)
    add_seeds(parser, count=5, first=1)
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """Does `diff` stay quiet on small changes of a database, and speak up when a cause goes?"""
    counts: Counter[str] = Counter()
    for seed in seeds(options):
        if options.clinic:
            folder = simulated(Clinic(options.clinic, options.subjects, seed=seed), options.cache)
            cause = HARMFUL_DRUGS[0]
        else:
            folder = simulated(Cohort(options.subjects, seed=seed), options.cache)
            cause = read_json(folder / TRUTH)["causes"][0]["states"][0]
        verdicts = _is_material(folder, cause)
        print(f"  seed {seed}:", ", ".join(f"{name} {'material' if v else 'quiet'}" for name, v in verdicts.items()))
        counts.update({name: int(verdict) for name, verdict in verdicts.items()})
    for name, count in counts.items():
        print(f"{name}: a material change in {count} of {options.seeds} runs")


def _is_material(folder: Path, cause: str) -> dict[str, bool]:
    last_day = pl.scan_parquet(next(folder.glob("diagnoses*"))).select(pl.col("Date").max()).collect().item()
    code = pl.selectors.by_name(*CODE_COLUMNS.values(), require_all=False).as_expr()
    whole = _model(folder, pl.lit(True))
    changed = {
        "less 1% of the subjects": _model(folder, pl.col("PatientID").hash() % 100 != 0, of_patients=True),
        "less the last week": _model(folder, pl.col("Date") <= last_day - timedelta(7)),
        "less one cause": _model(folder, code != cause),
    }
    return {name: causaldisc.diff(whole, other).is_material for name, other in changed.items()}


def _model(folder: Path, is_kept: pl.Expr, of_patients: bool = False) -> Any:
    """The model of the events that `is_kept` lets through. With `of_patients`, it filters the patients too."""
    config = read_json(folder / CONFIG)
    for table in config["objects"]:
        rows = pl.scan_parquet(folder / table["source"])
        table["source"] = rows.filter(is_kept) if of_patients or "parent" in table else rows
    return causaldisc.build(config).model
