"""Causes are told from the markers of something hidden, and from early signs."""

import weakref

import numpy as np
import polars as pl

import causaldisc
from causaldisc.config.terms import Term
from causaldisc.search.checks import without_idle_groups
from causaldisc.search.discovery import refit
from causaldisc.search.options import Log
from causaldisc.search.stage import screen
from causaldisc.search.triage import Fault, Verdict, beside_wider
from tests.cohort.small import opened
from tests.search.worlds import OBSERVED, space
from tests.support import TARGET, World, select, states

BASE = 0.0001


def groups(result):
    """The states of each group of markers."""
    by_group = {}
    for marker in result.model.having("marker"):
        by_group.setdefault(marker.group, set()).update(s for term in marker.terms for s in term.states.values())
    return sorted(sorted(group) for group in by_group.values())


def build(world, **keys):
    return causaldisc.build(world.config(**OBSERVED, **keys))


def with_disease(world, codes, is_ill=None, rate=0.0012):
    """An unrecorded, lifelong disease, whose codes each come now and then. Gives who has it, as a column."""
    is_ill = world.rng.random(world.n) < 0.12 if is_ill is None else is_ill
    for code in codes:
        world.scatter(code, rate * is_ill)
    return is_ill[:, None]


def with_share_of(world, source, code, share, delay=0):
    """Records `code` with a share of the events of `source`."""
    events = pl.concat(world.parts).filter(pl.col("Code") == source)
    events = events.filter(world.rng.random(len(events)) < share)
    days = events["day"].to_numpy() + delay
    is_inside = (days >= 0) & (days < world.days)
    world.add(code, events["Id"].to_numpy()[is_inside], days[is_inside])


def test_a_diseases_records_and_harmless_drugs_are_one_group_and_its_harmful_drug_a_cause(seed):
    world = World(seed, 10_000)
    is_ill = with_disease(world, ["C1", "C2", "HARMLESS", "HARMFUL"])
    result = build(world.strike(BASE * (1 + 4 * is_ill) * (1 + 4 * world.has("HARMFUL", 30))))
    assert [cause.id for cause in result.model.having("cause")] == ["COUNT(Events[Code=HARMFUL])[-30,0]>=1"]
    assert groups(result) == [["C1", "C2", "HARMFUL", "HARMLESS"]]


def test_a_shortlist_is_let_go_before_the_next_screening(monkeypatch):
    bitmaps, n_alive = [], []

    def watched(*arguments):
        n_alive.append(sum(bitmap() is not None for bitmap in bitmaps))
        stage, n_candidates = screen(*arguments)
        bitmaps.extend(weakref.ref(block.all_rows) for block in stage.selector.counts.blocks.values())
        return stage, n_candidates

    monkeypatch.setattr("causaldisc.search.sorting.screen", watched)
    world = World(1, 10_000)
    build(world.strike(BASE * (1 + 4 * with_disease(world, ["C1", "C2", "C3"]))))
    assert n_alive == [0, 0]


def test_two_diseases_that_often_go_together_are_two_groups(seed):
    world = World(seed, 12_000)
    first = with_disease(world, ["C1", "C2", "C3"])
    second = with_disease(world, ["D1", "D2", "D3"], world.rng.random(world.n) < np.where(first[:, 0], 0.22, 0.08))
    result = build(world.strike(BASE * (1 + 3 * first) * (1 + 3 * second)))
    assert (states(result), groups(result)) == ([], [["C1", "C2", "C3"], ["D1", "D2", "D3"]])


def test_the_drugs_for_a_short_illness_mark_it(seed):
    world = World(seed, 8000, rates={"ILL": 0.001})
    world.strike(BASE * (1 + 15 * world.has("ILL", 30)))
    for code in ("E", "S1", "S2"):
        with_share_of(world, "ILL", code, 0.5)
    result = build(world, ignoreEvents=[select("Code", "ILL")])
    assert (states(result), groups(result)) == ([], [["E", "S1", "S2"]])
    assert {marker.terms[0].window for marker in result.model.having("marker")} == {(-30, 0)}


def test_a_lasting_cause_stands_beside_a_companion_that_foretells_nothing(seed):
    world = World(seed, 6000, rates={"A": 0.0002, "PROXY": 0.0002})
    with_share_of(world, "A", "PROXY", 0.6)
    result = build(world.strike(BASE * (1 + 6 * world.has("A", world.days))))
    assert (states(result), groups(result)) == ([("A",)], [])


def test_a_narrow_window_that_says_no_more_than_a_wider_cause_makes_no_marker_of_it():
    def verdict(code, days, fault=None):
        term = Term(object="Events", states={"Code": code}, window=(-days, 0), at_least=1)
        return Verdict((term,), 20.0, (), True, False, fault)

    def fault_beside(other):
        return beside_wider(
            verdict("A", 30, Fault.NOT_RECENT), [other], [(-7, 0), (-30, 0), (-180, 0), (None, 0)]
        ).fault

    assert fault_beside(verdict("A", 180)) is None
    for other in (verdict("A", 7), verdict("B", 180), verdict("A", 180, Fault.ADDS_NOTHING)):
        assert fault_beside(other) == Fault.NOT_RECENT


