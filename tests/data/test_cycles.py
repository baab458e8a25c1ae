"""Time that is counted in cycles."""

import re

import polars as pl
import pytest

import causaldisc
from causaldisc.runtime.errors import InputError
from tests.support import DAY_ZERO, one_cause, ref, states

WORLD = one_cause(n=1500, noise=3)
EVENTS = WORLD.events.with_columns(Date=(pl.col("Date") - DAY_ZERO).dt.total_days())
IN_CYCLES = {"timeUnit": "CYCLE"}


def test_a_model_in_cycles_never_speaks_of_clock_time(tmp_path):
    config = WORLD.config(events=EVENTS, on_events=IN_CYCLES)
    result = causaldisc.build(config, out=tmp_path)
    assert states(result) == [("A",)]
    assert re.fullmatch(r"Code A in the \d\d cycles before", result.model.having("cause")[0].label)
    assert not {"calendar", "season"} & set(result.model.settings.adjust_for)
    causaldisc.report(config, out=tmp_path)
    page = re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", (tmp_path / "report.html").read_text())
    assert "cycles" in page
    assert not re.findall(r"(?i).{0,30}\b(?:seconds|minutes?|hours?|days?|years?|calendar|seasons?)\b", page)


def test_the_time_scale_alone_makes_numeric_times_cycles():
    result = causaldisc.build(WORLD.config(events=EVENTS, processTimeScale="CYCLE"))
    assert result.model.having("cause")[0].label.endswith("cycles before")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"processTimeScale": "DAY"}, "processTimeScale: is in clock time"),
        ({"birthDimension": ref("Age", "People")}, "birthDimension: is in clock time"),
        ({"endOfLifeDimension": ref("Until", "People")}, "Until: holds clock times"),
    ],
)
def test_cycles_do_not_mix_with_clock_time(keys, message):
    with pytest.raises(InputError, match=message):
        causaldisc.build(WORLD.config(events=EVENTS, on_events=IN_CYCLES, **keys))
