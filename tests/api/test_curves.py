"""The rate ratio over time since an event and over a number's values, against day-by-day counts."""

from contextlib import contextmanager

import numpy as np
import pytest
import statsmodels.api as sm

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.config.terms import Term
from causaldisc.output.figures import svg_bytes
from causaldisc.output.ratio_plots import draw_lags, draw_values
from causaldisc.pipeline.bands import BandFitter
from causaldisc.pipeline.lags import by_lag, lag_edges
from causaldisc.pipeline.opening import cohort_as_built
from causaldisc.pipeline.values import by_value
from tests.api.test_figures import poisson
from tests.model.marked import LIFE, given
from tests.search.test_exact_time import days_at_risk
from tests.support import World, ref


@contextmanager
def fitter(world, variables, **keys):
    config = world.config(**{"adjustFor": [], **LIFE, "finalVariableSet": variables, **keys})
    model = causaldisc.build(config).model
    with open_job(config) as job:
        yield BandFitter(*cohort_as_built(job.config, job.tree, job.engine, model), model)


def event(code, window=None):
    return Term(object="Events", states={"Code": code}, at_least=1, window=window)


def in_stretches(world, code, curve):
    """For each stretch, (people, days) whether the latest event lies in it."""
    return [world.has(code, int(s.high or world.days)) & ~world.has(code, int(s.low)) for s in curve.stretches]


def ratios(bands):
    return np.array([(band.rate_ratio, *band.rate_ratio_interval) for band in bands])


@pytest.mark.filterwarnings("ignore:Perfect separation", "ignore:divide by zero")  # statsmodels, of a saturated fit
def test_a_cause_and_its_proxy_match_a_regression_on_every_day():
    world = World(0, 5000, rates={"A": 0.002}, noise=3)
    who, day = world.parts[-1].select("Id", "day").to_numpy()[::2].T
    world.add("P", who, day)
    world.strike(0.0002 * 3 ** world.has("A", 30) * 2 ** world.has("A", 7))
    at_risk, hit = days_at_risk(world)
    with fitter(world, [given("A", -30)]) as bands:
        cause, proxy = by_lag(bands, event("A", (-30, 0))), by_lag(bands, event("P"))
    columns = in_stretches(world, "A", cause)
    assert len(columns) > 7 and 30 in [stretch.high for stretch in cause.stretches]
    assert ratios(cause.stretches) == pytest.approx(poisson(columns, at_risk, hit), rel=0.08)  # the prior, and the skew
    for band, holds in zip((*cause.stretches, cause.reference), (*columns, ~world.has("A", world.days)), strict=True):
        assert (band.targets, band.time) == pytest.approx(((hit & holds).sum(), (at_risk & holds).sum()), rel=1e-4)
    expected = poisson([*in_stretches(world, "P", proxy), world.has("A", 30)], at_risk, hit)
    assert ratios(proxy.stretches) == pytest.approx(expected[:-1], rel=0.08)
    assert b"Lasting level" in svg_bytes(lambda figure: draw_lags(figure.subplots(), cause), (6, 3))


def test_a_comparison_with_all_curves_gives_the_saved_ratio():
    world = World(0, rates={"A": 0.002}, noise=10)
    world.strike(0.0002 * 3 ** world.has("A", 30))
    with fitter(world, [given("A", -30)], adjustFor=["activity"]) as bands:
        [cause] = bands.model.having("cause")
        comparison = bands.comparison([cause.terms], lambda term: False)
        [ratio] = comparison.ratios(comparison.sampled.variables, []).values()
    assert ratio.rate_ratio == pytest.approx(cause.rate_ratio, rel=0.01)


def test_a_drug_that_marks_its_indication_rises_above_a_lasting_level():
    world = World(0, 8000, noise=3)
    is_ill = world.rng.random(world.n) < 0.3
    world.scatter("A", 0.005 * is_ill)
    world.scatter("M", 0.004)
    world.strike(0.0001 * 4 ** is_ill[:, None] * 3 ** world.has("A", 30))
    with fitter(world, [given("A", -30), *(given(code, None, "marker", group=1) for code in "AM")]) as bands:
        curve = by_lag(bands, event("A", (-30, 0)))
    inside, after = (np.array([s.rate_ratio for s in curve.stretches if (s.low < 30) == side]) for side in (1, 0))
    assert np.median(inside) / np.median(after) == pytest.approx(3, rel=0.25)
    assert curve.lasting.rate_ratio_interval[0] > 1.5


