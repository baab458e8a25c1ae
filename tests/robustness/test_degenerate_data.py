import csv
import datetime as dt
import xml.dom.minidom

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from causaldisc.runtime.errors import InputError
from tests.robustness.harness import build, clean, left_out, recoded, with_other, world, written
from tests.support import DAY_ZERO, TARGET, World, ref, states

EVENTS, PEOPLE = world().events, world().people
TARGETS = EVENTS.filter(Code=TARGET)


def as_code(events, code):
    return events.with_columns(Code=pl.lit(code))


def test_the_target_recorded_again_at_the_same_time_is_no_cause():
    assert states(causaldisc.build(with_other(world().config(), as_code(TARGETS, "Echo")))) == [("A",)]


def test_duplicates_are_one_target_but_several_events():
    result = build(events=pl.concat([EVENTS, TARGETS]))
    assert result.model.scope.targets == clean().model.scope.targets
    distinct = EVENTS.unique()
    checked = causaldisc.check(world().config(events=pl.concat([distinct, distinct])))
    assert checked.objects.filter(object="Events")["duplicateShare"].item() == 0.5
    twice = {"terms": [{"object": "Events", "states": {"Code": "A"}, "window": [-30, 0], "atLeast": 2}]}
    doubled = build(events=pl.concat([EVENTS, EVENTS]), finalVariableSet=[twice])
    assert doubled.causes["targets"].to_list() == clean().causes["targets"].to_list()


def test_targets_without_history_are_counted_and_cause_nothing():
    newcomers = pl.DataFrame({"Id": range(300, 400), "Date": DAY_ZERO + dt.timedelta(150), "Code": TARGET, "Dose": 1.0})
    result = build(pl.DataFrame({"Id": range(400)}), pl.concat([EVENTS, newcomers, as_code(newcomers, "Arrival")]))
    assert states(result) == [("A",)]
    assert any("no history" in rule and count >= 100 for rule, count in left_out(result).items())


def test_a_table_that_covers_another_span_causes_nothing():
    rng = np.random.default_rng(0)
    days = [DAY_ZERO + dt.timedelta(int(day)) for day in rng.integers(-400, 100, 6000)]
    other = pl.DataFrame({"Id": rng.integers(0, 300, 6000), "Date": days, "Code": rng.choice(["x", "y"], 6000)})
    result = causaldisc.build(with_other(world().config(), other))
    assert states(result) == [("A",)]
    assert any("Other records next to nothing" in warning for warning in result.warnings)


def test_a_model_of_pure_noise_serves_every_command(tmp_path):
    config = str(World(3, n=300, days=300, noise=4).strike(0.001).write(tmp_path, significance=0.999))
    assert [variable.role for variable in causaldisc.build(config).model.final_variable_set] == ["default"]
    model = str(tmp_path / "results" / "config" / "model.json")
    commands = [[name, config, "-q"] for name in ("predict", "validate", "explore", "report")] + [
        ["diff", model, model]
    ]
    assert [run(command) for command in commands] == [0] * 5


def test_constants_and_universal_codes_are_never_causes():
    everyone = pl.DataFrame({"Id": range(300), "Date": DAY_ZERO - dt.timedelta(1), "Code": "All", "Dose": 1.0})
    events = pl.concat([EVENTS, everyone]).with_columns(Unit=pl.lit("mg"))
    spaces = [{"object": "Events"}, {"object": "People", "inclusionPattern": ["Planet", "One"]}]
    people = PEOPLE.with_columns(Planet=pl.lit("Earth"), One=1)
    assert states(build(people, events, independentVariableSets={"autoSpaceDefinitions": spaces})) == [("A",)]


def test_of_two_codes_that_always_come_together_one_is_shown_beside_the_other():
    parts = [EVENTS, as_code(EVENTS.filter(Code="A"), "B")]
    for events in (pl.concat(parts), pl.concat(parts[::-1])):
        (cause,) = build(events=events).model.having("cause")
        assert cause.terms[0].states == {"Code": "A"}
        assert [other.correlation for other in cause.related if other.terms[0].states == {"Code": "B"}] == [1]


def test_a_copy_of_the_target_is_kept_with_a_saved_warning():
    hit = np.random.default_rng(0).integers(0, 2, 200)
    result = causaldisc.build(pl.DataFrame({"hit": hit, "copy": np.array(["no", "yes"])[hit]}), target="hit")
    assert states(result) == [("yes",)]
    assert b"leakage" in result.model.to_bytes()


def test_scoring_bears_new_codes_but_not_the_loss_of_the_models_or_of_a_column():
    def scores(events):
        config = world().config(events=events)
        return causaldisc.predict(config, model=model, as_of="2015-09-01").scores

    model = build(adjustFor=[]).model
    assert scores(recoded(EVENTS, "Code", lambda code: code.replace("N00", "New"))).equals(scores(EVENTS))
    with pytest.raises(InputError, match="none of the model's codes occurs"):
        scores(EVENTS.filter(pl.col("Code") != "A"))
    with pytest.raises(InputError, match='"Code" is not a column'):
        scores(EVENTS.drop("Code"))


HOSTILE = '=1+1 <script>"x"</script> [red]\x1b[2J\n漢字'


def test_text_stays_text_in_every_output(tmp_path, capsys):
    config = world().write(tmp_path)
    recoded(EVENTS, "Code", lambda code: code.replace("A", HOSTILE)).write_parquet(tmp_path / "events.parquet")
    assert [run([name, str(config)]) for name in ("build", "graph", "report")] == [0, 0, 0]
    shown, folder = "".join(capsys.readouterr()), tmp_path / "results" / "config"
    assert "[red]" in shown
    assert "\x1b" not in shown
    assert '<script>"x"' not in (folder / "report.html").read_text()
    assert not xml.dom.minidom.parse(str(folder / "graph.svg")).getElementsByTagName("script")
    for path in folder.glob("*.csv"):
        with path.open(newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert causaldisc.build(config).model.having("cause")[0].terms[0].states == {"Code": HOSTILE}


def test_the_model_and_the_report_hold_no_ids_or_paths(tmp_path):
    config = world().write(tmp_path, birthDimension=ref("Since", "People"))
    for name, frame in (("people", PEOPLE), ("events", EVENTS)):
        recoded(frame, "Id", lambda ids: "secret" + ids.cast(str)).write_parquet(tmp_path / f"{name}.parquet")
    assert [run([name, str(config), "-q"]) for name in ("build", "report")] == [0, 0]
    folder = tmp_path / "results" / "config"
    ignored = (folder / ".gitignore").read_text().split("\n")
    for path in folder.iterdir():
        assert path.name in ignored or not any(word in path.read_text() for word in ("secret", ".parquet"))
    assert "secret" in (folder / "predictions.csv").read_text()


@pytest.mark.parametrize("secret", ["me:hunter2@", "me:hun@ter2/x@"])
def test_messages_hold_no_credentials(tmp_path, capsys, secret):
    url = f"s3://{secret}bucket/events.parquet?token=hunter2"
    for text in (f'{{"objects": "{url}"}}', f'{{"source": "{url}" oops}}'):
        assert run(["build", written(tmp_path / "config.json", text)]) == 2
    shown = capsys.readouterr().err
    assert shown.count("s3://bucket") == 2
    assert "ter2" not in shown
