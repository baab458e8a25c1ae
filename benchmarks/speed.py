"""Whole processes timed side by side. Each row is the median of its repeats, and is set against the first row."""

import argparse
import shutil
import statistics
import sys
import tempfile
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from benchmarks.commands import register as register_commands
from benchmarks.options import ROOT, Suites, add_cache, add_count, add_group, add_suite, require
from benchmarks.simulators.clinic import Clinic
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import (
    patient_column,
    read_json,
    selection,
    simulated,
    write_json,
    written_once,
)
from benchmarks.simulators.layout import CODE_COLUMNS, CONFIG, Json
from benchmarks.simulators.measurements import ManyLabs, Sensors
from benchmarks.timing import CAUSALDISC, Command, measure

SUBJECTS, REPEATS = 1_000_000, 3
PEERS_JOB = {"generateInteractions": False, "estimateRisk": False}
SMALL_SUBJECTS = 20_000
TIGHT_SUBJECTS, TIGHT_CODES = 50_000, 600_000
MEMORY_LIMIT = ("--memory-limit", "4GB")


@dataclass(frozen=True)
class Workspace:
    subjects: int
    cache: Path  # for simulated data
    scratch: Path  # for configs and results

    def cohort(self, **options: object) -> Path:
        return simulated(replace(Cohort(self.subjects), **options), self.cache)

    def retyped(self, name: str, change: pl.Expr) -> Path:
        """A copy of the cohort with `change` applied to each table."""
        original = self.cohort()

        def write(folder: Path) -> None:
            for path in original.rglob("*.parquet"):
                pl.scan_parquet(path).with_columns(change).sink_parquet(folder / path.relative_to(original), mkdir=True)
            shutil.copy(original / CONFIG, folder)

        return written_once(original.with_name(f"{original.name}-{name}"), write)

    def config(self, name: str, data: Path, changes: Json | None = None) -> Path:
        """The config of `data` with these keys changed, saved under a new name."""
        config = read_json(data / CONFIG) | (changes or {}) | {"name": name}
        config["objects"] = [table | {"source": str(data / table["source"])} for table in config["objects"]]
        write_json(path := self.scratch / f"{name}.json", config)
        return path

    def build(self, name: str, data: Path, changes: Json | None = None) -> Command:
        return [*CAUSALDISC, "build", self.config(name, data, changes), "--quiet"]


Row = Command | Callable[[], Command]  # a function prepares each repeat, and is not timed
Comparison = Callable[[Workspace], Mapping[str, Row]]


def _nights(space: Workspace) -> dict[str, Row]:
    """The peer's job on a copy of the cohort: with an empty cache, again, and after one file of events is replaced."""
    data, cache = space.scratch / "nightly", space.scratch / "cache"
    shutil.copytree(space.cohort(), data)
    build = [*space.build("nightly", data, PEERS_JOB), "--cache", cache]
    files = sorted(data.glob("*/*.parquet"))

    def emptied() -> Command:
        shutil.rmtree(cache, ignore_errors=True)
        return build

    def renewed() -> Command:
        pl.read_parquet(files[0]).write_parquet(files[0], metadata={"delivery": str(uuid.uuid4())})
        return build

    return {"filling a cache": emptied, "warm cache": build, f"one new file in {len(files)}": renewed}


def peer(space: Workspace) -> dict[str, Row]:
    """A build against DuckDB and a lasso, and against only decoding the events. Then the peer's job with --cache."""
    require("duckdb", "pyarrow")
    data = space.cohort()
    return {
        "peer": [sys.executable, "-m", "benchmarks.peers.lasso", data],
        "scan": [sys.executable, "-m", "benchmarks.peers.scan", data],
        "build, the peer's job": space.build("peers-job", data, PEERS_JOB),
        "build": space.build("plain", data),
        **_nights(space),
    }


