import sys

import numpy as np
import pytest

from benchmarks.__main__ import main
from benchmarks.commands import Call
from benchmarks.timing import measure


def test_a_line_a_run_and_then_the_totals(capsys):
    main(["clinic", "--peer", "--subjects", "500", "--only", "ratios", "all", "--seeds", "2", "--no-cache"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["ratios", "ratios", "all", "all", "ratios", "all", "total"]
    assert "/32, false codes" in lines[-1]
    assert "shown 0/18" in lines[-1]


def test_a_build_is_scored(capsys):
    main(["planted", "--only", "terminal", "--subjects", "1000", "--seeds", "1", "--first-seed", "7", "--no-cache"])
    run, total = capsys.readouterr().out.splitlines()
    assert "seed 7" in run
    assert "/3, exact" in total


def test_many_targets_are_set_against_single_builds(capsys):
    main(["each", "same", "--subjects", "1000", "--targets", "2", "--no-cache"])
    assert capsys.readouterr().out.splitlines()[-1] == "2 of 2 targets have the model of a single build"


def test_curves_are_scored_and_drawn(capsys, tmp_path):
    main(["curves", "--subjects", "8000", "--seeds", "1", "--no-cache", "--figure", str(tmp_path / "curves.svg")])
    assert "fitted over planted" in capsys.readouterr().out.splitlines()[-1]
    assert "Drug A00" in (tmp_path / "curves.svg").read_text("utf-8")


@pytest.mark.parametrize("suite", ["graph public", "graph alarms", "subgroups trials"])
def test_suites_on_public_data_name_their_variable(suite, monkeypatch):
    monkeypatch.delenv("CAUSALDISC_DATASETS", raising=False)
    with pytest.raises(SystemExit, match="Set CAUSALDISC_DATASETS"):
        main(suite.split())


def test_memory_is_that_of_the_command_alone():
    held = np.ones(100 * 2**20, np.uint8)
    assert measure([sys.executable, "-c", "pass"]).megabytes < held.nbytes / 2**20 / 2


def test_a_call_is_the_same_on_the_command_line_and_through_the_api(tmp_path):
    call = Call("graph", ["a.csv"], {"all": True, "depth": 1}).into(tmp_path)
    assert call.on_command_line()[3:] == ["graph", "a.csv", "--all", "--depth=1", f"--out={tmp_path}"]
    keywords = {"all": True, "depth": 1, "out": str(tmp_path)}
    assert call.through_api()[-1] == f"import causaldisc; causaldisc.graph(*['a.csv'], **{keywords})"


def test_help_lists_the_suites(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    assert "1%" in capsys.readouterr().out
