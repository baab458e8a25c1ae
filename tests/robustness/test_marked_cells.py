"""Marked ids and cells are planted, the commands are run, and all that git would take is searched."""

import datetime as dt
import json
import subprocess

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.cli.main import run
from causaldisc.runtime.errors import InputError
from tests.robustness.harness import world
from tests.support import TARGET, ref, select

MARK = "zqzq"


@pytest.mark.parametrize("seed", range(2))
def test_git_takes_no_marked_id_or_cell(tmp_path, seed):
    random, n = np.random.default_rng(seed), 400
    ids = [f"{MARK}{k}" for k in range(n)]
    columns = {name: random.integers(2, size=n) for name in ("a", "b", "arm")}
    columns["y"] = (random.random(n) < 0.1 + 0.6 * columns["a"]).astype(int)
    dose, site = list(map(str, random.integers(80, size=n) / 8)), list(random.choice(["North", "South"], n))
    dose[random.integers(n)] = site[random.integers(n)] = MARK
    pl.DataFrame({"id": ids, "dose": dose, "site": site, **columns}).write_csv(tmp_path / "t.csv")
    absent = {"attribute": {"object": "T", "dimension": "id"}, "selectedStates": [ids[0], f"{MARK}x"], "negate": True}
    config = {
        "objects": [{"name": "T", "source": "t.csv", "key": "id"}],
        "targetSelections": [{"attribute": {"object": "T", "dimension": "y"}, "selectedStates": ["1"]}],
        "modelScopeSelections": [absent],
        "clusterDimension": {"object": "T", "dimension": "site"},
        "minCellCount": 11,
    }
    (tmp_path / "c.json").write_text(json.dumps(config))
    commands = [
        *("build", "predict", "validate", "why a", f"why --instance {ids[5]}", f"explore --hold {ids[5]} --vary a"),
        *("explore --vary a", "subgroups --outcome y --treatment arm", "report"),
    ]
    for name, *flags in map(str.split, commands):
        assert run([name, str(tmp_path / "c.json"), *flags, "-q"]) == 0, name
    assert found_by_git(tmp_path) == []


def found_by_git(folder):
    """The files that git would take and that hold the mark, in their text or their path."""
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    listing = ["git", "ls-files", "-z", "--others", "--exclude-standard", "--", "results"]
    names = subprocess.run(listing, cwd=folder, capture_output=True, text=True, check=True).stdout.split("\0")[:-1]
    assert names
    return [name for name in names if MARK in (name + (folder / name).read_text()).lower()]


def marked(prefix, column="Id"):
    return pl.format(f"{MARK}{prefix}{{}}", column)


