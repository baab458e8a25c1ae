"""OMOP and MEDS folders build with the config that `init` drafts."""

import datetime as dt
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import causaldisc
from tests.support import DAY_ZERO, World, one_cause, states

CONCEPTS = {"T": 900, "A1": 101, "A2": 102, "Z": 0} | {f"N{k:02}": 200 + k for k in range(8)}
NAMES = {0: "No matching concept", 101: '"Mild" one', 102: 'Tube, 4" long', 100: "Both", 900: "Bleed"}


@pytest.fixture(scope="module")
def world():
    """A1 and A2 act as a class. Z acts too, and is concept 0 in OMOP."""
    world = World(n=1500, noise=8, rates={"A1": 0.0005, "A2": 0.0005, "Z": 0.0005})
    return world.strike(0.00005 + 0.004 * world.has(["A1", "A2", "Z"], 30))


def labels(result):
    return result.causes["label"].to_list()


def omop_events(world):
    return world.events.select(person_id="Id", date="Date", concept=pl.col("Code").replace_strict(CONCEPTS))


def domain(events, concept, start):
    return events.rename({"concept": f"{concept}_concept_id", "date": start})


def write_omop(world, folder, **tables):
    """As a site ships it: upper-case names, and Athena's files in a folder of their own."""
    people = world.people.rename({"Id": "person_id"})
    periods = {"observation_period_start_date": "Since", "observation_period_end_date": "Until"}
    tables = {
        "person": people.select(
            "person_id", year_of_birth=2015 - pl.col("Age"), gender_concept_id=8507 + 25 * (pl.col("Sex") == "f")
        ),
        "observation_period": people.select("person_id", **periods),
    } | tables
    for name, table in tables.items():
        table.rename(str.upper).write_csv(folder / f"{name.upper()}.csv")
    (folder / "athena").mkdir()
    rows = [("concept_id", "concept_name"), *NAMES.items()]
    (folder / "athena" / "CONCEPT.csv").write_text("".join(f"{key}\t{name}\n" for key, name in rows))
    pairs = pl.DataFrame({"ancestor_concept_id": 100, "descendant_concept_id": [101, 102]})
    pairs.write_csv(folder / "athena" / "CONCEPT_ANCESTOR.csv", separator="\t")


@pytest.mark.parametrize("has_exposures", [True, False])
def test_omop(world, tmp_path, has_exposures):
    events, is_drug = omop_events(world), pl.col("concept") < 200
    conditions = domain(events.filter(~is_drug), "condition", "condition_start_datetime")
    conditions = conditions.with_columns(condition_start_date=None)
    exposures = domain(events.filter(is_drug), "drug", "drug_exposure_start_date")
    write_omop(
        world,
        tmp_path,
        condition_occurrence_1=conditions[:1000],
        condition_occurrence_2=conditions[1000:],
        condition_era=domain(events.filter(~is_drug), "condition", "condition_era_start_date"),
        drug_exposure=exposures.with_columns(drug_exposure_start_datetime=None).filter(has_exposures),
        drug_era=domain(events.filter(is_drug), "drug", "drug_era_start_date"),
        care_site=pl.DataFrame({"care_site_id": [1]}),
        local_notes=pl.DataFrame({"person_id": [1]}),
    )
    (tmp_path / "DEATH.csv").touch()
    found = causaldisc.init(tmp_path)
    assert found.warnings == ["Left out, as they are none of OMOP's tables of events: LOCAL_NOTES.csv."]
    drugs = "DRUG_EXPOSURE" if has_exposures else "DRUG_ERA"
    names = [item["name"] for item in found.config["objects"]]
    assert names == ["PERSON", "CONDITION_OCCURRENCE", drugs, "OBSERVATION_PERIOD"]
    result = causaldisc.build(found.config, target="CONDITION_CONCEPT_ID=900")
    assert (states(result), result.warnings) == ([("100",)], [])
    assert "under Both (100)" in labels(result)[0]
    assert "0" not in {state for v in result.model.final_variable_set for t in v.terms for state in t.states.values()}


def test_an_omop_death_counts_just_after_the_observation_period(world, tmp_path):
    events = omop_events(world)
    deaths = events.filter(concept=900).select("person_id", death_date="date", cause_concept_id="concept")
    deaths = deaths.with_columns(pl.when(pl.col("person_id") % 5 > 0).then("cause_concept_id"))
    until = pl.coalesce(pl.col("death_date") - dt.timedelta(2), "Until")
    periods = world.people.join(deaths, left_on="Id", right_on="person_id", how="left").select(
        person_id="Id", observation_period_start_date=DAY_ZERO - dt.timedelta(5), observation_period_end_date=until
    )
    conditions = domain(events.filter(pl.col("concept") != 900), "condition", "condition_start_date")
    write_omop(world, tmp_path, condition_occurrence=conditions, death=deaths, observation_period=periods)
    config = causaldisc.init(tmp_path).config
    result = causaldisc.build(config, target="CAUSE_CONCEPT_ID=900")
    assert (states(result), result.model.scope.targets) == ([("100",)], deaths["cause_concept_id"].count())
    assert causaldisc.check(config, target="DEATH_DATE").scope.targets == len(deaths)


