"""Each check drops a decoy that would pass without it, and keeps the true cause A. Significance is the default."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.search.checks import without_weak
from causaldisc.search.discovery import refit
from causaldisc.search.options import Log
from tests.cohort.small import opened
from tests.search.worlds import OBSERVED, space
from tests.support import TARGET, World, ref, select, states

# Activity and earlier targets would each stand in for an instance's own rate.
UNAIDED = {"adjustFor": [], "rejectAsExplanation": [select("Code", TARGET)]}


def assert_only_a_stands(config, *decoys):
    """A is a cause by itself, and no variable names a decoy. Noise may still show by chance."""
    result = causaldisc.build(config)
    variables = states(result) + states(result, "protective")
    assert ("A",) in states(result), variables
    assert not [variable for variable in variables if set(variable) & set(decoys)], variables


def chance(world, rate):
    """(people, days): True with this chance."""
    return world.rng.random((world.n, world.days), np.float32) < rate


def record_visits(world, who, day):
    """Gives each visit one of 40 codes that have no effect."""
    codes = world.rng.integers(0, 40, len(who))
    for code in range(40):
        world.add(f"V{code:02}", who[codes == code], day[codes == code])


def first_days(marks):
    """The person and day of each person's first mark."""
    who = np.flatnonzero(marks.any(axis=1))
    return who, marks[who].argmax(axis=1)


def noticed_at_visits(world, hazard, visits, alone=True, **keys):
    """A config in which a target is recorded at the first visit from its onset: `alone`, or beside the visit's code.

    A and D come by post, in a table of their own, and no control time moves to them.
    """
    letters, world.parts = world.events, []
    who, day = first_days(np.logical_or.accumulate(chance(world, hazard), axis=1) & visits)
    world.add(TARGET, who, day)
    visits[who, day] = not alone
    record_visits(world, *np.nonzero(visits))
    config = world.config(nonTargetReferenceEventTimeDimensions=[ref("Date")], **OBSERVED, **keys)
    config["objects"].append(config["objects"][1] | {"name": "Letters", "source": letters})
    return config


def discharges(seed):
    """No visit follows D for 30 days. The target comes on any day, and brings a visit with it."""
    world = World(seed, 2000, rates={"A": 0.001, "D": 0.002}, noise=0)
    who, day = first_days(chance(world, 0.0003 + 0.005 * world.has("A", 30)))
    world.add(TARGET, who, day)
    record_visits(world, who, day)
    record_visits(world, *np.nonzero(chance(world, 0.05) & ~world.has("D", 30)))
    return world.config(**OBSERVED)


def reminders(seed, alone):
    """The letter D brings a visit within a week, where a target that began long before is noticed."""
    world = World(seed, 4000, rates={"A": 0.001, "D": 0.006}, noise=0)
    visits = chance(world, 0.03 + 0.4 * world.has("D", 7))
    return noticed_at_visits(world, 0.0003 + 0.001 * world.has("A", 90), visits, alone, adjustFor=[])


def absences(seed, base, **keys):
    """No visit follows D for 30 days, so no target is noticed then."""
    world = World(seed, 2000, rates={"A": 0.001, "D": 0.008}, noise=0)
    visits = chance(world, 0.1) & ~world.has("D", 30)
    return noticed_at_visits(world, base + 0.003 * world.has("A", 365), visits, **keys)


