import numpy as np
import polars as pl
import pytest

import causaldisc
from tests.search.worlds import OBSERVED
from tests.support import World, one_cause, select, states


def with_twin(share):
    """B is recorded with this share of the events of A, which is the cause."""
    world = World(1, rates={"A": 0.001})
    own = world.parts[-1].filter(world.rng.random(len(world.parts[-1])) < share)
    world.add("B", own["Id"].to_numpy(), own["day"].to_numpy())
    return world.strike(0.0001 + 0.004 * world.has("A", 30))


def test_of_exact_twins_the_first_is_chosen_and_the_other_shown():
    result = causaldisc.build(with_twin(1).config(computeAllAlternatives=True))
    [cause] = result.model.having("cause")
    assert states(result) == [("A",)]
    assert [(other.terms[0].states, other.correlation) for other in cause.related] == [({"Code": "B"}, 1)]
    assert [(other.terms[0].states, other.likelihood_gain) for other in cause.alternatives] == [({"Code": "B"}, 0)]


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_related_state_has_its_correlation_whether_the_cause_is_rare_or_common(share):
    rng = np.random.default_rng(0)
    has_cause = rng.random(3000) < share
    has_proxy = has_cause != (rng.random(3000) < 0.1)
    states = {"Cause": np.where(has_cause, "a", None).tolist(), "Proxy": np.where(has_proxy, "b", None).tolist()}
    table = pl.DataFrame(states | {"Ill": (rng.random(3000) < 0.1 + 0.4 * has_cause) * 1})
    [cause] = causaldisc.build({"objects": [{"name": "T", "source": table}]}, target="Ill").model.having("cause")
    assert [other.correlation for other in cause.related] == [round(np.corrcoef(has_cause, has_proxy)[0, 1], 2)]


def test_a_proxy_is_an_alternative_at_the_loss_of_refitting_with_it():
    world = with_twin(0.7)
    [cause] = causaldisc.build(world.config(computeAllAlternatives=True, adjustFor=[], significance=0.99)).model.having(
        "cause"
    )
    [other] = cause.alternatives
    given = [{"terms": [term.model_dump() for term in other.terms]}]
    [refitted] = causaldisc.build(world.config(finalVariableSet=given, adjustFor=[])).model.having("cause")
    assert other.terms[0].states == {"Code": "B"}
    assert other.likelihood_gain == pytest.approx(refitted.likelihood_gain - cause.likelihood_gain, abs=0.2)


def test_the_correlation_is_that_over_the_index_rows():
    world = with_twin(0.7)
    result = causaldisc.build(world.config())
    who = result.predictions["instance"].to_numpy()
    day = (result.predictions["indexTime"] - world.people["Since"][0]).dt.total_days().to_numpy()
    expected = np.corrcoef(world.has("A", 30)[who, day], world.has("B", 30)[who, day])[0, 1]
    assert result.model.having("cause")[0].related[0].correlation == pytest.approx(expected, abs=0.006)


def test_a_strong_cause_is_stable_and_one_with_a_near_twin_is_not():
    [strong] = causaldisc.build(one_cause().config(stabilityResamples=10)).model.having("cause")
    [doubtful] = causaldisc.build(with_twin(0.995).config(stabilityResamples=30)).model.having("cause")
    assert strong.stability == 1
    assert 0 < doubtful.stability < 1


def test_the_risk_is_the_share_of_exposed_days_with_a_target():
    world = World(3, rates={"A": 0.001})
    world.strike(0.0002 + 0.004 * world.has("A", 30))
    model = causaldisc.build(world.config(adjustFor=[], **OBSERVED)).model
    [cause], [default] = model.having("cause"), model.having("default")
    targets = world.events.filter(pl.col("Code") == "T")
    ends = np.full(world.n, world.days)
    ends[targets["Id"]] = (targets["Date"] - world.people["Since"][0]).dt.total_days()
    days = np.arange(world.days)
    at_risk, hit, exposed = (days > 0) & (days <= ends[:, None]), days == ends[:, None], world.has("A", 30)
    rates = [(hit & at_risk & own).sum() / (at_risk & own).sum() for own in (~exposed, exposed)]
    assert (default.rate, cause.rate) == pytest.approx((rates[0], rates[1] - rates[0]), rel=0.002)
    assert cause.risk == pytest.approx(1 - (1 - (rates[1] - rates[0])) ** 30, rel=0.002)
    assert cause.attributable_targets == pytest.approx((rates[1] - rates[0]) * (at_risk & exposed).sum(), rel=0.002)


def test_a_suspect_is_not_adjusted_for_its_own_twin():
    suspects = [select("Code", "B"), select("Code", "N01")]
    config = with_twin(0.9).config(alwaysReport=suspects, relativeIndependentEventsPeriod=30)
    model = causaldisc.build(config).model
    twin, control = model.having("reported")
    assert (twin.adjusted_for, control.adjusted_for) == ((), (model.having("cause")[0].id,))
    assert twin.rate_ratio_interval[0] > 5
