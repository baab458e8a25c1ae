"""Numbers that are searched by default, and that a test was done."""

import re

import numpy as np
import polars as pl
import pytest

import causaldisc
from benchmarks.labs import is_planted
from benchmarks.runs import built_model
from benchmarks.scorers.variables import having_role
from benchmarks.simulators.measurements import Labs, Sensors
from causaldisc.output.candidates import nearest, what_would_be_found
from causaldisc.search import results
from causaldisc.search.triage import Fault
from tests.support import TARGET, World, one_cause, select, states


@pytest.mark.parametrize("world", ["trend", "tail"])
def test_a_rule_on_a_tests_values_is_found_with_no_space(tmp_path, world):
    Labs(world, subjects=3000).write(tmp_path)
    causes = having_role(built_model(tmp_path), "cause")
    assert causes and all(is_planted(world, cause) for cause in causes)


def test_that_a_test_was_done_is_adjusted_for(tmp_path):
    Labs("tested", null=True, subjects=6000).write(tmp_path)
    result = causaldisc.build(tmp_path / "config.json", out=tmp_path / "out")
    assert not result.model.having("cause") and states(result, "adjustment") == [("T0",)]
    answer = causaldisc.why(tmp_path / "config.json", "test=T0", out=tmp_path / "out")
    assert (answer.verdict, answer.check) == ("dropped", results.ADJUSTED_FOR)


def often_tested(values):
    """The ill are tested more often than any count is searched for. Their results are like everyone's."""
    world = World(n=1500, days=365, noise=1)
    is_ill = world.rng.random(world.n) < 0.15
    world.scatter("X", np.where(is_ill, 0.5, 0.05))
    events = world.strike(np.where(is_ill, 0.006, 0.0004)[:, None]).events
    events = events.with_columns(Dose=pl.when(pl.col("Code") == "X").then(pl.Series(values(world.rng, len(events)))))
    keys = {"independentVariableSets": {"defaultThresholds": [1]}, "adjustFor": []}
    keys["relativeTimeAttributeConfiguration"] = {"binBoundariesInBaseUnits": [[-180, 0]]}
    return world.config(events=events, on_events={"measurements": {"name": "Code", "value": "Dose"}}, **keys)


@pytest.mark.parametrize(
    "values", [lambda rng, n: rng.normal(50, 5, n), lambda rng, n: rng.choice(["rare", "usual"], n, p=[0.01, 0.99])]
)
def test_an_extreme_that_only_comes_of_many_tests_is_no_cause(values, monkeypatch):
    result = causaldisc.build(often_tested(values))
    assert not result.model.having("cause")
    assert f"drop: {Fault.ONLY_TESTED}" in result.search["action"]
    monkeypatch.setattr(results, "_adds_to_testing", lambda *_: True)
    assert causaldisc.build(often_tested(values)).model.having("cause", "marker")


def test_a_drug_stays_a_cause_beside_its_dose_and_a_high_dose_is_found():
    world = World(rates={"A": 0.002, "B": 0.004})
    is_high = world.total("B", 30, of="Dose") - 20.5 * world.total("B", 30) > 0
    causes = causaldisc.build(world.strike(0.00005 + 0.003 * (world.has("A", 30) | is_high)).config()).model.having(
        "cause"
    )
    terms = {cause.terms[0].states["Code"]: cause.terms[0] for cause in causes}
    assert sorted(terms) == ["A", "B"] and terms["A"].aggregation == "COUNT"
    assert terms["B"].aggregation in ("LAST", "MAX") and 20.5 < terms["B"].at_least <= 50


def test_a_wide_table_of_sensors(tmp_path):
    Sensors(machines=100, sensors=2, hours=2000).write(tmp_path)
    [cause] = having_role(built_model(tmp_path), "cause")
    [term] = cause["terms"]
    assert term["dimension"] == "s0" and term["atLeast"] == pytest.approx(104, abs=0.5)


def test_a_number_that_repeats_an_instances_future_is_not_searched_and_is_named():
    world = World(n=1000, noise=5).strike(0.0005)
    events = world.events.drop("Dose")
    followed = pl.col("Date").filter(pl.col("Code") == TARGET).first().over("Id").cast(pl.Int32).fill_null(20_000)
    result = causaldisc.build(world.config(events=events.with_columns(Followed=followed + 0.5)))
    assert "Followed" not in result.model.model_dump_json(include={"final_variable_set"})
    assert any("Events.Followed" in warning for warning in result.model.warnings)


