"""What counts as a change between two models, and the git diff driver."""

import os
import shlex
import shutil
import subprocess
import sys

import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from tests.support import ROOT, one_cause


@pytest.fixture(scope="module")
def world():
    return one_cause()


@pytest.fixture(scope="module")
def model(world):
    return causaldisc.build(world.config()).model


def altered(model, **changes):
    variables = [v.model_copy(update=changes) if v.role == "cause" else v for v in model.final_variable_set]
    return model.model_copy(update={"final_variable_set": tuple(variables)})


def changes(old, new):
    return causaldisc.diff(old, new).changes.select("change", "material").rows()


def test_slightly_less_data_is_no_change(world, model):
    people, events = (frame.filter(pl.col("Id") % 100 > 0) for frame in (world.people, world.events))
    assert changes(model, causaldisc.build(world.config(people, events)).model) == []


def test_a_cause_comes_and_goes(world, model, tmp_path, capsys):
    without = causaldisc.build(world.config(events=world.events.filter(pl.col("Code") != "A")), out=tmp_path).model
    assert (changes(model, without), changes(without, model)) == ([("went", True)], [("came", True)])
    old = tmp_path / "old.json"
    old.write_bytes(model.to_bytes())
    assert run(["diff", str(old), str(old), "--quiet"]) == 0
    assert capsys.readouterr().out == ""
    assert run(["diff", str(old), str(tmp_path)]) == 1
    assert capsys.readouterr().out.startswith("went: Code A in the 30 days before")
    assert run(["diff", str(old)]) == run(["diff", str(old), str(tmp_path / "run.json")]) == 2


def test_only_movement_beyond_the_intervals_counts(model):
    [cause] = model.having("cause")
    low, high = cause.risk_interval
    assert changes(model, altered(model, risk=high, risk_interval=(cause.risk, 1.2 * high))) == []
    assert changes(model, altered(model, risk=low / 2, risk_interval=(low / 3, 0.9 * low))) == [("moved", True)]


@pytest.mark.parametrize("shift", [{"window": (-90, 0)}, {"at_least": 2}])
def test_a_shifted_window_or_threshold_is_the_same_cause(model, shift):
    term = model.having("cause")[0].terms[0].but(**shift)
    assert changes(model, altered(model, id=term.id, terms=(term,))) == [("changed", True)]


@pytest.mark.skipif(not shutil.which("git"), reason="git is not on PATH")
def test_git_runs_it_as_a_diff_driver(model, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    driver = f"diff.causaldisc.command={shlex.quote(sys.executable)} -m causaldisc diff --git"

    def git(*arguments):
        options = {"cwd": tmp_path, "env": environment | {"PYTHONPATH": str(ROOT)}, "encoding": "utf-8"}
        return subprocess.check_output(["git", "-c", driver, *arguments], **options)

    git("init", "-q")
    (tmp_path / ".gitattributes").write_text("model.json diff=causaldisc\n")
    (tmp_path / "model.json").write_bytes(model.to_bytes())
    git("add", "model.json")
    assert "came: Code A in the 30 days before" in git("diff", "--cached")
    (tmp_path / "model.json").write_bytes(altered(model, risk=0.9, risk_interval=(0.8, 0.95)).to_bytes())
    assert "moved: Code A in the 30 days before (risk" in git("diff")
