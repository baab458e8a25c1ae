import datetime as dt
import json
import re

import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.runtime.errors import InputError, RunError
from tests.robustness.harness import build, clean, contents, findings, recoded, table, with_other, world
from tests.support import TARGET, ref, select

EVENTS = world().events
END = EVENTS["Date"].max()


def until(day, events=EVENTS):
    return events.filter(pl.col("Date") <= day)


def two_feeds(days_silent, end=END, **keys):
    """The cause comes from a feed of its own, which stopped some days before the `end` of the other."""
    events = recoded(EVENTS, "Date", lambda date: date + (end - END))
    causes = until(end - dt.timedelta(days_silent), events.filter(Code="A"))
    return with_other(world().config(events=events.filter(pl.col("Code") != "A"), **keys), causes)


@pytest.mark.parametrize(
    ("keys", "last"),
    [
        ({"asOf": "2015-08-15"}, dt.date(2015, 8, 15)),
        ({"asOf": "2015 Q2"}, dt.date(2015, 6, 30)),
        ({"asOf": "-P10D"}, END - dt.timedelta(10)),
        ({"dataLag": 14}, END - dt.timedelta(14)),
        ({"dataLag": "P2W", "asOf": "2015-08-15"}, dt.date(2015, 8, 1)),
    ],
)
def test_a_build_sees_nothing_after_as_of_less_the_lag(keys, last):
    assert findings(build(**keys)) == findings(build(events=until(last)))


def test_a_past_build_is_not_changed_by_later_rows_or_codes():
    later = EVENTS[:200].with_columns(Date=dt.date(2016, 1, 1), Code=pl.lit("New"))
    config = world().config(events=pl.concat([EVENTS, later]), asOf="2030", endOfLifeDimension=ref("Until", "People"))
    then = build(events=until(dt.date(2015, 8, 15)), asOf="2015-08-15", endOfLifeDimension=ref("Until", "People"))
    assert causaldisc.build(config, as_of="2015-08-15").model.to_bytes() == then.model.to_bytes()


def test_relative_periods_count_from_as_of():
    def built(start):
        period = {"attribute": ref("Date"), "from": start}
        return findings(build(asOf="2015-09-15", targetSelections=[select("Code", TARGET), period]))

    assert built("-P4M") == built("2015-05-15") != built("2015-04-15")


@pytest.mark.parametrize("lag", [0, 5])
def test_a_stopped_feed_is_an_error_and_a_live_one_is_not(lag):
    keys = {"maxDataAge": 7, "dataLag": lag}
    for end, more in ((END, {"asOf": str(END)}), (dt.date.today(), {})):
        assert len(causaldisc.build(two_feeds(0, end, **keys, **more)).causes) == 1
        with pytest.raises(RunError, match=r"Other: .*maxDataAge"):
            causaldisc.build(two_feeds(30, end, **keys, **more))


def test_a_stray_date_in_the_future_does_not_hide_a_stopped_feed():
    config = two_feeds(30, dt.date.today(), maxDataAge=7)
    causes = config["objects"][2]["source"]
    config["objects"][2]["source"] = [causes, causes[0].with_columns(Date=dt.date(2205, 1, 1))]
    with pytest.raises(RunError, match=r"Other: .*maxDataAge"):
        causaldisc.build(config)


@pytest.mark.parametrize("days_silent", [100, 400])
def test_without_max_data_age_a_stopped_feed_is_a_saved_warning(days_silent):
    assert any("feed" in warning for warning in causaldisc.build(two_feeds(days_silent)).model.warnings)


def test_stale_data_exits_3_and_leaves_the_model(tmp_path):
    assert run(["build", str(world().write(tmp_path)), "-q"]) == 0
    before = contents(tmp_path / "results" / "config")
    assert run(["build", str(world().write(tmp_path, maxDataAge="P7D")), "-q"]) == 3
    assert contents(tmp_path / "results" / "config") == before


@pytest.mark.parametrize("key", ["asOf", "dataLag", "maxDataAge"])
def test_nightly_keys_are_refused_where_nothing_has_a_time(key):
    config = {"objects": [{"name": "People", "source": world().people}], key: 2020}
    with pytest.raises(InputError, match=f"{key}: needs"):
        causaldisc.build(config, target="Sex=f")


def test_as_of_hides_later_rows_of_a_flat_table():
    people = recoded(world().people, "Since", lambda since: since + pl.duration(days="Id"))
    config = {"objects": [{"name": "People", "source": people, "timeDimension": "Since"}], "asOf": "2015-03"}
    assert causaldisc.build(config, target="Sex=f").model.scope.instances == len(table(config)[0]) == 90


def test_small_counts_are_masked_in_the_files(tmp_path):
    (cause,) = clean().model.having("cause")
    causaldisc.build(world().write(tmp_path, minCellCount=cause.targets + 1), out=tmp_path)
    saved = json.loads((tmp_path / "model.json").read_text())["finalVariableSet"]
    assert [(v["targets"], v["impact"]) for v in saved if v["role"] == "cause"] == [(None, None)]
    assert pl.read_csv(tmp_path / "variables.csv")["targets"].null_count() == 1
    assert build(minCellCount=2).model.having("cause")[0].targets == cause.targets


def test_without_a_terminal_lines_are_stamped_and_quiet_is_silent(tmp_path, capfd):
    config = str(world().write(tmp_path))
    assert run(["build", config]) == 0
    out, err = capfd.readouterr()
    assert "1 cause" in out
    assert "\x1b" not in out + err
    assert {bool(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d \w", line)) for line in err.splitlines()} == {True}
    assert run(["build", config, "--quiet"]) == 0
    assert tuple(capfd.readouterr()) == ("", "")
