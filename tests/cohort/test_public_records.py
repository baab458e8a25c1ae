"""Who takes part and for how long, in data that others made."""

import pytest

import causaldisc
from tests.cohort.small import cohort
from tests.support import states
from tests.test_public_data import codes, config


@pytest.mark.parametrize(
    ("name", "target", "until"),
    [
        ("billing", None, "end_of_data"),
        ("fines", None, "end_of_data"),
        ("sepsis", "Activity=Return ER", "end_of_data"),
        ("sepsis", None, "last_gap"),  # no one is admitted to intensive care after a release
        ("gibleed", None, "last_gap"),
    ],
)
def test_how_records_end(name, target, until):
    assert cohort(config(name), target=target).study.design.ending.until == until


def test_the_risk_of_reopening_is_near_the_count():
    given = config("billing")
    given["independentVariableSets"][0]["autoSpaceDefinitions"][0]["inclusionPattern"] = ["activity", "state"]
    closed = {"object": "log", "states": {"state": "Closed"}, "window": [-365, 0], "atLeast": 1}
    [cause] = causaldisc.build(given | {"finalVariableSet": [{"terms": [closed]}]}).model.having("cause")
    assert 1 / 1.5 < cause.risk / (612 / 7245) < 1.5


def test_closing_is_a_cause_of_reopening():
    assert ("Closed",) in states(causaldisc.build(config("billing")))


def test_a_penalty_leads_to_collection_unless_it_is_paid():
    given = config("fines")
    result = causaldisc.build(given)
    assert (states(result), result.model.warnings) == ([("Add penalty",)], ())
    given["independentVariableSets"][0]["autoSpaceDefinitions"][0]["allowNegations"] = True
    assert ("Add penalty", "Payment") in states(causaldisc.build(given | {"generateInteractions": True}))


def test_a_stroke_does_not_explain_a_first_stroke():
    assert "stroke" not in codes(causaldisc.build(config("liver")).model.final_variable_set)


@pytest.mark.parametrize("name", ["lathe", "engines", "rotavirus"])
def test_no_advice_where_none_helps(name):
    warnings = " ".join(causaldisc.build(config(name)).model.warnings)
    assert "leakage" not in warnings and "targetOccurrences" not in warnings
