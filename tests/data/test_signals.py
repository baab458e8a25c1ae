"""Values that mix numbers and words, and signals of which only the changes are events."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.cohort import timeline
from causaldisc.cohort.design import TARGET
from causaldisc.data import store as store_module
from causaldisc.runtime.errors import InputError
from causaldisc.study.study import open_study
from causaldisc.study.targets import open_targets
from tests.support import ref, select

RUNS, SECONDS = 150, 400
ALARM = [select("name", "Alarm"), select("value", "True")]


def simulated():
    """By signal, (runs, seconds) its state. The alarm often comes on within 5 seconds after Level goes false."""
    rng = np.random.default_rng(0)
    states = {}
    for name in ("Level", "Door", "Lamp"):
        flips = rng.random((RUNS, SECONDS)) < 0.004
        flips[:, 0] = rng.random(RUNS) < 0.5
        states[name] = flips.cumsum(axis=1) % 2 == 1
    run, second = np.nonzero(np.diff(states["Level"].astype(int), axis=1) == -1)
    second = second + rng.integers(2, 6, len(run))
    is_set = (second < SECONDS) & (rng.random(len(run)) < 0.7)
    onsets = np.zeros((RUNS, SECONDS), bool)
    onsets[run[is_set], second[is_set]] = True
    onsets[:10, 0] = True  # on from the start, which is no target
    return states | {"Alarm": onsets.cumsum(axis=1) > 0}


STATES = simulated()
WIDE = pl.DataFrame(
    {"run": np.repeat(np.arange(RUNS), SECONDS), "time": np.tile(np.arange(SECONDS), RUNS)}
    | {name: state.ravel() for name, state in STATES.items()}
)
SAMPLED = WIDE.unpivot(index=["run", "time"], variable_name="name")
ON_CHANGE = SAMPLED.filter((pl.col("value") != pl.col("value").shift()).over("run", "name").fill_null(True))
N_TARGETS = int(STATES["Alarm"][10:].any(axis=1).sum())


def config(events, targets=ALARM, on_events=None, **keys):
    linked = {"parent": "Runs", "foreignKey": "run", "timeDimension": "time", "timeUnit": "SECOND"}
    objects = [{"name": "Runs"}, {"name": "Events", "source": events, **linked, **(on_events or {})}]
    if "name" in (events[0] if isinstance(events, list) else events).columns:
        objects[1]["measurements"] = {"name": "name", "value": "value"}
    return {"objects": objects, "targetSelections": targets, **keys}


def target_times(given):
    """Each target, as (instance, second)."""
    with open_job(given) as job:
        store = open_study(job.config, job.database, job.engine).store
        everyone = np.arange(len(store.records), dtype=np.int32)
        ends = np.zeros(len(everyone), np.int64), np.full(len(everyone), 2**60)
        instances, times = timeline.all_times(store, [TARGET], everyone, *ends)
        return list(zip(instances.tolist(), (times // 1_000_000).tolist(), strict=True))


def test_a_sampled_signal_gives_the_model_of_one_logged_on_change(monkeypatch):
    period = {"observationPeriods": {"from": 0, "to": int(ON_CHANGE["time"].max())}}
    logged = causaldisc.build(config(ON_CHANGE, **period)).model
    (cause,) = logged.having("cause")
    assert "Level = False" in cause.label
    assert logged.scope.targets == N_TARGETS
    monkeypatch.setattr(store_module, "SHARD_INSTANCES", 64)
    shuffled = SAMPLED.filter(pl.col("time") <= ON_CHANGE["time"].max()).sample(fraction=1, shuffle=True, seed=1)
    as_text = shuffled[100_000:].with_columns(pl.col("value").cast(pl.String).str.to_uppercase())
    sampled = causaldisc.build(config([shuffled[:100_000], as_text], **period)).model
    assert sampled.final_variable_set == logged.final_variable_set


def test_a_signal_is_searched_by_its_states_and_why_finds_them_by_its_name():
    result = causaldisc.build(config(ON_CHANGE))
    assert result.candidates["label"].str.contains(" = ").all()
    assert causaldisc.why(config(ON_CHANGE), "name=Level", model=result.model).verdict == "cause"
    assert causaldisc.why(config(ON_CHANGE), "name=Door", model=result.model).label.startswith("Door = ")


def test_the_last_readings_still_show_how_long_a_run_was_observed():
    quiet = ~STATES["Alarm"].any(axis=1)
    with open_job(config(SAMPLED)) as job:
        study = open_study(job.config, job.database, job.engine)
        first, last = timeline.extent(study.store, study.design.streams(["Events"]))
    assert not first.any()
    assert (last[quiet] == (SECONDS - 1) * 1_000_000).all()


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.String, pl.Int8])
def test_columns_of_a_wide_table_are_signals_too(dtype):
    events = WIDE.with_columns(pl.col(list(STATES)).cast(dtype), heat=pl.col("time") % 7 / 10)
    model = causaldisc.build(config(events, [select("Alarm")])).model
    assert model.scope.targets == N_TARGETS
    states = [term.states for cause in model.having("cause") for term in cause.terms]
    assert states == [{"Level": "0" if dtype == pl.Int8 else "false"}]


def test_a_saved_model_reads_new_data_as_it_read_its_own():
    model = causaldisc.build(config(ON_CHANGE)).model
    # Alone, these few rows would not pass for signals.
    rows = [(0, 0, "Level", True), (0, 9, "Level", False), (1, 9, "Level", False), (1, 0, "Door", True)]
    rows += [(2, 0, "Level", False), (2, 9, "Level", False), (3, 0, "Level", True), (3, 10, "Alarm", False)]
    new = pl.DataFrame(rows, ["run", "time", "name", "value"], orient="row")
    risks = causaldisc.predict(config(new), model=model, horizon=5).scores.sort("instance")["probability"]
    assert risks[0] > 0.1 > 10 * risks[1:].max()


def test_ties_and_copies_do_not_depend_on_the_order_of_rows():
    rows = [(0, "False"), (1, "True"), (1, "true"), (2, "True"), (3, "False"), (4, "True"), (4, "False"), (9, "True")]
    events = pl.DataFrame(rows, ["time", "value"], orient="row").with_columns(run=0, name=pl.lit("Alarm"))
    for ordered in (events, events.reverse()):
        assert target_times(config(ordered, on_events={"signals": "value"})) == [(0, 1), (0, 4), (0, 9)]


def visits(heading):
    """Each of 40 patients has a culture at 12 uneven visits, and the first two are positive."""
    days = np.random.default_rng(0).integers(1, 200, (40, 12)).cumsum(axis=1)
    results = ["positive"] * 2 + ["negative"] * 10
    return pl.DataFrame(
        {"run": np.repeat(np.arange(40), 12), "time": days.ravel() * 86_400, heading: "culture", "value": results * 40}
    )


@pytest.mark.parametrize(
    ("heading", "keys", "each"),
    [("test", {}, 2), ("name", {}, 2), ("test", {"signals": "value"}, 0), ("sensor", {}, 0)],
)
def test_a_lab_result_is_an_event_also_if_it_is_the_first_or_repeats(heading, keys, each):
    assert len(target_times(config(visits(heading), [select("value", "positive")], keys))) == 40 * each


def test_a_journal_of_alarms_has_no_opening_readings_to_lose():
    rows = [(run, 100 * k + step, f"A{k}", not step) for run in range(9) for k in range(5) for step in (0, 1)]
    journal = pl.DataFrame(rows, ["run", "time", "tag", "value"], orient="row")
    assert len(target_times(config(journal, [select("value", "true")]))) == 45


def test_signals_can_be_turned_off_and_must_be_values():
    assert len(target_times(config(SAMPLED, on_events={"signals": []}))) == STATES["Alarm"].sum()
    with pytest.raises(InputError, match="signals: in a long table"):
        target_times(config(SAMPLED, on_events={"signals": "name"}))


def test_numbers_and_words_of_one_column_are_kept_apart():
    values = ["7.5", "1", "1.0", "positive", "true", "TRUE", "<5"]
    # The words come late, as in a table that is sorted by its tests.
    events = pl.DataFrame({"value": ["3"] * 60_000 + values}).with_columns(
        run=pl.int_range(pl.len()) % 50, time=pl.int_range(pl.len()), test=pl.lit("x")
    )
    latest = {"groupBy": [{"attribute": ref("test")}], "aggregation": {"type": "LAST", "dimension": "value"}}
    sets = [{"variableSpaceDefinitions": [latest], "autoSpaceDefinitions": [{"object": "Events"}]}]
    with open_job(config(events, [select("value", "positive")], independentVariableSets=sets)) as job:
        study = open_study(job.config, job.database, job.engine)
        contents = job.database.contents("Events", "value")
        assert contents.has_numbers and contents.has_states
        assert study.store.stats["Events"].vocabularies["test", "value"]["value"].to_list() == [
            "True",
            "positive",
            None,
        ]
        assert study.records.warnings == ["Events.value: 1 value is not a finite number and counts as missing."]


def test_a_result_that_is_repeated_as_text_gives_only_its_words():
    numbers = pl.Series([*np.linspace(1, 9, 99), None])
    events = pl.DataFrame({"labresult": numbers, "labresulttext": numbers.cast(pl.String).fill_null("trace")})
    with open_job(config(events.with_columns(run=0, time=0, labname=pl.lit("x")), [])) as job:
        kinds = job.database.kinds("Events", ["labresult", "labresulttext"])
    assert kinds == {"labresult": "number", "labresulttext": "category"}


def test_each_signal_as_a_target_counts_only_its_changes():
    each = {"attribute": ref("name"), "selectedStates": ["Alarm", "Door"]}
    with open_job(config(SAMPLED, [select("value", "True")], eachTarget=each)) as job:
        assert open_targets(job.config, job.database, job.engine).counts()["Alarm"] == N_TARGETS
