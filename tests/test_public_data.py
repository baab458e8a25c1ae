"""Known answers in data that others made."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import causaldisc
from tests.support import datasets, select, states

CELECOXIB, DICLOFENAC, OSTEOARTHRITIS, BLEED, ULCER = "1118084", "1124300", "80180", "192671", "4027663"


def config(name, **keys):
    folder = datasets() / name
    found = json.loads((folder / "config.json").read_text())
    for item in found["objects"]:
        for sourced in (item, *item.get("catalogues", ())):
            sourced.update({"source": folder / sourced["source"]} if "source" in sourced else {})
    return found | keys


def codes(variables):
    return {state for variable in variables for term in variable.terms for state in term.states.values()}


def top(result):
    return max(result.model.having("cause"), key=lambda variable: variable.attributable_targets)


@pytest.mark.parametrize(
    ("name", "instances", "with_target"),
    [("gibleed", 2694, 479), ("icu", 2520, 420), ("admissions", 129, 40), ("sepsis", 1050, 110)],
)
def test_the_counts_are_the_published_ones(name, instances, with_target):
    scope = causaldisc.build(config(name)).model.scope
    early = sum(rule.removed for rule in scope.attrition if rule.rule.startswith("had the target"))
    assert (scope.instances, scope.targets + early) == (instances, with_target)


def test_gibleed_shows_both_explanations():
    [cause] = causaldisc.build(config("gibleed", computeAllAlternatives=True)).model.having("cause")
    assert codes([cause]) == {OSTEOARTHRITIS}
    assert codes(cause.alternatives) == {CELECOXIB, DICLOFENAC}
    assert CELECOXIB in codes(cause.related)
    behind = causaldisc.build(config("gibleed"), ignore=f"CONDITION_CONCEPT_ID={OSTEOARTHRITIS}")
    assert states(behind) == [(CELECOXIB,), (DICLOFENAC,)]


@pytest.mark.parametrize(("part", "errors"), [(1, {1}), (2, {2, 3}), (3, {4}), (4, {5})])
def test_each_failure_has_its_errors_and_no_maintenance(part, errors):
    result = causaldisc.build(config("machines"), target=f"failure=comp{part}")
    assert {code for code in codes([top(result)]) if code.startswith("error")} == {f"error{k}" for k in errors}
    assert not any(code.startswith("comp") for code in codes(result.model.having("cause")))


def test_the_whole_rule_of_one_failure():
    given = config("machines", maxDegreeInteractions=3)
    for space in given["independentVariableSets"][0]["autoSpaceDefinitions"]:
        space["allowNegations"] = True
    assert states(causaldisc.build(given, target="failure=comp3")) == [("comp3", "error4", f"model{k}") for k in (1, 2)]


def test_new_users_match_a_poisson_regression():
    drug = {"dimension": "DRUG_CONCEPT_ID", "object": "Drugs"}
    design = {
        "indexSelections": [{"attribute": drug, "selectedStates": [CELECOXIB, DICLOFENAC]}],
        "timeAtRisk": [1, 90],
        "alwaysReport": [select("DRUG_CONCEPT_ID", CELECOXIB, object="Drugs")],
    }
    result = causaldisc.build(config("gibleed", **design))
    assert (result.model.scope.instances, result.model.scope.targets) == (2694, 479)
    assert codes([top(result)]) == {ULCER}
    assert not codes(result.model.having("cause")) & {"30753", "4310024", "81893", "4285898"}

    def first(table, prefix, code):
        rows = pl.read_parquet(datasets() / f"gibleed/{table}.parquet")
        rows = rows.filter(pl.col(f"{prefix}_CONCEPT_ID").cast(str) == code).group_by(instance="PERSON_ID")
        return rows.agg(pl.col("^.*_START_DATE$").min().cast(pl.Date).alias(code))

    rows = result.predictions
    conditions = (first("condition_occurrence", "CONDITION", code) for code in (BLEED, ULCER))
    for more in (first("drug_exposure", "DRUG", CELECOXIB), *conditions):
        rows = rows.join(more, on="instance", how="left")
    days = (rows[BLEED] - rows["indexTime"].cast(pl.Date)).dt.total_days().fill_null(90).to_numpy()
    exposed = sm.add_constant(
        np.c_[rows[CELECOXIB].is_not_null(), (rows[ULCER] < rows["indexTime"]).fill_null(False)] * 1.0
    )
    theirs = sm.GLM(rows["target"].to_numpy(), exposed, sm.families.Poisson(), exposure=days).fit()
    [ours] = result.model.having("reported")
    assert ours.targets == 355
    assert (ours.rate_ratio, *ours.rate_ratio_interval) == pytest.approx(
        np.exp([theirs.params[1], *theirs.conf_int()[1]]), rel=0.06
    )