class TestTiming:
    def test_a_code_that_only_keeps_visits_away_fails_between_events(self, seed):
        assert_only_a_stands(discharges(seed), "D")

    def test_it_fails_too_where_targets_are_so_many_that_a_part_is_checked_first(self, seed):
        world = World(seed, 16_000, 60, rates={"A": 0.01, "D": 0.03}, noise=0)
        hits = chance(world, 0.02 + 0.1 * world.has("A", 7))
        world.add(TARGET, *first_days(hits))
        world.add("VISIT", *np.nonzero(hits | ~world.has("D", 1)))
        assert_only_a_stands(world.config(adjustFor=[], rejectAsExplanation=[select("Code", "VISIT")], **OBSERVED), "D")

    @pytest.mark.parametrize("alone", [True, False], ids=["target alone", "target beside a code"])
    def test_a_letter_that_only_brings_a_visit_fails_on_events(self, seed, alone):
        assert_only_a_stands(reminders(seed, alone), "D")

    def test_an_and_loses_the_term_that_only_says_when_visits_happen(self, seed):
        assert_only_a_stands(
            absences(seed, 0.00005, generateInteractions=True, **space(object="Letters", allowNegations=True)), "D"
        )

    def test_a_code_that_only_delays_the_record_does_not_protect(self, seed):
        assert_only_a_stands(absences(seed, 0.0005, findProtective=True), "D")

    @pytest.mark.parametrize("share", [0, 0.5, 1])
    def test_control_times_lie_on_events_as_often_as_targets_do(self, seed, share):
        world = World(seed, 1000)
        who, day = first_days(chance(world, 0.001))
        world.add(TARGET, who, day)
        on_visit = world.rng.random(len(who)) < share
        record_visits(world, who[on_visit], day[on_visit])
        controls = causaldisc.build(world.config(**OBSERVED)).predictions.filter(pl.col("target") == 0)
        days = controls.select(Id="instance", Date=pl.col("indexTime").cast(pl.Date))
        on_events = days.join(world.events, ["Id", "Date"], "semi")
        assert len(on_events) / len(days) == pytest.approx(share, abs=0.1)


class TestRecurring:
    """Machines fail again and again, and A brings failures on for a week."""

    @staticmethod
    def config(world, rates, **keys):
        world.strike(rates[:, None] + 0.1 * world.has("A", 7), every=True)
        return world.config(targetOccurrences="every", **OBSERVED, **keys)

    def test_a_code_of_one_frail_machine_is_no_cause(self, seed):
        world = World(seed, 60, rates={"A": 0.005}, noise=0)
        rates = 0.01 * world.rng.gamma(2, 1, world.n)
        rates[0] = 0.1
        world.scatter("D", 0.03 * (np.arange(world.n) == 0))
        assert_only_a_stands(self.config(world, rates, **UNAIDED), "D")

    def test_the_site_of_one_frail_machine_is_no_cause(self, seed):
        world = World(seed, 60, rates={"A": 0.005}, noise=0)
        rates = 0.01 * world.rng.gamma(2, 1, world.n)
        rates[0], world.site[0] = 0.06, 9
        searched = {"autoSpaceDefinitions": [{"object": "Events"}, {"object": "People", "inclusionPattern": ["Site"]}]}
        assert_only_a_stands(self.config(world, rates, independentVariableSets=searched, **UNAIDED), "site 9")

    def test_earlier_failures_that_only_mark_frail_machines_are_no_cause(self, seed):
        world = World(seed, 200, rates={"A": 0.005})
        assert_only_a_stands(self.config(world, 0.01 * world.rng.gamma(1, 1, world.n)), TARGET)

    def test_a_code_before_one_burst_of_failures_is_no_cause(self, seed):
        world = World(seed, 100, rates={"A": 0.005, "D": 0.0002}, noise=0)
        who, day = np.array([0]), np.array([250])
        world.add("D", who, day)
        for later in range(1, 31):
            world.add(TARGET, who, day + later)
        assert_only_a_stands(self.config(world, np.full(world.n, 0.01), **UNAIDED), "D")


def test_one_of_few_codes_that_only_shows_activity_is_no_cause(seed):
    world = World(seed, 1500, noise=0)
    activity = world.rng.gamma(4, 1 / 4, world.n)
    for code in "AD":
        world.scatter(code, 0.02 * activity)
    world.strike(0.001 * activity[:, None] + 0.01 * world.has("A", 7))
    assert_only_a_stands(world.config(**OBSERVED), "D")


