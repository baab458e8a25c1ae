import json
import sys

import numpy as np
import polars as pl
import pytest

from causaldisc.config.documents import MOST_BYTES, MOST_VALUES
from tests.robustness.harness import python, world, written
from tests.support import ref

# Memory is capped by watching it: Polars' allocator reserves far more address space than it uses.
CAPPED = """
import json, os, resource, sys, threading, time
from causaldisc.cli.main import run
from causaldisc.runtime.memory import resident_bytes

def watch():
    while resident_bytes() < 1_200_000_000:
        time.sleep(0.02)
    os._exit(9)

resource.setrlimit(resource.RLIMIT_CPU, (200, 200))
threading.Thread(target=watch, daemon=True).start()
print([run(["build", *arguments, "-q"]) for arguments in json.loads(sys.argv[1])])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="limits processor time")
def test_under_a_cap_excess_is_refused_and_lopsided_data_is_built(tmp_path):
    rng, events = np.random.default_rng(0), world().events
    axes = [f"c{k}" for k in range(4)]
    space = {"variableSpaceDefinitions": [{"groupBy": [ref(name) for name in axes]}]}
    crossed = world().write(tmp_path / "crossed", independentVariableSets=[space])
    codes = {name: pl.Series(rng.permutation(len(events)) % 1000).cast(str) for name in axes}
    events.with_columns(**codes).write_parquet(crossed.with_name("events.parquet"))
    refused = [
        written(tmp_path / "deep.json", '{"a":' * 10_000 + "1" + "}" * 10_000),
        written(tmp_path / "long.json", " " * MOST_BYTES + "{}"),
        written(tmp_path / "many.json", '{"adjustFor": [' + "1," * (MOST_VALUES + 1) + "1]}"),
        str(crossed),
    ]
    busy = world().write(tmp_path / "busy")
    noise = events.filter(Code="N00").sample(10**6, with_replacement=True, seed=0).with_columns(Id=pl.lit(0, pl.Int64))
    pl.concat([events, noise]).write_parquet(busy.with_name("events.parquet"))
    wide = written(tmp_path / "wide.csv", pl.DataFrame(rng.integers(0, 2, (200, 5000))).write_csv())

    done = python(CAPPED, json.dumps([*([path] for path in refused), [str(busy)], [wide, "--target", "column_0"]]))
    assert done.stdout.strip() == "[2, 2, 2, 2, 0, 0]", done.stderr
    assert done.stderr.count("the limit of") == len(refused)
