import datetime as dt

import polars as pl
import pytest

import causaldisc
from causaldisc.runtime.errors import RunError
from tests.robustness.harness import build, clean, with_other, world
from tests.support import TARGET, states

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
