"""`init` on the shapes that public data sets have. Each holds one cause, which the unedited config must find."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from causaldisc.cli.main import run
from tests.scaffold.test_readings import dated, objects, written
from tests.support import World, states


def labels(result):
    return result.causes["label"].to_list()


def searched_columns(config):
    sets = config.get("independentVariableSets", [])
    return [c for each in sets for space in each.get("autoSpaceDefinitions", []) for c in space["inclusionPattern"]]


@pytest.fixture(scope="module")
def periods():
    """Counting-process rows. A high value at the start of a period makes it end in the event, and so does arm 0."""
    rng, rows = np.random.default_rng(0), []
    for who in range(700):
        start, arm = 0, who % 2
        for _ in range(rng.integers(2, 8)):
            stop, bili = start + int(rng.integers(60, 120)), round(rng.lognormal(), 2)
            status = int(rng.random() < (0.5 if bili > 4 else 0.02) + 0.1 * (arm == 0))
            rows.append((who, start, stop, status, arm, bili))
            if status:
                break
            start = stop
    return pl.DataFrame(rows, ["id", "tstart", "tstop", "status", "trt", "bili"], orient="row")


@pytest.mark.parametrize("name", ["status", "relapse"])
def test_a_counting_process_has_its_status_at_the_end_of_a_period(periods, tmp_path, name):
    config = causaldisc.init(written(tmp_path, log=periods.rename({"status": name}))).config
    result = causaldisc.build(config, target=f"{name}=1")
    assert result.model.scope.targets == periods["status"].sum()
    assert {"bili" in label or label for label in labels(result)} == {True, "trt below 1"}


def test_the_state_of_an_episode_holds_from_its_start(periods, tmp_path):
    episodes = periods.with_columns(status=pl.int_range(pl.len()).over("id") % 2)
    assert "log_end" not in objects(causaldisc.init(written(tmp_path, log=episodes)).config)


def test_a_copied_status_with_no_end_happens_at_the_last_row(periods, tmp_path):
    visits = periods.select("id", "bili", day="tstart", status=pl.col("status").max().over("id"))
    found = causaldisc.init(written(tmp_path, visits=visits))
    assert "timed by the last row" in found.warnings[0]
    with_history = visits.filter(pl.col("day") > 0, status=1)["id"].n_unique()
    assert causaldisc.check(found.config, target="status=1").scope.targets == with_history


def test_last_values_go_by_time_and_pass_over_the_missing(tmp_path):
    log = pl.DataFrame({"id": [1, 1, 1, 2], "day": [10, 9, 11, 3], "size": ["b", "a", "NA", "c"]})
    log.write_csv(tmp_path / "log.csv")
    item = {"name": "log", "source": str(tmp_path / "log.csv"), "key": "id", "timeUnit": "DAY"}
    config = {"objects": [item | {"lastValues": {"by": "day", "columns": ["size"]}}]}
    assert causaldisc.check(config, target="size=b").scope.targets == 1
    with pytest.raises(InputError, match='"a"'):
        causaldisc.check(config, target="size=a")


@pytest.mark.parametrize("target", ["hospital_expire_flag=1", "deathtime"])
def test_the_outcome_of_a_stay_happens_at_its_end(periods, tmp_path, target):
    stays = periods.select(patient_id="id", admittime="tstart", dischtime=pl.col("tstop") - 30, died="status")
    stays = stays.with_columns(dated("admittime"), dated("dischtime"), ward=pl.int_range(pl.len()) % 3)
    stays = stays.with_columns(deathtime=pl.when(died=1).then("dischtime")).rename({"died": "hospital_expire_flag"})
    config = causaldisc.init(written(tmp_path, stays=stays)).config
    assert causaldisc.check(config, target=target).scope.targets == periods["status"].sum()


@pytest.mark.parametrize(
    ("name", "values", "is_searched"),
    [
        ("therapy", ["placebo", "new", "new"], True),
        ("trt", ["0", "1"], True),
        ("treatment", ["0", "0", "0", "0", "1"], False),
        ("transplant", ["0", "1"], False),
        ("sex", ["f", "m"], True),
    ],
)
def test_only_columns_that_are_settled_from_the_start_are_searched(periods, tmp_path, name, values, is_searched):
    people = pl.DataFrame({"id": range(700), name: np.resize(values, 700)})
    config = causaldisc.init(written(tmp_path, people=people, labs=periods.select("id", "bili", day="tstart"))).config
    assert searched_columns(config) == [name] * is_searched


def test_the_follow_up_of_a_flat_table_is_no_cause(periods, tmp_path):
    flat = periods.group_by("id", maintain_order=True).agg(pl.last("status", "trt"), time=pl.max("tstop"))
    found = causaldisc.init(written(tmp_path, flat=flat))
    assert labels(causaldisc.build(found.config, target="status=1")) == ["trt below 1"]


@pytest.fixture(scope="module")
def pump():
    """An hour after strong vibration it trips, and the flow drops with that. `on` explains much of the vibration."""
    rng, n = np.random.default_rng(0), 4000
    on = (np.arange(n) // 200) % 2
    vibration = (rng.normal(5, 1, n) + 2 * on).round(1)
    trip = np.append(0, vibration[:-1] > 8.9) * (rng.random(n) < 0.8)
    times = [dt.datetime(2020, 1, 1) + dt.timedelta(hours=k) for k in range(n)]
    flow = (rng.normal(30, 2, n) - 15 * trip).round(1)
    return pl.DataFrame({"timestamp": times, "vibration": vibration, "flow": flow, "on": on, "trip": trip})


@pytest.mark.parametrize("shape", ["wide", "historian", "two tables", "files"])
def test_one_machine_is_followed_through_time(pump, tmp_path, shape):
    target, trips = "trip=1", pump.filter(trip=1).select("timestamp", "trip")
    halves = {f"unit{k}": pump.slice(2000 * k, 2000).with_columns(pump["timestamp"].head(2000)) for k in (0, 1)}
    frames = {
        "wide": {"log": pump},
        "historian": {"log": pump.drop("on").unpivot(index="timestamp", variable_name="tag")},
        "two tables": {"log": pump.drop("trip"), "trips": trips.with_columns(trip=pl.lit("yes"))},
        "files": halves,
    }[shape]
    target = {"historian": ["tag=trip", "value=1"], "two tables": "trip=yes"}.get(shape, target)
    result = causaldisc.build(causaldisc.init(written(tmp_path, **frames)).config, target=target)
    assert result.model.scope.instances == 1 + (shape == "files")
    assert {"vibration" in label for label in labels(result)} == {True}
    assert not [warning for warning in result.warnings if "not searched" in warning]


def test_a_series_can_be_kept_flat(pump, tmp_path):
    assert len(causaldisc.init(written(tmp_path, log=pump), id="none").config["objects"]) == 1


def test_an_added_column_must_be_new(pump):
    with pytest.raises(InputError, match='addedColumns names "flow"'):
        causaldisc.check({"objects": [{"name": "log", "source": pump, "addedColumns": {"flow": "x"}}]})


def test_a_counter_in_daily_rows_is_a_number(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for drive in range(400):
        sectors = 0
        for day in range(50):
            sectors += int(rng.integers(8, 60)) * (rng.random() < 0.005)
            rows.append((day, f"Z{drive}", 4000, int(rng.random() < (0.05 if sectors else 0.0005)), sectors))
            if rows[-1][3]:
                break
    log = pl.DataFrame(rows, ["date", "serial_number", "capacity", "failure", "smart_5"], orient="row")
    config = causaldisc.init(written(tmp_path, log=log.with_columns(dated("date")))).config
    assert objects(config)["log"]["dimensionTypes"] == {"smart_5": "number", "capacity": "ignore"}
    assert {"smart_5" in label for label in labels(causaldisc.build(config, target="failure=1"))} == {True}


@pytest.fixture(scope="module")
def world():
    world = World(0, 600, rates={"A": 0.002}, noise=8)
    return world.strike(0.0001 + 0.008 * world.has("A", 30))


def test_tables_under_visits_with_ids_of_their_own(world, tmp_path):
    rows = world.events.with_row_index().with_columns(
        PATIENT=pl.format("p-{}", "Id"), ENCOUNTER=pl.format("e-{}", "index")
    )
    conditions = rows.select("PATIENT", "ENCOUNTER", START="Date", CODE="Code", DESCRIPTION=pl.format("Ill {}", "Code"))
    readings = pl.concat(
        rows.select("PATIENT", "ENCOUNTER", DATE="Date", CODE=pl.lit(code), VALUE=world.rng.normal(80, 9, len(rows)))
        for code in ("8480-6", "29463-7")
    )
    folder = written(
        tmp_path,
        patients=world.people.select(Id=pl.format("p-{}", "Id"), CITY=pl.lit("Salem")),
        encounters=rows.select("PATIENT", Id="ENCOUNTER", START="Date"),
        conditions=conditions,
        observations=readings,
    )
    config = causaldisc.init(folder).config
    found = objects(config)
    assert (found["encounters"]["foreignKey"], found["observations"]["timeDimension"]) == ("PATIENT", "DATE")
    assert found["observations"]["measurements"] == {"name": "CODE", "value": "VALUE"}
    result = causaldisc.build(config, target="conditions.CODE=T")
    assert states(result) == [("A",)]
    assert "Ill A" in labels(result)[0]


def test_the_case_of_a_process_log_needs_no_question(world, tmp_path):
    log = world.events.rename({"Id": "case:concept:name", "Code": "concept:name", "Date": "time:timestamp"})
    log = log.with_columns(**{f"x{k}": world.rng.random(len(log)) for k in range(4)}).sort("time:timestamp")
    assert objects(causaldisc.init(written(tmp_path, log=log)).config)["log"]["foreignKey"] == "case:concept:name"


def test_a_date_without_separators_can_be_the_target(world, tmp_path):
    deaths = world.events.filter(Code="T").select("Id", DEATH_DT=pl.col("Date").dt.strftime("%Y%m%d"))
    people = world.people.select("Id").join(deaths, on="Id", how="left")
    config = causaldisc.init(
        written(tmp_path, patients=people, claims=world.events.filter(pl.col("Code") != "T"))
    ).config
    assert states(causaldisc.build(config, target="DEATH_DT")) == [("A",)]


def test_a_config_of_one_log_is_refused_until_it_knows_the_ids(periods):
    item = {"name": "log", "source": periods.rename({"id": "patient_id"})}
    with pytest.raises(InputError, match='give "patient_id" a type'):
        causaldisc.check({"objects": [item]}, target="status=1")
    known = item | {"dimensionTypes": {"patient_id": "ignore"}}
    assert causaldisc.check({"objects": [known]}, target="status=1").scope.instances == len(periods)


def test_check_says_how_targets_combine(periods, tmp_path, capsys):
    path = written(tmp_path, flat=periods.select("status", "trt", "bili")) / "flat.csv"
    assert run(["check", str(path), "--target", "status=1", "--target", "trt=0"]) == 0
    assert "status is 1 AND trt is 0" in capsys.readouterr().out


def test_a_register_of_deaths_that_stops_is_not_said_to_have_causes(world):
    deaths = pl.DataFrame({"Id": range(200), "Date": np.arange(200) + 20, "kind": "death"}).with_columns(dated("Date"))
    config = world.config(endOfLifeSelections=[{"attribute": {"object": "Deaths", "dimension": "Date"}}])
    link = {key: config["objects"][1][key] for key in ("parent", "foreignKey", "timeDimension")}
    config["objects"].append({"name": "Deaths", "source": deaths, "dimensionTypes": {"kind": "ignore"}, **link})
    assert [w for w in causaldisc.check(config).warnings if "later deaths end no observation" in w]


def test_an_age_without_a_birth_is_adjusted_for(tmp_path):
    rng, n = np.random.default_rng(0), 2500
    age = rng.integers(20, 90, n)
    rates = {"pill": (age / 90) ** 4 * 2, "T": (age / 90) ** 4, "visit": np.full(n, 5)}
    parts = [pl.DataFrame({"id": np.repeat(range(n), rng.poisson(r)), "code": code}) for code, r in rates.items()]
    events = pl.concat(parts).with_columns(day=rng.integers(0, 1000, sum(map(len, parts)))).sort("id", "day")
    people = pl.DataFrame({"id": range(n), "age": age, "entry": 0, "futime": 1000})
    config = causaldisc.init(written(tmp_path, people=people, events=events)).config
    adjusted, crude = (causaldisc.build(each, target="code=T") for each in (config, config | {"adjustFor": []}))
    assert states(adjusted) + states(adjusted, "marker") == []
    assert ("pill",) in states(crude) + states(crude, "marker")


def test_one_slip_does_not_make_a_copied_column_an_event(periods, tmp_path):
    visits = periods.select("id", "bili", day="tstart", fate=pl.col("status").max().over("id"))
    visits = visits.with_columns(fate=pl.when(pl.int_range(pl.len()) == 1).then(9).otherwise("fate"))
    assert objects(causaldisc.init(written(tmp_path, visits=visits)).config)["visits"]["dimensionTypes"] == {
        "fate": "ignore"
    }


def test_numbers_that_cannot_be_read_get_a_warning(periods, tmp_path):
    odd = pl.when(pl.int_range(pl.len()) % 40 == 0).then(pl.format("({})", "bili")).otherwise("bili")
    visits = periods.select("id", "bili", day="tstart", balance=odd)
    assert "balance is not searched" in causaldisc.init(written(tmp_path, visits=visits)).warnings[0]


def test_a_forecast_starts_at_the_last_time_as_the_data_writes_it(periods, tmp_path, capsys):
    path = tmp_path / "config.json"
    path.write_text(causaldisc.init(written(tmp_path, log=periods)).text)
    assert [run([command, str(path), "--target", "status=1"]) for command in ("build", "predict")] == [0, 0]
    assert f"days of {periods['tstop'].max()} " in " ".join(capsys.readouterr().out.split())
