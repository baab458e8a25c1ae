"""Whole analyses: planted subgroups, honesty, users' steps, bad input and public trials."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from statsmodels.duration.hazard_regression import PHReg

from benchmarks.subgroups import simulate
from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping.pipeline import find_subgroups
from causaldisc.subgrouping.settings import SubgroupSettings
from causaldisc.subgrouping.templates import template

ROWS = 900
rng = np.random.default_rng(0)
# The effect crosses over at x1 = 0.5, and x1 has no main effect by which a filter could find it.
TRIAL = pl.DataFrame({f"x{i}": rng.normal(size=ROWS) for i in range(1, 7)} | {"A": rng.integers(2, size=ROWS)})
TAU = np.where(TRIAL["x1"] > 0.5, 2.0, -1.0)
TRIAL = TRIAL.with_columns(Y=(pl.col("A") - 0.5) * TAU + pl.col("x2") + rng.normal(size=ROWS))


def run(table=TRIAL, **options):
    return find_subgroups(table, SubgroupSettings(**{"outcome": "Y", "treatment": "A", "ple": "linear"} | options), 0)


@pytest.mark.parametrize(
    "options",
    [
        {"ple": "forest"},
        {"filter": "forest", "param": "g-computation"},
        {"filter": "none", "ple": "none", "param": "linear"},
        {"ple": "boosting", "submod": "otr", "settings": {"ple": {"learner": "t"}, "filter": {"rule": "1se"}}},
        {"ple": "forest", "submod": "ple-tree", "settings": {"ple": {"learner": "s", "trees": 15}}},
    ],
    ids=str,
)
def test_built_in_steps_find_a_crossover(options):
    result = run(**options)
    assert (result.rules.tree.feature, result.rules.tree.threshold) == ("x1", pytest.approx(0.5, abs=0.15))
    groups = result.patients["subgroup"].to_numpy()
    for row in result.subgroups.to_dicts():
        members = (groups == row["subgroup"]) | (row["subgroup"] == 0)
        assert row["N"] == members.sum() and abs(row["est"] - TAU[members].mean()) < 3 * row["SE"]
    assert np.array_equal(result.assign(TRIAL), groups) and result.heterogeneity_pval < 1e-6


@pytest.mark.parametrize("learner", "xts")
def test_linear_learners_recover_a_linear_effect(learner):
    table = TRIAL.with_columns(Y=pl.col("x2") + pl.col("A") * (1 + pl.col("x3")))
    patients = run(table, submod="none", settings={"ple": {"learner": learner}}).patients
    assert patients["PLE"].to_numpy() == pytest.approx(1 + table["x3"].to_numpy(), abs=0.01)
    assert patients["mu0"].to_numpy() == pytest.approx(table["x2"].to_numpy(), abs=0.01)


@pytest.mark.parametrize("family", ["continuous", "binary", "survival"])
def test_a_constant_effect_is_seldom_split(family):
    time = "T" if family == "survival" else None
    trials = (
        simulate(400, seed, constant=True, family=family)[0][:, [*range(8), *range(50, 52 + bool(time))]]
        for seed in range(60)
    )
    assert sum(run(table, time=time, filter="none").rules.tree is not None for table in trials) <= 7


def test_held_out_outcomes_cannot_move_the_rules_and_alone_give_the_effects():
    seen = {}

    def remember(role):
        return lambda y, a, x: seen.setdefault(role, []).append(set(y))

    def ple(y, a, x):
        remember("ple")(y, a, x)
        return lambda new: {"mu0": np.zeros(len(new)), "mu1": np.zeros(len(new))}

    result = run(filter=lambda y, a, x: remember("filter")(y, a, x) or x.columns, ple=ple, submod=remember("submod"))
    held_out = set(TRIAL["Y"].filter(result.patients["heldOut"]))
    # The last fit of ple gives only the patients' own estimates.
    assert len(held_out) == pytest.approx(ROWS / 4, abs=1)
    assert not held_out & set().union(*seen["filter"], *seen["submod"], *seen["ple"][:-1])

    result = run(param="linear", alpha_s=0.2)
    own = TRIAL.filter(result.patients["heldOut"] & (result.patients["subgroup"] == 1))
    fit = sm.OLS(own["Y"].to_numpy(), sm.add_constant(own["A"].to_numpy())).fit()
    assert result.subgroups.select("est", "NEstimation", "alpha").row(1) == pytest.approx(
        (fit.params[1], len(own), 0.2)
    )


def test_order_of_rows_and_columns_changes_nothing():
    first, second = run(), run(TRIAL.reverse()[:, ::-1])
    assert_frame_equal(first.subgroups, second.subgroups)
    assert_frame_equal(first.patients.drop("row"), second.patients.drop("row").reverse())


def test_confounding_is_flagged_and_propensity_removes_it():
    rng = np.random.default_rng(1)
    chance = 1 / (1 + np.exp(-TRIAL["x2"].to_numpy()))
    table = TRIAL.with_columns(A=1 * (rng.random(ROWS) < chance), Y=pl.col("x2") + rng.normal(size=ROWS))
    weighted = run(table, param="linear")
    assert weighted.subgroups["LCL"][0] < 0 < weighted.subgroups["UCL"][0] and "weighted" in weighted.warnings[0]
    naive = run(table, param="linear", propensity=False)
    assert naive.subgroups["LCL"][0] > 0.4 and "--propensity" in naive.warnings[0]
    for result in (run(table, param="linear", propensity=True), run(table.with_columns(e=chance), propensity="e")):
        assert result.subgroups["LCL"][0] < 0 < result.subgroups["UCL"][0]


def test_arms_without_overlap_are_refused():
    table = TRIAL.with_columns(other_drug=pl.when(pl.int_range(ROWS) > 0).then(1 - pl.col("A")).otherwise("A"))
    with pytest.raises(InputError, match=r"cannot be compared.*other_drug"):
        run(table, propensity=True)


def test_text_missing_values_and_other_arms():
    rng = np.random.default_rng(2)
    table = TRIAL.with_columns(
        site=pl.Series(np.where(TAU > 0, "north", rng.choice(["east", "west"], ROWS))),
        id=pl.int_range(ROWS).cast(pl.String),
        A=pl.when(pl.int_range(ROWS) < 30)
        .then(pl.lit("other"))
        .otherwise(pl.col("A").replace_strict({0: "b", 1: "a"})),
        x2=pl.when(pl.col("x3") < 1).then("x2").otherwise(float("nan")),
        Y=pl.when(pl.int_range(ROWS) != 40).then("Y"),
    )
    result = run(table, arms="b,a", exclude=["x1"])
    assert result.subgroups["rule"].to_list() == ["everyone", "site != north", "site = north"]
    assert result.subgroups["LCL"][2] > 0 and list(result.attrition.values()) == [1, 30]
    assert result.patients["row"].to_list() == [row for row in range(30, ROWS) if row != 40]


def test_a_survival_subgroup_is_found_on_either_scale():
    time = np.random.default_rng(3).exponential(np.exp(TRIAL["A"].to_numpy() * TAU / 2))
    table = TRIAL.with_columns(T=np.minimum(time, 2), Y=time < 2)
    for param, sign in (("cox", -1), ("rmst", 1)):
        result = run(table, time="T", param=param)
        assert (
            result.rules.tree.feature == "x1"
            and sign * result.subgroups["est"][1] < 0 < sign * result.subgroups["est"][-1]
        )


def test_without_covariates_there_is_only_everyone():
    result = run(TRIAL["A", "Y"])
    assert result.subgroups["subgroup"].to_list() == [0] and result.patients["PLE"].n_unique() == 1


def test_templates_work_together():
    steps = {}
    for role in ("filter", "ple", "submod", "param"):
        exec(template(role), steps)
    table = TRIAL.with_columns(Y=pl.col("Y") + pl.col("x1"))
    result = run(table, **{role: steps[f"my_{role}"] for role in ("filter", "ple", "submod", "param")})
    assert result.rules.tree.feature == "x1" and set(result.subgroups["estimand"]) == {"robust difference"}


def test_steps_may_return_predictions_labels_and_a_whole_table():
    def param(y, a, x, subgroup, scale=1):
        return {n: {"est": scale * n, "SE": 1, "LCL": -99, "UCL": 99} for n in set(subgroup.tolist())}

    result = run(
        ple=lambda y, a, x, x_test: x_test.select(mu0=pl.col("x2"), mu1=pl.col("x1")),
        submod=lambda y, a, x, x_test: np.where(x_test["x1"] > 0, "high", "low"),
        param=param,
        settings={"param": {"scale": 10}},
    )
    assert result.subgroups.select("rule", "est").rows() == [("everyone", 0), ("high", 10), ("low", 20)]
    assert result.patients["mu1"].equals(TRIAL["x1"]) and not result.rules.complete
    assert result.assign(TRIAL).tolist() == np.where(TRIAL["x1"] > 0, 1, 2).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": lambda y, a, x: ["x9"]}, "'x9' is no column. Due is a list of names"),
        ({"filter": lambda y: []}, "cannot be called"),
        ({"filter": lambda y, a, x: 1 / 0}, "raised ZeroDivisionError at .*pipeline.py"),
        ({"ple": lambda y, a, x: y}, "Due is a function"),
        ({"ple": lambda y, a, x: lambda new: {"mu0": [1], "mu1": [1]}}, "prediction for"),
        ({"submod": lambda y, a, x: lambda new: new["x1"]}, "900 different labels"),
        ({"param": lambda y, a, x: {"est": 1}}, "lacks SE and LCL and UCL"),
        ({"param": "cox"}, "--time"),
        ({"param": "none"}, "cannot be switched off"),
        ({"ple": "forrest"}, 'Did you mean "forest"'),
        ({"ple": "none", "submod": "otr"}, "needs a --ple"),
        ({"settings": {"submod": {"depth": 2}}}, 'Did you mean "max_depth"'),
        ({"settings": {"ple": {"learner": "q"}}}, 'learner is "q"'),
        ({"outcome": "y"}, 'Did you mean "Y"'),
        ({"treatment": "x1"}, "--arms"),
        ({"arms": "0,2"}, '"2" occurs nowhere'),
        ({"covariates": ["x1,Y"]}, "already the --outcome"),
        ({"where": ["x1 > 2.7"], "arms": None}, "arm"),
        ({"where": ["x1"]}, "no comparison"),
        ({"time": "x1"}, "1 for an event"),
        ({"propensity": "x1"}, "probabilities"),
        ({"alpha_s": 5}, "--alpha-s"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


def public(name):
    if "CAUSALDISC_DATASETS" not in os.environ:
        pytest.skip("CAUSALDISC_DATASETS is not set")
    return pl.read_csv(Path(os.environ["CAUSALDISC_DATASETS"], "trials", name), null_values=["NA"])


def test_actg175_means():
    table = public("actg175.csv")
    options = {"outcome": "cd420", "treatment": "arms", "arms": [0, 1], "exclude": ["cd820,cd496,r,offtrt,days,cens"]}
    assert run(table, param="linear", **options).subgroups["est"][0] == pytest.approx(403.2 - 336.1, abs=0.1)
    two = table.filter(pl.col("arms") < 2)
    adjusted = sm.OLS(two["cd420"].to_numpy(), sm.add_constant(two["arms", "cd40", "str2", "cd80"].to_numpy())).fit()
    assert run(table, **options).subgroups["est"][0] == pytest.approx(adjusted.params[1], abs=adjusted.bse[1] / 2)


def test_gbsg2_hazard_ratio():
    table = public("gbsg2.csv")
    fit = PHReg(*(table[name].to_numpy() for name in ("rfstime", "hormon", "status")), ties="efron").fit()
    overall = run(table, outcome="status", treatment="hormon", time="rfstime", propensity=False).subgroups
    assert overall.select("est", "SE", "pval").row(0) == pytest.approx((fit.params[0], fit.bse[0], fit.pvalues[0]))


def with_arms(control, treated):
    return TRIAL.with_columns(pl.col("A").replace_strict({0: control, 1: treated}))


@pytest.mark.parametrize("arms", [("unexposed", "exposed"), ("Non-user", "User"), ("usual care", "drug"), (0, 50)])
def test_a_plain_control_is_found(arms):
    result = run(with_arms(*arms), filter="none", ple="none", submod="none")
    assert result.subgroups["estimand"][0] == f"E(Y|A={arms[1]})-E(Y|A={arms[0]})"


@pytest.mark.parametrize("arms", [("old", "new"), (1, 2), ("placebo", "standard")])
def test_the_control_is_not_guessed(arms):
    with pytest.raises(InputError, match="--arms CONTROL,TREATED"):
        run(with_arms(*arms))
