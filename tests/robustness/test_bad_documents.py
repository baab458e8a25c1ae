"""Wrong and damaged configs and models end in exit 2 and a message, and leave earlier results whole."""

import copy
import json
import os
import random

import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from tests.robustness.harness import contents, world, written
from tests.support import TARGET, ref, select

CASES = int(os.environ.get("CAUSALDISC_FUZZ_CASES", "40"))
ODD = [None, True, 0, -1, 1, 0.5, 1e14, 1e308, 10**30, float("nan"), "", " ", "x", "*", "%Q", "(", "\0", "P999999999Y"]
ODD += ["Id", "Date", "Dose", "Events", "People", "2015", "x" * 5000, [], [[]], [None], [1, 2], {}, {"x": 1}]
RICH = {
    "startOfLifeDimension": ref("Since", "People"),
    "modelScopeSelections": [select("Age", object="People", **{"from": 21, "to": 99})],
    "predictOnRelativeTimeWithMarginOf": 1,
    "relativeTimeAttributeConfiguration": {"binBoundariesInBaseUnits": [[-90, -30, 0]], "baseUnit": "DAY"},
    "independentEventFromDate": "-P2Y",
    "independentVariableSets": [
        {
            "defaultThresholds": [1, 2],
            "variableSpaceDefinitions": [{"groupBy": [{"attribute": ref("Code")}], "aggregation": {"type": "COUNT"}}],
        }
    ],
    "ignoreEvents": [select("Code", pattern="N0[12]")],
    "adjustFor": ["activity", "season", ref("Sex", "People")],
    "asOf": "2015-10-20",
    "dataLag": "P2D",
    "maxDataAge": 30,
    "minCellCount": 2,
    "seed": 1,
    "on_events": {
        "timeFormat": "%Y-%m-%d",
        "encoding": "utf-8",
        "skipRows": 0,
        "dimensionTypes": {"Dose": "number"},
        "catalogues": [{"dimension": "Code", "prefixLengths": [1]}],
    },
}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def mutated(document, rng):
    """The document's bytes with one value replaced or removed, or with the text itself damaged."""
    document = copy.deepcopy(document)
    everywhere = list(places(document))
    (holder, key), kind = rng.choice(everywhere), rng.random()
    if kind < 0.65:
        holder[key] = rng.choice(ODD)
    elif kind < 0.75:
        other, own = rng.choice(everywhere)
        holder[key] = copy.deepcopy(other[own])
    elif kind < 0.9:
        del holder[key]
    text = json.dumps(document).encode()
    at = rng.randrange(len(text))
    return text if kind < 0.9 else text[:at] + rng.randbytes(rng.randrange(3)) + text[at + rng.choice([1, 10**6]) :]


def failures(document, path, commands, capsys):
    found, codes = [], set()
    for seed in range(CASES):
        written(path, mutated(document, random.Random(seed)))
        for command in commands:
            code, message = run(command), capsys.readouterr().err
            codes.add(code)
            if code == 3 and "maxDataAge" not in message:
                found.append((seed, command[0], message[20:200]))
    assert {0, 2} <= codes
    return found


@pytest.fixture
def built(tmp_path):
    config = world().write(tmp_path, "csv", **RICH)
    return config, causaldisc.build(config).folder


def test_fuzzed_configs_never_crash(built, capsys):
    config, _ = built
    assert failures(json.loads(config.read_text()), config, [["build", str(config), "-q"]], capsys) == []


def test_fuzzed_models_never_crash(built, capsys):
    config, folder = built
    model, other = folder / "model.json", config.with_name("other.json")
    commands = [["predict", str(config), "--model", str(other), "-q"], ["diff", str(model), str(other)]]
    assert failures(json.loads(model.read_text()), other, commands, capsys) == []


def rewrite(name, change):
    def act(folder):
        path = folder / name
        written(path, change(path.read_bytes()))

    return act


def replacing(old, new):
    return rewrite("config.json", lambda text: text.replace(old.encode(), new.encode(), 1))


def keeping(name, rows):
    return lambda folder: getattr(world(), name).filter(rows).write_parquet(folder / f"{name}.parquet")


def all_targets(folder):
    written(
        folder / "config.json",
        json.dumps(
            world().config(
                "people.parquet", "events.parquet", targetSelections=[select("Sex", "f", "m", object="People")]
            )
        ),
    )


WRONG = {
    "unknown key": (replacing("timeDimension", "timeDimenson"), ["objects[1].timeDimenson", 'mean "timeDimension"']),
    "repeated key": (replacing('"key"', '"key": "x", "key"'), ["config.json: objects[0].key", "repeated"]),
    "wrong value": (replacing("{", '{"significance": 7,'), ["config.json: significance: 7", "less than 1"]),
    "huge number": (replacing("{", f'{{"minCellCount": {10**30},'), ["minCellCount: 1000", "limit"]),
    "not JSON": (replacing('"key":', '\n"key"'), ["config.json: line 2"]),
    "missing file": (replacing("events.parquet", "evens.parquet"), ["objects[1].source", '"evens.parquet"', "Paths"]),
    "missing column": (replacing('"Date"', '"Dat"'), ["objects[1].timeDimension", '"Dat"', 'mean "Date"']),
    "absent target": (replacing(f'["{TARGET}"]', '["N0"]'), ["targetSelections[0].selectedStates", '"N0"', "you mean"]),
    "no targets": (keeping("events", pl.col("Code") != TARGET), ["occurs nowhere"]),
    "all targets": (all_targets, ["every instance is a target"]),
    "no events": (keeping("events", pl.lit(False)), ["Events"]),
    "no instances": (keeping("people", pl.lit(False)), ["People has no rows"]),
    "one instance": (keeping("people", pl.col("Id") == 0), ["targetSelections"]),
    "cut Parquet": (rewrite("events.parquet", lambda data: data[:-100]), ["events.parquet", "whole"]),
}


@pytest.mark.parametrize(("spoil", "words"), WRONG.values(), ids=WRONG)
def test_wrong_input_exits_2_with_place_value_and_fix(tmp_path, capsys, spoil, words):
    config = world().write(tmp_path)
    folder = causaldisc.build(config).folder
    before = contents(folder)
    spoil(tmp_path)
    assert run(["build", str(config), "-q"]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert [word for word in words if word not in message] == []
    assert contents(folder) == before


def test_a_newer_model_asks_for_an_upgrade(tmp_path, capsys):
    newer = written(tmp_path / "model.json", '{"formatVersion": 99, "unheardOf": []}')
    assert run(["predict", str(world().write(tmp_path)), "--model", newer]) == 2
    assert "Upgrade" in capsys.readouterr().err
