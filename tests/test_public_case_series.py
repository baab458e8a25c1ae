"""Two real case series, whose answers an ordinary self-controlled analysis gives."""

import pytest

import causaldisc
from tests.search.case_series import given
from tests.support import select, states
from tests.test_public_data import config


@pytest.mark.parametrize(("name", "dose"), [("rotavirus", "RV-1"), ("convulsions", "MMR-1")])
def test_the_default_finds_the_vaccine_and_gives_no_risk(name, dose):
    result = causaldisc.build(config(name))
    assert (states(result), result.model.settings.is_self_controlled) == ([(dose,)], True)
    assert b'"risk' not in result.model.to_bytes()


@pytest.mark.parametrize(
    ("name", "doses", "windows", "known"),
    [
        ("rotavirus", ["RV-1", "RV-2"], [[-7, 0], [-21, -7]], (16.4, 8.3, 32.5)),
        ("convulsions", ["MMR-1"], [[-11, -5]], (3.04, 2.53, 3.65)),
    ],
)
def test_the_known_windows_give_the_known_rate_ratios(name, doses, windows, known):
    variables = [given("dose", dose, window, "vaccinations") for dose in doses for window in windows]
    result = causaldisc.build(config(name, finalVariableSet=variables, targetOccurrences="every"))
    [first] = [v for v in result.model.having("cause") if doses[0] in v.id and list(v.terms[0].window) == windows[0]]
    assert (first.rate_ratio, *first.rate_ratio_interval) == pytest.approx(known, rel=0.12)


def test_the_found_windows_lie_in_the_known_ones():
    [mmr], [first_dose] = (
        causaldisc.build(config(name)).model.having("cause") for name in ("convulsions", "rotavirus")
    )
    assert mmr.terms[0].window == pytest.approx((-11, -5), abs=2)
    assert first_dose.terms[0].window[0] >= -7
    assert first_dose.rate_ratio_interval[0] < 16.4 < first_dose.rate_ratio_interval[1]


@pytest.mark.parametrize(
    ("name", "dose", "window", "known"),
    [("rotavirus", "RV-2", [-7, 0], 4.0), ("convulsions", "MMR-1", [-11, -5], 3.04)],
)
def test_a_suspect_in_the_known_window_holds_the_known_rate_ratio(name, dose, window, known):
    suspects = [select("dose", dose, object="vaccinations", window=window)]
    [suspect] = causaldisc.build(config(name, alwaysReport=suspects)).model.having("reported")
    assert suspect.rate_ratio_interval[0] < known < suspect.rate_ratio_interval[1]
