"""The end of observation, where the config states none."""

import math

import polars as pl
import pytest

import causaldisc
from tests.cohort.logs import debts, leavers, tickets
from tests.cohort.small import TO_LAST_EVENT, cohort, histories
from tests.search.worlds import OBSERVED, space
from tests.support import TARGET, select, states

# C closes most records, and the target follows it in some. D closes others for good.
PROCESS = ["A0 B2 C4"] * 40 + ["A0 B2 C4 T9"] * 4 + ["A0 B2 D5"] * 12 + ["A0 B3", "A0 B30"]


def ending(config, **options):
    return cohort(config, **options).study.design.ending


def days_observed(config):
    """For each person with any time at risk: from the first event to the end of that time."""
    risk = cohort(config).cohort.risk
    return ((risk.spans.last - risk.spans.start) // risk.grain).tolist()


def test_one_who_leaves_is_observed_for_its_last_gap_again():
    """The third has no gap, and gets the median. The last runs into the end of the data."""
    assert days_observed(histories(["A0 A7 B10", "A0 B1 A6", "A2", "A0 T30", "A20 B28"])) == [13, 11, 5, 30, 10]


def test_a_process_is_observed_to_the_end_of_the_data_but_not_after_a_final_state():
    [closing] = ending(histories(PROCESS)).closing
    assert (closing.column, closing.at_risk, closing.final) == ("Code", ("C",), ("D",))
    assert days_observed(histories(PROCESS)) == [30] * 40 + [9] * 4 + [5] * 12 + [30, 30]


def test_closing_states_that_no_target_follows_make_no_process():
    assert ending(histories(["A0 B2 C4"] * 40 + ["A0 T1 C4"] * 4 + ["A0 B30"])).until == "last_gap"


def test_closing_states_that_end_few_records_make_no_process():
    assert ending(histories(PROCESS + ["A0 B2 A3", "B0 A2 B3"] * 40)).until == "last_gap"


def test_records_that_are_still_under_way_do_not_count_against_a_process():
    assert ending(histories(PROCESS + ["A20 B28 A30", "B20 A28 B30"] * 40)).until == "end_of_data"


def test_short_records_have_no_closing_states():
    """Most events of every state come last here."""
    assert not ending(histories(["A0", "B0", "A0 B3", "B0 A3"] * 20 + ["A0 T5", "B0 T30"] * 4)).closing


def test_hiding_a_closing_state_changes_nothing():
    assert ending(histories(PROCESS), ignore="Code=C") == ending(histories(PROCESS))


def test_the_config_overrules_the_data():
    assert days_observed(histories(PROCESS, **TO_LAST_EVENT))[0] == 4
    assert days_observed(histories(["A0 T30", "A0 B2"], endOfObservation="end_of_data")) == [30, 30]
    stated = histories(PROCESS, observationPeriods={"to": "2015-01-20"}, **TO_LAST_EVENT)
    assert "endOfObservation: has no effect" in cohort(stated).warnings


def test_the_risk_after_closing_is_the_plain_count():
    world = tickets()
    result = causaldisc.build(world.config(**space()))
    [cause] = result.model.having("cause")
    closed, reopened = (len(world.events.filter(Code=code)) for code in ("CLOSED", TARGET))
    assert states(result) == [("CLOSED",)]
    assert cause.risk == pytest.approx(reopened / closed, rel=0.1)


def test_a_rule_with_a_closing_state_is_found_whole():
    result = causaldisc.build(debts().config(**space(allowNegations=True), generateInteractions=True))
    assert ("PAID", "PENALTY") in states(result)
    assert set(states(result)) <= {("PAID", "PENALTY"), ("PENALTY",)}


@pytest.mark.parametrize("dying", [0, 0.8])
def test_those_who_leave_get_the_rates_of_a_stated_end(dying):
    world = leavers(visits=0.002, dying=dying)
    inferred, stated = (causaldisc.build(world.config(**space(), **keys)) for keys in ({}, OBSERVED))
    assert (inferred.model.ending.until, stated.model.ending) == ("last_gap", None)
    assert states(inferred) == [("A",)]
    assert inferred.model.having("cause")[0].risk == pytest.approx(-math.expm1(-0.002 * 90), rel=0.12)
    assert inferred.model.having("default")[0].rate == pytest.approx(stated.model.having("default")[0].rate, rel=0.12)


def test_a_saved_model_brings_its_ending():
    config = tickets(n=1500).config(**space())
    model = causaldisc.build(config).model
    assert causaldisc.validate(config, model=model).non_targets == model.scope.non_targets
    # These people would be taken to leave. Format 1 knew only the last event.
    other = leavers(n=1500).config(**space())
    saved, by_gap, by_event = (
        causaldisc.validate(other | keys, model=model).non_targets
        for keys in ({}, {"endOfObservation": "last_gap"}, TO_LAST_EVENT)
    )
    assert saved > 1.5 * by_gap > 1.5 * by_event
    old = model.model_copy(update={"format_version": 1, "ending": None})
    assert causaldisc.validate(other, model=old).non_targets == by_event


def test_the_dead_are_not_scored():
    world = leavers(n=2000, dying=0.8)
    config = world.config(**space(), ignoreEvents=[select("Code", "DEATH")])
    scores = causaldisc.predict(config, model=causaldisc.build(config).model).scores
    gone = world.events.filter(pl.col("Code").is_in(["DEATH", TARGET]))["Id"]
    assert set(scores["instance"]) == set(range(world.n)) - set(gone)
