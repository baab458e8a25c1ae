"""Configs that are wrong before any data is read."""

import re

import pytest

import causaldisc
from causaldisc import InputError
from causaldisc.api.job import open_job
from causaldisc.config.settings import FOREIGN_KEYS
from tests.cohort.small import auto, explicit, histories
from tests.support import ref, select

INDEX = {"indexSelections": [select("Code", "A")]}


def small(**keys):
    return histories(["A0 T5", "A0 B9"], {"Ill": ["Y", "N"], "a.b=c": ["x=1", "y"]}, **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"minHistroy": 1}, 'minHistroy: unknown key. Did you mean "minHistory"'),
        ({"min_history": 1}, "min_history: unknown key"),
        (auto(treshold=[1]), 'treshold: unknown key. Did you mean "thresholds"'),
        ({"predictiveModelType": "TREE"}, "predictiveModelType"),
        ({"nonTargetRelativeTimeReferenceType": "random"}, "random_event"),
        ({"significance": 90}, "significance: 90"),
        ({"subSamplePeerGroup": 0}, "subSamplePeerGroup: 0"),
        ({"predictOnRelativeTimeWithMarginOf": -1}, "predictOnRelativeTimeWithMarginOf: -1"),
        ({"minHistory": True}, "minHistory"),
        ({"predictOnRelativeTimeWithMarginOf": 7, "relativeIndependentEventsPeriod": 7}, "leaves no time"),
        ({"predictOnRelativeTimeWithMarginOf": 7, "predictOnRelativeTimeWithMarginOfDays": 1}, "given twice"),
        ({"timeAtRisk": [1, 9]}, "need an index time"),
        ({"timeAtRisk": [9, 1], **INDEX}, "ends before it starts"),
        ({"targetOccurrences": "every", **INDEX}, "takes no other index time"),
        ({"nonTargetRelativeTimeReferenceType": "last_event", **INDEX}, "has no use"),
        ({"indexTimeDimension": ref("Ill", "People"), **INDEX}, "keep one"),
        ({"timeDimensions": [ref("Date"), ref("Code")]}, "two times"),
        ({"observationPeriods": {"to": "2015"}, "endOfLifeDimension": ref("Ill", "People")}, "keep one way"),
        ({"observationPeriods": {"object": "Events", "start": "Date"}}, "observationPeriods.end: is missing"),
        ({"adjustFor": ["age"]}, "activity"),
        ({"ignoreEvents": [select("Code", "A", pattern="B")]}, "only one of"),
        ({"ignoreEvents": [select("Code", pattern="(")]}, "not a regular expression"),
        (explicit(aggregation={"type": "SUM"}), 'needs "dimension"'),
        (explicit(aggregation={"type": "QUANTILE", "dimension": "Code"}), 'needs "quantile"'),
        ({"relativeTimeAttributeConfiguration": {"binBoundariesInBaseUnits": [[0, 30]]}}, "needs negative"),
        ({"finalVariableSet": [{"terms": [{"object": "Events"}]}]}, '"atLeast"'),
        ({"finalVariableSet": [{"terms": [], "rolle": "cause"}]}, 'Did you mean "role"'),
    ],
)
def test_the_error_names_the_key(keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        causaldisc.check(small(**keys))


@pytest.mark.parametrize("key", FOREIGN_KEYS)
def test_a_key_of_another_interface_names_the_one_to_use(key):
    assert f"Use {FOREIGN_KEYS[key]}" in causaldisc.check(small(**{key: []})).warnings[0]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("Code=A", [("Events.Code", ("A",))]),
        (["Events.Code=A", "Code=B", "Lower=a"], [("Events.Code", ("A", "B")), ("Events.Lower", ("a",))]),
        ("People.a.b=c=x=1", [("People.a.b=c", ("x=1",))]),
    ],
)
def test_the_target_flag_replaces_the_selections(flags, expected):
    with open_job(small(), target=flags) as job:
        assert [(str(s.attribute), s.selected_states) for s in job.config.target_selections] == expected


def test_a_plain_yes_needs_no_state():
    assert causaldisc.check(small(), target="Ill").scope.targets == 1


@pytest.mark.parametrize(
    ("flag", "message"), [("Cod=A", 'Did you mean "Code"'), ("Id=1", "several objects"), ("Code=", "names no state")]
)
@pytest.mark.parametrize("option", ["target", "ignore"])
def test_a_wrong_flag_is_named(option, flag, message):
    with pytest.raises(InputError, match=f"--{option}: .*{message}"):
        causaldisc.check(small(), **{option: flag})
