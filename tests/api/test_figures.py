"""Rate ratios, plain counts and risks, against day-by-day counts."""

import json

import numpy as np
import pytest
import statsmodels.api as sm

import causaldisc
from tests.model.marked import LIFE, VARIABLES, given, marked_world
from tests.search.test_exact_time import days_at_risk, rare_target
from tests.support import TARGET, World, ref, select


def poisson(columns, at_risk, hit):
    """The ratios of (people, days) masks and their intervals, as (n_columns, 3), from the counts of each pattern."""
    pattern = sum(column.astype(int) << k for k, column in enumerate(columns))
    time, targets = (np.bincount(pattern[mask], minlength=1 << len(columns)) for mask in (at_risk, hit))
    seen = np.flatnonzero(time)
    design = sm.add_constant(seen[:, None] >> np.arange(len(columns)) & 1)
    fit = sm.GLM(targets[seen], design, sm.families.Poisson(), exposure=time[seen]).fit()
    return np.exp(np.c_[fit.params, fit.conf_int()][1:])


def figures(variables):
    return np.array([(variable.rate_ratio, *variable.rate_ratio_interval) for variable in variables])


def build(world, **keys):
    return causaldisc.build(world.config(**{"adjustFor": [], **LIFE, **keys})).model


def test_a_common_and_a_rare_cause_match_a_regression_on_every_day():
    world = World(0, rates={"A": 0.004, "B": 0.0002}, noise=3)
    columns = [world.has("A", 90), world.has("B", 7)]
    world.strike(0.0002 * 2 ** columns[0] * 30 ** columns[1])
    causes = build(world, finalVariableSet=[given("A", -90), given("B", -7)]).having("cause")
    at_risk, hit = days_at_risk(world)
    assert figures(causes) == pytest.approx(poisson(columns, at_risk, hit), rel=0.05)
    for cause, holds in zip(causes, columns, strict=True):
        for counts, side in ((cause.exposed, holds), (cause.unexposed, ~holds)):
            assert (counts.targets, counts.time) == pytest.approx(
                ((hit & side).sum(), (at_risk & side).sum()), rel=1e-5
            )


def test_markers_are_adjusted_for_each_other_and_causes_not_for_signs():
    world = marked_world(sign=0)
    model = build(world, finalVariableSet=[v for v in VARIABLES if v["role"] != "sign"])
    markers = model.having("marker")
    windows = [(v.terms[0].states["Code"], -(v.terms[0].window[0] or -world.days)) for v in markers]
    world.parts.pop()  # the heralds, of which there are none
    expected = poisson([world.has(*each) for each in (*windows, ("A", 90))], *days_at_risk(world))
    assert figures(markers) == pytest.approx(expected[:-1], rel=0.06)

    with_sign, without = (build(marked_world(), finalVariableSet=each) for each in (VARIABLES[:2], VARIABLES[:1]))
    [beside], [alone] = with_sign.having("cause"), without.having("cause")
    assert (beside.rate_ratio, beside.risk) == pytest.approx((alone.rate_ratio, alone.risk), rel=0.01)
    assert beside.rate < 0.7 * alone.rate
    assert with_sign.having("sign")[0].rate_ratio > 100


def test_a_cause_that_also_marks_something_is_compared_with_its_earlier_use():
    world = World(0, 6000, noise=3)
    is_ill = world.rng.random(world.n) < 0.15
    world.scatter("A", 0.01 * is_ill)
    world.scatter("M", 0.004)
    world.strike(0.0001 * 6 ** is_ill[:, None] * 2 ** world.has("A", 30))
    markers = [given(code, None, "marker", group=1) for code in "AM"]
    [cause] = build(world, finalVariableSet=[given("A", -30), *markers]).having("cause")
    assert cause.rate_ratio_interval[0] < 2 < cause.rate_ratio_interval[1] < 3


