"""A label names the ages that its window holds."""

import polars as pl
import pytest

from causaldisc.api.job import open_job
from causaldisc.config.terms import Term
from causaldisc.study.study import open_study
from causaldisc.variables.labels import window_words
from tests.support import one_cause

WORLD = one_cause(n=50, noise=2)


def label(window, events=None, keys=(), lag_first=True, **changes):
    term = Term(**{"object": "Events", "states": {"Code": "A"}, "window": window, "at_least": 1} | changes)
    with open_job(WORLD.config(events=events, **dict(keys))) as job:
        return open_study(job.config, job.database, job.engine).label([term], lag_first)


@pytest.mark.parametrize(
    ("window", "changes", "words"),
    [
        ((-11, -5), {}, "6 to 11 days after Code A"),
        ((-7, -6), {}, "7 days after Code A"),
        ((-30, 0), {}, "Code A in the 30 days before"),
        ((None, 0), {}, "Code A at any time before"),
        ((None, -3), {}, "Code A more than 3 days before"),
        ((-11, -5), {"at_least": 2}, "at least 2 × Code A 6 to 11 days before"),
        ((-11, -5), {"negated": True}, "no Code A 6 to 11 days before"),
        (
            (-11, -5),
            {"aggregation": "SUM", "dimension": "Dose"},
            "total Dose of Code A at least 1, 6 to 11 days before",
        ),
    ],
)
def test_on_dates_both_ends_are_inside(window, changes, words):
    assert label(window, **changes) == words


def test_an_included_margin_is_inside():
    keys = {"predictOnRelativeTimeWithMarginOf": 3, "marginIncluded": True}
    assert label((-30, -3), keys=keys) == "3 to 30 days after Code A"
    assert label((None, -3), keys=keys) == "Code A at least 3 days before"


def test_with_times_of_day_an_age_just_over_the_near_edge_is_inside():
    events = WORLD.events.with_columns(pl.col("Date").cast(pl.Datetime) + pl.duration(minutes="Id"))
    assert label((-11, -5), events) == "5 to 11 days after Code A"


@pytest.mark.parametrize(
    ("window", "words"),
    [((-0.0018, 0), "Code A in the 2.59 minutes before"), ((-0.05, -0.025), "0.6 to 1.2 hours after Code A")],
)
def test_a_sliver_of_the_unit_is_named_in_a_finer_one(window, words):
    events = WORLD.events.with_columns(pl.col("Date").cast(pl.Datetime) + pl.duration(minutes="Id"))
    assert label(window, events) == words


@pytest.mark.parametrize("window", [(-11, -5), (-7, -6), (-1825, 0), (None, 0), (None, -3)])
def test_a_markers_label_ends_in_its_window(window):
    words = label(window, lag_first=False)
    assert words.removesuffix(window_words(words)) == "Code A"
