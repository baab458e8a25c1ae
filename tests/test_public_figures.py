"""Known causes and figures in data that others made."""

import numpy as np
import polars as pl
import pytest

import causaldisc
from tests.support import datasets, select
from tests.test_public_data import config


def test_the_lathes_alarms_get_their_experts_parents_under_any_names():
    changes, edges = pl.read_parquet(datasets() / "lathe/changes.parquet"), pl.read_csv(datasets() / "lathe/edges.csv")
    states = sorted(changes["change"].unique())
    names = dict(zip(states, (f"s{k}" for k in np.random.default_rng(0).permutation(len(states))), strict=True))
    signals = {name: state.partition("=")[0] for state, name in names.items()}
    given, hits = config("lathe"), []
    given["objects"][1]["source"] = changes.with_columns(pl.col("change").replace(names))
    for alarm in (state for state in states if "_A_" in state and state.endswith("True")):
        if parents := set(edges.filter(effect=signals[names[alarm]])["cause"]) & set(signals.values()):
            causes = causaldisc.build(given, target=f"change={names[alarm]}").model.having("cause")
            hits.append(any(signals[term.states["change"]] in parents for cause in causes for term in cause.terms))
    assert len(hits) == 14
    assert sum(hits) >= 12


def test_the_trials_ratio_and_its_robust_interval():
    [treatment] = causaldisc.build(config("infections")).model.having("reported")
    assert (treatment.rate_ratio, *treatment.rate_ratio_interval) == pytest.approx((0.349, 0.187, 0.650), rel=0.1)


def test_the_five_diseases_hold_their_ratios_for_stroke():
    known = {"afib": 1.34, "ang/isc": 1.51, "diabetes": 1.62, "heart failure": 1.56, "htn": 1.46}
    suspects = [select("event", disease, object="diagnoses") for disease in known]
    reported = causaldisc.build(config("liver", alwaysReport=suspects, finalVariableSet=[])).model.having("reported")
    assert [variable.rate_ratio for variable in reported] == pytest.approx(list(known.values()), rel=0.1)


def test_cirrhosis_expects_its_deaths():
    model = causaldisc.build(config("cirrhosis")).model
    assert sum(variable.attributable_targets or 0 for variable in model.final_variable_set) == pytest.approx(
        140, rel=0.1
    )
    assert causaldisc.validate(config("cirrhosis"), model=model).expected_over_observed == pytest.approx(1, abs=0.1)
