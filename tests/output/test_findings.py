"""The findings in words: in the terminal and in variables.csv."""

import pytest

from causaldisc.cli.summaries import show_model
from causaldisc.model.masked_model import without_counts
from causaldisc.model.masking import Totals
from causaldisc.model.rounding import chance
from causaldisc.output.variables import variables_table
from tests.model.written import model_of, variable


def ratio(value):
    return {"rate_ratio": value, "rate_ratio_interval": (value / 1.25, value * 1.25)}


def counts(with_it, without):
    return {"targets": with_it, "exposed": {"targets": with_it, "time": 36_525}} | {
        "unexposed": {"targets": without, "time": 3_652_500}
    }


RISK = {"risk": 0.012, "risk_interval": (0.01, 0.015), "risk_period": 30}
VARIABLES = [
    variable("A", **ratio(2), **counts(40, 960), tied=[{"label": "Code B in the 30 days before"}]),
    variable("C", **ratio(4), **counts(300, 700), **RISK),
    *(variable(f"M{k}", "marker", None, group=7, **ratio(1 + k / 4)) for k in range(5)),
    variable("S", "sign", -7, **ratio(50), **counts(990, 10)),
]


@pytest.fixture
def printed(capsys, monkeypatch):
    def of(model):
        monkeypatch.setenv("COLUMNS", "80")
        show_model(model)
        return capsys.readouterr().out

    return of


def test_the_terminal(printed):
    text = printed(model_of(*VARIABLES))
    assert max(map(len, text.splitlines())) <= 80
    assert (
        """2 causes among 1,234 candidates

 1. Code C in the 30 days before
    rate ratio 4 (3.2 to 5)
    300 targets in 100 years with it, 700 in 10,000 years without
    added risk 1.2% in 30 days (1% to 1.5%)

 2. Code A in the 30 days before
    rate ratio 2 (1.6 to 2.5)
    40 targets in 100 years with it, 960 in 10,000 years without
    tied with Code B in the 30 days before: the data cannot tell them apart

1 group of markers
"""
        in text
    )
    assert (
        """ 3. Something that these mark, at any time before:
    Code M4: rate ratio 2 (1.6 to 2.5); 100 targets
    Code M3: rate ratio 1.75 (1.4 to 2.19); 100 targets
    Code M2: rate ratio 1.5 (1.2 to 1.88); 100 targets
    and 2 more

1 early sign
"""
        in text
    )
    assert " 4. Code S in the 7 days before" in text
    assert "beta" not in text


def test_the_table_has_the_same_numbers():
    table = variables_table(model_of(*VARIABLES))
    assert table.select("finding", "role", "group").rows() == [
        (1, "cause", None),
        (2, "cause", None),
        *[(3, "marker", 7)] * 5,
        (4, "sign", None),
    ]
    exposure = table.select("exposedTargets", "exposedTime", "unexposedTargets", "unexposedTime")
    assert exposure.row(0) == (300, 36_525, 700, 3_652_500)
    assert table["tied"][1] == "Code B in the 30 days before"


def test_neither_count_gives_a_small_one_away(printed):
    text = " ".join(printed(model_of(*VARIABLES, minCellCount=50)).split())
    assert "fewer than 50 targets with it, the rest without" in text
    assert "nearly all targets with it, fewer than 50 without" in text
    assert "960" not in text and "990" not in text


def test_a_masked_variable_does_not_say_which_count_is_small(printed):
    for n in (10, 990):
        masked = without_counts(variable("A", **counts(n, 1000 - n), support=n + 100), Totals(50, 1000, None))
        assert "counts hidden, as one is below 50" in printed(model_of(masked, minCellCount=50))


def test_a_fit_at_its_boundary_has_no_interval(printed):
    certain = chance(50)
    assert "added risk over 99.9%\n" in printed(model_of(variable("A", risk=certain, risk_interval=(0.9995, certain))))