def layouts(space: Workspace) -> dict[str, Command]:
    """The peer's job on sorted and shuffled rows, text ids and datetimes."""
    text_ids = ("patient-" + pl.col("PatientID").cast(pl.String)).alias("PatientID")
    datetimes = pl.selectors.date().cast(pl.Datetime("us")) + pl.duration(hours=9, minutes=30, seconds=1)
    cohorts = {
        "sorted": space.cohort(),
        "shuffled": space.cohort(shuffle=True),
        "text-ids": space.retyped("text-ids", text_ids),
        "datetimes": space.retyped("datetimes", datetimes),
    }
    return {name: space.build(name, data, PEERS_JOB) for name, data in cohorts.items()}


def features(space: Workspace) -> dict[str, Command]:
    """What each optional feature, and each other command, costs."""

    def drugs(*numbers: int) -> Json:
        return selection("Prescriptions", *(f"R{number:06d}" for number in numbers))

    data = space.cohort()
    variants = {
        "build": {},
        "sum-and-three-levels": _with_sum_and_hierarchies(read_json(data / CONFIG)),
        "all-alternatives": {"computeAllAlternatives": True},
        "new-users": {"indexSelections": [drugs(1, 2)], "timeAtRisk": [1, 365]},
        "protective": {"findProtective": True},
        "three-suspects": {"alwaysReport": [drugs(50), drugs(500), drugs(900)]},
        "sites": {"clusterDimension": patient_column("Region")},
    }
    builds = {name: space.build(name, data, changes) for name, changes in variants.items()}
    built = space.config("build", data)  # The other commands use the model of the first row.
    others = ("predict", "validate", "explore", "report", "check")
    why = {"why": [*CAUSALDISC, "why", built, "Drug=R000050", "--quiet"]}
    return builds | {command: [*CAUSALDISC, command, built, "--quiet"] for command in others} | why


def _with_sum_and_hierarchies(config: Json) -> Json:
    for table in config["objects"][1:]:
        table["catalogues"] = [{"dimension": CODE_COLUMNS[table["name"]], "prefixLengths": [4, 5]}]
    prescriptions = config["independentVariableSets"][0]["autoSpaceDefinitions"][-1]
    prescriptions["aggregations"] = [{"type": "COUNT"}, {"type": "SUM", "dimension": "Dosage"}]
    return config


def growth(space: Workspace) -> dict[str, Command]:
    """A tenth of the subjects against ten times its subjects, codes and targets; and 6 true causes against 60."""
    tenth = space.subjects // 10
    return {
        "a tenth of the subjects": space.build("tenth", space.cohort(subjects=tenth)),
        "ten times the subjects": space.build("subjects", space.cohort()),
        "ten times the codes": space.build("codes", space.cohort(subjects=tenth, codes=250_000)),
        "ten times the targets": space.build("targets", space.cohort(subjects=tenth, baseline=0.15)),
        "6 true causes": space.build("few-causes", space.cohort(subjects=tenth, causes=6)),
        "ten times those causes": space.build("causes", space.cohort(subjects=tenth, causes=60)),
    }


def candidates(space: Workspace) -> dict[str, Command]:
    """A very large search space."""
    return {"400,000 codes a table": space.build("candidates", space.cohort(codes=400_000))}


def limited_sorted(space: Workspace) -> dict[str, Command]:
    return {"sorted": [*space.build("sorted", space.cohort()), *MEMORY_LIMIT]}


def limited(space: Workspace) -> dict[str, Command]:
    """Sorted and shuffled rows, with --memory-limit 4GB."""
    return limited_sorted(space) | {"shuffled": [*space.build("shuffled", space.cohort(shuffle=True)), *MEMORY_LIMIT]}


def tight(space: Workspace) -> dict[str, Command]:
    """5 million events, with 600,000 equally rare codes in one table: no limit, and --memory-limit 500MB."""
    original = space.cohort(subjects=TIGHT_SUBJECTS)

    def write(folder: Path) -> None:
        shutil.copytree(original, folder, dirs_exist_ok=True)
        for seed, path in enumerate(sorted(folder.glob("prescriptions/*.parquet"))):
            rare = (pl.int_range(pl.len()).hash(seed) % TIGHT_CODES).cast(pl.String)
            pl.read_parquet(path).with_columns(Drug="R" + rare).write_parquet(path)

    build = space.build("tight", written_once(original.with_name(f"{original.name}-rare-codes"), write))
    return {"no limit": build, "500MB": [*build, "--memory-limit", "500MB"]}