def test_two_causes_that_are_given_together_both_stand(seed):
    world = World(seed, 12_000, rates={"A": 0.002, "B": 0.001})
    with_share_of(world, "A", "B", 0.5)
    result = build(world.strike(BASE + 0.001 * world.has("A", 30) + 0.001 * world.has("B", 30)))
    assert (states(result), groups(result), states(result, "sign")) == ([("A",), ("B",)], [], [])


def test_a_single_code_that_marks_the_busy_is_no_cause(seed):
    world = World(seed, 5000, noise=0)
    activity = world.rng.gamma(2, 1 / 2, world.n)
    world.scatter("VISIT", 0.01 * activity)
    result = build(world.strike(4 * BASE * activity[:, None]))
    assert (states(result), groups(result)) == ([], [["VISIT"]])


def test_a_code_whose_recent_events_only_show_a_lasting_disease_is_a_marker(seed):
    world = World(seed, 8000, rates={"C": 0.002})
    is_ill = with_disease(world, ["C"], rate=0.03)
    result = build(world.strike(BASE * (1 + 6 * is_ill)), **space(thresholds=[1]))
    assert (states(result), groups(result)) == ([], [["C"]])
    assert f"marker: {Fault.NOT_RECENT}" in result.search["action"]


def test_a_group_that_adds_nothing_is_dropped(seed):
    world = World(seed, 6000, rates={"IDLE": 0.001})
    world.strike(BASE * (1 + 4 * with_disease(world, ["C"])))
    terms = [
        {"object": "Events", "states": {"Code": code}, "window": [None, 0], "atLeast": 1} for code in ("C", "IDLE")
    ]
    given = [{"terms": [term], "role": "marker", "group": number} for number, term in enumerate(terms, 1)]
    with opened(world.config(finalVariableSet=given, **OBSERVED)) as small:
        selection = refit(small.study, small.cohort)
        left = without_idle_groups(selection.model, selection.evaluator, 8.0, Log())
    assert (list(selection.model.groups), list(left.groups)) == ([1, 2], [1])


def test_a_rule_among_few_codes_is_not_taken_for_activity(seed):
    world = World(seed, 2000, noise=0)
    world.add("OPEN", np.arange(world.n), world.rng.integers(0, 300, world.n))
    with_share_of(world, "OPEN", "SENT", 0.7, delay=20)
    with_share_of(world, "SENT", "PENALTY", 0.6, delay=30)
    assert states(build(world.strike(0.01 * world.has("PENALTY", world.days)))) == [("PENALTY",)]


def test_an_early_sign_is_set_apart_and_the_cause_keeps_its_risk(seed):
    world = World(seed, 8000, rates={"A": 0.001, "SIGN": 0.00002})
    world.strike(BASE / 2 + 0.004 * world.has("A", 30))
    with_share_of(world, TARGET, "SIGN", 0.5, delay=-2)
    result = build(world)
    assert (states(result), states(result, "sign")) == ([("A",)], [("SIGN",)])
    low, high = result.model.having("cause")[0].risk_interval
    assert 0.95 * low < 1 - np.exp(-0.004 * 30) < 1.05 * high
    assert ["SIGN" in activity.left_out for activity in result.model.activity] == [True]


def test_a_strong_cause_that_multiplies_anothers_effect_is_no_sign(seed):
    world = World(seed, 8000, rates={"A": 0.003, "B": 0.0005})
    result = build(world.strike(BASE * (1 + 7 * world.has("A", 30)) * (1 + 40 * world.has("B", 7))))
    assert (states(result), states(result, "sign")) == ([("A",), ("B",)], [])


def test_an_event_with_no_order_in_time_is_a_marker(seed):
    world = World(seed, 2000)
    world.strike(3 * BASE)
    with_share_of(world, TARGET, "AFTER", 0.6, delay=5)
    events = world.events
    people = world.people.with_columns(Ill=pl.col("Id").is_in(events.filter(Code=TARGET)["Id"].implode()))
    target = {"targetSelections": [select("Ill", object="People")]}
    result = causaldisc.build(
        world.config(people.select("Id", "Ill"), events.filter(pl.col("Code") != TARGET)) | target
    )
    assert (states(result), groups(result)) == ([], [["AFTER"]])


def test_a_cause_that_nobody_outlives_is_no_marker_of_what_brings_it(seed):
    world = World(seed, 8000)
    is_ill = with_disease(world, ["C1", "C2"])
    world.scatter("ARREST", 0.0002 * is_ill[:, 0] + 0.000002)
    result = build(world.strike(BASE * (1 + 4 * is_ill) + world.has("ARREST", 7)))
    assert (states(result), groups(result)) == ([("ARREST",)], [["C1", "C2"]])


def test_an_early_sign_is_no_companion_of_a_rare_cause():
    world = World(rates={"A": 0.0002, "B": 0.001, "S": 0.00005}, noise=12)
    world.strike(0.00003 + 0.0025 * world.has("A", 90) + 0.003 * world.has("B", 30))
    with_share_of(world, TARGET, "S", 0.5, delay=-1)
    result = causaldisc.build(world.config(events=world.events.drop("Dose")))
    assert (states(result), states(result, "sign")) == ([("A",), ("B",)], [("S",)])
