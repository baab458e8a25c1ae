"""Events as one flat table, for the commands that take one."""

import polars as pl

from causaldisc.api.job import open_job
from tests.cohort.small import histories
from tests.support import select

PEOPLE = ["A0 D5 T9"] * 10 + ["A0 D5 B9"] * 10 + ["C0 E5 B9"] * 10 + ["A0 B9"]


def table(**keys):
    with open_job(histories(PEOPLE, {"Sex": ["f", "m"] * 15 + ["f"]}, **keys), ignore="Lower") as job:
        return job.table(), job.warnings


def test_columns_hold_what_came_before_the_index_time():
    found, _ = table(indexSelections=select("Code", "D", "E"), alwaysReport=select("Code", "D"))
    assert found.drop("Sex").to_dict(as_series=False) == {
        "target": [1] * 10 + [0] * 20,
        "Events.Code=A": [1] * 20 + [0] * 10,
        "Events.Code=C": [0] * 20 + [1] * 10,
        "index Events.Code=D": [1] * 20 + [0] * 10,
    }


def test_an_event_target_gives_one_row_an_instance():
    found, _ = table()
    assert (len(found), found["target"].sum()) == (31, 10)
    assert "Events.Code=B" not in found.columns


def test_without_a_target_all_events_count():
    found, warnings = table(targetSelections=[], predictOnRelativeTimeWithMarginOf=1)
    assert found.select(pl.col("Events.Code=B", "Events.Code=T").sum()).row(0) == (21, 10)
    assert "predictOnRelativeTimeWithMarginOf: has no effect" in warnings[0]
