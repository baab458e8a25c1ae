"""Births and deaths that are events, and instances that are held out."""

import datetime as dt

import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from tests.support import DAY_ZERO, one_cause, ref, select

PERIODS = {"object": "People", "start": "Since", "end": "Until"}


@pytest.fixture(scope="module")
def world():
    return one_cause(n=800, noise=8)


def with_rows(world, rows):
    return pl.concat([world.events, rows], how="diagonal")


def figures(result):
    return [(v.role, v.beta, v.rate_ratio) for v in result.model.final_variable_set], result.model.scope


def test_births_as_events_give_the_model_of_births_as_a_column(world):
    people = world.people.with_columns(Born=DAY_ZERO - pl.duration(days=365 * pl.col("Age")))
    age = {"object": "People", "aggregation": "AGE", "dimension": "Born", "atLeast": 50}
    given = {"finalVariableSet": [{"terms": [age], "role": "protective"}]}
    events = with_rows(world, people.select("Id", Date="Born", Code=pl.lit("born")))
    for keys in ({}, given):
        column = causaldisc.build(world.config(people, birthDimension=ref("Born", "People"), **keys))
        event = causaldisc.build(world.config(events=events, birthSelections=select("Code", "born"), **keys))
        assert figures(event) == figures(column)
        assert "age" in [curve.name for curve in event.model.adjustment.curves]


def test_a_death_ends_observation_as_a_column_does(world):
    died = pl.when(pl.col("Id") % 2 == 0).then(DAY_ZERO + pl.duration(days=200 + pl.col("Id") // 2))
    people = world.people.with_columns(Died=died)
    events = with_rows(world, people.select("Id", Date="Died", Code=pl.lit("died")).drop_nulls())
    cut = people.with_columns(Until=pl.min_horizontal("Until", "Died"))
    column = causaldisc.build(world.config(cut, events, observationPeriods=PERIODS))
    config = world.config(people, events, observationPeriods=PERIODS, endOfLifeSelections=select("Code", "died"))
    assert figures(causaldisc.build(config)) == figures(column)


def test_a_register_of_deaths_that_stops_early_takes_no_time_from_the_living(world):
    deaths = world.people.filter(pl.col("Id") < 300).select("Id", Died=DAY_ZERO + pl.duration(days="Id"))
    config = world.config(observationPeriods=PERIODS, endOfLifeSelections=select("Died", object="Deaths"))
    link = {"parent": "People", "foreignKey": "Id", "timeDimension": "Died"}
    config["objects"].append({"name": "Deaths", "source": deaths, **link})
    config["independentVariableSets"] = {"autoSpaceDefinitions": {"object": "Events"}}
    result = causaldisc.build(config)
    assert result.predictions["indexTime"].max() > DAY_ZERO + dt.timedelta(700)
    assert "Deaths ends on 2015-10-27" in result.warnings[0]


def test_the_dead_are_not_scored_even_from_the_last_day(world):
    last = world.events["Date"].max()
    healthy = sorted(set(range(world.n)) - set(world.events.filter(Code="T")["Id"]))
    deaths = pl.DataFrame({"Id": healthy[:2], "Date": [last, last - dt.timedelta(100)], "Code": "died"})
    config = world.config(events=with_rows(world, deaths), endOfLifeSelections=select("Code", "died"))
    model = causaldisc.build(config).model
    assert causaldisc.predict(config, model=model).scores["instance"].to_list() == healthy[2:]
    earlier = causaldisc.predict(config, model=model, as_of=str(last - dt.timedelta(50))).scores["instance"]
    assert (healthy[0] in earlier, healthy[1] in earlier) == (True, False)


def test_grace_counts_a_death_just_after_observation_and_only_as_a_target(world):
    people = world.people.with_columns(Until=pl.lit(DAY_ZERO + dt.timedelta(600)))
    late = {k: DAY_ZERO + dt.timedelta(600 + days) for k, days in enumerate((0, 1, 60, 61))}
    events = with_rows(world, pl.DataFrame({"Id": list(late), "Date": list(late.values()), "Code": "died"}))
    config = world.config(people, events, observationPeriods=PERIODS, endOfLifeSelections=select("Code", "died"))
    graced = config | {"endOfLifeGrace": "P60D"}
    assert [causaldisc.check(each, target="Code=died").scope.targets for each in (config, graced)] == [1, 3]
    assert figures(causaldisc.build(graced)) == figures(causaldisc.build(config))


def splits(world, **changes):
    table = world.people.select(person="Id", part=pl.when(pl.col("Id") % 4 == 0).then(pl.lit("test")))
    return {"source": table, "key": "person", "dimension": "part", "selectedStates": "test"} | changes


def test_held_out_instances_serve_validate_alone(world):
    config = world.config(heldOut=splits(world))
    train, test = (
        world.config(modelScopeSelections=select("Id", *range(0, world.n, 4), object="People", negate=negate))
        for negate in (True, False)
    )
    built = causaldisc.build(config)
    assert figures(built)[0] == figures(causaldisc.build(train))[0]
    validation, expected = (causaldisc.validate(each, model=built.model) for each in (config, test))
    assert (validation.figures, validation.warnings) == (expected.figures, [])
    assert set(causaldisc.predict(config, model=built.model).scores["instance"] % 4) == {0, 1, 2, 3}
    seen_all = causaldisc.build(world.config()).model
    assert "has seen these instances" in causaldisc.validate(config, model=seen_all).warnings[0]


def test_a_flat_table_leaves_them_out_too(world):
    from causaldisc.api.job import open_job

    listed = {"source": pl.DataFrame({"Id": ["0", "5"]}), "key": "Id"}
    with open_job({"objects": [{"name": "People", "source": world.people, "key": "Id"}], "heldOut": listed}) as job:
        assert job.table()["Age"].to_list() == world.people.filter(~pl.col("Id").is_in([0, 5]))["Age"].to_list()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"selectedStates": "tset"}, '"tset" occurs nowhere in part'),
        ({"key": "part"}, "none of its ids"),
        ({"key": ["person", "part"]}, "same number of columns"),
        ({"selectedStates": []}, "needs both"),
    ],
)
def test_a_slip_that_would_hold_no_one_out_is_refused(world, changes, message):
    with pytest.raises(InputError, match=message):
        causaldisc.check(world.config(heldOut=splits(world, **changes)))
