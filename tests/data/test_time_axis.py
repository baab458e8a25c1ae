import datetime as dt

import polars as pl
import pytest

import causaldisc
from causaldisc.data.times import parse, with_clocks
from causaldisc.runtime.errors import InputError
from tests.robustness.harness import build, clean, count_of, findings, left_out, recoded, supports, with_other, world
from tests.support import DAY_ZERO, ref, states

NOON = dt.datetime(2021, 3, 28, 12)  # the day on which Berlin's clocks go forward
TICK, DAY = dt.timedelta(microseconds=1), dt.timedelta(days=1)


def spelt(pattern, events=None):
    events = world().events if events is None else events
    return recoded(events, "Date", lambda date: date.cast(pl.Datetime).dt.strftime(pattern))


def counted(index, times, window=(None, 0), change=lambda times: times, dates=False, **keys):
    """Which of these times count at the index time. Each is the one event of a person of its own."""
    size = len(times)
    people = pl.DataFrame({"Id": range(size + 2), "Hit": [1] * (size + 1) + [0], "Index": [index] * (size + 2)})
    events = pl.DataFrame({"Id": range(size), "Date": change(pl.Series(times)), "Code": [f"c{k}" for k in range(size)]})
    others = pl.DataFrame({"Id": [0], "Date": [dt.date(2020, 1, 1)], "Code": ["x"]}) if dates else None
    variables = [count_of(code, list(window)) for code in events["Code"]]
    return [support for support, _ in supports(people, events, variables, others, **keys)]


@pytest.mark.parametrize(
    "pattern",
    ["%F", "%FT%T", "%FT%TZ", "%F %T UTC", "%Y/%m/%d %T%.3f", "%d.%m.%Y", "%m/%d/%Y", "%-d/%-m/%Y %R", "%d %b %Y"],
)
def test_times_as_text_are_parsed(pattern):
    assert findings(build(events=spelt(pattern))) == findings(clean())


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64])
def test_integers_like_20141022_are_days(dtype):
    events = spelt("%Y%m%d").cast({"Date": dtype})
    assert findings(build(events=events)) == findings(build(events=events.cast({"Date": str}))) == findings(clean())


def test_day_and_month_that_cannot_be_told_apart_need_time_format():
    events = world().events.filter(pl.col("Date").dt.day() <= 12)
    with pytest.raises(InputError, match=r"objects\[1\]\.timeFormat"):
        build(events=spelt("%d/%m/%Y %R", events))
    given = build(events=spelt("%d/%m/%Y %R", events), on_events={"timeFormat": "%d/%m/%Y"})
    assert findings(given) == findings(build(events=events))


def test_an_ambiguous_text_part_beside_typed_ones_is_not_guessed_at():
    with pytest.raises(InputError, match="timeFormat"):
        build(events=[world().events, spelt("%d/%m/%Y", world().events.filter(Date=dt.date(2015, 3, 2)))])


def test_a_two_digit_year_is_not_the_first_century():
    with pytest.raises(InputError, match="is not a time"):
        build(events=spelt("%d/%m/%y"), on_events={"timeFormat": "%d/%m/%Y"})
    assert findings(build(events=spelt("%d/%m/%y"), on_events={"timeFormat": "%d/%m/%y"})) == findings(clean())


@pytest.mark.parametrize("as_text", [False, True])
def test_placeholders_are_left_out_and_stretch_nothing(as_text):
    moments = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1), dt.datetime(1900, 1, 1), dt.datetime(2099, 12, 31, 23)]
    events = world().events.cast({"Date": pl.Datetime("ms")})
    events = pl.concat([events, events[:4].with_columns(Date=pl.Series(moments, dtype=pl.Datetime("ms")))])
    result = build(events=spelt("%F %T", events) if as_text else events)
    assert findings(result) == findings(clean())
    assert left_out(result)["Events: rows with no time, or a placeholder for one"] == 4


def test_times_before_1970_and_negative_numbers():
    early = recoded(world().events, "Date", lambda date: date.dt.offset_by("-100y"))
    numbered = recoded(world().events, "Date", lambda date: (date - DAY_ZERO).dt.total_days() - 200)
    for result in (build(events=early), build(events=numbered, on_events={"timeUnit": "DAY"})):
        assert result.causes.select("id", "targets").equals(clean().causes.select("id", "targets"))


