"""The search finds each kind of planted cause, and nothing where none is planted."""

from functools import partial

import pytest

import causaldisc
from tests.search import worlds
from tests.support import states

A_30 = "COUNT(Events[Code=A])[-30,0]>=1"
A_7 = "COUNT(Events[Code=A])[-7,0]>=1"
PLANTED = {
    "a class of rare codes": (worlds.rare_class, "COUNT(Events[Code@prefix1=C])[-90,0]>=1"),
    "one member of a class": (worlds.one_member, "COUNT(Events[Code=C1])[-90,0]>=1"),
    "a dose threshold": (worlds.dose, "SUM(Events.Dose[Code=A])[-90,0]>=70"),
    "A and not B": (worlds.and_not, f"{A_30} & not COUNT(Events[Code=B])[-90,0]>=1"),
    "a three-way AND": (worlds.three_way, " & ".join(f"COUNT(Events[Code={code}])[-90,0]>=1" for code in "ABC")),
    "a pair that hides": (worlds.hidden_pair, f"{A_30} & COUNT(Events[Code=B])[-30,0]>=1"),
    "a delayed effect": (worlds.delayed, "COUNT(Events[Code=A])[-365,-90]>=1"),
    "one of few codes in busy people": (worlds.busy, A_7),
    "a recurring target": (partial(worlds.busy, every=True), A_7),
    "machines that differ": (worlds.frail_machines, A_7),
    "early drop-out": (worlds.drop_out, "COUNT(Events[Code=A])[-365,0]>=1"),
    "a few sites": (worlds.sites, A_30),
    "hundreds of sites": (partial(worlds.sites, count=300), A_30),
}
# At the default significance, one seed in about twenty would show a chance finding.
STRICT = {"significance": 0.99}


def found(config):
    return [variable.id for variable in causaldisc.build(config, **STRICT).model.having("cause", "protective")]


@pytest.mark.parametrize(("world", "cause"), PLANTED.values(), ids=PLANTED)
def test_the_planted_cause_is_found_alone(world, cause):
    assert found(world(2)) == [cause]


@pytest.mark.parametrize("world", [world for world, _ in PLANTED.values()], ids=PLANTED)
def test_nothing_is_found_without_it(world):
    assert found(world(2, effect=False)) == []


def test_without_the_cluster_a_sites_own_codes_mark_something_hidden():
    result = causaldisc.build(worlds.sites(2, effect=False, adjusted=False))
    assert (states(result), states(result, "marker")) == ([], [("S1",), ("S2",)])


def test_without_the_adjustment_busy_peoples_codes_enter_the_model():
    config = worlds.busy(2, effect=False, codes=20)
    assert not causaldisc.build(config, **STRICT).model.having("cause", "marker")
    assert causaldisc.build(config | {"adjustFor": []}, **STRICT).model.having("cause", "marker")


def test_a_protective_code_gets_its_rate_ratio():
    [variable] = causaldisc.build(worlds.protective(2), **STRICT).model.having("protective")
    low, high = variable.rate_ratio_interval
    assert variable.id == "COUNT(Events[Code=P])[-90,0]>=1"
    assert 0.35 < low < variable.rate_ratio < high < 0.7
    assert low < 0.5 < high


def test_negative_controls_hold_one_and_nothing_protects():
    model = causaldisc.build(worlds.protective(2, effect=False, alwaysReport=worlds.controls()), **STRICT).model
    intervals = [variable.rate_ratio_interval for variable in model.having("reported")]
    assert len(intervals) == 100
    assert 90 <= sum(low <= 1 <= high for low, high in intervals) <= 99
    assert not model.having("protective")
