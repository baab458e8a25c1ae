"""No run replaces what is not its own, and none saves a cell of the data where git takes it."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.output.folder import MODEL, RUN, publish, trial_name
from tests.robustness.harness import world


@pytest.fixture
def table(tmp_path):
    x, y, z = np.random.default_rng(0).integers(2, size=(3, 300))
    dose = ["SECRET", *map(str, np.arange(299) % 40 / 8)]
    ids = [f"MARK{k}" for k in range(300)]
    pl.DataFrame({"id": ids, "x": x, "y": y, "z": z, "dose": dose}).write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


@pytest.mark.parametrize("name", [MODEL, RUN])
def test_a_file_that_no_command_wrote_stays(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(causaldisc.InputError, match="no record of writing"):
        publish(tmp_path, "build", {MODEL: b"new"}, {})
    assert (tmp_path / name).read_text() == "mine"


def test_a_result_that_is_now_the_input_stays(table):
    publish(table.parent, "build", {"variables.csv": table.read_bytes()}, {})
    with pytest.raises(causaldisc.InputError, match="is an input"):
        causaldisc.build(table.with_name("variables.csv"), target="y", out=table.parent)


def test_a_fresh_clone_replaces_its_results(tmp_path):
    for _ in range(2):
        publish(tmp_path, "build", {MODEL: b"1"}, {})
        publish(tmp_path, "report", {"report.html": b"1"}, {})
        (tmp_path / RUN).unlink()


def test_trials_on_a_flat_table_stay_apart(table):
    first = causaldisc.build(table, target="y").folder
    assert causaldisc.predict(table).folder == first
    assert causaldisc.build(table, target="z").folder != first
    with pytest.raises(causaldisc.InputError, match="has several"):
        causaldisc.predict(table)
    assert trial_name("t", ["x=<1"]) != trial_name("t", ["x=>1"])


def test_a_date_is_a_trial(tmp_path):
    config = world().write(tmp_path)
    assert causaldisc.build(config).folder != causaldisc.build(config, as_of="2100-01-01").folder


def test_one_instance_is_explored_out_of_git(table):
    folder = causaldisc.build(table, target="y").folder
    causaldisc.explore(table, hold="MARK7", vary="x", plot=0)
    assert [path.name for path in folder.glob("explore*")] == ["explore-instance.csv"]
    assert "explore-instance.*" in (folder / ".gitignore").read_text()


def test_warnings_quote_no_id_or_cell(table):
    scope = {"attribute": {"object": "T", "dimension": "id"}, "selectedStates": ["MARK999"], "negate": True}
    config = {"objects": [{"name": "T", "source": str(table), "key": "id"}], "modelScopeSelections": [scope]}
    warnings = " ".join(causaldisc.build(config, target="y").warnings)
    assert "occurs nowhere" in warnings and "finite number" in warnings
    assert "MARK" not in warnings and "SECRET" not in warnings


def test_a_small_site_is_pooled(table):
    frame = pl.read_csv(table).with_columns(site=pl.Series(["Tiny", *["North", "South"] * 149, "North"]))
    config = {"objects": [{"name": "T", "source": frame, "key": "id"}], "minCellCount": 11}
    config["clusterDimension"] = {"object": "T", "dimension": "site"}
    saved = causaldisc.build(config, target="y").model.to_bytes()
    assert b"North" in saved and b"Tiny" not in saved


def test_a_masked_count_is_neither_a_remainder_nor_a_step_of_the_curve(tmp_path):
    rows = np.arange(2000)
    frame = pl.DataFrame({"rare": (rows < 9).astype(int), "y": ((rows < 7) | (rows >= 1970)).astype(int)})
    config = {"objects": [{"name": "T", "source": frame}], "minCellCount": 11}
    built = causaldisc.build(config, target="y", out=tmp_path)
    assert built.variables["attributableTargets"].to_list() == [None, None]
    assert built.roc["truePositiveRate"].to_list() == [0, 1]
    assert causaldisc.validate(config, target="y", out=tmp_path).roc["truePositiveRate"].to_list() == [0, 1]
    assert causaldisc.report(config, target="y", out=tmp_path).html


@pytest.mark.parametrize(
    ("inside", "pattern", "results"),
    [
        ("", "data/*", "results"),
        ("", "data/**", "results"),
        ("data", "**/*.csv", "results"),
        ("data", ".", "results"),
        ("", "data/*.csv", "data/results"),
    ],
)
def test_a_flat_table_never_reads_its_own_results(table, tmp_path, monkeypatch, inside, pattern, results):
    (tmp_path / "data").mkdir()
    table.rename(tmp_path / "data" / "part.csv")
    monkeypatch.chdir(tmp_path / inside)
    first, second = (causaldisc.graph(pattern, target="y") for _ in range(2))
    assert first.folder.resolve().parent == tmp_path / results
    assert (second.folder, second.warnings) == (first.folder, first.warnings)
    assert second.edges.equals(first.edges)
