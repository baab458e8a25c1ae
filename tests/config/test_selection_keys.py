"""The keys that steer the selection, each by what it changes in a built model."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.search.selection import Selector
from tests.cohort.small import auto, explicit
from tests.support import World, one_cause, ref, select, states

BOTH = [("A",), ("B",)]


@pytest.fixture(scope="module")
def config():
    """A is rare and strong, and mostly comes with a twin. B is common and weak."""
    world = World(rates={"A": 0.0003, "B": 0.004}, noise=30)
    own = world.parts[-2].sample(fraction=0.8, seed=0)
    world.add("Twin", own["Id"].to_numpy(), own["day"].to_numpy())
    return world.strike(0.00005 + 0.01 * world.has("A", 30) + 0.0012 * world.has("B", 30)).config()


@pytest.fixture(scope="module")
def plain(config):
    return causaldisc.build(config)


def test_limits_prune_the_causes_that_miss_them(config, plain):
    assert states(plain) == BOTH
    a, b = plain.model.having("cause")
    assert states(causaldisc.build(config | {"minBeta": (a.beta + b.beta) / 2})) == [("A",)]
    assert ("A",) not in states(causaldisc.build(config | {"minSupport": b.support}))
    strongest = causaldisc.build(config | {"minImpact": max(a.impact, b.impact) - 10}).causes
    assert len(strongest) == 1
    assert strongest["impact"][0] >= max(a.impact, b.impact) - 10
    assert [len(causaldisc.build(config | {"maxIndependentVariables": n}).causes) for n in (0, 1)] == [0, 1]


def test_significance_and_multiple_testing_set_the_required_gain(config, plain):
    gain = plain.model.search.required_gain
    assert causaldisc.build(config | {"significance": 0.999}).model.search.required_gain > gain + 3
    alone = causaldisc.build(config | {"multipleTesting": "none", "significance": 0.99}).model
    assert 2.5 < alone.search.required_gain < 3.5


def test_a_smaller_pool_reaches_the_same_causes_by_another_path(config, plain):
    result = causaldisc.build(config | {"variableSetSplitLimit": 2})
    assert states(result) == BOTH
    assert not result.search.equals(plain.search)


def test_the_required_gain_rises_over_the_rounds_that_are_set(config, monkeypatch):
    gains, requiring = [], Selector.requiring
    monkeypatch.setattr(Selector, "requiring", lambda own, gain: gains.append(gain) or requiring(own, gain))
    result = causaldisc.build(config | {"variableSelectionIterations": 4})
    assert states(result) == BOTH
    assert np.array(gains[:4]) / result.model.search.required_gain == pytest.approx([5 / 8, 6 / 8, 7 / 8, 1], rel=0.01)


def test_the_rough_model_can_be_left_out(config, monkeypatch):
    fits, forward = [], Selector.forward
    monkeypatch.setattr(
        Selector, "forward", lambda own, *rest: fits.append(own.counts.is_detailed) or forward(own, *rest)
    )
    for is_stepwise in (True, False):
        fits.clear()
        assert states(causaldisc.build(config | {"injectVariablesStepwise": is_stepwise})) == BOTH
        assert (False in fits) == is_stepwise


def test_a_near_twin_stays_if_it_explains_targets_of_its_own():
    kinds = [("a", "b", 1)] * 1000 + [("a", "no", 1)] * 40 + [("no", "b", 1)] * 30 + [("no", "no", 0)] * 2000
    table = pl.DataFrame(kinds + [("no", "no", 1)] * 20, ["A", "B", "Ill"], orient="row")
    config = {"objects": [{"name": "T", "source": table}], "generateInteractions": False}
    assert states(causaldisc.build(config, target="Ill")) == [("a",), ("b",)]
    assert (
        len(causaldisc.build(config | {"pairwiseScoringByFalseNegativePredictions": False}, target="Ill").causes) == 1
    )


def test_companions_of_a_cause(config, plain):
    cause = plain.model.having("cause")[0]
    assert [own.terms[0].states["Code"] for own in cause.related] == ["Twin"]
    assert cause.alternatives is cause.stability is None
    assert 0.15 < cause.risk < 0.4
    keys = {
        "computeRelatedFactors": False,
        "computeAllAlternatives": True,
        "stabilityResamples": 3,
        "estimateRisk": False,
    }
    cause = causaldisc.build(config | keys).model.having("cause")[0]
    assert cause.related is cause.risk is None
    assert (cause.alternatives[0].terms[0].states["Code"], cause.stability) == ("Twin", 1)
    assert cause.alternatives[0].likelihood_gain < 0


def test_what_stands_behind_a_cause(config):
    behind = [("B",), ("Twin",)]
    assert states(causaldisc.build(config, ignore="Code=A")) == behind
    assert states(causaldisc.build(config | {"rejectAsExplanation": select("Code", "A")})) == behind


def test_the_adjustment_holds_what_was_asked_for(config, plain):
    def curves(result):
        return {curve.name.split()[0] for curve in result.model.adjustment.curves}

    assert curves(plain) == {"activity", "lifetime", "calendar", "season"}
    assert curves(causaldisc.build(config | {"adjustFor": []})) == set()
    keys = {"adjustFor": ["season", ref("Sex", "People")], "clusterDimension": ref("Site", "People")}
    assert curves(causaldisc.build(config | keys)) == {"season", "People.Sex", "People.Site"}


@pytest.mark.parametrize("key", ["adjustFor", "exhaustiveOneAttributes", "clusterDimension"])
def test_a_column_explains_away_the_code_that_marks_it(key):
    world = World(noise=30)
    world.scatter("Mark", 0.003 * (world.sex == "f"))
    config = world.strike(np.where(world.sex == "f", 0.0005, 0.0001)[:, None]).config()
    assert states(causaldisc.build(config), "marker") == [("Mark",)]
    assert not causaldisc.build(config | {key: ref("Sex", "People")}).model.having("cause", "marker")


def test_each_row_has_exactly_one_default(config):
    model = causaldisc.build(config | {"exhaustiveOneAttributes": [ref("Sex", "People"), ref("Site", "People")]}).model
    assert len(model.having("default")) == 10
    assert sum(v.support for v in model.having("default")) == model.scope.targets + model.scope.non_targets


def test_an_unprunable_variable_stays_but_is_no_cause(config):
    forced = {"groupBy": {"attribute": ref("Sex", "People"), "groupByStates": "f"}, "allowedToPrune": False}
    sets = auto()["independentVariableSets"] | {"variableSpaceDefinitions": forced}
    result = causaldisc.build(config | {"independentVariableSets": sets})
    assert (states(result), states(result, "adjustment")) == (BOTH, [("f",)])


def test_a_negation_is_searched_only_where_allowed():
    world = World(rates={"A": 0.002, "B": 0.02}, noise=30)
    world.strike(0.00005 + 0.005 * (world.has("A", 30) & ~world.has("B", 30)))
    config = world.config(generateInteractions=True)
    assert "not " not in " ".join(causaldisc.build(config).causes["id"])
    labels = causaldisc.build(config | auto(allowNegations=True)).causes["label"].to_list()
    assert labels == ["Code A in the 30 days before AND no Code B in the 30 days before"]


def test_ands_go_up_to_their_degree():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice([name.lower(), "no"], 3000) for name in "ABCD"})
    table = table.with_columns(Ill=pl.all_horizontal(pl.col("A", "B", "C") != "no") | (rng.random(3000) < 0.03))
    config = {"objects": [{"name": "T", "source": table}]}

    def degree(**keys):
        return max(map(len, states(causaldisc.build(config | keys, target="Ill"))))

    assert [degree(generateInteractions=False), degree()] == [1, 2]
    found = causaldisc.build(config | {"generateInteractions": True, "maxDegreeInteractions": 3}, target="Ill")
    assert states(found) == [("a", "b", "c")]


def test_swapping_moves_the_near_edge_of_a_delayed_effect():
    world = World(rates={"A": 0.0005}, noise=30)
    config = world.strike(0.00005 + 0.001 * world.has("A", 365, 90)).config()
    for swaps, window in ((True, (-365, -90)), (False, (-365, 0))):
        [cause] = causaldisc.build(config | {"leaveOneOutSearch": swaps}).model.having("cause")
        assert cause.terms[0].window == window


def test_protective_factors_and_suspects():
    world = World(rates={"P": 0.004}, noise=30)
    config = world.strike(np.where(world.has("P", 90), 0.0001, 0.0006)).config(**explicit(ref("Code")))
    assert states(causaldisc.build(config), "protective") == []
    result = causaldisc.build(config | {"findProtective": True, "alwaysReport": select("Code", "N03")})
    assert (states(result, "protective"), states(result, "reported")) == ([("P",)], [("N03",)])


def test_names_and_files(tmp_path):
    path = one_cause(n=500).write(tmp_path, description="Why?", saveResultsToCSV=False, predictiveModelType="NOR")
    result = causaldisc.build(path)
    assert (result.model.name, result.model.config["description"]) == ("config", "Why?")
    assert not list(result.folder.glob("*.csv"))
    path = one_cause(n=500).write(tmp_path, name="bleeds")
    assert causaldisc.build(path).folder == tmp_path / "results" / "bleeds"
    assert (tmp_path / "results" / "bleeds" / "predictions.csv").exists()
    assert causaldisc.build(path, ignore="Code=A").folder.name != "bleeds"
