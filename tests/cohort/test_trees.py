"""One database, laid out in several ways, gives the same rows and terms."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from tests.cohort.small import auto, candidates, cohort, day, explicit, histories, opened, subjects
from tests.support import DAY_ZERO, one_cause, ref, select, states


@pytest.fixture(scope="module")
def world():
    return one_cause(n=600, noise=5)


def child(name, source, parent, foreign_key, **keys):
    return {"name": name, "source": source, "parent": parent, "foreignKey": foreign_key, **keys}


def counts(config):
    return {term.id: rows for term, rows in candidates(config).items()}


def test_events_four_levels_down_inherit_their_time(world):
    events = world.events.with_row_index("Line").with_columns(Visit=pl.struct("Id", "Date").rank("dense"))
    visits = events.select("Visit", "Date", Year=pl.col("Id") * 10_000 + pl.col("Date").dt.year()).unique()
    years = visits.select("Year", Id=pl.col("Year") // 10_000).unique()
    config = world.config()
    config["objects"][1:] = [
        child("Events", events.select("Line", "Code"), "Lines", "Line"),
        child("Years", years, "People", "Id", key="Year"),
        child("Visits", visits, "Years", "Year", key="Visit", timeDimension="Date"),
        child("Lines", events.select("Line", "Visit"), "Visits", "Visit", key="Line"),
    ]
    assert counts(config) == counts(world.config(events=world.events.drop("Dose")))


def test_composite_keys(world):
    people, events = (
        t.with_columns(Region=pl.col("Id") // 25, No=pl.col("Id") % 25) for t in (world.people, world.events)
    )
    config = world.config(people.drop("Id"), events.drop("Id"), {"foreignKey": ["Region", "No"]})
    config["objects"][0]["key"] = ["Region", "No"]
    assert set(cohort(config).targets) == {(f"{k // 25}|{k % 25}", d) for k, d in cohort(world.config()).targets}
    assert states(causaldisc.build(config)) == [("A",)]


def test_a_root_without_a_source_is_its_childrens_ids(world):
    config = world.config()
    config["objects"][0] = {"name": "People"}
    assert counts(config) == counts(world.config())


@pytest.mark.parametrize("where", ["timeUnit", "dimensionTimeUnit"])
def test_numeric_times(world, where):
    events = world.events.with_columns(Date=(pl.col("Date") - DAY_ZERO).dt.total_hours())
    config = world.config(events=events, processTimeScale="DAY")
    if where == "timeUnit":
        config["objects"][1]["timeUnit"] = "HOUR"
    else:
        config["relativeTimeAttributeConfiguration"] = {"dimensionTimeUnit": "HOUR"}
    assert cohort(config).targets == cohort(world.config()).targets
    assert causaldisc.build(config).causes["id"].to_list() == ["COUNT(Events[Code=A])[-30,0]>=1"]


def test_text_times_encodings_and_titles(world, tmp_path):
    text = world.events.with_columns(pl.col("Date").dt.strftime("%j of %Y")).write_csv()
    (tmp_path / "events.csv").write_text("Événements\n" + text, "cp1252")
    reading = {"timeFormat": "%j of %Y", "encoding": "cp1252", "skipRows": 1}
    config = world.config(events=tmp_path / "events.csv", on_events=reading)
    assert counts(config) == counts(world.config())
    with pytest.raises(InputError, match="timeFormat"):
        cohort(world.config(events=tmp_path / "events.csv", on_events=reading | {"timeFormat": None}))


@pytest.mark.parametrize(("step", "unit"), [("1d", "DAY"), ("1h", "HOUR"), ("1m", "MINUTE"), ("1s", "SECOND")])
def test_the_time_scale_fits_the_span_of_the_data(world, step, unit):
    steps = (pl.col("Date") - DAY_ZERO).dt.total_days().cast(pl.String) + step[1]
    events = world.events.with_columns(Date=pl.lit(DAY_ZERO).cast(pl.Datetime).dt.offset_by(steps))
    assert cohort(world.config(events=events)).study.config.process_time_scale == unit


@pytest.fixture
def stays():
    people = pl.DataFrame({"Id": [1, 2], "Sex": list("fm")})
    columns = {"Stay": [10, 11, 20], "Id": [1, 1, 2], "In": [day(0), day(20), day(0)], "Died": [0, 1, 0]}
    drugs = pl.DataFrame(
        {"Stay": [10, 10, 11, 11, 20, 20], "Date": map(day, [1, 4, 21, 24, 1, 3]), "Code": list("ABCTAA")}
    )
    notes = pl.DataFrame({"Id": [1], "Date": [day(1)], "Text": ["x"]})
    objects = [
        {"name": "People", "source": people, "key": "Id"},
        child("Stays", pl.DataFrame(columns | {"Ward": list("xyx")}), "People", "Id", key="Stay", timeDimension="In"),
        child("Events", drugs, "Stays", "Stay", timeDimension="Date"),
        child("Notes", notes, "People", "Id", timeDimension="Date"),
    ]
    return {"objects": objects, "targetSelections": [select("Code", "T")]}


def test_a_model_object_below_the_root(stays):
    assert cohort(stays).targets == [(1, 24)]
    config = stays | {"predictiveModelObject": "Stays"}
    with opened(config) as studied:
        assert studied.targets == [(11, 24)]
        assert {
            studied.ids[k]
            for k in studied.true_rows({"object": "Events", "states": {"Code": "A"}, "atLeast": 1, "window": [None, 0]})
        } == {10, 20}
        female = {"object": "People", "aggregation": "VALUE", "dimension": "Sex", "states": {"Sex": "f"}}
        assert {studied.ids[k] for k in studied.true_rows(female)} == {10, 11}
    assert set(cohort(config | {"modelScopeSelections": [select("Sex", "f", object="People")]}).ids) == {10, 11}
    assert subjects(config | auto("People")) == {"People[Sex=f]", "People[Sex=m]"}
    assert cohort(config, target="Died").rows.is_target.tolist() == [False, True, False]
    with pytest.raises(InputError, match="neither above nor below"):
        cohort(config | auto("Notes"))


def test_an_index_event_may_be_the_model_object_itself(stays):
    keys = {"predictiveModelObject": "Stays", "indexSelections": [select("Ward", "x", "y", object="Stays")]}
    studied = cohort(stays | keys | {"indexOffset": 2})
    assert (studied.targets, studied.others) == ([(11, 22)], [(10, 2), (20, 2)])


def test_events_are_grouped_and_hidden_by_their_parents_columns(stays):
    crossed = subjects(stays | explicit(ref("Code"), ref("Ward", "Stays")))
    assert crossed == {f"COUNT(Events[Code={c},Stays.Ward={w}])" for c, w in ("Ax", "Bx", "Cy")}
    assert subjects(stays | auto(), ignore="Ward=x") == {"COUNT(Events[Code=C])"}


@pytest.mark.parametrize("margin", [0, 3])
def test_an_interval_is_under_way_from_after_its_start_to_its_end(world, margin):
    lengths = pl.Series(np.random.default_rng(0).integers(0, 60, len(world.events)))
    events = world.events.with_columns(End=pl.when(lengths < 57).then(pl.col("Date") + pl.duration(days=lengths)))
    config = world.config(events=events, on_events={"endDimension": "End"}, predictOnRelativeTimeWithMarginOf=margin)
    of_instance = events.filter(Code="A").partition_by("Id", as_dict=True)
    with opened(config) as studied:
        [(term, count)] = [(t, n) for t, n in studied.candidates().items() if t.under_way and t.states == {"Code": "A"}]
        expected = [
            k
            for k, (who, now) in enumerate(zip(studied.ids, studied.days, strict=True))
            if (who,) in of_instance
            and any(
                start < day(now - margin) and (end is None or end >= day(now))
                for start, end in of_instance[who,].select("Date", "End").rows()
            )
        ]
        assert studied.true_rows(term) == expected
        assert count == len(expected) > 0


def test_dimension_types_overrule_the_guess():
    config = histories(["A0 T5", "A0 B9"], {"Ward": [1, 2]}, **auto("People"))
    assert subjects(config) == {"People.Ward"}
    config["objects"][0]["dimensionTypes"] = {"Ward": "category"}
    assert subjects(config) == {"People[Ward=1]", "People[Ward=2]"}
    hidden = histories(["A0 T5", "A0 B9"], on_events={"dimensionTypes": {"Lower": "ignore"}})
    assert subjects(hidden) == {"COUNT(Events[Code=A])"}
