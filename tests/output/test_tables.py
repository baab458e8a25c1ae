"""CSV that a spreadsheet cannot run."""

import polars as pl
import pytest

from causaldisc.output.tables import csv_bytes


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["unused", "-2", "plain", "=1+1"])])
def test_text_of_any_type_stays_text(dtype):
    frame = pl.DataFrame({"@name": pl.Series(["=1+1", None, "plain", "-2"], dtype=dtype), "n": [1, 2, 3, 4]})
    assert csv_bytes(frame) == b"'@name,n\n'=1+1,1\n,2\nplain,3\n-2,4\n"
