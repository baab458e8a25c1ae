"""`init` on folders whose names say nothing, or mislead: the roles must come from the values."""

import datetime as dt
import io
import sys

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from causaldisc.cli.main import run
from causaldisc.config.documents import read_json
from causaldisc.scaffold import tables
from causaldisc.scaffold.tables import Table
from tests.support import DAY_ZERO, World, datasets, states

N = 600


@pytest.fixture(scope="module")
def cohort():
    """People with a birth, a start and an end in days, and their events. A raises the hazard of T."""
    world = World(0, N, rates={"A": 0.002}, noise=8)
    world.until = world.rng.integers(300, 730, N)
    world.strike(0.0001 + 0.008 * world.has("A", 30))
    people = pl.DataFrame(
        {
            "who": np.arange(N),
            "flag": world.rng.integers(0, 2, N),
            "years": world.age,
            "born": -365 * world.age - world.rng.integers(0, 365, N),
            "zero": 0,
            "last": world.until,
        }
    )
    return people, world.events.select(who="Id", when=(pl.col("Date") - DAY_ZERO).dt.total_days(), what="Code")


def blind(frame, letter):
    return frame.rename({column: f"{letter}{k}" for k, column in enumerate(frame.columns)})


def written(folder, **frames):
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    return folder


def objects(config):
    return {item["name"]: item for item in config["objects"]}


def life(config):
    keys = "birthDimension", "startOfLifeDimension", "endOfLifeDimension"
    return [config.get(key, {}).get("dimension") for key in keys]


def dated(column):
    return (DAY_ZERO + pl.duration(days=column)).alias(column)


def fleet(n=40):
    """Readings in each cycle until a machine fails, and the failures."""
    rng = np.random.default_rng(0)
    lives = rng.integers(60, 200, n)
    unit, cycle = np.repeat(np.arange(1, n + 1), lives), np.concatenate([np.arange(1, k + 1) for k in lives])
    wear = (cycle / lives[unit - 1] + rng.normal(0, 0.1, len(unit))).round(3)
    readings = pl.DataFrame({"unit": unit, "cycle": cycle, "wear": wear})
    return readings, pl.DataFrame({"unit": np.arange(1, n + 1), "cycle": lives, "event": "failure"})


@pytest.mark.parametrize("order", ["who", "when", None])
def test_ids_times_and_lives_without_names(cohort, tmp_path, order):
    people, events = cohort
    people, events = people.with_columns(pl.col("who") * 3), events.with_columns(pl.col("who") * 3)
    events = events.sort(order, maintain_order=True) if order else events.sample(fraction=1, shuffle=True, seed=0)
    result = causaldisc.init(written(tmp_path, p=blind(people, "p"), e=blind(events, "e")))
    assert objects(result.config)["e"].items() >= {"foreignKey": "e0", "timeDimension": "e1", "timeUnit": "DAY"}.items()
    assert (life(result.config), result.warnings) == (["p3", "p4", "p5"], [])
    assert states(causaldisc.build(result.config, target="e2=T")) == [("A",)]


def test_dates_without_names(cohort, tmp_path):
    people, events = cohort
    people = people.select("who", *map(dated, ("last", "born", "zero")))
    events = events.select("who", dated("when"), "what").with_columns(until=pl.col("when") + dt.timedelta(days=3))
    config = causaldisc.init(written(tmp_path, p=blind(people, "p"), e=blind(events[:, ::-1], "e"))).config
    assert (objects(config)["e"]["timeDimension"], life(config)) == ("e2", ["p2", "p3", "p1"])


def test_values_outweigh_a_misleading_name(cohort, tmp_path):
    people, events = cohort
    events = events.with_columns(days=pl.Series(np.random.default_rng(0).choice([30, 60, 90], len(events))))
    item = objects(causaldisc.init(written(tmp_path, people=people, events=events)).config)["events"]
    assert (item["timeDimension"], item["dimensionTypes"]) == ("when", {"days": "number"})


def test_the_unit_that_makes_ages_human(cohort, tmp_path):
    people, events = cohort
    people, events = people.with_columns(pl.col("born", "last") / 7), events.with_columns(pl.col("when") / 7)
    folder = written(tmp_path, p=blind(people, "p"), e=blind(events, "e"))
    assert {item["timeUnit"] for item in causaldisc.init(folder).config["objects"]} == {"WEEK"}
    assert {item["timeUnit"] for item in causaldisc.init(folder, unit="hours").config["objects"]} == {"HOUR"}