def test_suspects_are_adjusted_for_each_other_unless_they_determine_each_other():
    world = World(0, rates={"A": 0.001}, noise=3)
    both = world.parts[-1].filter(world.rng.random(len(world.parts[-1])) < 0.5)
    world.add("B", both["Id"].to_numpy(), both["day"].to_numpy())
    world.scatter("B", 0.0002)
    world.strike(0.0002 * 3 ** world.has("A", world.days))
    sites = [select("Site", f"site {k}", object="People") for k in range(5)]
    a, b, *others = build(
        world, finalVariableSet=[], alwaysReport=[select("Code", "A"), select("Code", "B"), *sites]
    ).having("reported")
    expected = poisson([world.has(code, world.days) for code in "AB"], *days_at_risk(world))
    assert figures([a, b]) == pytest.approx(expected, rel=0.04)
    assert all(0.5 < site.rate_ratio_interval[0] < site.rate_ratio_interval[1] < 2 for site in others)


def test_a_suspect_is_not_adjusted_for_earlier_targets_and_its_interval_is_robust():
    world = World(0, 200, noise=1)
    is_treated = world.sex == "f"
    world.strike((0.01 * world.rng.gamma(1, 1, world.n) * 0.4**is_treated)[:, None], every=True)
    keys = {"targetOccurrences": "every", "alwaysReport": [select("Sex", "f", object="People")]}
    [suspect] = build(world, finalVariableSet=[given(TARGET, None, "marker", group=1)], **keys).having("reported")
    targets = np.bincount(world.parts[-1]["Id"], minlength=world.n)
    fit = sm.GLM(targets, sm.add_constant(is_treated * 1.0), sm.families.Poisson()).fit(cov_type="HC0")
    assert figures([suspect])[0] == pytest.approx(np.exp([fit.params[1], *fit.conf_int()[1]]), rel=0.03)
    assert suspect.adjusted_for == ()


def test_rows_without_time_are_counted_and_their_risks_compared():
    world = World(0, noise=1)
    ill = world.rng.random(world.n) < np.where(world.sex == "f", 0.6, 0.3)
    people = world.people.select("Id", "Sex", Ill=np.where(ill, "yes", "no"))
    config = {"objects": [{"name": "People", "source": people, "key": "Id"}]}
    [cause] = causaldisc.build(config | {"targetSelections": [select("Ill", "yes", object="People")]}).model.having(
        "cause"
    )
    is_female = world.sex == "f"
    assert (cause.exposed.targets, cause.exposed.time) == (ill[is_female].sum(), is_female.sum())
    assert cause.rate_ratio == pytest.approx(ill[is_female].mean() / ill[~is_female].mean(), rel=0.005)


def test_no_risk_is_given_for_longer_than_the_exposed_were_followed():
    world = World(0, days=120, rates={"A": 0.005}, noise=1)
    world.strike(0.0002 + 0.002 * world.has("A", 365))
    model = build(world, finalVariableSet=[given("A", -365)])
    [default], [cause] = model.having("default"), model.having("cause")
    assert (default.risk_period, cause.risk_period) == (100, 100)
    assert cause.risk == pytest.approx(1 - 0.998**100, rel=0.15)


@pytest.mark.parametrize("window", [-1, -90])
def test_a_rule_without_exceptions_has_finite_figures_and_no_certain_risk(window):
    [cause] = build(rare_target({"A": 1}, 10), finalVariableSet=[given("A", window)]).having("cause")
    assert (cause.risk_period, cause.unexposed.targets) == (1, 0)
    assert 0.4 < cause.risk_interval[0] < 0.9 < cause.risk < 0.99
    assert 1e5 < cause.rate_ratio_interval[0] < cause.rate_ratio < cause.rate_ratio_interval[1] < 1e12


def test_a_cause_keeps_its_risk_where_a_curve_also_picks_out_its_targets():
    world = World(0, rates={"A": 0.0005}, noise=1)
    world.site = np.arange(world.n) % 20
    world.strike(0.004 * world.has("A", world.days) * (world.site == 0)[:, None])
    model = build(world, finalVariableSet=[given("A", None)], clusterDimension=ref("Site", "People"))
    assert model.having("cause")[0].attributable_targets == pytest.approx(model.scope.targets, rel=0.01)


def test_small_counts_are_hidden_on_both_sides():
    world = rare_target({"A": 1}, 10)
    world.add(TARGET, np.array([50, 51]), np.array([300, 400]))
    saved = json.loads(build(world, finalVariableSet=[given("A", -1)], minCellCount=5).to_bytes())
    cause = saved["finalVariableSet"][1]
    assert cause["exposed"] == cause["unexposed"] == {"targets": None}
    assert cause["targets"] is None
    assert "attributableTargets" not in cause
