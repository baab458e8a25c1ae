"""Failures that must not look like a material change, or like wrong input."""

import os
import subprocess
import sys

import polars as pl
import pytest

from causaldisc.cli import console
from causaldisc.cli.main import run
from tests.support import ROOT


@pytest.mark.parametrize("argument", ["schema", "--version"])
def test_a_closed_pipe_is_a_failed_run(argument):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "causaldisc", argument], cwd=ROOT, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 3


@pytest.mark.parametrize(
    "error",
    [OSError("Cannot allocate memory (os error 12)"), pl.exceptions.PanicException("OS can't spawn worker thread")],
)
def test_lack_of_memory_is_not_blamed_on_the_file(tmp_path, monkeypatch, capsys, error):
    def fail(*_, **__):
        raise error

    (tmp_path / "t.csv").write_text("y,arm\n1,0\n2,1\n")
    monkeypatch.setattr(pl.LazyFrame, "collect", fail)
    assert run(["subgroups", str(tmp_path / "t.csv"), "--outcome", "y", "--treatment", "arm"]) == 3
    assert "out of memory" in capsys.readouterr().err


def test_the_git_driver_passes_over_what_is_no_model(tmp_path, capsys):
    (tmp_path / "model.json").write_text("<<<<<<< HEAD")
    assert run(["diff", "--git", "model.json", "/dev/null", ".", ".", str(tmp_path / "model.json"), "0", "100644"]) == 0
    assert "Not compared" in capsys.readouterr().out


def test_quiet_ends_with_its_command(tmp_path, capsys):
    assert run(["check", str(tmp_path / "none.json"), "--quiet"]) == 2
    console.say("heard")
    assert capsys.readouterr().out == "heard\n"
