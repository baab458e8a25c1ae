"""What a large table of ancestors adds to a build."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import polars as pl

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_suite
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import read_json, simulated, written_once
from benchmarks.simulators.layout import CODE_COLUMNS, CONFIG, Json

SUBJECTS = 1000  # few, so that the rest of the build adds little noise
FIRST_CLASS, FIRST_UNUSED = 1_000_000, 2_000_000  # concept ids
CLASS_SIZE, ROWS_AN_ANCESTOR, ROWS_A_DESCENDANT = 10, 25, 15
CHUNK = 5_000_000  # rows that are made at a time
FORMATS = ("csv", "parquet")


def register(suites: Suites) -> None:
    parser = add_suite(suites, "vocabulary", run)
    add_count(parser, "--rows", 50_000_000, "ancestor rows of codes that do not occur")
    add_count(parser, "--repeats", 3)
    add_cache(parser)


def _numbered(data: Path) -> tuple[Json, int]:
    """The cohort's config with its codes as concept ids from 0, and how many there are."""
    config, concepts = read_json(data / CONFIG), {}
    for item in config["objects"]:
        item["source"] = table = pl.read_parquet(data / item["source"])
        if column := CODE_COLUMNS.get(item["name"]):
            codes = table[column].cast(pl.String)
            concepts |= {code: k for k, code in enumerate(sorted(set(codes) - set(concepts)), len(concepts))}
            item["source"] = table.with_columns(codes.replace_strict(concepts))
    (target,) = config["targetSelections"]
    target["selectedStates"] = [concepts[code] for code in target["selectedStates"]]
    return {key: config[key] for key in ("objects", "targetSelections")}, len(concepts)


def _write(n_concepts: int, unused: int, folder: Path) -> None:
    """The classes of the concepts, and `unused` rows in no order, with Athena's columns and separator."""
    row = pl.int_range(n_concepts)
    parts = [pl.LazyFrame().select(ancestor=FIRST_CLASS + row // CLASS_SIZE, descendant=row)]
    for start in range(0, unused, CHUNK):
        row = pl.int_range(start, min(start + CHUNK, unused))
        above, below = row.hash(1) % (unused // ROWS_AN_ANCESTOR + 1), row.hash(2) % (unused // ROWS_A_DESCENDANT + 1)
        parts.append(
            pl.LazyFrame().select(ancestor=above, descendant=below).cast(pl.Int64).select(pl.all() + FIRST_UNUSED)
        )
    rows = pl.concat(parts).with_columns(min_levels_of_separation=1, max_levels_of_separation=2)
    rows.sink_parquet(folder / "ancestors.parquet")
    pl.scan_parquet(folder / "ancestors.parquet").sink_csv(folder / "ancestors.csv", separator="\t")


def _build(config: Json, path: Path) -> bytes:
    ancestors = {"source": str(path), "ancestor": "ancestor", "descendant": "descendant", "quoting": False}
    objects = [
        item | {"catalogues": {"dimension": CODE_COLUMNS[item["name"]], "ancestors": ancestors}}
        if item["name"] in CODE_COLUMNS
        else item
        for item in config["objects"]
    ]
    with tempfile.TemporaryDirectory() as out:
        return causaldisc.build(config | {"objects": objects}, out=out).model.to_bytes()


def _scan(path: Path) -> None:
    """Decodes every column, and keeps nothing."""
    rows = pl.scan_csv(path, separator="\t", quote_char=None) if path.suffix == ".csv" else pl.scan_parquet(path)
    rows.select(pl.all().sum()).collect(engine="streaming")


def _seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def run(options: argparse.Namespace) -> None:
    """The time that unused ancestor rows add to a build with two columns of concepts, over one scan of them."""
    config, n_concepts = _numbered(simulated(Cohort(SUBJECTS), options.cache))
    small, large = (
        written_once(options.cache / f"ancestors-{n_concepts}-{rows}", partial(_write, n_concepts, rows))
        for rows in (0, options.rows)
    )
    for name in (f"ancestors.{kind}" for kind in FORMATS):
        calls = (
            partial(_build, config, small / name),
            partial(_build, config, large / name),
            partial(_scan, large / name),
        )
        is_same = calls[0]() == calls[1]()  # this also warms the caches
        rounds = [list(map(_seconds, calls)) for _ in range(options.repeats)]
        without, with_rows, scan = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name}: build {without:.2f} s, with {options.rows:,} more rows {with_rows:.2f} s, scan {scan:.2f} s; "
            f"added over scan {(with_rows - without) / scan:.2f}; the same model: {is_same}"
        )
