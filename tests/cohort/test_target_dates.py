"""A column of times of the instances as the target."""

import polars as pl
import pytest

import causaldisc
from causaldisc.output.terminal import joint_target
from causaldisc.runtime.errors import InputError
from tests.support import DAY_ZERO, TARGET, one_cause, ref, select, states

WORLD = one_cause(n=1200, noise=3)
DEATHS = WORLD.events.filter(pl.col("Code") == TARGET).select("Id", Died="Date")
PEOPLE = WORLD.people.join(DEATHS, on="Id", how="left")
EVENTS = (
    WORLD.events.join(DEATHS, on="Id", how="left")
    .filter(pl.col("Code") != TARGET, (pl.col("Date") <= pl.col("Died")).fill_null(True))
    .select("Id", "Date", "Code")
)


def dated(people=PEOPLE, events=EVENTS, **keys):
    return WORLD.config(people, events, **keys) | {"targetSelections": []}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"endOfLifeDimension": ref("Died", "People")},
        {"indexSelections": [select("Code", "N00")], "timeAtRisk": [1, 365]},
        {"nonTargetRelativeTimeReferenceType": "equal_distribution"},
        {"asOf": "2016-06-30", "marginIncluded": True},
    ],
)
def test_a_date_gives_the_model_of_a_table_of_such_events(keys):
    second = dated(**keys)
    second["objects"].append(
        {"name": "Deaths", "source": DEATHS, "parent": "People", "foreignKey": "Id", "timeDimension": "Died"}
    )
    second["independentVariableSets"] = [{"autoSpaceDefinitions": [{"object": "Events"}]}]
    expected = causaldisc.build(second, target="Deaths.Died").model
    model = causaldisc.build(dated(**keys), target="Died").model
    assert model.final_variable_set == expected.final_variable_set
    assert model.scope == expected.scope
    assert model.scope.targets > 10


def test_the_other_commands_take_the_model(tmp_path):
    config = dated(endOfLifeDimension=ref("Died", "People"))
    result = causaldisc.build(config, target="Died", out=tmp_path)
    assert states(result) == [("A",)]
    alive = PEOPLE.filter(pl.col("Died").is_null())
    scores = causaldisc.predict(config, out=tmp_path, horizon=30).scores
    assert set(scores["instance"]) == set(alive["Id"]) & set(EVENTS["Id"])
    no_deaths_yet = dated(alive.with_columns(Died=pl.lit(None, pl.String)), endOfLifeDimension=ref("Died", "People"))
    assert len(causaldisc.predict(no_deaths_yet, model=result.model, horizon=30).scores) == len(scores)
    assert causaldisc.validate(config, out=tmp_path).causes["replicates"].all()
    assert "cause" in " ".join(each.text for each in causaldisc.why(config, "Code=A", out=tmp_path).paragraphs)
    assert causaldisc.why(config, instance=DEATHS["Id"][0], out=tmp_path).plot()
    assert "Died: any" not in causaldisc.report(config, out=tmp_path).html
    assert causaldisc.check(config, target="Died").objects["object"].to_list() == ["People", "Events"]


def test_a_numeric_time_is_narrowed_by_a_status_that_explains_nothing():
    def days(column):
        return (pl.col(column) - DAY_ZERO).dt.total_days()

    people = PEOPLE.select("Id", futime=days("Died").fill_null(729), status=pl.col("Died").is_not_null().cast(int))
    sets = [{"autoSpaceDefinitions": [{"object": "People"}, {"object": "Events"}]}]
    events = EVENTS.with_columns(Date=days("Date"))
    config = dated(people, events, on_events={"timeUnit": "DAY"}, independentVariableSets=sets)
    result = causaldisc.build(config, target=["futime", "status=1"])
    assert states(result) == [("A",)]
    words = joint_target(result.model.settings.target_selections)
    assert words == "Target: futime is given AND status is 1 (all must hold in one row)"


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["Died", "Until"], "each give the target a time"),
        (["Died", "Code=A"], "each give the target a time"),
        (["Code=A", "Date=2001"], "must all hold in one row: Events.Code AND Events.Date"),
    ],
)
def test_targets_that_cannot_hold_together(targets, message):
    with pytest.raises(InputError, match=message):
        causaldisc.build(dated(), target=targets)
