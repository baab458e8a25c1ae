"""`causaldisc interactions` as a user runs it."""

import polars as pl
import pytest

import causaldisc
from benchmarks.interactions import as_table, simulate
from causaldisc.cli.main import run

X, Y, PAIR = simulate(300, 12, 0)
BEST = (f"x{PAIR[0]}", PAIR[0], f"x{PAIR[1]}", PAIR[1], (X[PAIR].prod(axis=0) == Y).mean())


@pytest.mark.parametrize("target", [["--target", "y", "--event", "1"], ["--target", "y=1"]], ids=str)
def test_both_tables_are_written(tmp_path, target):
    as_table(X, Y).write_csv(tmp_path / "wide.csv")
    assert run(["interactions", str(tmp_path / "wide.csv"), *target, "--out", str(tmp_path)]) == 0
    pairs = pl.read_csv(tmp_path / "interactions.csv")
    assert pairs.columns[:6] == ["variable1", "id1", "variable2", "id2", "strength", "pval"]
    assert pairs.row(0)[:5] == BEST
    assert pl.read_csv(tmp_path / "analysis-info.csv").select("rowsRead", "rowsUsed").row(0) == (300, 300)


def test_true_and_false_are_binary():
    assert causaldisc.interactions(as_table(X > 0, Y > 0), target="y").interactions.row(0)[:5] == BEST


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--target"),
        (["--target", "y=-1", "--event", "1"], "one class"),
        (["--target", "y", "--input-levels", "two"], "whole numbers"),
    ],
)
def test_mistakes_exit_with_2(tmp_path, capsys, arguments, message):
    as_table(X, Y).write_parquet(tmp_path / "wide.parquet")
    assert run(["interactions", str(tmp_path / "wide.parquet"), *arguments]) == 2
    assert message in capsys.readouterr().err