def clinic(space: Workspace) -> dict[str, Command]:
    """The clinic with nothing hidden (ratios) against the one with every confounder (all)."""
    folders = {world: simulated(Clinic(world, space.subjects), space.cache) for world in ("ratios", "all")}
    return {world: space.build(world, folder) for world, folder in folders.items()}


def measurements(space: Workspace) -> dict[str, Command]:
    """100 coded events a subject, against as many results of 500 tests."""
    folders = {name: simulated(ManyLabs(space.subjects, name == "values"), space.cache) for name in ("codes", "values")}
    return {name: space.build(name, folder) for name, folder in folders.items()}


def sensors(space: Workspace) -> dict[str, Command]:
    """A year of hourly readings of 50 sensors, with a machine for each 1,000 subjects."""
    return {"sensors": space.build("sensors", simulated(Sensors(max(space.subjects // 1000, 1)), space.cache))}


def register(suites: Suites) -> None:
    group = add_group(suites, "speed", "Time and memory of whole processes, side by side.")
    for comparison in (peer, layouts, features, growth, candidates, limited, tight, clinic, measurements, sensors):
        parser = add_suite(group, comparison.__name__, run, comparison.__doc__)
        parser.set_defaults(comparison=comparison)
        add_count(parser, "--subjects", SUBJECTS)
        add_count(parser, "--repeats", REPEATS)
        parser.add_argument("--stages", action="store_true", help="also give the seconds of each build's stages")
        add_cache(parser)
    add_count(add_suite(group, "startup", startup), "--repeats", REPEATS)
    register_commands(group)


def run(options: argparse.Namespace) -> None:
    compare(options.comparison, options.subjects, options.repeats, options.cache, options.stages)


def compare(comparison: Comparison, subjects: int, repeats: int, cache: Path, with_stages: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        commands = comparison(Workspace(subjects, cache, Path(scratch)))
        # The rows take turns, so that a machine's drift touches all alike.
        rounds = [
            {name: measure(row() if callable(row) else row) for name, row in commands.items()} for _ in range(repeats)
        ]
        seconds = {name: statistics.median(usages[name].seconds for usages in rounds) for name in commands}
        memory = {name: statistics.median(usages[name].megabytes for usages in rounds) for name in commands}
        first = next(iter(commands))
        for name in commands:
            share = seconds[name] / seconds[first]
            print(
                f"{name:24}{seconds[name]:7.2f} s {memory[name]:6.0f} MB   {share:.3f} of the time "
                f"({1 / share:.2f} times as fast), {memory[name] / memory[first]:.2f} of the memory"
            )
        for path in sorted(Path(scratch).glob("results/*/run.json")) if with_stages else ():
            stages = read_json(path)["commands"]["build"]["stages"]
            print(f"{path.parent.name}:", ", ".join(f"{stage} {took:.2f} s" for stage, took in stages.items()))


def startup(options: argparse.Namespace) -> None:
    """The time that the first build of the sample, or of a small cohort, spends compiling; and --help."""

    def usual(command: Command, environment: Mapping[str, str] | None = None) -> float:
        return statistics.median(measure(command, environment).seconds for _ in range(options.repeats))

    with tempfile.TemporaryDirectory() as scratch:
        cohort = simulated(Cohort(SMALL_SUBJECTS), Path(scratch))
        for name, config in (("sample", ROOT / "configs" / "sample.json"), ("cohort", cohort / CONFIG)):
            build = [*CAUSALDISC, "build", config, "--quiet", "--out", Path(scratch, "results", name)]
            environment = {"NUMBA_CACHE_DIR": str(Path(scratch, "compiled", name))}
            first, later = measure(build, environment).seconds, usual(build, environment)
            print(f"{name}: first build {first:.2f} s, later ones {later:.2f} s, so compiling {first - later:.2f} s")
    print(f"--help: {usual([*CAUSALDISC, '--help']):.2f} s")
