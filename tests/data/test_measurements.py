"""Which tables are long ones of measurements, and which whole numbers are readings."""

import numpy as np
import polars as pl
import pytest

from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.data.tree import ObjectTree

N = 3000
RNG = np.random.default_rng(0)
VARIED, DOSES = RNG.normal(50, 10, N).round(1), RNG.choice([10, 20, 50], N)


def some(*states):
    return np.random.default_rng(1).choice(states, N)


def opened(folder, columns, file="events.csv", **keys):
    frame = pl.DataFrame({"id": np.arange(N) // 30, "day": np.arange(N) % 30, **columns})
    (frame.write_csv if file.endswith("csv") else frame.write_parquet)(folder / file)
    events = {"name": "Events", "source": file, "parent": "People", "foreignKey": "id", "timeDimension": "day"}
    config = Config.model_validate({"objects": [{"name": "People"}, events | {"timeUnit": "DAY"} | keys]})
    return Database(ObjectTree(config.objects, folder), config)


@pytest.mark.parametrize(
    ("columns", "file", "expected"),
    [
        ({"test": some("hdl", "chol"), "value": DOSES}, "events.csv", ("test", "value")),
        ({"Tag": some("a", "b"), "State": some(True, False)}, "events.parquet", ("Tag", "State")),
        (
            {"labid": np.arange(N), "labtypeid": some(1, 2), "labname": some("a", "b", "c"), "labresult": VARIED},
            "events.csv",
            ("labname", "labresult"),
        ),
        ({"code": some("LAB//1", "RX//2"), "numeric_value": VARIED}, "0.parquet", ("code", "numeric_value")),
        ({"itemid": some(50912, 50971), "valuenum": VARIED}, "labevents.csv", ("itemid", "valuenum")),
        ({"name": some("pressure", "x"), "value": VARIED}, "events.csv", ("name", "value")),
        ({"drug": some("a", "b"), "dose": VARIED}, "events.csv", None),
        ({"drug": some("a", "b"), "value": VARIED}, "events.csv", None),
        ({"activity": some("fine", "payment"), "amount": VARIED}, "events.csv", None),
        ({"type": some("fee", "loan"), "value": VARIED}, "events.csv", None),
        ({"code": some("RX//1", "RX//2"), "numeric_value": VARIED}, "0.parquet", None),
        ({"code": some("a", "b"), "numeric_value": DOSES}, "0.parquet", None),
        ({"parameter": some("a", "b"), "value": VARIED}, "infusions.csv", None),
        ({"sensor": VARIED, "value": VARIED}, "events.csv", None),
    ],
)
def test_tests_are_told_from_doses_and_amounts(tmp_path, columns, file, expected):
    long = opened(tmp_path, columns, file).measurements("Events")
    assert (long and (long.name, *long.value)) == expected


def test_the_config_overrides_the_guess_and_with_it_the_kind_of_whole_values(tmp_path):
    labs = {"test": some("a", "b"), "value": DOSES}
    assert opened(tmp_path, labs).kinds("Events", ["value"]) == {"value": "number"}
    denied = opened(tmp_path, labs, measurements=False)
    assert denied.measurements("Events") is None
    assert denied.kinds("Events", ["value"]) == {"value": "category"}
    stated = opened(tmp_path, {"what": some("a", "b"), "x": DOSES}, measurements={"name": "what", "value": "x"})
    assert stated.kinds("Events", ["x"]) == {"x": "number"}


@pytest.mark.parametrize("file", ["events.csv", "events.parquet"])
def test_whole_readings_are_numbers_and_codes_stay_codes(tmp_path, file):
    rng = np.random.default_rng(2)
    walk = (rng.uniform(1000, 3000, (100, 1)) + rng.normal(0, 20, (100, 30)).cumsum(axis=1)).ravel()
    zipf = 1 / np.arange(1, 61)
    readings = {"pulse": rng.normal(75, 10, N), "rpm": walk, "idling": walk * (np.arange(N) % 30 > 10)}
    codes = {
        "even": rng.integers(1, 41, N),
        "ranked": rng.choice(60, N, p=zipf / zipf.sum()),
        "shuffled": rng.choice(rng.permutation(60), N, p=zipf / zipf.sum()),
        "sparse": rng.choice(rng.integers(1000, 900_000, 50), N),
        "stage": np.arange(N) % 30,
        "grade": rng.binomial(4, 0.5, N),
        "stop_offset": walk,
        "error_code": readings["pulse"],
    }
    columns = {name: values.astype(int) for name, values in (readings | codes).items()}
    kinds = opened(tmp_path, columns, file).kinds("Events", list(columns))
    assert kinds == dict.fromkeys(readings, "number") | dict.fromkeys(codes, "category")
