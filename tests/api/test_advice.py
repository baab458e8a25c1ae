"""A record of the target under another name is called a leak, and a true cause is not."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from tests.search.worlds import OBSERVED, space
from tests.support import TARGET, World, states


def warned(result):
    return any("leakage" in warning for warning in result.model.warnings)


def announced(lag, in_vain=0, unexplained=0):
    """X comes `lag` days before each of 200 targets. Some more X lead to nothing, and some more targets have none."""
    world = World(n=1500)
    who, day = np.arange(1500), world.rng.integers(40, 700, 1500)
    world.add("X", who[: 200 + in_vain], (day - lag)[: 200 + in_vain])
    has_target = (who < 200) | (who >= 1500 - unexplained)
    world.add(TARGET, who[has_target], day[has_target])
    return world


@pytest.mark.parametrize(
    ("shape", "is_leak"),
    [
        ({"lag": 1}, True),
        ({"lag": 1, "unexplained": 200}, True),
        ({"lag": 3}, False),
        ({"lag": 1, "in_vain": 120}, False),
    ],
)
def test_with_dates_a_leak_comes_the_day_before_and_never_otherwise(shape, is_leak):
    result = causaldisc.build(announced(**shape).config(**space(), **OBSERVED))
    assert states(result) == [("X",)]
    assert warned(result) == is_leak


@pytest.mark.parametrize(("minutes", "is_leak"), [(5, True), (20 * 60, False)])
def test_with_times_of_day_a_leak_is_far_closer_than_events_usually_are(minutes, is_leak):
    world = announced(0)
    seconds = pl.col("Id") * 37 % 86_400 - 60 * minutes * (pl.col("Code") == "X")
    events = world.events.with_columns(pl.col("Date").cast(pl.Datetime) + pl.duration(seconds=seconds))
    result = causaldisc.build(world.config(events=events, **space(), **OBSERVED))
    assert states(result) == [("X",)]
    assert warned(result) == is_leak


def test_a_column_that_says_who_gets_the_target_is_a_leak():
    world = World(n=1500).strike(0.0003)
    ill = world.events.filter(Code=TARGET)["Id"].implode()
    people = world.people.with_columns(Outcome=pl.col("Id").is_in(ill).cast(str))
    assert warned(causaldisc.build(world.config(people, **space(object="People"), **OBSERVED)))


def test_a_rule_without_exceptions_is_no_leak():
    hot, fast = np.random.default_rng(0).random((2, 600)) < 0.5
    table = pl.DataFrame({"hot": hot, "fast": fast, "broken": hot & fast})
    config = {"objects": [{"name": "Runs", "source": table}], "generateInteractions": True}
    result = causaldisc.build(config, target="broken")
    assert [len(cause.terms) for cause in result.model.having("cause")] == [2]
    assert not warned(result)