def test_a_code_before_one_batch_of_targets_is_no_cause(seed):
    world = World(seed, 2000, rates={"A": 0.001})
    batch = np.arange(60)
    world.add("D", batch, world.rng.integers(380, 400, len(batch)))
    world.add(TARGET, batch, np.full(len(batch), 400))
    assert_only_a_stands(world.strike(0.0002 + 0.005 * world.has("A", 30)).config(**OBSERVED), "D")


def table_config(rng, risk, **columns):
    """One row a person. A column holds its own name where it is true, and the target comes with this `risk`."""
    columns[TARGET] = rng.random(len(risk)) < risk
    table = pl.DataFrame({name: np.where(holds, name, "no") for name, holds in columns.items()})
    return {
        "objects": [{"name": "People", "source": table}],
        "targetSelections": [select(TARGET, TARGET, object="People")],
    }


@pytest.mark.parametrize(
    ("limit", "share", "beta"),
    [
        ({"minSupport": 500}, 0.02, 0.9),
        ({"minBeta": 0.2}, 0.5, 0.1),
        ({"minImpact": 300}, 0.05, 0.3),
        ({"maxIndependentVariables": 1}, 0.05, 0.3),
    ],
    ids=["minSupport", "minBeta", "minImpact", "maxIndependentVariables"],
)
def test_a_limit_drops_the_cause_that_falls_short_of_it(seed, limit, share, beta):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 10_000)) < [[0.2], [share]]
    config = table_config(rng, 1 - 0.98 * (1 - 0.3 * a) * (1 - beta * b), A=a, B=b)
    assert {("A",), ("B",)} <= set(states(causaldisc.build(config)))
    assert_only_a_stands(config | limit, "B")


def test_a_variable_that_is_left_with_no_gain_goes(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 5000)) < 0.2
    given = [{"terms": [{"object": "People", "states": {name: name}, "aggregation": "VALUE"}]} for name in "AB"]
    with opened(table_config(rng, 0.01 + 0.3 * a, A=a, B=b) | {"finalVariableSet": given}) as small:
        model = refit(small.study, small.cohort).model
        left = without_weak(model, None, small.study.config, 8.0, False, Log())
    assert [len(each.having("cause")) for each in (model, left)] == [2, 1]
    assert left.having("cause")[0].terms[0].states == {"A": "A"}


def test_a_cause_that_misses_a_limit_takes_no_other_with_it(seed):
    """Without the rare R, its targets lift the background nearly to the risk of B."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["A", "B", "R", "none"], 20_000, p=[0.1, 0.2, 0.02, 0.68])
    a, b, rare = (group == name for name in "ABR")
    config = table_config(rng, 0.01 + 0.3 * a + 0.023 * b + 0.9 * rare, A=a, B=b, R=rare)
    assert {("A",), ("B",), ("R",)} <= set(states(causaldisc.build(config)))
    assert states(causaldisc.build(config | {"minSupport": 1000})) == [("A",), ("B",)]


def test_a_proxy_for_two_protective_codes_goes_once_both_are_in(seed):
    """D comes with either, and so is the first to be taken. The index time is fixed, so no timing check can drop it."""
    world = World(seed, 20_000, days=60, noise=0)
    a, p, q, slip = world.rng.random((4, world.n)) < [[0.1], [0.2], [0.2], [0.05]]
    is_ill = world.rng.random(world.n) < (0.2 + 0.4 * a) * 0.4**p * 0.4**q
    everyone = np.ones(world.n, bool)
    records = [("A", a, 10), ("P", p, 10), ("Q", q, 10), ("D", (p | q) ^ slip, 10), ("START", everyone, 20)]
    for code, has_it, day in [*records, (TARGET, is_ill, 50)]:
        world.add(code, np.flatnonzero(has_it), np.full(has_it.sum(), day))
    design = {"indexSelections": [select("Code", "START")], "timeAtRisk": [1, 30], "adjustFor": []}
    result = causaldisc.build(world.config(findProtective=True, **design, **OBSERVED))
    assert ("A",) in states(result)
    assert {("P",), ("Q",), ("D",)} & set(states(result, "protective")) == {("P",), ("Q",)}
