"""What crosses the network in a build on a cluster."""

import argparse
import pickle
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import causaldisc
from benchmarks.options import Suites, add_cache, add_count, add_suite, require
from benchmarks.simulators.cohort import Cohort
from benchmarks.simulators.database import simulated
from benchmarks.simulators.layout import CONFIG

LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/rx_bytes")
WORKERS = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def register(suites: Suites) -> None:
    parser = add_suite(suites, "traffic", run)
    add_count(parser, "--subjects", 1_000_000)
    add_cache(parser)


def run(options: argparse.Namespace) -> None:
    """The bytes that a build sends to and from two Dask workers on this machine. Linux only."""
    require("distributed")
    import distributed

    if not LOOPBACK_BYTES.exists():
        sys.exit(f"This suite reads {LOOPBACK_BYTES}, which only Linux has.")
    config = simulated(Cohort(options.subjects), options.cache) / CONFIG
    with tempfile.TemporaryDirectory() as out, distributed.LocalCluster(**WORKERS) as cluster:
        with _counted_bytes() as sizes:
            began = time.perf_counter()
            remote = causaldisc.build(config, scheduler=cluster.scheduler_address, out=out).model
            seconds = time.perf_counter() - began
        is_same = causaldisc.build(config, out=out).model.to_bytes() == remote.to_bytes()
    print(f"{seconds:.1f} s; the same model as a local run: {is_same}")
    for name, size in sizes.items():
        print(f"{name}: {size / 1e6:,.1f} MB")


@contextmanager
def _counted_bytes() -> Iterator[Counter[str]]:
    """Counts the pickled tasks that Dask's client submits, the results that it fetches, and all loopback traffic."""
    from distributed import Client, Future

    sizes: Counter[str] = Counter()
    submit, result = Client.submit, Future.result

    def counted_submit(client: Client, task: object, *arguments: Any, **options: Any) -> Future:
        sizes["from the client"] += len(pickle.dumps(task))  # A task holds its data; the arguments are handles.
        return submit(client, task, *arguments, **options)

    def counted_result(future: Future, *arguments: Any, **options: Any) -> object:
        value = result(future, *arguments, **options)
        sizes["to the client"] += len(pickle.dumps(value))
        return value

    before = int(LOOPBACK_BYTES.read_text())
    with patch.object(Client, "submit", counted_submit), patch.object(Future, "result", counted_result):
        yield sizes
    sizes["on the wire in all"] = int(LOOPBACK_BYTES.read_text()) - before
