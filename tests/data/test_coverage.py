import copy
import datetime as dt
import functools

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.data.coverage import coverage, is_feed
from causaldisc.runtime.errors import RunError
from tests.robustness.harness import build, clean, left_out, with_other, world
from tests.support import DAY_ZERO, TARGET, World, ref, select, states

EVENTS = world().events
FIRST, LAST = EVENTS["Date"].min(), EVENTS["Date"].max()
THIRD = (LAST - FIRST) // 3
MOVED = pl.col("Code").is_in(
    ["A", *EVENTS["Code"].unique().sort().filter(EVENTS["Code"].unique().sort() != TARGET)[:20]]
)


def with_silence(first, last, *more, **keys):
    other = EVENTS.filter(MOVED, ~pl.col("Date").is_between(first, last))
    return causaldisc.build(with_other(world().config(events=EVENTS.filter(~MOVED), **keys), pl.concat([other, *more])))


@pytest.mark.parametrize("third", range(3))
def test_time_that_a_table_does_not_cover_is_left_out(third):
    result = with_silence(FIRST + third * THIRD, FIRST + (third + 1) * THIRD + dt.timedelta(3))
    assert any("Other records next to nothing" in warning for warning in result.model.warnings)
    assert result.model.scope.targets < clean().model.scope.targets
    assert states(result) == [("A",)]


def test_a_stray_row_does_not_keep_a_feed_fresh():
    stray = EVENTS.filter(MOVED)[0].with_columns(Date=LAST)
    with pytest.raises(RunError, match="maxDataAge"):
        with_silence(LAST - THIRD, LAST, stray, maxDataAge=7, asOf=str(LAST))


@pytest.mark.parametrize("keys", [{}, {"dataLag": 3, "independentEventFromDate": "-P2Y"}])
def test_a_date_in_the_future_is_named_and_hides_no_cause(keys):
    result = build(events=pl.concat([EVENTS, EVENTS[0].with_columns(Date=dt.date(2142, 3, 1))]), **keys)
    assert any("2142-03-01" in warning for warning in result.model.warnings)
    assert states(result) == [("A",)]


@functools.cache
def with_proxy():
    """P leads to A within days, more often than not. Only A raises the hazard, and it lies in the table Other."""
    made = World(3, n=2500, days=600, rates={"P": 0.004, "B": 0.02, "A": 0.0005}, noise=4)
    led = made.parts[4].filter(pl.Series(made.rng.random(len(made.parts[4])) < 0.6))
    made.add("A", led["Id"].to_numpy(), (led["day"].to_numpy() + 1).clip(max=made.days - 1))
    return made


def split(made, events, silent, people=None, as_numbers=False, **keys):
    """A and B in a table of their own, which records nothing on the `silent` days."""
    day = (pl.col("Date") - DAY_ZERO).dt.total_days()
    is_other = pl.col("Code").is_in(["A", "B"])
    tables = events.filter(~is_other), events.filter(is_other, ~day.is_between(*silent))
    first, other = (frame.with_columns(Date=day) if as_numbers else frame for frame in tables)
    unit = {"timeUnit": "DAY"} if as_numbers else {}
    people = made.people.select("Id") if people is None else people
    return causaldisc.build(with_other(made.config(people, first, unit, **keys), other, **unit))


SILENT = pytest.mark.parametrize("silent", [(0, 250), (200, 420), (350, 600)], ids=["start", "gap", "stop"])


@SILENT
def test_numeric_times_on_a_shared_calendar_have_silences_too(silent):
    made = copy.deepcopy(with_proxy())
    result = split(made, made.strike(0.0001 + 0.006 * made.has("A", 30)).events, silent, as_numbers=True)
    assert states(result) == [("A",)] and not result.model.having("marker")
    assert any("Other records next to nothing" in warning for warning in result.warnings)


@SILENT
def test_an_index_time_in_a_silence_is_left_out(silent):
    made, random = with_proxy(), np.random.default_rng(0)
    index = random.integers(40, made.days, made.n)
    is_hit = random.random(made.n) < 0.03 + 0.6 * made.has("A", 30)[np.arange(made.n), index]
    people = pl.DataFrame({"Id": np.arange(made.n), "Index": np.datetime64(DAY_ZERO) + index, "Hit": is_hit * 1})
    keys = {"targetSelections": [select("Hit", "1", object="People")], "indexTimeDimension": ref("Index", "People")}
    result = split(made, made.events, silent, people, **keys)
    assert states(result) == [("A",)] and not result.model.having("marker")
    is_silent = (silent[0] <= index) & (index <= silent[1])
    assert left_out(result)["index time that a table does not cover"] == is_silent.sum()
    assert any("Other records next to nothing" in warning for warning in result.warnings)


def test_follow_up_ends_where_the_table_of_targets_has_a_gap():
    gap = FIRST + THIRD, FIRST + 2 * THIRD
    people = world().people.select("Id", Index=FIRST + dt.timedelta(40))
    events = EVENTS.filter(~pl.col("Date").is_between(*gap))
    result = build(people, events, indexTimeDimension=ref("Index", "People"))
    before = events.filter(pl.col("Date").is_between(FIRST + dt.timedelta(41), gap[0]), Code=TARGET)
    assert result.model.scope.targets == len(before)


def test_days_since_entry_and_schedules_are_no_feed():
    spread = np.arange(100)
    assert is_feed(spread, 1000)
    assert not is_feed(np.zeros(100, int), 1000) and not is_feed(spread, 300)


@pytest.mark.parametrize("first", [10_000, 40_000])
def test_a_stray_date_after_a_thinning_table_is_one_in_any_year(first):
    days = first + np.random.default_rng(0).exponential(100, 3000).astype(int)
    found = coverage(np.append(days, first + 5000), np.ones(3001, int))
    assert found.stop is None and found.strays == (first + 5000,)