def test_a_unit_does_not_stand_in_for_its_tests(tmp_path):
    Labs("tested", null=True, subjects=1500).write(tmp_path)
    labs = pl.read_parquet(tmp_path / "labs/0.parquet")
    labs.with_columns(unit=pl.col("test").replace_strict({"T0": "g"}, default="mg")).write_parquet(
        tmp_path / "labs/0.parquet"
    )
    searched = causaldisc.check(tmp_path / "config.json").searched
    assert "test" in searched["columns"] and "unit" not in searched["columns"]


def test_an_and_with_a_test_does_not_hide_its_other_term():
    world = World(rates={"A": 0.002, "X": 0.03}, noise=1)
    events = world.strike(0.00003 + 0.01 * (world.has("A", 30) & world.has("X", 7))).events
    events = events.with_columns(Dose=pl.when(pl.col("Code") == "X").then("Dose"))
    long = {"measurements": {"name": "Code", "value": "Dose"}}
    result = causaldisc.build(world.config(events=events, on_events=long, generateInteractions=True))
    assert result.model.having("cause") and all("A" in cause for cause in states(result))


def test_both_tails_of_a_column_get_their_own_round_cuts_beside_a_proxy():
    rng = np.random.default_rng(0)
    load = rng.normal(620, 105, 10_000)
    table = pl.DataFrame(
        {"load": load, "heat": load + rng.normal(0, 15, len(load)), "fails": (load < 350) | (load >= 905)}
    )
    config = {
        "objects": [{"name": "Runs", "source": table}],
        "targetSelections": [select("fails", True, object="Runs")],
    }
    assert [cause.id for cause in causaldisc.build(config).model.having("cause")] == ["Runs.load<350", "Runs.load>=905"]


def test_a_flat_table_is_searched_for_ands_by_default():
    rng = np.random.default_rng(0)
    gap, speed = rng.uniform(7, 12, 8000), rng.normal(1500, 150, 8000)
    table = pl.DataFrame({"gap": gap, "speed": speed, "fails": (gap < 8.6) & (speed < 1380)})
    config = {
        "objects": [{"name": "Runs", "source": table}],
        "targetSelections": [select("fails", True, object="Runs")],
    }
    assert [cause.id for cause in causaldisc.build(config).model.having("cause")] == ["Runs.gap<8.6 & Runs.speed<1380"]


def test_doses_hardly_raise_what_a_drug_must_gain():
    world = one_cause(n=1500)
    with_doses, without = (
        causaldisc.build(world.config(events=events)).model.search
        for events in (world.events, world.events.drop("Dose"))
    )
    assert with_doses.candidates > 3 * without.candidates
    assert without.required_gain < with_doses.required_gain < without.required_gain + 0.4


def test_the_terms_on_a_dose_leave_a_place_for_the_drug(monkeypatch):
    world = World(rates={"A": 0.002}, noise=10)
    world.strike(0.00005 + 0.004 * (world.total("A", 30, of="Dose") > 20))
    monkeypatch.setattr(results, "_adds_to_testing", lambda *arguments: not arguments[3].dimension)
    [cause] = causaldisc.build(world.config(variableSetSplitLimit=2)).model.having("cause")
    assert cause.id.startswith("COUNT(Events[Code=A])")


def test_a_near_miss_on_values_is_told_what_it_needed(tmp_path):
    Labs("tail", null=True, subjects=1000).write(tmp_path)
    result = causaldisc.build(tmp_path / "config.json", out=tmp_path / "out")
    required = result.model.search.required_gain
    rows = result.candidates.filter(pl.col("verdict").is_in(["no_effect", "too_few"]))
    premiums = [{"COUNT": 0, "LAST": 2}.get(name.split("(")[0], 4) for name in rows["id"]]
    assert 0 in premiums and 2 in premiums
    for premium, miss in zip(premiums, nearest(rows, result.model, len(rows)), strict=True):
        assert f"of {required + premium:.1f} needed" in miss.reason
    of_counts, of_values = map(float, re.findall(r"([\d.]+) in what holds for 1% ", what_would_be_found(result.model)))
    assert of_values > of_counts
    assert result.model.search.required_gain_of_values == pytest.approx(required + 4, abs=0.1)


@pytest.mark.parametrize("named", [None, "Code", "Stay"])
def test_a_number_that_is_constant_within_instances_is_not_left_out_in_silence(named):
    world = one_cause(n=300)
    config = world.config()
    [events] = [each for each in config["objects"] if each["name"] == "Events"]
    events["source"] = events["source"].with_columns(Stay=pl.col("Id").rank("dense") % 40 + 0.5)
    if named:
        space = {"object": "Events", "inclusionPattern": [named]}
        config["independentVariableSets"] = [{}, {"autoSpaceDefinitions": [space]}]
    warnings = causaldisc.check(config).warnings
    assert sum("Events.Stay is not searched" in warning for warning in warnings) == (named != "Stay")
