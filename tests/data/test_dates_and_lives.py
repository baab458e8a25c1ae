import datetime as dt

import polars as pl
import pytest

import causaldisc
from causaldisc.runtime.errors import InputError
from tests.data.test_time_axis import NOON, counted
from tests.robustness.harness import build, clean, findings, recoded, world
from tests.support import ref

MORNING = NOON - dt.timedelta(hours=3, seconds=7)
MIDNIGHT = NOON.replace(hour=0)


def in_utc(zone):
    def stored(date):
        return date.cast(pl.Datetime).dt.replace_time_zone(zone).dt.convert_time_zone("UTC").dt.replace_time_zone(None)

    return recoded(world().events, "Date", stored)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Pacific/Auckland"])
def test_local_midnights_in_utc_are_dates(zone):
    assert findings(build(events=in_utc(zone))) == findings(clean())


def test_one_fixed_hour_after_noon_beside_dates_is_refused():
    with pytest.raises(InputError, match="local midnight"):
        counted(NOON, [NOON.replace(hour=15) - dt.timedelta(days=k) for k in range(60)], dates=True)


def test_a_text_date_among_datetimes_precedes_nothing_on_its_day():
    assert counted(NOON, ["2021-03-28", "2021-03-27", str(MORNING)]) == [0, 1, 1]


def test_many_midnights_among_datetimes_are_dates():
    assert counted(NOON, [MIDNIGHT] * 3 + [MORNING]) == [0, 0, 0, 1]


@pytest.mark.parametrize(("born", "fault"), [("1,935", "not a year"), ("35", "not a year"), ("2068-02-19", "a birth")])
def test_an_impossible_birth_is_refused(born, fault):
    with pytest.raises(InputError, match=fault):
        build(people=world().people.with_columns(Born=pl.lit(born)), birthDimension=ref("Born", "People"))


def test_an_end_in_a_spreadsheets_day_numbers_is_refused():
    people = world().people.with_columns(Serial=pl.lit(44_667))
    config = world().config(people, endOfLifeDimension=ref("Serial", "People"))
    config["objects"][0]["timeUnit"] = "DAY"
    with pytest.raises(InputError, match="spreadsheet"):
        causaldisc.build(config)