def test_only_the_first_rows_of_a_long_table_are_needed(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "Table", lambda *fields: Table(*fields, most_rows=2000))
    config = causaldisc.init(written(tmp_path, p=blind(cohort[0], "p"), e=blind(cohort[1], "e"))).config
    assert (objects(config)["e"]["parent"], life(config)) == ("p", ["p3", "p4", "p5"])


@pytest.mark.parametrize("has_names", [True, False])
def test_outcomes_beside_readings_are_events(tmp_path, has_names):
    readings, failures = fleet()
    if not has_names:
        readings, failures = blind(readings, "r"), blind(failures, "f")
    config = causaldisc.init(written(tmp_path, r=readings, f=failures)).config
    assert [(item.get("timeDimension"), item.get("timeUnit")) for item in config["objects"]] == [
        (None, None),
        (failures.columns[1], "CYCLE"),
        (readings.columns[1], "CYCLE"),
    ]
    assert config["endOfObservation"] == "last_event"
    assert causaldisc.check(config, target=f"{failures.columns[2]}=failure").scope.targets == 40


def test_the_outcomes_of_some_are_neither_the_root_nor_a_parent(cohort, tmp_path):
    people, events = (frame.rename({"who": "id"}) for frame in cohort)
    others, ended = events.filter(pl.col("what") != "T"), people.filter(pl.col("id") % 3 > 0)
    ended = ended.select("id", when="last", how=pl.format("kind {}", "flag"))
    config = causaldisc.init(written(tmp_path, x=others, y=ended)).config
    assert [item.get("timeDimension") for item in config["objects"]] == [None, "when", "when"]
    config = causaldisc.init(written(tmp_path, z=people)).config
    assert {name: item.get("parent") for name, item in objects(config).items()} == {"z": None, "x": "z", "y": "z"}


def test_a_table_of_periods(cohort, tmp_path):
    people, events = cohort
    periods = pl.concat([people.with_columns(last=99), people.with_columns(zero=100)], how="vertical_relaxed")
    periods = periods.select("who", dated("zero"), dated("last"))
    folder = written(tmp_path, p=people.select("who", "flag", "years"), o=periods, e=events.with_columns(dated("when")))
    result = causaldisc.init(folder)
    assert (result.config["observationPeriods"], result.warnings) == (
        {"object": "o", "start": "zero", "end": "last"},
        [],
    )
    assert states(causaldisc.build(result.config, target="what=T")) == [("A",)]


