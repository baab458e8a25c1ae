"""A model that a release saved opens whole, and scores the same, in every later one.

The files in format1/ are never made anew. A new format gets a folder of its own.
"""

import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import causaldisc
from causaldisc.model.saved import read_model

FOLDER = Path(__file__).parent / "format1"


def test_nothing_is_lost_in_reading():
    model = read_model(FOLDER / "model.json")
    assert json.loads(model.to_bytes()) == json.loads((FOLDER / "model.json").read_text())
    assert {variable.role for variable in model.final_variable_set} == {"default", "cause", "protective", "reported"}


def test_it_scores_as_it_did(tmp_path):
    scores = causaldisc.predict(
        FOLDER / "config.json", model=FOLDER / "model.json", as_of="2016-03-01", horizon=90, out=tmp_path
    ).scores
    saved = pl.read_csv(FOLDER / "scores.csv", schema_overrides={"instance": pl.String})
    assert_frame_equal(scores.cast({"topCause": pl.String}), saved, rel_tol=1e-4)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text(
        json.dumps(json.loads((FOLDER / "model.json").read_text()) | {"formatVersion": 3})
    )
    with pytest.raises(causaldisc.InputError, match="Upgrade"):
        read_model(tmp_path / "model.json")
