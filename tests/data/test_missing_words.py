"""NA and its like in a text file's columns of instances."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from tests.robustness.harness import table
from tests.support import one_cause, ref


@pytest.mark.parametrize("word", ["NA", "NULL", "\\N"])
def test_an_unknown_outcome_is_not_a_no(tmp_path, word):
    rng = np.random.default_rng(0)
    outcome = [word] * 30 + list(rng.choice(["yes", "no"], 170))
    pl.DataFrame({"y": outcome, "arm": rng.integers(2, size=200)}).write_csv(tmp_path / "t.csv")
    result = causaldisc.subgroups(tmp_path / "t.csv", "y", "arm", event="yes", ple="none", out=tmp_path / "out")
    assert result.subgroups["N"][0] == 170
    assert any("30 cell(s)" in warning for warning in result.warnings)


@pytest.mark.parametrize("keys", [{}, {"missingValues": []}])
def test_the_key_keeps_a_state(tmp_path, keys):
    pl.DataFrame({"Id": range(300), "Region": ["NA", "EU"] * 150}).write_csv(tmp_path / "people.csv")
    config = one_cause(n=300).config(adjustFor=[ref("Region", "People")])
    config["objects"][0] |= {"source": tmp_path / "people.csv"} | keys
    assert any("150 cell(s)" in warning for warning in causaldisc.build(config).model.warnings) == (not keys)


def test_the_words_are_missing_before_the_kind_is_guessed(tmp_path):
    words = ["refused", "absent", "lost", "withdrawn", "unasked"]
    pl.DataFrame({"score": [*map(str, range(50)), *words * 20]}).write_csv(tmp_path / "t.csv")
    frame, _ = table({"objects": [{"name": "T", "source": tmp_path / "t.csv", "missingValues": words}]})
    assert frame["score"].dtype.is_numeric() and frame["score"].null_count() == 100
