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


UNLOADED = OSError("Could not find/load shared object file")
UNLOADED.__context__ = OSError("failed to map segment from shared object")


@pytest.mark.parametrize(
    "error",
    [OSError("Cannot allocate memory"), pl.exceptions.PanicException("OS can't spawn worker thread"), UNLOADED],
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


@pytest.mark.parametrize(("has_temporary_folder", "code"), [(True, 0), (False, 3)])
def test_matplotlib_without_a_cache_folder(tmp_path, has_temporary_folder, code):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "folder")
    script = f"""
import tempfile
import causaldisc.cli.schema
from causaldisc.cli.main import main

def schema():
    import matplotlib

tempfile.tempdir = {str(tmp_path) if has_temporary_folder else nowhere!r}
causaldisc.cli.schema.schema = schema
main()
"""
    environment = os.environ | {"MPLCONFIGDIR": nowhere}
    done = subprocess.run([sys.executable, "-c", script, "schema"], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == code
    assert done.stderr == b"" if has_temporary_folder else b"Set TMPDIR or MPLCONFIGDIR" in done.stderr


def test_libraries_clean_up_before_the_process_ends():
    script = """
import atexit
import causaldisc.cli.schema
from causaldisc.cli import console
from causaldisc.cli.main import main

def schema():
    atexit.register(print, "cleaned up", end="")
    raise console.MaterialChange

causaldisc.cli.schema.schema = schema
main()
"""
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run([sys.executable, "-c", script, "schema"], cwd=ROOT, env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (1, b"cleaned up")
