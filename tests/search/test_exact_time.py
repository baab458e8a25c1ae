"""The contenders are judged on exact time at risk."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.cohort.assemble import assemble
from causaldisc.config.terms import Term
from causaldisc.search.exact_time import ExactTime
from causaldisc.study.study import open_study
from tests.search.worlds import OBSERVED
from tests.support import TARGET, World, one_cause, states


def causes(world, **keys):
    result = causaldisc.build(world.config(**OBSERVED, **keys))
    return result.model.having("cause"), result


def days_at_risk(world):
    """(people, days) masks: who is at risk of a first target, and who has it."""
    targets, ends = world.parts[-1], np.full(world.n, world.days)
    ends[targets["Id"]] = targets["day"]
    days = np.arange(world.days)
    return (days > 0) & (days <= ends[:, None]), (days > 0) & (days == ends[:, None])


def rare_target(leads, n_targets=8):
    """Each code comes only before the targets, by its number of days."""
    world = World(0, 2000, noise=10)
    who, day = np.arange(n_targets), np.arange(n_targets) * 50 + 200
    for code, lead in leads.items():
        world.add(code, who, day - lead)
    world.add(TARGET, who, day)
    return world


@pytest.mark.parametrize("window", [(-30, 0), (-90, -7), (None, 0)])
@pytest.mark.parametrize(("at_least", "negated"), [(1, False), (2, False), (1, True)])
def test_the_weighted_rows_add_up_to_the_days_on_which_a_variable_holds(window, at_least, negated):
    world = World(0, 400, rates={"A": 0.002}, noise=3).strike(0.0005)
    term = Term(object="Events", states={"Code": "A"}, window=window, at_least=at_least, negated=negated)
    holds = (world.total("A", -(window[0] or -world.days), -window[1]) >= at_least) != negated
    at_risk, hit = days_at_risk(world)
    with open_job(world.config(**OBSERVED)) as job:
        study = open_study(job.config, job.database, job.engine)
        time = ExactTime(study, assemble(study.design, study.store).risk)
        [exposure], rows = time.exposures([(term,)]), time.rows([(term,)])
    assert (exposure.time, len(exposure.targets)) == ((holds & at_risk).sum(), (holds & hit).sum())
    day = (rows.index_time - time.risk.spans.start[0]) // time.risk.grain
    inside = holds[rows.instance, day]
    assert inside.sum() >= 150
    assert rows.person_time[inside].sum() * time.step == pytest.approx(exposure.time, rel=0.05)


@pytest.mark.parametrize(("nearer", "earlier"), ["AB", "BA"])
def test_of_two_signals_before_a_rare_target_the_nearer_is_the_cause_whatever_its_name(nearer, earlier):
    [cause], result = causes(rare_target({nearer: 2, earlier: 6}))
    assert cause.terms[0].states == {"Code": nearer}
    assert all(other.terms[0].states == {"Code": nearer} for other in cause.tied)
    assert cause.likelihood_gain > result.model.search.required_gain


def test_a_tie_goes_to_the_narrower_window_and_is_said_to_be_one():
    [cause], result = causes(rare_target({"A": 1, "B": 1}))
    assert cause.id == "COUNT(Events[Code=A])[-1,0]>=1"
    tied = [other.terms[0].id for other in cause.tied]
    assert tied == ["COUNT(Events[Code=B])[-1,0]>=1", "COUNT(Events[Code=A])[all,0]>=1"]
    assert result.search.filter(pl.col("action") == f"tie: with {cause.id}")["variable"].to_list() == tied


def test_a_tie_goes_to_what_does_not_also_come_after_the_targets():
    world = rare_target({"A": 1, "B": 1})
    world.add("A", np.arange(8), np.full(8, 700))
    [cause], _ = causes(world)
    assert (cause.terms[0].states, cause.tied[0].terms[0].states) == ({"Code": "B"}, {"Code": "A"})


def test_a_clear_cause_ties_with_nothing():
    [cause], _ = causes(one_cause())
    assert cause.tied is None


def test_a_code_that_only_lacks_sampled_controls_is_dropped():
    """R is recorded a day before 5 targets, and on 5,000 days that no sampled control follows."""
    world = World(0, noise=3).strike(0.0003)
    keys = {"adjustFor": [], "relativeIndependentEventsPeriod": 1}
    rows = causes(world, **keys)[1].predictions
    day = (rows["indexTime"] - world.people["Since"][0]).dt.total_days().to_numpy()
    is_row = np.zeros((world.n, world.days), bool)
    is_row[rows["instance"].to_numpy(), day] = True
    free = world.rng.permutation(np.argwhere(days_at_risk(world)[0] & ~is_row))[:5000]
    struck = np.argwhere(days_at_risk(world)[1])[:5]
    world.add("R", np.r_[free[:, 0], struck[:, 0]], np.r_[free[:, 1], struck[:, 1]] - 1)
    kept, result = causes(world, **keys)
    assert not kept
    assert result.search["action"].to_list() == ["add", "drop: gains too little on exact time"]


def test_a_rare_cause_whose_gain_the_sampling_caps_is_added():
    world = World(0, noise=100).strike(0.0003)
    who, day = np.argwhere(days_at_risk(world)[1])[:3].T
    world.add("R", who, day - 1)
    _, result = causes(world, significance=0.999, adjustFor=[])
    assert states(result) == [("R",)]
    assert "add on exact time" in result.search["action"]


@pytest.mark.parametrize(("earlier", "nearer"), ["AB", "BA"])
def test_a_boundary_that_suits_the_earlier_of_two_steady_signals_does_not_make_it_the_cause(earlier, nearer):
    [cause], _ = causes(rare_target({earlier: 8, nearer: 5}), adjustFor=[])
    assert cause.terms[0].states == {"Code": nearer}


@pytest.mark.parametrize(("earlier", "nearer"), ["AB", "BA"])
def test_a_rival_gets_delayed_windows_too_whatever_its_name(earlier, nearer):
    [cause], _ = causes(rare_target({earlier: 12, nearer: 8}), adjustFor=[])
    assert cause.id == f"COUNT(Events[Code={nearer}])[-30,-7]>=1"
