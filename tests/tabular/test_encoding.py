from datetime import date

import numpy as np
import polars as pl
import pytest

from causaldisc.tabular.encoding import encode
from causaldisc.tabular.features import features_of
from causaldisc.tabular.mixed import mixed_column
from causaldisc.tabular.signs import input_blocks


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["b", "unused", "a"])])
def test_levels_are_sorted_as_text_however_they_are_stored(dtype):
    nominal = encode(pl.Series("*", ["b", None, "a", "b"], dtype))
    assert (nominal.levels, nominal.codes.tolist(), nominal.counts.tolist()) == (["a", "b"], [1, -1, 0, 1], [1, 2])


@pytest.mark.parametrize("values", [[1.5, None], [1.5, np.nan], [1.5, np.inf], [True, None], [date(2020, 1, 1), None]])
def test_missing_numbers(values):
    assert encode(pl.Series(values)).present.tolist() == [True, False]


@pytest.mark.parametrize("dtype", [pl.String, pl.Float64, pl.Null])
def test_an_empty_column_is_of_no_use(dtype):
    empty = pl.Series("x", [None] * 20, dtype)
    assert mixed_column(empty) is None
    assert features_of(empty) == []


def test_rare_levels_are_pooled_for_graphs_dropped_from_features_and_kept_for_pairs():
    site = pl.Series("site", ["north"] * 6 + ["south"] * 9 + ["east", "west"])
    assert mixed_column(site).values.tolist() == [1] * 6 + [0] * 9 + [2, 2]
    assert [feature.name for feature in features_of(site)] == ["site=north", "site=south"]
    [(block, names, _)] = input_blocks([site], np.ones(len(site), bool))
    assert names == ["site=east", "site=north", "site=south", "site=west"]
    assert block.sum(axis=1).tolist() == [1, 6, 9, 1]
