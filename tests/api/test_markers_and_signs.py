"""A model with groups of markers and an early sign, in each command that reads one."""

import datetime as dt
import json

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.api.job import open_job
from causaldisc.model.scoring import Scorer
from causaldisc.pipeline.opening import as_built
from causaldisc.pipeline.replication import across_folds
from tests.api.test_report import text
from tests.model.marked import LIFE, VARIABLES, given, marked_world
from tests.support import DAY_ZERO


@pytest.fixture(scope="module")
def world():
    return marked_world()


@pytest.fixture(scope="module")
def built(world):
    # With so few other events, activity would take a share of each finding.
    return causaldisc.build(world.config(finalVariableSet=VARIABLES, adjustFor=[], **LIFE))


@pytest.fixture(scope="module")
def fresh():
    return marked_world(1)


def test_the_predictions_are_those_of_the_saved_model(world, built):
    with open_job(world.config(**LIFE)) as job:
        study, rows = as_built(job.config, job.tree, job.engine, built.model)
        scores = Scorer(study, built.model).scores(rows)
    assert scores.probability == pytest.approx(built.predictions["probability"].to_numpy(), rel=1e-3)
    assert scores.top_cause.equals(built.predictions["topCause"])


def test_the_top_cause_says_when_it_is_no_cause(world):
    twice = given("L1", None, "marker", group=1)
    twice["terms"][0]["atLeast"] = 2
    built = causaldisc.build(world.config(finalVariableSet=[*VARIABLES[:2], twice], **LIFE))
    assert set(built.predictions["topCause"]) - {"Default Cause"} == {
        "Code A in the 90 days before",
        "Early sign: Code S in the 7 days before",
        "Marker: at least 2 × Code L1 at any time before",
    }
    assert causaldisc.validate(world.config(**LIFE), model=built.model).causes["replicates"].all()


def test_a_pasted_list_refits_with_its_roles_and_groups(world, built):
    pasted = json.loads(built.model.to_bytes())["finalVariableSet"]
    again = causaldisc.build(world.config(finalVariableSet=pasted, **LIFE)).model
    assert [(v.id, v.role, v.group) for v in again.final_variable_set] == [
        (v["id"], v["role"], v.get("group")) for v in pasted
    ]
    assert again.groups == built.model.groups
    with pytest.raises(causaldisc.InputError, match="only a marker can have"):
        causaldisc.build(world.config(finalVariableSet=[given("A", -90, group=1)]))


def test_a_forecast_agrees_with_the_true_risk_of_each_kind_of_instance(built, fresh):
    day, horizon = 365, 180
    as_of = DAY_ZERO + dt.timedelta(day)
    scores = causaldisc.predict(fresh.config(**LIFE), model=built.model, as_of=str(as_of), horizon=horizon).scores
    who = scores["instance"].to_numpy()
    true_risk = -np.expm1(-fresh.hazard[who, day : day + horizon].sum(axis=1))
    kinds = {"all": ("N00", 0), "trait": (["L1", "L2"], 365), "ill": (["B1", "B2"], 30), "cause": ("A", 30)}
    for kind, (codes, far) in kinds.items():
        among = fresh.has(codes, far)[who, day] if far else np.ones(len(who), bool)
        assert 0.75 < scores["probability"].to_numpy()[among].sum() / true_risk[among].sum() < 1.3, kind


def test_each_finding_replicates_only_where_it_is_real(built, fresh):
    table = causaldisc.validate(fresh.config(**LIFE), model=built.model).causes
    assert table.select("finding", "role", "replicates").rows() == [
        (1, "cause", True),
        (2, "marker", True),
        (3, "marker", True),
        (4, "sign", True),
    ]
    groups = table.filter(role="marker")
    assert groups["estimate"].to_list() == pytest.approx(groups["saved"].to_list(), rel=0.35)
    inert = causaldisc.validate(marked_world(2, hidden=0, sign=0).config(**LIFE), model=built.model).causes
    assert inert["replicates"].to_list() == [True, False, False, False]


def test_folds_match_groups_by_their_states(world, built):
    renumbered = [v | {"group": 3 - v["group"]} if "group" in v else v for v in VARIABLES]
    del renumbered[2]
    models = [built.model, causaldisc.build(world.config(finalVariableSet=renumbered, **LIFE)).model]
    tables = [causaldisc.validate(world.config(**LIFE), model=model).causes for model in models]
    groups = across_folds(models, tables).filter(role="marker")
    assert groups.select("foldsChosen", "replicates").rows() == [(2, True)] * 2
    of_the_illness = pl.col("label").str.contains("B1")
    assert groups.filter(of_the_illness)["likelihoodGain"].item() == pytest.approx(
        pl.concat(tables).filter(of_the_illness)["likelihoodGain"].sum()
    )


def test_a_prediction_moves_with_the_count_of_a_marker(world, built):
    config = world.config(**LIFE)
    grid = causaldisc.explore(config, model=built.model, vary={"L1": [0, 1, 7], "S": [0, 1]}).predictions
    by_count, with_sign = grid["prediction"].to_numpy().reshape(3, 2).T
    assert (np.diff(by_count) > 0).all() and (with_sign > by_count).all()
    last_rows = built.predictions.group_by("instance").last().filter(topCause="Default Cause")
    row = last_rows.sort("probability", "instance").row(-1, named=True)
    held = causaldisc.explore(config, model=built.model, vary=0, hold=row["instance"]).predictions
    assert held["prediction"].item() == pytest.approx(row["probability"], rel=1e-3)


def test_the_result_and_the_report_number_the_findings_alike(world, built):
    assert [len(table) for table in (built.causes, built.markers, built.signs)] == [1, 6, 1]
    page = causaldisc.report(world.config(**LIFE), model=built.model).html
    for key, table in {"causes": built.causes, "signs": built.signs}.items():
        assert f"{table['finding'].item()}. {table['label'].item()}" in text(page, key)
    for number, label in built.markers.group_by("finding").first().select("finding", "label").rows():
        assert f"{number}. Something that these mark: {label[:7]}" in text(page, "markers")
    assert " and 1 more, at any time before" in text(page, "markers")
    assert "Code L" not in text(page, "causes")
    assert all(label[:7] in text(page, "details") for label in built.markers["label"])