def test_omop_in_a_database_or_in_another_encoding(world, tmp_path):
    conditions = domain(omop_events(world), "condition", "condition_start_date").with_columns(note=pl.lit("é"))
    (files := tmp_path / "files").mkdir()
    write_omop(world, files, condition_occurrence=conditions, death=pl.DataFrame(schema=["person_id", "death_date"]))
    with closing(sqlite3.connect(tmp_path / "cdm.sqlite")) as database, database:
        for path in files.glob("*.csv"):
            rows = pl.read_csv(path)
            database.execute(f"create table {path.stem} ({', '.join(rows.columns)})")
            database.executemany(f"insert into {path.stem} values ({', '.join('?' * rows.width)})", rows.rows())
    path = files / "CONDITION_OCCURRENCE.csv"
    path.write_bytes(path.read_text("utf-8").encode("cp1252"))
    configs = [causaldisc.init(folder).config for folder in (files, tmp_path)]
    first, second = (causaldisc.check(config, target="CONDITION_CONCEPT_ID=900").scope for config in configs)
    assert first == second
    assert causaldisc.init(tmp_path / "cdm.sqlite").config["objects"] == configs[1]["objects"]
    assert all("observationPeriods" in config and "endOfLifeSelections" not in config for config in configs)


def meds_rows(world):
    time = pl.col("Date").cast(pl.Datetime)
    events = world.events.select(subject_id="Id", time=time, code="DX//" + pl.col("Code"))
    born = (DAY_ZERO - pl.duration(days=365 * pl.col("Age"))).cast(pl.Datetime)
    births = world.people.select(subject_id="Id", time=born, code=pl.lit("MEDS_BIRTH"))
    static = world.people.select(subject_id="Id", code="SEX//" + pl.col("Sex"))
    return pl.concat([static, births, events], how="diagonal").sort("subject_id", "time")


def write_meds(rows, folder):
    """Only one shard has the optional columns that hold nothing."""
    for k, split in enumerate(("held_out", "train", "train", "tuning")):
        shard = rows.filter(pl.col("subject_id") % 4 == k)
        shard = shard.with_columns(text_value=pl.lit(None, pl.String)) if k == 1 else shard
        shard.write_parquet(folder / "data" / split / f"{k}.parquet", mkdir=True)


def test_meds(world, tmp_path):
    write_meds(meds_rows(world), tmp_path)
    parents = {"DX//A1": ["X/1"], "DX//A2": ["X/2"], "DX//Z": ["X/2"], "X/1": ["X"], "X/2": ["X"], "X": None}
    codes = pl.DataFrame({"code": list(parents), "description": "Ulcer", "parent_codes": list(parents.values())})
    codes.write_parquet(tmp_path / "metadata" / "codes.parquet", mkdir=True)
    by_folder = causaldisc.init(tmp_path).config
    split = pl.when(pl.col("Id") % 4 == 0).then(pl.lit("held_out")).otherwise(pl.lit("train"))
    world.people.select(subject_id="Id", split=split).write_parquet(tmp_path / "metadata" / "subject_splits.parquet")
    found = causaldisc.init(tmp_path)
    result = causaldisc.build(found.config, target="code=DX//T")
    assert (labels(result), found.warnings) == (["any code under Ulcer (X) in the 30 days before"], [])
    assert result.predictions["indexTime"].min() >= DAY_ZERO
    assert set(result.predictions["instance"].cast(int) % 4) == {1, 2, 3}
    for config in (by_folder, causaldisc.init(tmp_path / "data").config):
        assert causaldisc.check(config, target="code=DX//T").scope == result.model.scope


def test_in_meds_a_drug_of_the_old_is_no_cause(tmp_path):
    world = World(n=3000, noise=8)
    is_old = world.age > 65
    world.scatter("statin", 0.004 * is_old)
    write_meds(meds_rows(world.strike(np.where(is_old, 0.0006, 0.00005)[:, None])), tmp_path)
    config = causaldisc.init(tmp_path).config
    assert ("DX//statin",) not in states(causaldisc.build(config, target="code=DX//T"))
    del config["birthSelections"]
    config["startOfEpisodeSelections"] = {"attribute": {"object": "events", "dimension": "code"}, "pattern": "^DX"}
    assert any(states(causaldisc.build(config, target="code=DX//T"), role) for role in ("cause", "marker"))


