"""Scores as of a date: calibrated on a fresh cohort, and blind to what came later."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import causaldisc
from causaldisc.cli.main import run
from causaldisc.model.saved import Adjustment
from tests.support import DAY_ZERO, TARGET, World, one_cause, ref, select

AS_OF = dt.date(2016, 1, 1)
LIFE = {"startOfLifeDimension": ref("Since", "People"), "endOfLifeDimension": ref("Until", "People")}


@pytest.fixture(scope="module")
def model():
    # All start on one day here, so that the calendar cannot be told from the length of history.
    return causaldisc.build(one_cause(n=8000).config(**LIFE)).model


@pytest.fixture(scope="module")
def fresh():
    return one_cause(1, n=16_000)


@pytest.mark.parametrize("horizon", [90, 365])
def test_scores_are_calibrated(model, fresh, horizon):
    scores = causaldisc.predict(fresh.config(**LIFE), model=model, as_of=str(AS_OF), horizon=horizon).scores
    targets = fresh.events.filter(Code=TARGET)
    assert set(scores["instance"]) == set(range(fresh.n)) - set(targets.filter(pl.col("Date") < AS_OF)["Id"])
    observed = targets["Date"].is_between(AS_OF, AS_OF + dt.timedelta(horizon), closed="left").sum()
    assert 0.85 < scores["probability"].sum() / observed < 1.15


@pytest.mark.parametrize("keys", [LIFE, {}])
def test_later_events_change_nothing(model, fresh, keys):
    earlier = fresh.events.filter(pl.col("Date") < AS_OF)
    whole, cut = (
        causaldisc.predict(fresh.config(events=events, **keys), model=model, as_of=str(AS_OF), horizon=30).scores
        for events in (fresh.events, earlier)
    )
    assert_frame_equal(whole, cut, check_exact=True)
    recent = fresh.has("A", 10)[:, (AS_OF - DAY_ZERO).days][whole["instance"].to_numpy()]
    assert whole.filter(recent)["topCause"].unique().to_list() == [model.having("cause")[0].label]


def test_a_year_takes_in_every_month(fresh):
    config = fresh.config(**LIFE, adjustFor=["season"], finalVariableSet=[])
    flat = causaldisc.build(config).model
    [season] = flat.rates.adjustment.curves
    hazards = []
    for peak in (3, 4):
        curve = season.model_copy(update={"log_ratios": tuple(2.0 * (k == peak) for k in range(season.size))})
        rates = flat.rates.model_copy(update={"adjustment": Adjustment(curves=(curve,))})
        scores = causaldisc.predict(config, model=flat.model_copy(update={"rates": rates}), horizon=365).scores
        hazards.append(-math.log1p(-scores["probability"][0]))
    # The logarithm climbs to 2 over one month, and falls over the next.
    months = 10 + 2 * math.expm1(2) / 2
    assert hazards == pytest.approx([flat.having("default")[0].rate * 365 * months / 12] * 2, rel=0.01)


def bouts_of_illness(seed):
    """A bout lasts a week, is never recorded itself, and leaves events of any kind. Gives the world and its hazard."""
    world = World(seed, 6000, days=500, noise=0)
    busy = world.rng.gamma(3, 1 / 3, world.n)
    world.scatter("ILL", 0.002 * busy)
    is_ill = world.has("ILL", 7)
    world.parts.pop()
    who, day = np.nonzero(is_ill & (world.rng.random(is_ill.shape, np.float32) < 0.5))
    for k in range(20):
        world.scatter(f"N{k}", 0.001 * busy)
        world.add(f"N{k}", who[k::20], day[k::20])
    hazard = 0.0004 * busy[:, None] * 10**is_ill
    return world.strike(hazard), hazard


def test_a_burst_of_activity_fades_and_others_are_yet_to_come():
    world, hazard = bouts_of_illness(0)
    config = world.config(**LIFE, adjustFor=["activity"], finalVariableSet=[])
    model, today = causaldisc.build(config).model, (AS_OF - DAY_ZERO).days
    is_burst = world.total([f"N{k}" for k in range(20)], 7)[:, today] >= 3

    def over_truth(model):
        """Of all, and of those in a burst."""
        who, risk, _ = causaldisc.predict(config, model=model, as_of=str(AS_OF), horizon=90).scores
        truth = -np.expm1(-hazard[who.to_numpy(), today : today + 90].sum(axis=1))
        return [risk.to_numpy()[some].sum() / truth[some].sum() for some in (slice(None), is_burst[who.to_numpy()])]

    held = over_truth(model.model_copy(update={"rates": model.rates.model_copy(update={"bursts": None})}))
    of_all, of_burst = over_truth(model)
    assert held[1] > 2 and of_burst < 1.4
    assert of_all == pytest.approx(1, abs=0.08)


def test_data_without_targets_and_with_new_codes(model):
    world = World(2, n=300, rates={"A": 0.001, "NEW": 0.001})
    assert causaldisc.predict(world.config(**LIFE), model=model).scores["probability"].is_between(0, 1).sum() == 300
    with pytest.raises(causaldisc.InputError, match="Code"):
        causaldisc.predict(world.config(events=world.events.drop("Code")), model=model)


def test_new_users_are_scored_for_their_time_at_risk():
    world = World(3, rates={"A": 0.001, "DRUG": 0.004})
    world.strike(0.0002 + 0.002 * world.has("A", 365))
    config = world.config(indexSelections=[select("Code", "DRUG")], timeAtRisk=[1, 90], **LIFE)
    built = causaldisc.build(config)
    whole, part = (causaldisc.predict(config, model=built.model, horizon=h).scores for h in (None, 45))
    both = built.predictions.join(whole, on="instance")
    assert both["probability_right"].to_list() == pytest.approx(both["probability"].to_list(), rel=0.035)
    assert 0.35 < part["probability"].sum() / whole["probability"].sum() < 0.65


def test_the_command(model, tmp_path):
    (tmp_path / "model.json").write_bytes(model.to_bytes())
    arguments = ["predict", str(one_cause(n=200).write(tmp_path)), "--out", str(tmp_path)]
    assert run(arguments) == 0
    assert pl.read_csv(tmp_path / "scores.csv").columns == ["instance", "probability", "topCause"]
    assert run([*arguments, "--horizon", "0"]) == run([*arguments, "--as-of", "1990-01-01"]) == 2


def test_codes_that_are_written_differently_are_refused(model, fresh):
    events = fresh.events.with_columns(pl.col("Code").cast(pl.String).str.to_lowercase())
    with pytest.raises(causaldisc.InputError, match=r'none of the model.s codes occurs.*"A"'):
        causaldisc.predict(fresh.config(events=events, **LIFE), model=model, as_of=str(AS_OF), horizon=30)


def test_the_codes_of_a_selection_are_checked_too(fresh):
    selection = {"attribute": {"object": "Events", "dimension": "Code"}, "selectedStates": ["A", "N01"]}
    term = {"object": "Events", "selection": selection, "window": [-30, 0], "atLeast": 1}
    model = causaldisc.build(fresh.config(finalVariableSet=[{"terms": [term]}], **LIFE)).model

    def scored(*gone):
        events = fresh.events.filter(~pl.col("Code").is_in(gone))
        return causaldisc.predict(fresh.config(events=events, **LIFE), model=model, as_of=str(AS_OF), horizon=30)

    assert any('uses "A", which this data lacks' in warning for warning in scored("A").warnings)
    with pytest.raises(causaldisc.InputError, match=r"none of the model.s codes occurs"):
        scored("A", "N01")
