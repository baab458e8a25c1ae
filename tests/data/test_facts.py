"""A long table of facts gives the columns of the instances."""

from pathlib import Path

import polars as pl
import pytest

from causaldisc import InputError
from causaldisc.config.objects import Object
from causaldisc.data.tree import ObjectTree

ROWS = [
    (1, None, "SEX//f", None),
    (1, None, "SEX//f", None),
    (1, None, "HEIGHT", 160.0),
    (1, None, "RACE//b", None),
    (1, None, "RACE//a//x", None),
    (2, None, "HEIGHT//cm", 180.0),
    (2, None, "TWIN", None),
    (2, 5, "SEX//m", None),
    (3, 7, "HEIGHT", 170.0),
]
FACTS = {
    "name": "code",
    "separator": "//",
    "value": "number",
    "time": "t",
    "columns": ["SEX", "HEIGHT", "RACE", "TWIN"],
}


def table(source, **changes):
    item = Object.model_validate({"name": "People", "source": source, "key": "id", "facts": FACTS | changes})
    source = ObjectTree([item], Path()).source("People")
    return source.read(source.schema.names())


@pytest.mark.parametrize("as_csv", [False, True])
def test_states_numbers_and_flags(tmp_path, as_csv):
    rows = pl.DataFrame(ROWS, ["id", "t", "code", "number"], orient="row")
    rows.write_csv(tmp_path / "rows.csv")
    assert table(tmp_path / "rows.csv" if as_csv else [rows[:6], rows[6:]]).rows() == [
        ("1", "f", 160, "a//x + b", False),
        ("2", None, 180, None, True),
        ("3", None, None, None, False),
    ]


def test_without_a_time_or_values_every_row_states_a_fact():
    rows = pl.DataFrame(ROWS, ["id", "t", "code", "number"], orient="row")
    assert table(rows, time=None, value=None, columns="SEX")["SEX"].to_list() == ["f", "m", None]
    assert table(rows, separator=None, columns="SEX//f")["SEX//f"].to_list() == [True, False, False]
    with pytest.raises(InputError, match='facts: "time" is not a column'):
        table(rows, time="time")
    with pytest.raises(InputError, match='"SEXX" is no fact'):
        table(rows, columns="SEXX")