@pytest.mark.parametrize("layout", ["omop", "meds"])
def test_a_drug_of_one_sex_is_no_cause_of_its_disease(tmp_path, layout):
    world = World(n=1500, noise=8)
    is_female = world.sex == "f"
    world.scatter("A1", 0.002 * is_female)
    world.strike(0.0005 * is_female[:, None])
    if layout == "omop":
        write_omop(
            world, tmp_path, condition_occurrence=domain(omop_events(world), "condition", "condition_start_date")
        )
    else:
        write_meds(meds_rows(world), tmp_path)
    config, target = causaldisc.init(tmp_path).config, "CONDITION_CONCEPT_ID=900" if layout == "omop" else "code=DX//T"
    adjusted = causaldisc.build(config, target=target)
    assert (states(adjusted), states(adjusted, "marker"), adjusted.warnings) == ([], [], [])
    del config["adjustFor"]
    unadjusted = causaldisc.build(config, target=target)
    assert states(unadjusted) + states(unadjusted, "marker")


def test_meds_values_may_be_in_some_shards_only(tmp_path):
    rows = meds_rows(one_cause(n=400, noise=8))
    write_meds(rows, tmp_path)
    valued = rows.filter(pl.col("subject_id") % 4 == 3).with_columns(numeric_value=pl.lit(1.5, pl.Float32))
    valued.write_parquet(tmp_path / "data" / "tuning" / "3.parquet")
    checked = causaldisc.check(causaldisc.init(tmp_path).config, target="code=DX//T")
    assert "numeric_value" in " ".join(checked.searched["aggregation"])


@pytest.fixture(scope="module")
def labs():
    """Two tests, of which the sick get more. Only a result of the first from 6 up acts, for 30 days."""
    world = World(n=2000, noise=8)
    is_sick = world.rng.random(world.n) < 0.3
    results = []
    for test in (301, 302):
        who = np.repeat(np.arange(world.n), world.rng.poisson(np.where(is_sick, 12, 4)))
        day, value = world.rng.integers(0, world.days, len(who)), world.rng.normal(4.5, 1, len(who)).round(1)
        results.append(pl.DataFrame({"Id": who, "day": day, "test": test, "value": value}))
    high = results[0].filter(pl.col("value") >= 6)
    world.add("high", high["Id"], high["day"])
    hazard = np.where(is_sick, 0.0002, 0.00005)[:, None] + 0.01 * world.has("high", 30)
    world.parts.pop()
    return world.strike(hazard), pl.concat(results).with_columns(Date=DAY_ZERO + pl.duration(days="day"))


def assert_finds_the_threshold(result, test):
    ((term,),) = (cause.terms for cause in result.model.having("cause"))
    assert (list(term.states.values()), term.at_least) == ([test], pytest.approx(6, abs=0.2))


def test_a_threshold_of_an_omop_measurement(labs, tmp_path):
    world, results = labs
    measurement = results.select(
        person_id="Id",
        measurement_concept_id="test",
        measurement_date="Date",
        value_as_number="value",
        value_as_concept_id=0,
    )
    conditions = domain(omop_events(world), "condition", "condition_start_date")
    write_omop(world, tmp_path, condition_occurrence=conditions, measurement=measurement)
    config = causaldisc.init(tmp_path).config
    assert_finds_the_threshold(causaldisc.build(config, target="CONDITION_CONCEPT_ID=900"), "301")


def test_a_coded_result_of_an_omop_measurement(labs, tmp_path):
    world, results = labs
    result = pl.when(pl.col("value") >= 6).then(41).when(pl.col("value") > 3).then(42).otherwise(0)
    measurement = results.select(
        person_id="Id", measurement_concept_id="test", measurement_date="Date", value_as_concept_id=result
    )
    conditions = domain(omop_events(world), "condition", "condition_start_date")
    write_omop(world, tmp_path, condition_occurrence=conditions, measurement=measurement)
    config = causaldisc.init(tmp_path).config
    assert states(causaldisc.build(config, target="CONDITION_CONCEPT_ID=900")) == [("301", "41")]


def test_a_threshold_of_a_meds_value(labs, tmp_path):
    world, results = labs
    values = results.select(
        subject_id="Id",
        time=pl.col("Date").cast(pl.Datetime),
        code=pl.format("LAB//{}", "test"),
        numeric_value=pl.col("value").cast(pl.Float32),
    )
    write_meds(pl.concat([meds_rows(world), values], how="diagonal").sort("subject_id", "time"), tmp_path)
    assert_finds_the_threshold(causaldisc.build(causaldisc.init(tmp_path).config, target="code=DX//T"), "LAB//301")