def test_numbers_from_another_zero_do_not_share_an_axis_with_dates():
    days = recoded(world().events, "Date", lambda date: (date - DAY_ZERO).dt.total_days())
    with pytest.raises(InputError, match=r"objects\[2\]\.timeUnit: counted from 1970"):
        causaldisc.build(with_other(world().config(), days, timeUnit="DAY"))
    seconds = recoded(world().events.filter(Code="A"), "Date", lambda date: date.dt.epoch("s"))
    config = world().config(events=world().events.filter(pl.col("Code") != "A"))
    assert states(causaldisc.build(with_other(config, seconds, timeUnit="SECOND"))) == [("A",)]


@pytest.mark.parametrize(("included", "expected"), [(False, [0, 1, 1, 1, 0, 0, 0]), (True, [0, 1, 1, 1, 1, 0, 0])])
def test_window_edges_to_the_tick(included, expected):
    times = [NOON - days * DAY + ticks * TICK for days in (30, 7) for ticks in (-1, 0, 1)] + [NOON]
    keys = {"predictOnRelativeTimeWithMarginOf": 7, "marginIncluded": included}
    assert counted(NOON, times, (-30, -7), **keys) == expected


def test_an_event_at_the_index_time_counts_only_if_the_margin_is_included():
    times = [NOON - TICK, NOON, NOON + TICK]
    assert counted(NOON, times) == [1, 0, 0]
    assert counted(NOON, times, marginIncluded=True) == [1, 1, 0]


def test_beside_a_date_the_same_day_is_not_before():
    assert counted(NOON, [NOON.date() - DAY, NOON.date()]) == [1, 0]
    assert counted(NOON.date(), [NOON - DAY, NOON.replace(hour=0, minute=1)]) == [1, 0]


@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda times: times.dt.cast_time_unit("ns"),
        lambda times: times.dt.cast_time_unit("ms").dt.convert_time_zone("Asia/Tokyo"),
        lambda times: times.dt.convert_time_zone("Europe/Berlin"),
    ],
)
def test_zones_and_precisions_share_one_axis(change, dates):
    index = NOON.replace(tzinfo=dt.UTC)
    times = [index + dt.timedelta(minutes=minutes) for minutes in (-1, 1)]
    assert counted(index, times, change=change, dates=dates) == [1, 0]


def test_a_day_is_24_hours_across_a_change_of_clocks():
    index = NOON.replace(tzinfo=dt.UTC)
    times = [index - dt.timedelta(hours=hours) for hours in (23.5, 24.5)]
    for change in (lambda t: t, lambda t: t.dt.strftime("%FT%T%:z")):
        assert counted(index, times, (-1, 0), lambda t, f=change: f(t.dt.convert_time_zone("Europe/Berlin"))) == [1, 0]


def test_offsets_in_text_beside_dates():
    # One place's offsets keep their own day; those of several places are compared as instants.
    assert counted(NOON.date(), ["2021-03-27T23:30:00+01:00", "2021-03-28T00:30:00+01:00"], dates=True) == [1, 0]
    assert counted("2021-03-28T12:00:00Z", ["2021-03-28T20:00:00+09:00", "2021-03-28T08:00:00-05:00"], dates=True) == [
        1,
        0,
    ]


def test_time_format_leaves_an_objects_other_times_alone():
    config = world().config(spelt("%d/%m/%Y", world().people.rename({"Since": "Date"})))
    config["objects"][0]["timeFormat"] = "%d/%m/%Y"
    config["objects"][0]["source"] = config["objects"][0]["source"].cast({"Until": str})
    ends = {"endOfLifeDimension": ref("Until", "People")}
    result = causaldisc.build(config | ends | {"startOfLifeDimension": ref("Date", "People")})
    assert findings(result) == findings(build(**ends, startOfLifeDimension=ref("Since", "People")))


def test_a_format_that_first_comes_late_among_many_times_is_read():
    moments = pl.datetime_range(pl.datetime(2020, 1, 1), pl.datetime(2020, 3, 1), "1h", eager=True)
    text = pl.concat([moments.dt.strftime("%Y-%m-%dT%H:%M"), pl.Series(["2020-03-01"])])
    ticks = moments.dt.epoch("us").to_list()
    assert parse(text, with_clocks(("%Y-%m-%d",))).to_list() == [*ticks, ticks[-1]]
