"""Windows whose edges lie between the listed boundaries."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar

import causaldisc
from causaldisc.stats.exposure_gain import exposure_gains
from tests.search.case_series import CaseSeries
from tests.support import DAY_ZERO, World, ref, select

OBSERVED = {"startOfLifeDimension": ref("Since", "People"), "endOfLifeDimension": ref("Until", "People")}


def windows(config, role="cause"):
    """Of each variable: its terms' states with their windows."""
    variables = causaldisc.build(config).model.having(role)
    return [{term.states["Code"]: term.window for term in variable.terms} for variable in variables]


def acting(far, near=0, seed=0, hazard=0.01):
    world = World(seed, rates={"A": 0.001}, noise=10)
    return world.strike(0.0001 + hazard * world.has("A", far, near))


@pytest.mark.parametrize(("far", "near", "hazard"), [(11, 5, 0.03), (30, 0, 0.01), (120, 20, 0.003)])
def test_both_edges_go_where_the_effect_is(far, near, hazard):
    assert windows(acting(far, near, hazard=hazard).config(**OBSERVED)) == [{"A": (-far, -near)}]


@pytest.mark.parametrize(("far", "hazard"), [(45, 0.01), (50, 0.004)])
def test_two_windows_of_one_effect_become_one(far, hazard):
    listed = {"relativeTimeAttributeConfiguration": {"binBoundariesInBaseUnits": [[-90, -30, -7]]}}
    world = acting(far, hazard=hazard)
    assert len(windows(world.config(**OBSERVED, **listed))) == 2
    assert windows(world.config(**OBSERVED)) == [{"A": (-far, 0)}]


def test_two_levels_of_effect_stay_two():
    world = World(0, rates={"A": 0.001}, noise=10)
    world.strike(0.0001 + 0.03 * world.has("A", 7) + 0.002 * world.has("A", 90))
    assert sorted(each["A"][0] for each in windows(world.config(**OBSERVED))) == [-90, -7]


def test_no_edge_passes_the_margin_or_the_period():
    keys = {"predictOnRelativeTimeWithMarginOf": 3, "relativeIndependentEventsPeriod": 40}
    assert windows(acting(45).config(**OBSERVED, **keys)) == [{"A": (-40, -3)}]


def test_each_term_of_an_and_has_its_own_window():
    world = World(0, rates={"A": 0.004, "B": 0.004}, noise=10)
    world.strike(0.0001 + 0.03 * (world.has("A", 14) & world.has("B", 60)))
    assert windows(world.config(**OBSERVED, generateInteractions=True)) == [{"A": (-14, 0), "B": (-60, 0)}]


def test_a_sign_has_its_window_found():
    world = acting(90, hazard=0.001)
    heralded = world.parts[-1].filter(world.rng.random(len(world.parts[-1])) < 0.5)
    days = heralded["day"].to_numpy() - world.rng.integers(1, 4, len(heralded))
    world.add("S", heralded["Id"].to_numpy(), np.maximum(days, 0))
    world.scatter("S", 0.0001)
    assert windows(world.config(**OBSERVED), "sign") == [{"S": (-3, 0)}]


def test_an_edge_can_lie_within_a_second():
    """A world in which each day takes a tenth of a second."""
    world = acting(3, hazard=0.1)
    events = world.events.with_columns(Date=(pl.col("Date") - DAY_ZERO).dt.total_days() / 10)
    config = world.config(events=events, on_events={"timeUnit": "SECOND"}, processTimeScale="SECOND")
    assert windows(config) == [{"A": (-0.3, 0)}]


def test_the_self_controlled_design_finds_its_window():
    """V acts for a week, and is recorded five days early."""
    series = CaseSeries(0, ratio=8, n=800)
    series.parts = [part.with_columns(pl.col("Day") - 5 * (pl.col("Code") == "V")) for part in series.parts]
    assert windows(series.config()) == [{"V": (-12, -5)}]


def test_a_window_does_not_follow_the_gaps_between_visits():
    """Targets are recorded only at visits, which are ten days apart."""
    world = World(0, noise=0)
    who, day = np.nonzero((np.arange(world.days) + world.rng.integers(0, 10, (world.n, 1))) % 10 == 0)
    is_visit, is_given = np.zeros((world.n, world.days)), world.rng.random(len(who)) < 0.01
    is_visit[who, day] = 1
    world.add("V", who, day)
    world.add("A", who[is_given], day[is_given])
    world.strike(is_visit * (0.001 + 0.03 * world.has("A", 90)))
    [(far, near)] = [each["A"] for each in windows(world.config(**OBSERVED))]
    assert (far, near in (0, -7)) == (-90, True)


def test_a_found_window_is_not_taken_if_it_fails_a_limit():
    assert len(windows(acting(11, 5, hazard=0.03).config(**OBSERVED, minSupport=450))) == 1


def test_a_delayed_form_of_a_window_is_no_tie():
    world = World(2, rates={"A": 0.001}, noise=10)
    world.strike(0.00001 + 0.0015 * world.has("A", 30, 1))
    [cause] = causaldisc.build(world.config(**OBSERVED)).model.having("cause")
    assert cause.tied is None


def test_the_gain_within_strata_is_the_highest_conditional_likelihood():
    rng = np.random.default_rng(0)
    shares, n_targets, exposed = (
        rng.beta(1, 9, (3, 200)),
        rng.integers(1, 3, 200).astype(float),
        np.array([10, 50, 150]),
    )

    def best(k):
        def loss(log_ratio):
            return np.log(1 - shares[k] + np.exp(log_ratio) * shares[k]) @ n_targets - exposed[k] * log_ratio

        return -minimize_scalar(loss, bounds=(0, 10)).fun

    assert exposure_gains(exposed, shares, n_targets) == pytest.approx([best(k) for k in range(3)], abs=1e-3)


def test_suspects_in_windows_are_adjusted_for_each_other():
    world = World(0, rates={"A": 0.002}, noise=10)
    world.strike(0.0004 * np.where(world.has("A", 14), 6, 1) * np.where(world.has("A", 60, 14), 2, 1))
    suspects = [select("Code", "A", window=window) for window in ([-14, 0], [-60, -14])]
    model = causaldisc.build(world.config(**OBSERVED, alwaysReport=suspects, finalVariableSet=[])).model
    ratios = {variable.label: variable.rate_ratio for variable in model.having("reported")}
    assert ratios == pytest.approx({"Code A in the 14 days before": 6, "15 to 60 days after Code A": 2}, rel=0.15)


def test_a_suspect_is_adjusted_for_its_states_cause_in_other_time():
    suspects = [select("Code", "A", window=[-90, -30])]
    [suspect] = causaldisc.build(acting(30).config(**OBSERVED, alwaysReport=suspects)).model.having("reported")
    assert suspect.adjusted_for == ("COUNT(Events[Code=A])[-30,0]>=1",)
    assert suspect.rate_ratio_interval[0] < 1 < suspect.rate_ratio_interval[1]


@pytest.mark.parametrize(
    ("suspect", "words"),
    [
        (select("Code", "A", window=[-3, -7]), "from earlier to later"),
        (select("Code", "A", window=[-7, 0]), "reaches into the margin"),
        (select("Sex", "f", object="People", window=[-7, -2]), "has no times"),
    ],
)
def test_a_suspects_window_must_make_sense(suspect, words):
    with pytest.raises(causaldisc.InputError, match=words):
        causaldisc.build(World(n=50).config(alwaysReport=[suspect], predictOnRelativeTimeWithMarginOf=2))
