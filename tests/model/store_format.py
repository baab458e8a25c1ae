"""Stores a small model of the present format, with data and its scores, for test_format.py.

    python -m tests.model.store_format

Run it only until that format is released. From then on its folder is what later releases are held to.
"""

import datetime as dt
import json
import shutil
import tempfile
from pathlib import Path

import polars as pl

import causaldisc
from causaldisc.model.saved import FORMAT_VERSION
from tests.model.marked import LIFE, VARIABLES, given, marked_world
from tests.support import DAY_ZERO, select

AS_OF, HORIZON = "2016-03-01", 90
_N_PEOPLE = 50  # and a few who show the sign, which is rare


def store(folder: Path) -> None:
    world, twice = marked_world(), given("L1", -365, "marker", group=1)
    twice["terms"][0]["atLeast"] = 2  # a marker with a term of its own
    keys = {"name": folder.name, "alwaysReport": [select("Code", "N01")], **LIFE}
    model = causaldisc.build(world.config(finalVariableSet=[*VARIABLES, twice], **keys)).model
    day = (dt.date.fromisoformat(AS_OF) - DAY_ZERO).days
    is_kept = (pl.col("Id") < _N_PEOPLE) | pl.col("Id").is_in(world.has("S", 7)[:, day].nonzero()[0][:5].tolist())
    folder.mkdir(exist_ok=True)
    world.people.filter(is_kept).write_csv(folder / "people.csv")
    world.events.filter(is_kept).write_csv(folder / "events.csv")
    (folder / "config.json").write_text(json.dumps(world.config("people.csv", "events.csv", **keys), indent=2) + "\n")
    (folder / "model.json").write_bytes(model.to_bytes())
    with tempfile.TemporaryDirectory() as out:
        causaldisc.predict(folder / "config.json", model=folder / "model.json", as_of=AS_OF, horizon=HORIZON, out=out)
        shutil.copyfile(Path(out) / "scores.csv", folder / "scores.csv")


if __name__ == "__main__":
    store(Path(__file__).parent / f"format{FORMAT_VERSION}")