def test_a_marker_shows_the_hidden_thing_only_without_its_fellows():
    world = World(0, 6000, noise=3)
    is_ill = world.rng.random(world.n) < 0.2
    for code in "MN":
        world.scatter(code, 0.02 * is_ill)
    world.strike(0.0001 * 5 ** is_ill[:, None])
    marker, fellow = event("M", (None, 0)), event("N", (None, 0))
    with fitter(world, [given(code, None, "marker", group=1) for code in "MN"]) as bands:
        beside, alone = (ratios(by_lag(bands, marker, left_out=terms).stretches)[:, 0] for terms in ([], [fellow]))
    assert np.median(alone) == pytest.approx(5, rel=0.25) and np.median(beside) < 3


def test_the_risk_score_adjusts_as_the_curves_do():
    world = World(0, 6000, noise=3)
    world.scatter("A", 0.004 * (world.age / 90) ** 3)
    world.strike(0.0002 * np.exp((world.age[:, None] - 55) / 20) * 3 ** world.has("A", 30))
    with fitter(world, [given("A", -30)], adjustFor=[ref("Age", "People")]) as bands:
        curve = by_lag(bands, event("A", (-30, 0)))
    at_risk, hit = days_at_risk(world)
    columns = in_stretches(world, "A", curve)
    n_levels = len(columns) + 1
    cells = world.age[:, None] * n_levels + sum(k * column for k, column in enumerate(columns, 1))
    time, targets = (np.bincount(cells[mask], minlength=100 * n_levels) for mask in (at_risk, hit))
    age, level = np.divmod(seen := np.flatnonzero(time), n_levels)
    design = sm.add_constant(np.c_[level[:, None] == np.arange(1, n_levels), age])
    fit = sm.GLM(targets[seen], design, sm.families.Poisson(), exposure=time[seen]).fit()
    assert ratios(curve.stretches) == pytest.approx(np.exp(np.c_[fit.params, fit.conf_int()][1:-1]), rel=0.1)


@pytest.mark.filterwarnings("ignore:Perfect separation", "ignore:divide by zero")
def test_a_term_of_an_and_is_compared_where_the_others_hold():
    world = World(0, 5000, rates={"A": 0.004, "B": 0.003}, noise=3)
    has_b = world.has("B", 90)
    world.strike(0.0002 * 2**has_b * 5 ** (has_b & world.has("A", 30)))
    terms = [*given("A", -30)["terms"], *given("B", -90)["terms"]]
    with fitter(world, [{"terms": terms}]) as bands:
        curve = by_lag(bands, event("A", (-30, 0)), (event("B", (-90, 0)),))
    at_risk, hit = (mask & has_b for mask in days_at_risk(world))
    assert ratios(curve.stretches) == pytest.approx(poisson(in_stretches(world, "A", curve), at_risk, hit), rel=0.08)
    assert sum(band.targets for band in (*curve.stretches, curve.reference)) == hit.sum()


@pytest.mark.filterwarnings("ignore:Perfect separation", "ignore:divide by zero")
@pytest.mark.parametrize(
    ("keys", "column"),
    [({"atLeast": 3}, None), ({"aggregation": "SUM", "dimension": "Dose", "below": 30}, "Dose")],
)
def test_a_count_and_a_sum_match_a_regression_on_every_day(keys, column):
    world = World(0, 4000, rates={"A": 0.015}, noise=3)
    values, has_any = world.total("A", 90, of=column), world.has("A", 90)
    world.strike(0.0003 * 3 ** ((values < 30) & has_any if column else values >= 3))
    term = {"object": "Events", "states": {"Code": "A"}, "window": [-90, 0], **keys}
    with fitter(world, [{"terms": [term]}]) as bands:
        curve = by_value(bands, Term.model_validate(term))
    known = has_any if column else True
    columns = {b: known & (values >= (b.low or 0)) & (values < (b.high or np.inf)) for b in curve.bands}
    columns |= {curve.missing: ~has_any} if column else {}
    at_risk, hit = days_at_risk(world)
    for band, holds in columns.items():
        assert (band.targets, band.time) == pytest.approx(((hit & holds).sum(), (at_risk & holds).sum()), rel=1e-4)
    [reference] = [band for band in columns if band.rate_ratio is None]
    assert reference.low >= 30 if column else reference.high <= 3
    del columns[reference]
    assert ratios(columns) == pytest.approx(poisson(list(columns.values()), at_risk, hit), rel=0.08)
    assert curve.thresholds == (30 if column else 3,) and curve.thresholds[0] in [band.low for band in curve.bands]
    assert b"threshold" in svg_bytes(lambda figure: draw_values(figure.subplots(), curve), (6, 3))


