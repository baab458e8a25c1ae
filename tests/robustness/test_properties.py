import datetime as dt
import os

import numpy as np
import polars as pl
import pytest

import causaldisc
from tests.robustness.harness import build, clean, count_of, python, recoded, supports, world, written
from tests.support import DAY_ZERO

SEEDS = range(3)
WINDOWS = [(code, far, least) for code in ("A", "N01") for far in (7, 90) for least in (1, 2)]


@pytest.mark.parametrize("seed", SEEDS)
def test_order_files_and_format_leave_the_model_as_it_was(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for name in ("people", "events"):
        frame = getattr(world(), name).sample(fraction=1, shuffle=True, seed=seed)
        (tmp_path / name).mkdir()
        for k, rows in enumerate(np.split(np.arange(len(frame)), np.sort(rng.integers(0, len(frame), 3)))):
            part = frame[rows].select(rng.permutation(frame.columns).tolist())
            suffix = rng.choice(["csv", "parquet"])
            getattr(part, f"write_{suffix}")(tmp_path / name / f"{rng.integers(100)}-{k}.{suffix}")
    assert build(str(tmp_path / "people"), str(tmp_path / "events")).model.to_bytes() == clean().model.to_bytes()


def test_a_flat_table_gives_one_model_in_any_order_and_format(tmp_path):
    frame = world().people.drop("Since", "Until").with_columns(Hit=(pl.col("Age") + pl.col("Id") % 40 > 80).cast(int))
    other = written(tmp_path / "a.csv", frame.reverse().select(frame.columns[::-1]).write_csv())
    models = [causaldisc.build(given, target="Hit", name="a").model for given in (frame, other)]
    assert models[0].having("cause")
    assert models[0].to_bytes() == models[1].to_bytes()


def test_the_hash_seed_and_threads_leave_the_model_as_it_was(tmp_path):
    config = world().write(tmp_path, name="model")
    code = "from causaldisc.cli.main import main; main()"
    done = python(code, "build", config, "-q", "--threads", 1, env=os.environ | {"PYTHONHASHSEED": "12345"})
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (tmp_path / "results" / "model" / "model.json").read_bytes() == clean().model.to_bytes()


@pytest.mark.parametrize("seed", SEEDS)
def test_names_shifts_and_later_events_leave_the_variables_as_they_were(seed):
    rng, events = np.random.default_rng(seed), world().events
    days, hit = rng.integers(100, 300, 300), rng.integers(0, 2, 300)
    people = pl.DataFrame({"Id": range(300), "Hit": hit, "Index": [DAY_ZERO + dt.timedelta(int(d)) for d in days]})
    holding = [world().total(code, far)[np.arange(300), days] >= least for code, far, least in WINDOWS]
    expected = [(rows.sum(), hit[rows].sum()) for rows in holding]

    def values(people, events, prefix=""):
        return supports(people, events, [count_of(prefix + code, [-far, 0], at_least=k) for code, far, k in WINDOWS])

    assert values(people, events) == expected
    later = people.select("Id", Date=pl.col("Index") + pl.duration(days="Hit"), Code=pl.lit("A"), Dose=1.0)
    names, shift = [f"p{k}" for k in rng.permutation(300)], dt.timedelta(int(rng.integers(-30_000, 20_000)))
    changed = [
        recoded(recoded(frame, "Id", lambda ids: ids.replace_strict(range(300), names)), time, lambda t: t + shift)
        for frame, time in ((people, "Index"), (pl.concat([events, later]), "Date"))
    ]
    assert values(changed[0], recoded(changed[1], "Code", lambda code: "é" + code), "é") == expected
