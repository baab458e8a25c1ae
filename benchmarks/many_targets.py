"""Runs with many targets: their time and memory, their models against single builds, and what they find in noise."""

import argparse
import tempfile
from pathlib import Path

import polars as pl

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_group, add_seeds, add_suite, seeds
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import read_json, simulated
from benchmarks.simulators.layout import CONFIG
from benchmarks.timing import CAUSALDISC, measure

_COLUMN = "Diagnoses.Code"


def register(suites: Suites) -> None:
    group = add_group(suites, "each", __doc__)
    for name, run, subjects, targets in (
        ("speed", speed, 1_000_000, 50),
        ("same", same, 200_000, 10),
        ("null", null, 50_000, 200),
    ):
        parser = add_suite(group, name, run)
        add_count(parser, "--subjects", subjects)
        add_count(parser, "--targets", targets)
        add_cache(parser)
        if run is null:
            add_seeds(parser, count=10, first=31)
        else:
            parser.add_argument(
                "--commonest", action="store_true", help="the commonest codes, not those like the target"
            )


def _frequencies(folder: Path) -> pl.DataFrame:
    """The diagnoses, from the most common on, with the subjects that have each."""
    events = pl.scan_parquet(folder / "diagnoses" / "*.parquet").select("Code", "PatientID")
    counts = events.group_by("Code").agg(subjects=pl.col("PatientID").n_unique()).collect(engine="streaming")
    return counts.sort("subjects", "Code", descending=[True, False])


def _own_target(folder: Path) -> str:
    return read_json(folder / CONFIG)["targetSelections"][0]["selectedStates"][0]


def _states(folder: Path, options: argparse.Namespace) -> list[str]:
    """The cohort's own target, and the codes that are nearest to it in frequency, or else the commonest."""
    codes, own = _frequencies(folder), _own_target(folder)
    others = codes.filter(pl.col("Code") != own)
    if not options.commonest:
        others = others.sort((pl.col("subjects") / codes.filter(Code=own)["subjects"].item()).log().abs(), "Code")
    return [own, *others["Code"].head(options.targets - 1)]


def speed(options: argparse.Namespace) -> None:
    """The time and peak memory of one run, as multiples of one build's."""
    folder = simulated(Cohort(options.subjects), options.cache)
    each = f"{_COLUMN}={','.join(_states(folder, options))}"
    with tempfile.TemporaryDirectory() as out:
        build = [*CAUSALDISC, "build", folder / CONFIG, "--quiet", "--out"]
        # The first build may compile, and reads the files into the system's cache.
        _, before, many, after = (
            measure([*build, Path(out, str(k)), *flags]) for k, flags in enumerate(([], [], ["--each", each], []))
        )
    seconds, megabytes = (before.seconds + after.seconds) / 2, (before.megabytes + after.megabytes) / 2
    print(f"one build: {seconds:.1f} s and {megabytes:,.0f} MB")
    print(
        f"{options.targets} targets: {many.seconds:.1f} s ({many.seconds / seconds:.1f} times) and "
        f"{many.megabytes:,.0f} MB ({many.megabytes / megabytes:.2f} times)"
    )


def same(options: argparse.Namespace) -> None:
    """Does each target have the variables and figures of a single build at the same significance?"""
    folder = simulated(Cohort(options.subjects), options.cache)
    config, n_same = folder / CONFIG, 0
    with tempfile.TemporaryDirectory() as out:
        run = causaldisc.build(config, each=f"{_COLUMN}={','.join(_states(folder, options))}", out=Path(out, "each"))
        for state, model in run.models.items():
            flags = {"target": f"{_COLUMN}={state}", "significance": run.significance, "out": Path(out, "single")}
            is_same = causaldisc.build(config, **flags).model.final_variable_set == model.final_variable_set
            print(f"  {state}: {len(model.having('cause'))} causes, {'the same' if is_same else 'DIFFERENT'}")
            n_same += is_same
    print(f"{n_same} of {options.targets} targets have the model of a single build")


def null(options: argparse.Namespace) -> None:
    """How many runs report anything, where the targets are the commonest codes that nothing causes?"""
    n_reporting = 0
    for seed in seeds(options):
        cohort = Cohort(options.subjects, baseline=0.008, null=True, seed=seed)
        folder, planted = simulated(cohort, options.cache), cohort.explicable_diagnoses()
        states = [code for code in _frequencies(folder)["Code"] if code not in planted][: options.targets]
        with tempfile.TemporaryDirectory() as out:
            run = causaldisc.build(folder / CONFIG, each=f"{_COLUMN}={','.join(states)}", out=out)
        found = run.targets.filter(pl.col("finding").is_not_null())
        print(f"  seed {seed}: {len(run.models)} targets, {found['target'].n_unique()} with a finding")
        for target, role, label, ratio in found.select("target", "role", "label", "rateRatio").rows():
            print(f"    {target}: {label} [{role}, rate ratio {ratio}]")
        n_reporting += not found.is_empty()
    print(f"{n_reporting} of {options.seeds} runs report anything")