def test_columns_that_tell_the_future_or_nothing_are_ignored(cohort, tmp_path):
    people, events = cohort
    left = pl.col("when").max().over("who") - pl.col("when")
    columns = {
        "copied_state": (pl.col("what") == "T").any().over("who"),
        "copied_number": pl.col("who").replace_strict(people["who"], people["last"]) + 0.5,
        "counter": pl.int_range(pl.len()).over("who") + 1,
        "left": pl.col("who").replace_strict(people["who"], people["last"]) - pl.col("when") + 0.5,
        "soon": left < 30,
        "season": pl.format("q{}", pl.col("when") // 90),
        "spelt": pl.col("what").str.to_lowercase(),
        "dose": pl.col("what").rank("dense") * 2.5,
        "stage": pl.lit("complete"),
    }
    events = events.rename({"when": "day"}).hstack(events.select(**columns))
    config = causaldisc.init(written(tmp_path, people=people, events=events)).config
    assert objects(config)["events"]["dimensionTypes"] == dict.fromkeys(columns, "ignore")
    assert states(causaldisc.build(config, target="what=T")) == [("A",)]


@pytest.fixture
def two_times(cohort, tmp_path):
    events = cohort[1].rename({"who": "patient"})
    spent = pl.Series(np.random.default_rng(0).integers(1, 500, len(events)))
    return written(
        tmp_path, log=events.with_columns(spent=spent).with_columns(pl.col("spent").cum_sum().over("patient"))
    )


def test_two_readings_are_refused_with_the_options_that_choose(two_times, capsys):
    assert run(["init", str(two_times)]) == 2
    said = capsys.readouterr()
    assert not said.out
    assert "--time log.when" in said.err
    assert "--time log.spent" in said.err
    assert run(["init", str(two_times), "--time", "log.when"]) == 0
    assert '"timeDimension": "when"' in capsys.readouterr().out
    for flag, value, message in [
        ("time", "wen", 'mean "when"'),
        ("time", "what", "neither"),
        ("unit", "eon", "SECOND"),
    ]:
        with pytest.raises(InputError, match=message):
            causaldisc.init(two_times, **{flag: value})


@pytest.mark.parametrize(("typed", "code"), [("9\n2\n", 0), ("", 2)])
def test_a_terminal_is_asked(two_times, capsys, monkeypatch, typed, code):
    keyboard = io.StringIO(typed)
    keyboard.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", keyboard)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run(["init", str(two_times)]) == code
    said = capsys.readouterr()
    assert "2. --time log.spent" in said.err
    assert ('"timeDimension": "spent"' in said.out) == (code == 0)


def test_numbers_with_a_scale_for_each_code_raise_a_question(cohort, tmp_path):
    people, events = cohort
    noise = pl.Series(np.random.default_rng(0).normal(size=len(events)))
    events = events.with_columns(x=(10 * pl.col("what").rank("dense") + noise).round(2))
    folder = written(tmp_path, p=people, e=events)
    with pytest.raises(InputError, match=r"--value e\.x"):
        causaldisc.init(folder)
    assert objects(causaldisc.init(folder, value="x").config)["e"]["measurements"] == {"name": "what", "value": "x"}
    assert objects(causaldisc.init(folder, value="none").config)["e"]["measurements"] is False
    written(tmp_path, e=events.rename({"what": "test", "x": "value"}).with_columns(scale=pl.col("test") == "A"))
    item = objects(causaldisc.init(folder).config)["e"]
    assert (item["measurements"], item["dimensionTypes"]) == ({"name": "test", "value": "value"}, {"scale": "ignore"})


@pytest.mark.parametrize("names", [("patient_id", "day", "what"), ("a", "b", "what")])
@pytest.mark.parametrize("has_dates", [True, False])
def test_a_log_is_never_built_as_a_flat_table(cohort, tmp_path, names, has_dates):
    events = cohort[1].with_columns(dated("when")) if has_dates else cohort[1]
    path = written(tmp_path, log=events.rename(dict(zip(events.columns, names, strict=True)))) / "log.csv"
    for command in (causaldisc.build, causaldisc.check):
        with pytest.raises(InputError, match=f'"{names[0]}" repeats.*"{names[1]}" looks like a time'):
            command(path, target="what=T")
    assert causaldisc.check(causaldisc.init(path).config, target="what=T").scope.instances == N
    assert causaldisc.check(causaldisc.init(path, id="none").config, target="what=T").scope.instances == len(events)


@pytest.mark.parametrize("key", ["patient_id", "id", None])
def test_a_flat_table_with_sites_and_a_time_stays_flat(cohort, tmp_path, key):
    people = cohort[0].select(
        "flag", "years", dated("last"), site_id=pl.col("who") % 40, time="last", **({key: "who"} if key else {})
    )
    people = people if key else people.rename({"site_id": "site"})
    path = written(tmp_path, t=people) / "t.csv"
    assert causaldisc.check(path, target="flag=1").scope.instances == N
    assert len(causaldisc.init(path).config["objects"]) == 1


def test_the_guess_is_checked(cohort, tmp_path):
    people, events = (frame.rename({"who": "patient_id"}) for frame in cohort)
    events = events.with_columns(day=pl.when(pl.col("when") % 5 > 0).then("when")).drop("when")
    notes = events.select("patient_id", "what")
    folder = written(tmp_path, patients=people[:400], events=events, notes=notes)
    warnings = " ".join(causaldisc.init(folder, end="years").warnings)
    for doubt in (
        "33% of the ids in patient_id",
        "21% of the rows have no day",
        "after years",
        "notes is not searched",
    ):
        assert doubt in warnings


@pytest.mark.parametrize(
    "name", ["liver", "rotavirus", "convulsions", "cirrhosis", "engines", "fines", "billing", "infections"]
)
def test_public_folders_get_the_times_and_lives_of_their_configs(name):
    def outline(config):
        timed = {(o["name"], o["foreignKey"], o["timeDimension"]) for o in config["objects"] if "parent" in o}
        return timed, life(config)

    folder = datasets() / name
    assert outline(causaldisc.init(folder / "data").config) == outline(read_json(folder / "config.json"))


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_measure_or_a_rare_flag_is_no_id(tmp_path, is_sorted):
    rng, n = np.random.default_rng(0), 3000
    table = pl.DataFrame(
        {"row": np.arange(n), "level": rng.poisson(rng.exponential(40, n)), "ill": rng.random(n) < 0.03}
    )
    table = table.with_columns(time=rng.integers(1, 2000, n), **{f"x{k}": rng.normal(size=n) for k in range(4)})
    path = written(tmp_path, t=table.sort("level") if is_sorted else table) / "t.csv"
    assert causaldisc.check(path, target="ill").scope.instances == n


def test_ids_do_not_refer_to_the_row_numbers_of_a_longer_table(cohort, tmp_path):
    people, events = cohort
    first, second = (part.with_row_index("id") for part in (events[::2], events[1::2].rename({"who": "patient"})))
    config = causaldisc.init(written(tmp_path, p=people.rename({"who": "id"}), x=first, y=second)).config
    assert [item.get("parent") for item in config["objects"]] == [None, "p", "p"]


def test_a_share_of_the_whole_life_tells_the_future(tmp_path):
    readings = fleet()[0].with_columns(spent=(pl.col("cycle") / pl.col("cycle").max().over("unit")).round(5))
    assert objects(causaldisc.init(written(tmp_path, r=readings)).config)["r"]["dimensionTypes"] == {"spent": "ignore"}


def test_a_measure_that_is_named_like_a_limit_is_none(cohort, tmp_path):
    people = cohort[0].select("who", start_pressure=pl.col("years") + 0.5, end_pressure=pl.col("years") + 400.5)
    assert life(causaldisc.init(written(tmp_path, p=people, e=cohort[1])).config) == [None, None, None]


@pytest.mark.parametrize(
    "name", ["trials/actg175.csv", "trials/gbsg2.csv", "tables/milling.parquet", "tables/pima.csv"]
)
def test_public_flat_tables_stay_flat(name):
    path = datasets() / name
    assert causaldisc.check(path).objects["rows"].len() == len(causaldisc.init(path).config["objects"]) == 1


@pytest.fixture(scope="module")
def survival(cohort):
    """Observation ends with T. Each person's end and status, and their earlier events."""
    people, events = cohort
    ends = people.join(events.filter(what="T"), on="who", how="left", maintain_order="left")
    ends = ends.select("who", "flag", futime=pl.coalesce("when", "last"), status=pl.col("when").is_not_null() * 1)
    rows = events.join(ends, on="who", maintain_order="left")
    return ends, rows.filter(pl.col("when") <= pl.col("futime"), pl.col("what") != "T")


@pytest.mark.parametrize("has_dates", [False, True])
def test_a_status_on_every_row_happens_at_the_end(survival, tmp_path, has_dates):
    rows = survival[1].with_columns(dated("when"), dated("futime")) if has_dates else survival[1]
    found = causaldisc.init(written(tmp_path, log=rows) / "log.csv")
    result = causaldisc.build(found.config, target="status=1")
    assert "--target log_end.status=STATE" in found.text
    assert (states(result), result.warnings) == ([("A",)], [])
    assert result.model.scope.targets == rows.filter(status=1)["who"].n_unique()


def test_a_lull_in_the_ends_is_no_gap_in_the_feed(survival, tmp_path):
    rows = survival[1].filter(~pl.col("futime").is_between(400, 560))
    result = causaldisc.build(causaldisc.init(written(tmp_path, log=rows)).config, target="status=1")
    assert not [warning for warning in result.warnings if "next to nothing" in warning]


def test_a_status_of_the_instances_is_timed_by_their_end(survival, tmp_path):
    found = causaldisc.init(written(tmp_path, people=survival[0], log=survival[1].select("who", "when", "what")))
    assert "--target people.futime --target people.status=STATE" in found.text
    assert states(causaldisc.build(found.config, target=["people.futime", "people.status=1"])) == [("A",)]