def test_cases_alone_match_a_regression_with_a_level_for_each():
    world = World(0, 200, days=200, rates={"A": 0.006}, noise=1)
    world.strike(0.008 * world.rng.gamma(2, 0.5, world.n)[:, None] * 5 ** world.has("A", 11, 5), every=True)
    keys = {"nonTargetRelativeTimeReferenceType": "self_controlled", "targetOccurrences": "every"}
    with fitter(world, [given("A", -30)], **keys) as bands:
        curve = by_lag(bands, event("A", (-11, -5)))
    hit = np.zeros((world.n, world.days), bool)
    hit[*world.parts[-1].select("Id", "day").to_numpy().T] = True
    hit[:, 0] = False  # there is no history yet
    cases, columns = hit.any(axis=1), in_stretches(world, "A", curve)
    n_levels = len(columns) + 1
    cells = (np.arange(world.n)[:, None] * n_levels + sum(k * c for k, c in enumerate(columns, 1)))[cases, 1:].ravel()
    time, targets = np.bincount(cells), np.bincount(cells, hit[cases, 1:].ravel())
    person, level = np.divmod(seen := np.flatnonzero(time), n_levels)
    design = np.c_[level[:, None] == np.arange(1, n_levels), person[:, None] == np.unique(person)].astype(float)
    fit = sm.GLM(targets[seen], design, sm.families.Poisson(), exposure=time[seen]).fit()
    assert ratios(curve.stretches)[:, 0] == pytest.approx(np.exp(fit.params[: len(columns)]), rel=0.06)
    assert {5, 11} <= {stretch.high for stretch in curve.stretches}


def test_small_counts_are_hidden_with_what_would_give_them_away():
    world = World(0, rates={"A": 0.0005}, noise=3)
    world.strike(0.0002 * 3 ** world.has("A", 7))
    with fitter(world, [given("A", -7)], minCellCount=15) as bands:
        curve = by_lag(bands, event("A", (-7, 0)))
    first, *others = (*curve.stretches, curve.reference)
    assert (first.high, first.targets, first.time, curve.reference.targets) == (7, None, None, None)
    assert all(band.targets is None or band.targets >= 15 for band in others)


def test_where_all_have_had_the_event_the_reference_is_an_old_one():
    world = World(0, rates={"A": 0.01}, noise=3)
    world.add("A", np.arange(world.n), np.zeros(world.n, int))
    world.strike(0.0003 * 3 ** world.has("A", 30))
    with fitter(world, [given("A", -30)]) as bands:
        curve, absent = by_lag(bands, event("A", (-30, 0))), by_lag(bands, event("never recorded"))
    assert curve.reference.low == curve.stretches[-1].high > 30 and curve.reference.targets >= 20
    assert curve.lasting is None and absent is None


def test_edges_keep_to_the_window_the_margin_and_the_grain():
    assert lag_edges((-30, 0), "DAY", 1, 0, 200) == [2, 3, 5, 7, 10, 14, 21, 30, 45, 60, 90, 120]
    assert lag_edges((None, 0), "DAY", 1, 0, 1000) == [2, 7, 21, 60, 180, 545]
    assert lag_edges((-30, -7), "DAY", 1, 7, 100) == [10, 14, 21, 30, 45, 60, 90]
    assert {5, 7, 9, 11, 13} <= set(lag_edges((-11, -5), "DAY", 1, 0, 365))
    assert lag_edges(None, "HOUR", 1, 0, 24) == [1, 2, 3, 5, 7, 10, 15, 20]
