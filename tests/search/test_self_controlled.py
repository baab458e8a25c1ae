"""The self-controlled design, on simulated cases."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.runtime.errors import InputError
from causaldisc.search import precedence
from tests.search.case_series import DAYS, CaseSeries, given
from tests.support import World, ref, select, states

KEY = "nonTargetRelativeTimeReferenceType"
SELF = {KEY: "self_controlled"}


def findings(result):
    return [variable.id for variable in result.model.final_variable_set if variable.role != "default"]


def design_of(config):
    return causaldisc.build(config | {"finalVariableSet": []}).model.config[KEY]


@pytest.fixture(scope="module")
def planted():
    config = CaseSeries(0, ratio=4).config()
    return config, causaldisc.build(config)


def test_cases_alone_give_the_vaccine_and_no_risk(planted):
    model = planted[1].model
    [cause] = model.having("cause")
    assert (cause.terms[0].states, cause.terms[0].window) == ({"Code": "V"}, (-7, 0))
    assert (model.config[KEY], model.rates, model.warnings) == ("self_controlled", None, ())
    assert b'"risk' not in model.to_bytes()


@pytest.mark.parametrize("with_dates", [False, True])
def test_vaccines_at_the_risky_age_are_no_causes(with_dates):
    assert not any(findings(causaldisc.build(CaseSeries(seed, n=2000).config(with_dates))) for seed in range(2))


def test_without_the_curves_over_time_they_would_be():
    assert {("V",), ("W",)} & {*states(causaldisc.build(CaseSeries(0, n=2000).config(adjustFor=[])))}


@pytest.mark.parametrize("ratio", [1, 5])
def test_intervals_hold_the_planted_ratio(ratio):
    configs = (CaseSeries(seed, ratio).config(finalVariableSet=[given("Code", "V", [-7, 0])]) for seed in range(10))
    causes = [causaldisc.build(config).model.having("cause")[0] for config in configs]
    assert sum(cause.rate_ratio_interval[0] < ratio < cause.rate_ratio_interval[1] for cause in causes) >= 8
    assert np.mean([cause.rate_ratio for cause in causes]) == pytest.approx(ratio, rel=0.15)


def test_the_wait_for_a_regular_visit_is_no_finding():
    """A target is recorded at the next visit, and so never soon after one."""
    cases = CaseSeries(0)
    cases.parts.clear()
    first_visit = cases.rng.integers(0, 20, cases.n)
    cases.add("K", *np.nonzero(np.arange(DAYS) % 20 == first_visit[:, None]))
    cases.add("T", np.arange(cases.n), cases.first + (first_visit - cases.first) % 20)
    result = causaldisc.build(cases.config(findProtective=True, **SELF))
    assert not findings(result)
    assert "drop: describes when records are made" in result.search["action"]


def test_a_case_keeps_all_its_rows(planted):
    assert causaldisc.build(planted[0] | {"subSamplePeerGroup": 0.3}).model == planted[1].model


def with_aftermath(ratio):
    """S is stopped by the target, and C follows it."""
    return CaseSeries(1, ratio).scatter("S", 0.02, after=0).scatter("C", 0.0005, after=0.05)


def test_a_drug_that_the_target_stops_is_no_cause(monkeypatch):
    config = with_aftermath(1).config()
    result = causaldisc.build(config)
    assert not findings(result)
    assert "Code S in" in "".join(result.warnings)
    monkeypatch.setattr(precedence.Precedence, "_gain", lambda *_: np.inf)
    assert ("S",) in states(causaldisc.build(config))


@pytest.mark.parametrize(
    "keys",
    [
        {"findProtective": True},
        {"independentVariableSets": {"autoSpaceDefinitions": {"object": "Events", "allowNegations": True}}},
    ],
    ids=["protective", "negations"],
)
def test_what_follows_the_target_neither_protects_nor_hides_a_cause(keys):
    result = causaldisc.build(with_aftermath(4).config(**keys))
    assert (states(result), len(findings(result))) == ([("V",)], 1)


def test_what_follows_one_target_is_no_cause_of_the_next():
    assert not states(causaldisc.build(CaseSeries(0).with_bursts().config(targetOccurrences="every", **SELF)))


def test_each_target_has_its_lattice_and_each_case_expects_its_targets():
    cases = CaseSeries(2, n=4000, repeats=0.2)
    result = causaldisc.build(cases.config(targetOccurrences="every", finalVariableSet=[]))
    step = result.model.sampling.spacing // 86_400_000_000
    who, days = cases.targets
    lattices = {
        (child, day)
        for child, target in zip(who.tolist(), days.tolist(), strict=True)
        for day in range(target % step, DAYS, step)
        if cases.since[child] < day <= cases.until[child]
    }
    rows = result.predictions
    assert step > 1
    assert {*zip(rows["instance"].cast(int), rows["indexTime"].cast(int), strict=True)} == lattices
    once = rows.filter(pl.col("target").sum().over("instance") == 1)
    expected = once.group_by("instance").agg(-(-pl.col("probability")).log1p().sum())["probability"]
    assert expected.to_numpy() == pytest.approx(1, abs=1e-4)


def test_the_default_yields_to_a_config_and_to_a_saved_model(planted):
    config = planted[0]
    at_risk = causaldisc.build(config | {KEY: "at_risk"}).model
    assert at_risk.having("cause")[0].risk
    assert causaldisc.validate(config, model=at_risk).non_targets == at_risk.scope.non_targets


def test_the_default_takes_cases_with_a_few_repeats_but_no_fleet():
    assert design_of(CaseSeries(0, repeats=0.2).config(targetOccurrences="every")) == "self_controlled"
    fleet = World(0, 100).strike(0.01, every=True)
    assert {design_of(fleet.config(targetOccurrences=which)) for which in ("first", "every")} == {"at_risk"}


@pytest.mark.parametrize("has_stated_end", [False, True])
def test_the_default_takes_no_records_that_the_target_ends(has_stated_end):
    engines = World(0, 100)
    engines.until = engines.rng.integers(300, 700, 100)
    engines.add("T", np.arange(100), engines.until)
    period = {"observationPeriods": {"from": "2015-01-01", "to": "2017-01-01"}} if has_stated_end else {}
    assert design_of(engines.config(**period)) == "at_risk"


def test_the_default_takes_no_cases_whose_observation_ends_soon_after():
    cases = CaseSeries(0)
    cases.until = cases.first + 1
    assert design_of(cases.config()) == "at_risk"


def test_a_cohort_gives_its_cases():
    world = World(0, 1500, rates={"A": 0.001})
    config = world.strike(0.0001 + 0.004 * world.has("A", 30)).config(endOfLifeDimension=ref("Until", "People"))
    assert design_of(config) == "at_risk"
    result = causaldisc.build(config | SELF)
    assert states(result) == [("A",)]
    assert result.predictions["instance"].n_unique() == result.model.scope.targets


def test_an_end_that_the_target_sets_is_warned_of():
    cases = CaseSeries(0)
    del cases.parts[3:]  # the noise
    config = cases.config(endOfLifeDimension=None, finalVariableSet=[], **SELF)
    assert "often the last event" in "".join(causaldisc.build(config).warnings)


@pytest.mark.parametrize("command", [causaldisc.predict, causaldisc.explore])
def test_risks_are_refused(planted, command):
    with pytest.raises(InputError, match="cases alone"):
        command(planted[0], model=planted[1].model)


def test_the_other_commands_work_or_say_why_not(planted, tmp_path):
    config, model = planted[0], planted[1].model
    validation = causaldisc.validate(CaseSeries(1, ratio=4).config(), model=model)
    assert validation.causes["replicates"].all()
    assert validation.expected_over_observed == pytest.approx(1, abs=0.05)
    causaldisc.report(config, model=model, out=tmp_path)
    assert "never self-controlled" in "".join(causaldisc.graph(config | SELF).warnings)
    with pytest.raises(InputError, match="one row for each"):
        causaldisc.interactions(config | SELF)
    with pytest.raises(InputError, match="has no use where the config sets the index time"):
        causaldisc.build(config | SELF | {"indexSelections": [select("Code", "V")]})
