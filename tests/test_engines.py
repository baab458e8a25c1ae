"""Threads, shards, the order of rows, a cluster and an object store never change the model."""

import socket
import subprocess
import sys
import time

import polars as pl
import pytest

import causaldisc
from causaldisc.data import store
from causaldisc.runtime import engine, spill
from tests.support import World, ref

KEYS = {
    "generateInteractions": True,
    "endOfLifeDimension": ref("Until", "People"),
    "on_events": {"catalogues": {"dimension": "Code", "prefixLengths": [2]}},
    "independentVariableSets": {
        "autoSpaceDefinitions": [
            {"object": "People", "inclusionPattern": ["Age", "Sex"]},
            {"object": "Events", "aggregations": [{"type": "COUNT"}, {"type": "SUM", "dimension": "Dose"}]},
        ]
    },
}


@pytest.fixture(scope="module")
def world():
    world = World(4, rates={"A": 0.003, "B": 0.003, "C": 0.001})
    return world.strike(0.0001 + 0.004 * (world.has("A", 30) & world.has("B", 90)) + 0.003 * world.has("C", 30))


@pytest.fixture(scope="module")
def expected(world):
    model = causaldisc.build(world.config(**KEYS), threads=1).model
    assert len(model.having("cause")) >= 2
    return model.to_bytes()


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    """Rows in random order, in files that each hold a part of every instance."""
    folder = tmp_path_factory.mktemp("shuffled")
    world.people.sample(fraction=1, shuffle=True, seed=1).write_parquet(folder / "people.parquet")
    for k, part in enumerate(world.events.sample(fraction=1, shuffle=True, seed=1).iter_slices(15_000)):
        part.write_parquet(folder / f"events-{k}.parquet")
    return folder


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(store, "SHARD_EVENTS", 11_000)
    monkeypatch.setattr(store, "PIECE_EVENTS", 30_000)
    monkeypatch.setattr(store, "BATCH", 3_000)
    monkeypatch.setattr(engine, "_IN_MEMORY", 0)
    monkeypatch.setattr(spill, "_SMALLEST_SPILLED", 100)


def built(world, folder, **options):
    config = world.config(f"{folder}/people.parquet", f"{folder}/events-*.parquet", **KEYS)
    return causaldisc.build(config, **options).model.to_bytes()


@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 5}, {"memory_limit": "1GB"}], ids=str)
def test_shuffled_rows_in_small_shards_on_disk(world, folder, expected, small_shards, options):
    assert built(world, folder, **options) == expected


def test_sorted_rows_in_small_shards_take_the_place_of_their_chunks(world, expected, small_shards, monkeypatch):
    offsets, reuse = [], spill._File.reuse
    monkeypatch.setattr(spill._File, "reuse", lambda *given: offsets.append(at := reuse(*given)) or at)
    assert causaldisc.build(world.config(**KEYS), threads=3).model.to_bytes() == expected
    assert any(offsets)


def test_a_memory_limit_that_cannot_be_met_is_refused(world):
    people = pl.DataFrame({"Id": pl.int_range(2_000_000, eager=True)})
    with pytest.raises(causaldisc.RunError, match=r"2,000,000 instances.* need about 800MB"):
        causaldisc.build(world.config(people), memory_limit="500MB")


def test_text_ids_and_datetimes(world, expected):
    people, events = (table.with_columns(pl.col("Id").cast(str)) for table in (world.people, world.events))
    config = world.config(people, events.with_columns(pl.col("Date").cast(pl.Datetime("ns"))), **KEYS)
    assert causaldisc.build(config).model.to_bytes() == expected


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler's address, and its two worker processes."""
    distributed = pytest.importorskip("distributed")
    port, scratch = free_port(), tmp_path_factory.mktemp("dask")
    address, shared = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", scratch]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command, *shared], stderr=subprocess.DEVNULL)
        for command in (["scheduler", "--port", str(port)], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_many_targets_on_shards_in_files_and_on_a_cluster(world, small_shards, cluster):
    def models(**options):
        result = causaldisc.build(world.config(estimateRisk=False), each="Code=T,N01,N02", **options)
        return [model.to_bytes() for model in result.models.values()]

    one_by_one = models(memory_limit="1GB")
    assert len(one_by_one) == 3
    assert models(scheduler=cluster[0], threads=2) == one_by_one
    assert models(threads=2) == one_by_one


@pytest.mark.parametrize(
    ("package", "complaint", "joins_at"),
    [
        ("__version__ = '0.0.1'", "has causaldisc 0.0.1", "Reading People"),
        ("raise ModuleNotFoundError", "cannot import causaldisc", None),
    ],
)
def test_a_worker_with_another_version_or_none_is_named(world, folder, cluster, tmp_path, package, complaint, joins_at):
    (tmp_path / "causaldisc.py").write_text(package)  # in the worker's folder, so it hides the real one
    address, port, started = cluster[0], free_port(), []
    options = ["--host", "127.0.0.1", "--worker-port", str(port), "--no-dashboard", "--no-nanny", "--nthreads", "1"]
    command = [sys.executable, "-m", "dask", "worker", address, *options, "--dashboard-address", "127.0.0.1:0"]
    with pytest.importorskip("distributed").Client(address, set_as_default=False) as client:

        def join(stage, *_):
            if stage == joins_at and not started:
                started.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
                # By its address, since a worker that another test has ended may still be counted.
                while f"tcp://127.0.0.1:{port}" not in client.nthreads() and started[0].poll() is None:
                    time.sleep(0.05)

        try:
            join(None)
            with pytest.raises(causaldisc.RunError, match=f"the worker at tcp://127.0.0.1:{port} {complaint}"):
                built(world, folder, scheduler=address, progress=join)
        finally:
            client.retire_workers([f"tcp://127.0.0.1:{port}"])
            for process in started:
                process.kill()
                process.wait()


def test_a_cluster_even_when_a_worker_is_killed(world, folder, expected, small_shards, cluster, tmp_path):
    address, workers = cluster
    assert built(world, folder, scheduler=address, cache=tmp_path) == expected

    def kill(stage, done, total):
        if stage == "Counting candidates" and done == 1:
            workers[0].kill()

    assert built(world, folder, scheduler=address, progress=kill) == expected
    assert workers[0].wait(10) < 0
