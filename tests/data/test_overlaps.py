"""Parts of a table that hold some of the same days."""

import datetime as dt

import polars as pl
import pytest

from causaldisc.runtime.errors import InputError
from tests.robustness.harness import build, clean, findings, world

EVENTS, CUT = world().events, dt.date(2015, 6, 1)


def parts(folder, first, second, kinds=("parquet", "parquet")):
    for name, frame, kind in zip("ab", (first, second), kinds, strict=True):
        getattr(frame, f"write_{kind}")(folder / f"{name}.{kind}")
    return str(folder)


@pytest.mark.parametrize("kinds", [("parquet", "parquet"), ("csv", "csv")])
@pytest.mark.parametrize("days", [1, 30, 140])
def test_days_that_were_delivered_again_are_refused(tmp_path, days, kinds):
    again = CUT - dt.timedelta(days - 1)
    source = parts(tmp_path, EVENTS.filter(pl.col("Date") <= CUT), EVENTS.filter(pl.col("Date") >= again), kinds)
    with pytest.raises(InputError, match=rf"a\.\w+ and .*b\.\w+ hold the same rows for {again}"):
        build(events=source)


def test_parts_that_share_days_but_no_rows_are_read(tmp_path):
    assert findings(build(events=parts(tmp_path, EVENTS[::2], EVENTS[1::2]))) == findings(clean())


def test_pairs_that_differ_in_a_column_are_no_copies(tmp_path):
    late = EVENTS.filter(pl.col("Date") >= CUT).with_columns(pl.col("Dose") + 1)
    assert build(events=parts(tmp_path, EVENTS, late)).model.scope.targets == clean().model.scope.targets


def test_rows_that_often_repeat_may_fall_into_different_parts(tmp_path):
    rows = pl.concat([EVENTS, EVENTS.sample(fraction=0.7, seed=0)]).sample(fraction=1, shuffle=True, seed=0)
    assert build(events=parts(tmp_path, rows[::2], rows[1::2])).model.scope.targets == clean().model.scope.targets
