"""Builds on two Dask workers on this machine, and measures what crosses the network. Linux only.

python benchmarks/traffic.py CONFIG
"""

import pickle
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import distributed

import causaldisc
from causaldisc import cluster


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text())


def main() -> None:
    sizes: Counter[str] = Counter()
    result, call = cluster.Cluster._result, cluster._Call.__init__

    def received(self: cluster.Cluster, future: object) -> object:
        sizes["to the client"] += len(pickle.dumps(value := result(self, future)))
        return value

    def sent(self: cluster._Call, function: object, fixed: dict) -> None:
        sizes["from the client"] += len(pickle.dumps(fixed))
        call(self, function, fixed)

    cluster.Cluster._result, cluster._Call.__init__ = received, sent
    workers = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as out, distributed.LocalCluster(**workers) as local:
        before, began = loopback_bytes(), time.perf_counter()
        remote = causaldisc.build(sys.argv[1], scheduler=local.scheduler_address, out=out).model
        seconds, sizes["on the wire in all"] = time.perf_counter() - began, loopback_bytes() - before
        is_same = causaldisc.build(sys.argv[1], out=out).model.to_bytes() == remote.to_bytes()
    print(f"{seconds:.1f} s; the same model as a local run: {is_same}")
    for name, size in sizes.items():
        print(f"{name}: {size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
