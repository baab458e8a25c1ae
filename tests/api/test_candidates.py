"""candidates.csv, and its first rows in the terminal and the report."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.output.candidates import what_would_be_found
from causaldisc.pipeline.candidates import SCHEMA
from tests.api.test_report import text
from tests.search.worlds import OBSERVED
from tests.support import World

COLUMNS = ["id", "label", "targets", "rateRatio", "likelihoodGain", "verdict", "explainedBy", "check", "requiredGain"]


def with_proxy(seed=0, noise=40, n=3000):
    """A and B are causes. P is recorded with most of A's events, and R is very rare."""
    world = World(seed, n, rates={"B": 0.001, "P": 0.0002, "R": 0.000002}, noise=noise)
    world.scatter("A", 0.001)
    with_a = world.parts[-1].filter(world.rng.random(len(world.parts[-1])) < 0.7)
    world.add("P", with_a["Id"].to_numpy(), with_a["day"].to_numpy())
    return world.strike(0.0001 + 0.004 * world.has("A", 30) + 0.001 * world.has("B", 90))


def row_of(result, code):
    return result.candidates.filter(pl.col("id").str.contains(f"={code}]", literal=True)).row(0, named=True)


def test_the_fifty_nearest_misses_name_what_explains_a_proxy():
    result = causaldisc.build(with_proxy(noise=70).config(**OBSERVED))
    table, [cause] = result.candidates, [v for v in result.model.having("cause") if "=A]" in v.id]
    assert table.columns == COLUMNS
    assert len(table) == table["id"].str.extract(r"=(\w+)\]").n_unique() == 50
    assert not table["id"].str.contains(r"=[AB]\]").any()
    assert table["likelihoodGain"].is_sorted(descending=True)
    assert (row_of(result, "P")["verdict"], row_of(result, "P")["explainedBy"]) == ("explained", cause.id)
    assert row_of(result, "P")["rateRatio"] == pytest.approx(1, abs=0.4)
    assert (table["verdict"] == "no_effect").sum() > 35
    assert b"=N" not in result.model.to_bytes()


def test_what_a_check_dropped_comes_first_and_its_proxy_with_it():
    result = causaldisc.build(with_proxy().config(minBeta=0.99, **OBSERVED))
    assert result.causes.is_empty()
    assert result.candidates.head(3).select("verdict", "check").rows() == [("dropped", "minBeta")] * 3
    assert row_of(result, "P")["check"] == "minBeta"


def test_a_copy_of_a_cause_is_tied():
    rng = np.random.default_rng(0)
    has = rng.random(1000) < 0.2
    table = pl.DataFrame({"a": np.where(has, "x", "y"), "ill": rng.random(1000) < 0.1 + 0.4 * has}).with_columns(b="a")
    result = causaldisc.build(table, target="ill")
    [cause] = result.model.having("cause")
    assert result.candidates.select("verdict", "explainedBy", "rateRatio").row(0) == (
        "tied",
        cause.id,
        cause.rate_ratio,
    )


def test_small_counts_are_masked():
    targets = causaldisc.build(with_proxy().config(minCellCount=30, **OBSERVED)).candidates["targets"]
    assert targets.null_count()
    assert not targets.is_between(1, 29).any()


def test_no_cause_says_what_came_nearest_and_what_would_have_been_found(tmp_path, capsys):
    config = World(1).strike(0.0002).write(tmp_path, **OBSERVED)
    assert run(["build", str(config), "--out", str(tmp_path / "out")]) == 0
    printed, first = capsys.readouterr().out, pl.read_csv(tmp_path / "out" / "candidates.csv")["label"][0]
    for words in (printed, text(causaldisc.report(config, out=tmp_path / "out").html, "candidates")):
        assert first in words
        assert "Four times in five, the search would have found a rate ratio of" in words


def test_the_report_takes_candidates_only_from_its_models_build(tmp_path):
    config, old, new = with_proxy().write(tmp_path, **OBSERVED), tmp_path / "old", tmp_path / "new"
    model = causaldisc.build(config, out=old).model
    causaldisc.build(config, out=new, seed=5)
    assert 'id="candidates"' in causaldisc.report(config, model=old / "model.json", out=new).html
    assert 'id="candidates"' not in causaldisc.report(config, model=model, out=new).html


def test_nothing_is_said_of_values_where_none_are_searched():
    world = World(1, 500).strike(0.0002)
    words = what_would_be_found(causaldisc.build(world.config(events=world.events.drop("Dose"), **OBSERVED)).model)
    assert words.startswith("Four times in five") and "values" not in words


def test_the_report_reads_candidates_that_have_no_required_gain(tmp_path, monkeypatch):
    config = World(1, 500).strike(0.0002).write(tmp_path, **OBSERVED)
    with monkeypatch.context() as patch:
        patch.delitem(SCHEMA, "requiredGain")
        first = causaldisc.build(config, out=tmp_path / "out").candidates["label"][0]
    assert first in text(causaldisc.report(config, out=tmp_path / "out").html, "candidates")
