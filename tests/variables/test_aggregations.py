"""Every aggregation, in the search's counts and as a given term, against a loop over the rows."""

import operator
import statistics
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.variables import series, thresholds
from tests.cohort.small import auto, candidates, day, explicit, opened
from tests.support import World, ref, select

NAIVE = {
    "COUNT": len,
    "COUNTDISTINCT": lambda values: len(set(values)),
    "SUM": sum,
    "AVG": statistics.fmean,
    "MIN": min,
    "MAX": max,
    "VAR": lambda values: statistics.variance(values) if len(values) > 1 else None,
    "STDEV": lambda values: statistics.stdev(values) if len(values) > 1 else None,
    "QUANTILE": lambda values: np.quantile(values, 0.25),
    "LAST": lambda values: values[-1],
}
WINDOWS = {
    "relativeTimeAttributeConfiguration": {"binBoundariesInBaseUnits": [[-40, -10, 0]]},
    "predictOnRelativeTimeWithMarginOf": 2,
}


@pytest.fixture(scope="module")
def config():
    world = World(n=60, days=120, rates={"A": 0.08, "B": 0.03}, noise=0).strike(0.002)
    events = world.events.unique(["Id", "Date"], maintain_order=True)
    doses = pl.Series(world.rng.integers(-8, 40, len(events)) / 4).scatter(range(0, len(events), 7), None)
    return world.config(events=events.with_columns(Dose=doses), **WINDOWS)


def naive_rows(config, studied, term):
    own, rows = defaultdict(list), []
    for who, date, code, dose in config["objects"][1]["source"].rows():
        if term.states.get("Code", code) == code and (dose is not None or not term.dimension):
            own[who].append(((date - day(0)).days, dose))
    far, near = term.window
    compare, threshold = (operator.ge, term.at_least) if term.below is None else (operator.lt, term.below)
    for k, (who, now) in enumerate(zip(studied.ids, studied.days, strict=True)):
        values = [dose for when, dose in own[who] if (far is None or far <= when - now) and when - now < near]
        result = NAIVE[term.aggregation](values) if values else None
        if (result is not None and compare(result, threshold)) != term.negated:
            rows.append(k)
    return rows


@pytest.mark.parametrize("group_by", [[], [ref("Code")]])
@pytest.mark.parametrize("kind", NAIVE)
def test_each_aggregation_equals_a_loop(config, kind, group_by):
    how = {"type": kind, "object": "Events", "dimension": "Dose"} | ({"quantile": 0.25} if kind == "QUANTILE" else {})
    thresholds = [1.01, 3.01] if kind in ("VAR", "STDEV") else [-1, 2, 3.5]
    with opened(config | explicit(*group_by, aggregation=how, thresholds=thresholds)) as studied:
        terms = studied.candidates()
        assert {term.aggregation for term in terms} == {kind}
        assert len(set(terms.values())) > 3
        for term, count in terms.items():
            expected = naive_rows(config, studied, term)
            assert (studied.true_rows(term), count) == (expected, len(expected)), term.id
        for changed in (term.but(negated=True, states={}), term.but(window=(-33, -11), states={})):
            assert studied.true_rows(changed) == naive_rows(config, studied, changed), changed.id


def test_the_counts_of_both_directions_and_of_each_cell_and_window_are_those_of_their_rows(config, monkeypatch):
    monkeypatch.setattr(series, "_CHUNK_RANGES", 200)
    monkeypatch.setattr(thresholds, "_LEAST_OF_WINDOW", 5)
    with opened(config | explicit(ref("Code"), aggregation={"type": "SLOPE", "dimension": "Dose"})) as studied:
        terms = studied.candidates()
        assert len({(term.states["Code"], term.window, term.below is None) for term in terms}) >= 12
        assert all(count == len(studied.true_rows(term)) for term, count in terms.items())


def test_default_thresholds_are_round_quantiles(config):
    terms = candidates(config | explicit(ref("Code"), aggregation={"aggregationType": "SUM", "dimension": "Dose"}))
    thresholds = {term.at_least for term in terms if term.states == {"Code": "A"}}
    assert len(thresholds) >= 5
    assert all(float(f"{value:.3g}") == value for value in thresholds)


def test_an_auto_space_applies_each_aggregation_to_each_column(config):
    how = [{"type": "MAX", "dimension": "Dose"}, {"type": "COUNT"}]
    terms = candidates(config | auto(aggregations=how))
    assert {(term.aggregation, *term.states) for term in terms} == {("MAX", "Code"), ("COUNT", "Code")}
    distinct = candidates(
        config | auto(inclusionPattern="Code", aggregations={"type": "COUNTDISTINCT", "dimension": "Code"})
    )
    assert {term.at_least for term, rows in distinct.items() if rows} == {1, 2}


def test_a_number_named_in_an_auto_space_is_tried_by_its_level_and_its_trend(config):
    terms = candidates(config | auto(inclusionPattern="Dose"))
    assert {(term.aggregation, term.below is None) for term in terms} == {("MAX", True), ("MIN", False)} | {
        (kind, way) for kind in ("LAST", "SLOPE", "CHANGE") for way in (True, False)
    }


def test_a_final_variable_set_is_refitted_as_given(config):
    total = {"object": "Events", "aggregation": "SUM", "dimension": "Dose", "window": [-25, -2], "atLeast": 9}
    absent = {"object": "Events", "states": {"Code": "B"}, "window": [-10, -2], "atLeast": 1, "negated": True}
    [cause] = causaldisc.build(config | {"finalVariableSet": [{"terms": [total, absent]}]}).model.having("cause")
    with opened(config | explicit(aggregation={"type": "SUM", "object": "Events", "dimension": "Dose"})) as studied:
        first, second = (set(naive_rows(config, studied, term)) for term in cause.terms)
        assert cause.support == len(first & second) > 0
        assert cause.targets == studied.rows.is_target[list(first & second)].sum()


def test_a_dose_threshold_is_found_and_its_model_pastes_back():
    world = World(rates={"A": 0.01})
    world.strike(0.00005 + 0.003 * (world.total("A", 90, of="Dose") >= 100))
    how = [{"type": "COUNT"}, {"type": "SUM", "dimension": "Dose"}]
    config = world.config(
        **auto(aggregations=how, thresholds=[1, 2, 3, 50, 100, 200]), alwaysReport=select("Code", "N01")
    )
    model = causaldisc.build(config).model
    assert [v.label for v in model.having("cause")] == ["total Dose of Code A at least 100 in the 90 days before"]
    again = causaldisc.build(config | {"finalVariableSet": model.model_dump(mode="json")["finalVariableSet"]}).model
    assert [(v.id, v.support) for v in again.final_variable_set] == [
        (v.id, v.support) for v in model.final_variable_set
    ]
    assert again.having("cause")[0].beta == pytest.approx(model.having("cause")[0].beta, rel=0.02)
