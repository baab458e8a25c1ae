"""--cache spares decoding, changes no result, and keeps to its own files."""

import errno
import json
import os
import shutil
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc import InputError, RunError
from causaldisc.api.job import open_job
from causaldisc.config.objects import Sourced
from causaldisc.data import cache as caching
from causaldisc.data import decoding, sources, store
from causaldisc.data.cache import FOLDER, Cache
from causaldisc.runtime.memory import MemoryLimit
from causaldisc.study.study import open_study
from tests.data.writers import WRITERS
from tests.support import one_cause


@cache
def world():
    return one_cause(n=400, noise=5)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(store, "BATCH", 2_000)
    monkeypatch.setattr(caching, "_SPARE_BYTES", 0)


def written(folder, events=None, ending="csv", **keys):
    """The config of the world's events in two files."""
    events = world().events if events is None else events
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("a", events[: len(events) // 2]), ("b", events[len(events) // 2 :])):
        WRITERS.get(ending, lambda frame, path: getattr(frame, f"write_{ending}")(path))(
            rows, folder / f"{name}.{ending}"
        )
    return world().config(events=str(folder), **keys)


def read(config, **options):
    """All that reading gives: each stream's events, the states with their counts, and the warnings."""
    with open_job(config, **options) as job:
        study = open_study(job.config, job.database, job.engine)

        def listed(shard, _):
            return {
                name: [e.owners().tobytes(), e.ticks().tobytes(), {k: v[:].tobytes() for k, v in e.columns.items()}]
                for name, e in shard.items()
            }

        stats = study.store.stats["Events"]
        states = {key: (frame.rows(), stats.counts[key].tolist()) for key, frame in stats.vocabularies.items()}
        events = list(study.store.over(listed, np.arange(len(study.keys), dtype=np.int32), ()))
        return events, states, +study.records.left_out, study.warnings


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that have been decoded, or scanned in full."""
    names = set()
    original = caching._FileEntries.put

    def put(self, key, fields):
        names.add(Path(self._path).name)
        original(self, key, fields)

    monkeypatch.setattr(caching._FileEntries, "put", put)
    return names


def entries(folder):
    return sorted((folder / FOLDER).glob("*.entry"))


def swap_a_code(path):
    """Rewrites a file with the same size and time."""
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b",N01,", b",N02,"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def untidy():
    """With text ids, orphans, blank rows, missing and bare times, and values that are no numbers."""
    row = pl.int_range(pl.len())
    return (
        world()
        .events.select(
            Id=pl.when(row % 97 == 0).then(pl.lit("stranger")).when(row % 89 > 0).then(pl.col("Id").cast(str)),
            Date=pl.when(row % 83 > 0).then(
                pl.col("Date").cast(str) + pl.when(row % 5 > 0).then(pl.lit(" 08:01")).otherwise(pl.lit(""))
            ),
            Code=pl.when(row % 79 > 0).then("Code"),
            Dose=pl.when(row % 73 == 0).then(pl.lit("unknown")).otherwise(pl.col("Dose").cast(str)),
        )
        .extend(pl.DataFrame(dict.fromkeys(("Id", "Date", "Code", "Dose"), " ")))
    )


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_a_warm_run_decodes_nothing_and_reads_the_same(tmp_path, decoded, monkeypatch, ending):
    config = written(tmp_path / "events", untidy(), ending, dataLag=30)
    config["objects"][1]["dimensionTypes"] = {"Dose": "number"}
    cold = read(config)
    assert len(cold[2]) >= 3
    assert read(config, cache=tmp_path) == cold
    decoded.clear()
    for owner, name in ((pl.LazyFrame, "collect_batches"), (sources, "read_file")):
        monkeypatch.setattr(owner, name, None)
    assert read(config, cache=tmp_path) == cold
    assert not decoded


def test_other_instances_targets_and_dates_are_served_too(tmp_path, decoded):
    config = written(tmp_path / "events")
    fewer = world().config(world().people[::2], str(tmp_path / "events"))
    assert read(fewer, cache=tmp_path) == read(fewer)
    decoded.clear()
    for options in ({}, {"target": "Code=A"}, {"ignore": "Code=N01"}, {"as_of": "2016-03-01"}):
        assert read(config, cache=tmp_path, **options) == read(config, **options)
    assert not decoded


def test_later_commands_use_what_a_build_left(tmp_path, decoded):
    config, options = written(tmp_path / "events"), {"out": tmp_path / "out", "cache": tmp_path / "out"}
    assert causaldisc.build(config, **options).model.to_bytes() == causaldisc.build(config).model.to_bytes()
    decoded.clear()
    causaldisc.why(config, "Code=N01", **options)
    assert not decoded
    counts = json.loads((tmp_path / "out" / "run.json").read_text())["commands"]["why"]["cache"]
    assert counts["read"] > counts["written"] == 0
    assert "*" not in (tmp_path / "out" / ".gitignore").read_text().split()


def test_only_a_rewritten_file_is_decoded_and_its_old_entries_go(tmp_path, decoded):
    config = written(tmp_path / "events")
    before, n_entries = read(config, cache=tmp_path), len(entries(tmp_path))
    swap_a_code(tmp_path / "events" / "a.csv")
    decoded.clear()
    assert read(config, cache=tmp_path) == read(config) != before
    assert decoded == {"a.csv"}
    assert len(entries(tmp_path)) == n_entries


def test_settings_are_part_of_the_key(tmp_path, monkeypatch, decoded):
    early = world().events.filter(pl.col("Date").dt.day() <= 12).with_columns(pl.col("Date").dt.strftime("%d/%m/%Y"))
    config, results = written(tmp_path / "events", early), []
    for time_format in ("%d/%m/%Y", "%m/%d/%Y"):
        config["objects"][1]["timeFormat"] = time_format
        results.append(read(config, cache=tmp_path))
        assert results[-1] == read(config)
    assert results[0] != results[1]
    decoded.clear()
    monkeypatch.setattr(caching, "_decoding_version", lambda: "another")
    read(config, cache=tmp_path)
    assert decoded == {"a.csv", "b.csv"}


def test_a_fault_is_named_again_unless_its_row_is_left_out(tmp_path):
    events = world().events.with_columns(pl.col("Date").cast(str))
    events[-1, "Date"] = "soon"
    config = written(tmp_path / "events", events)
    fewer = world().config(world().people[:-1], str(tmp_path / "events"))
    for _ in range(2):
        assert read(fewer, cache=tmp_path) == read(fewer)
        with pytest.raises(InputError, match='"soon" is not a time'):
            read(config, cache=tmp_path)


@pytest.mark.parametrize("step", [1, 2, 7])
def test_damaged_entries_are_decoded_again(tmp_path, step):
    config = written(tmp_path / "events")
    cold = read(config, cache=tmp_path)
    whole = {path: path.read_bytes() for path in entries(tmp_path)}
    for k, path in enumerate(entries(tmp_path)[::step]):
        content, another = whole[path], whole[entries(tmp_path)[k * step - 1]]
        flipped = content[:-1] + bytes([content[-1] ^ 1])
        path.write_bytes([flipped, content[: len(content) // 2], b"", another][k % 4])
    assert read(config, cache=tmp_path) == cold
    assert {path: path.stat().st_size for path in entries(tmp_path)} == {p: len(c) for p, c in whole.items()}


@pytest.mark.parametrize("leaves_a_stamp", [True, False])
def test_a_file_that_changes_during_a_run_leaves_no_false_entry(tmp_path, monkeypatch, leaves_a_stamp):
    config, path = written(tmp_path / "events"), tmp_path / "events" / "a.csv"
    original, cold = path.read_bytes(), read(config)
    if leaves_a_stamp:
        monkeypatch.setattr(caching, "_TICK_NANOSECONDS", 0)
    else:
        monkeypatch.setattr(caching, "Stamp", lambda size, *_, of=caching.Stamp: of(size, 0, 0))
        monkeypatch.setattr(caching, "_TICK_NANOSECONDS", 10**20)

    def change(stage, done, total):
        if stage == "Reading Events" and not total:
            swap_a_code(path)

    if leaves_a_stamp:
        with pytest.raises(RunError, match="changed while it was being read"):
            read(config, cache=tmp_path, progress=change)
    else:
        read(config, cache=tmp_path, progress=change)
    path.write_bytes(original)
    assert read(config, cache=tmp_path) == cold


def test_runs_share_a_cache_while_it_is_emptied(tmp_path):
    config = written(tmp_path / "events")
    cold = read(config)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(read, config, cache=tmp_path) for _ in range(4)]
        while not runs[-1].done():
            for path in entries(tmp_path)[::2]:
                path.unlink(missing_ok=True)
            time.sleep(0.02)
    assert all(run.result() == cold for run in runs)


def test_a_full_disk_costs_only_time(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    config = written(tmp_path / "events")
    Cache(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", no_room)
        assert read(config, cache=tmp_path) == read(config)
    monkeypatch.setattr(caching, "_SPARE_BYTES", shutil.disk_usage(tmp_path).total)
    monkeypatch.setattr(caching, "_SPARE_SHARE", 1)
    assert read(config, cache=tmp_path) == read(config)
    assert [path.name for path in (tmp_path / FOLDER).iterdir()] == [".gitignore"]


@pytest.mark.parametrize("umask", [0, 0o277])
def test_only_the_owner_can_read_it_and_git_ignores_it(tmp_path, umask):
    config, folder = written(tmp_path / "events"), tmp_path / "cache"
    usual = os.umask(umask)
    try:
        read(config, cache=folder)
    finally:
        os.umask(usual)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (folder, *folder.rglob("*"))}
    assert modes == {(True, 0o700), (False, 0o600)}
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path, text=True) == "?? events/\n"


def test_what_goes_and_what_stays(tmp_path):
    """The cache lies in the folder of a source, beside the user's files."""
    folder = tmp_path / "ours"
    ours, theirs = written(folder), written(tmp_path / "theirs", world().events[100:])
    folder.chmod(0o750)
    cold = read(ours)
    read(theirs, cache=folder)
    of_theirs = entries(folder)
    notes, abandoned, begun = (folder / FOLDER / n for n in ("notes.entry", f"{0:032}.partial", f"{1:032}.partial"))
    for path in (notes, abandoned, begun):
        path.touch()
    for path in (notes, abandoned):
        os.utime(path, (0, 0))
    assert read(ours, cache=folder) == read(ours, cache=folder) == cold
    assert set(of_theirs) < set(entries(folder))
    assert (notes.exists(), abandoned.exists(), begun.exists()) == (True, False, True)
    shutil.rmtree(tmp_path / "theirs")
    Cache(folder).sweep()
    unused, *used = (path for path in entries(folder) if path != notes)
    assert not set(of_theirs) & {unused, *used}
    for path in (unused, *used):
        os.utime(path, (0, 0))
    read(ours, cache=folder, ignore="Dose")
    assert 1 < len(entries(folder)) < len(used)
    assert sorted(path.name for path in folder.iterdir()) == [FOLDER, "a.csv", "b.csv"]
    assert stat.S_IMODE(folder.stat().st_mode) == 0o750


def test_a_memory_limit_keeps_large_entries_out(tmp_path):
    free, held = Cache(tmp_path), Cache(tmp_path, MemoryLimit("500MB"))
    large, small = [np.zeros(11_000_000, np.uint8)], [np.arange(3)]
    assert not held.save("large", large)
    assert free.save("large", large)
    assert held.save("small", small)
    assert held.load("large") is None
    assert held.load("small")[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("ending", sorted(WRITERS))
def test_a_table_of_any_format_comes_back_as_it_was_read(tmp_path, ending):
    WRITERS[ending](world().events[:50], path := tmp_path / f"a.{ending}")
    settings = Sourced.model_validate({"source": str(path)})
    opened = (sources.Source(settings, tmp_path, "source", each) for each in (None, Cache(tmp_path), Cache(tmp_path)))
    cold, *cached = (source.read(source.schema.names()) for source in opened)
    assert all(frame.schema == cold.schema and frame.equals(cold) for frame in cached)


def test_a_place_that_cannot_hold_it_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"--cache: .*file\" cannot hold a cache"):
        Cache(tmp_path / "file")
    (tmp_path / FOLDER).symlink_to(tmp_path)
    with pytest.raises(InputError, match="is not a folder of your own"):
        Cache(tmp_path)


@pytest.mark.parametrize("share", [0, 0.01, 0.3, 0.7, 0.99, 1])
def test_runs_among_rows_are_the_rows_among_them(share):
    rng = np.random.default_rng(0)
    ids = pl.DataFrame({"a": rng.integers(0, 9, 200), "^b.*$": rng.choice(["x", "y"], 200)})
    ids = ids[np.repeat(np.arange(200), rng.integers(1, 12, 200))]
    rows, runs = rng.random(len(ids)) < share, decoding.AsStored(tuple(ids.columns), in_runs=True)(ids)
    assert len(runs.values) <= 200
    kept = runs.among(rows)
    assert kept.values[kept.by_row(np.arange(len(kept.values)))].equals(ids.filter(rows))