def marked_events(folder, **keys):
    """People, their events and each event's tests, with record numbers on every row and all that makes a run warn."""
    made, late = world(), dt.date(2015, 8, 1)
    people = made.people.select(
        marked("p").alias("Id"),
        "Sex",
        Chart=marked("c"),
        FamilyId=marked("f", pl.col("Id") // 2),
        Weight=pl.when(pl.col("Id") == 3).then(pl.lit(MARK)).otherwise(pl.format("{}.5", "Age")),
        Note=pl.format(f"The {MARK} of this person was seen at home, and again in the clinic, {{}} times", "Id"),
        Arm=pl.col("Id") % 2,
    )
    events = made.events.with_row_index("Visit")
    odd = events[:2].with_columns(
        Visit=pl.col("Visit") + len(events), Id=pl.Series([9999, 1]), Date=pl.Series([late, dt.date(2142, 1, 1)])
    )
    events = pl.concat([events, odd]).with_columns(
        marked("v", "Visit").alias("Visit"), marked("p").alias("Id"), Folder=marked("e"), Holder=marked("h")
    )
    tests = events.select("Visit", "Holder", Test=pl.format("K{}", pl.int_range(pl.len()) % 3))
    other = events.filter(pl.col("Date") < late).select("Id", "Date", Kind=pl.format("O{}", pl.int_range(pl.len()) % 3))
    for name, frame in {"People": people, "Events": events.drop("Holder"), "Tests": tests, "Other": other}.items():
        frame.write_csv(folder / f"{name}.csv")
    timed = {"parent": "People", "foreignKey": "Id", "timeDimension": "Date"}
    config = {
        "objects": [
            {"name": "People", "source": "People.csv", "key": "Id"},
            {"name": "Events", "source": "Events.csv", "key": "Visit", **timed},
            {"name": "Tests", "source": "Tests.csv", "parent": "Events", "foreignKey": "Visit"},
            {"name": "Other", "source": "Other.csv", **timed},
        ],
        "targetSelections": [select("Code", TARGET)],
        "modelScopeSelections": [select("Chart", f"{MARK}c1", f"{MARK}none", object="People", negate=True)],
        "ignoreEvents": [select("Folder", f"{MARK}e2"), {"attribute": ref("Holder", "Tests"), "pattern": f"{MARK}h4$"}],
        **keys,
    }
    (folder / "c.json").write_text(json.dumps(config))
    return str(folder / "c.json")


def test_git_takes_no_marked_id_or_cell_of_events(tmp_path, capsys):
    config = marked_events(tmp_path, adjustFor=["activity", ref("Weight", "People")])
    commands = [
        *("build", "check", "predict --horizon 30", "validate", "why Code=A", f"why --instance {MARK}p5"),
        *(f"explore --hold {MARK}p5 --vary 1", "explore --vary 1", "graph", "interactions"),
        *("subgroups --outcome target --treatment Arm --ple linear", "report"),
    ]
    for name, *flags in map(str.split, commands):
        assert run([name, config, *flags, "-q"]) == 0, name
    [model] = tmp_path.glob("results/*/model.json")
    warnings = " ".join(json.loads(model.read_text())["warnings"])
    assert all(words in warnings for words in ("not in People", "stray", "next to nothing", "finite", "nowhere"))
    assert found_by_git(tmp_path) == []
    capsys.readouterr()
    (tmp_path / "empty.json").write_text(json.dumps(json.loads(model.read_text()) | {"warnings": []}))
    assert run(["diff", str(tmp_path / "empty.json"), str(model)]) == 0
    assert MARK not in "".join(capsys.readouterr())


def test_an_id_names_no_folder_and_no_level(tmp_path):
    config = marked_events(tmp_path, clusterDimension=ref("FamilyId", "People"))
    built = causaldisc.build(config, ignore=f"Folder={MARK}e7")
    assert any(curve.name == "People.FamilyId" for curve in built.model.adjustment.curves)
    assert found_by_git(tmp_path) == []
    # The levels still match their families, and the hidden events are hidden again.
    fit = causaldisc.validate(config, ignore=f"Folder={MARK}e7")
    assert fit.roc.to_numpy() == pytest.approx(built.roc.to_numpy(), abs=0.02)
    with pytest.raises(InputError, match="Give that selection again"):
        causaldisc.validate(config, model=built.model)


def test_a_record_number_two_tables_down_is_an_id(tmp_path):
    with open_job(marked_events(tmp_path)) as job:
        assert job.database.kinds("Tests", ["Holder", "Test"]) == {"Holder": "id", "Test": "category"}


def test_an_id_is_no_suspect(tmp_path):
    with pytest.raises(InputError, match="never names"):
        causaldisc.build(marked_events(tmp_path, alwaysReport=[select("Folder", f"{MARK}e9")]))


def test_git_takes_no_id_that_makes_a_flat_target(tmp_path):
    rows = np.arange(300)
    frame = pl.DataFrame({"Id": rows, "a": rows < 70, "b": rows % 2, "c": rows % 3, "y": (rows < 70) ^ (rows % 7 == 0)})
    frame.with_columns(marked("p").alias("Id"), mrn=marked("m", pl.col("Id") // 5)).write_csv(tmp_path / "t.csv")
    target = select("mrn", *(f"{MARK}m{k}" for k in range(16)), object="T")
    config = {"objects": [{"name": "T", "source": "t.csv", "key": "Id"}], "targetSelections": [target]}
    (tmp_path / "c.json").write_text(json.dumps(config))
    for name, *flags in map(str.split, ("build", "predict", "report", "graph --target y", "interactions --target y")):
        assert run([name, str(tmp_path / "c.json"), *flags, "-q"]) == 0, name
    assert found_by_git(tmp_path) == []
