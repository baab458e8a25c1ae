"""A model that a release saved opens whole, and scores the same, in every later one.

The files of a released format are never made anew. A new format gets a folder of its own, from store_format.py.
"""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import causaldisc
from causaldisc.model.saved import FORMAT_VERSION, read_model
from tests.model.store_format import AS_OF, HORIZON

ROLES = {1: {"default", "cause", "protective", "reported"}, 2: {"default", "cause", "marker", "sign", "reported"}}
VERSIONS = range(1, FORMAT_VERSION + 1)


def stored(version, name="model.json"):
    return Path(__file__).parent / f"format{version}" / name


@pytest.mark.parametrize("version", VERSIONS)
def test_nothing_is_lost_in_reading(version):
    model = read_model(stored(version))
    assert json.loads(model.to_bytes()) == json.loads(stored(version).read_text())
    assert {variable.role for variable in model.final_variable_set} == ROLES[version]


@pytest.mark.parametrize("version", VERSIONS)
def test_it_scores_as_it_did(version, tmp_path):
    config = stored(version, "config.json")
    scores = causaldisc.predict(config, model=stored(version), as_of=AS_OF, horizon=HORIZON, out=tmp_path).scores
    saved = pl.read_csv(stored(version, "scores.csv"), schema_overrides={"instance": pl.String})
    assert_frame_equal(scores.cast({"topCause": pl.String}), saved, rel_tol=1e-4)
    assert saved["topCause"].str.starts_with("Early sign").any() == ("sign" in ROLES[version])


@pytest.mark.parametrize("version", VERSIONS)
def test_every_command_takes_it(version, tmp_path):
    for command in (causaldisc.validate, causaldisc.explore, causaldisc.report):
        command(stored(version, "config.json"), model=stored(version), out=tmp_path)
    assert causaldisc.diff(stored(version), stored(version)).changes.is_empty()


def newer(model):
    model["formatVersion"] = FORMAT_VERSION + 1


def marker_without_group(model):
    next(v for v in model["finalVariableSet"] if v["role"] == "marker").pop("group")


def cause_in_a_group(model):
    next(v for v in model["finalVariableSet"] if v["role"] == "cause")["group"] = 1


def curve_without_markers(model):
    model["finalVariableSet"] = [v for v in model["finalVariableSet"] if v.get("group") != 2]


def markers_without_curve(model):
    model["rates"]["adjustment"]["curves"].pop()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (newer, "Upgrade"),
        (marker_without_group, r'finalVariableSet\[\d+\]: is a marker, and needs "group"'),
        (cause_in_a_group, "only a marker can have"),
        (curve_without_markers, 'has a curve for "group 2", but none of its markers'),
        (markers_without_curve, 'has markers of "group 2", but no curve'),
    ],
)
def test_a_model_that_cannot_be_used_says_why(damage, message, tmp_path):
    model = json.loads(stored(2).read_text())
    damage(model)
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(causaldisc.InputError, match=message):
        read_model(tmp_path / "model.json")
