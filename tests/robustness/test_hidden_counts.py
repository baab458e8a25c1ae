"""Under minCellCount, a small count follows from no files together.

Tables that differ only in the hidden count are run. If they give the same files, no reader can tell them apart.
"""

import json

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.model.masking import Cell, Totals, coarse, without_small_groups
from tests.support import World

LEAST, N_ROWS = 11, 2000
PUBLIC = ("model.json", "variables.csv", "candidates.csv", "search.csv", "roc.csv")


def table(n_targets, exposed_targets, exposed_others):
    rows = np.arange(N_ROWS)
    is_exposed = (rows < exposed_targets) | (rows >= N_ROWS - exposed_others)
    return pl.DataFrame({"x": np.where(is_exposed, "yes", "no"), "y": (rows < n_targets).astype(int)})


def config(frame, **keys):
    target = {"attribute": {"object": "T", "dimension": "y"}, "selectedStates": ["1"]}
    return {"objects": [{"name": "T", "source": frame}], "targetSelections": [target], "minCellCount": LEAST, **keys}


def files(folder, names=PUBLIC):
    return tuple((folder / name).read_text() for name in names)


@pytest.mark.parametrize(
    "tables",
    [
        pytest.param([(35, 6, 2), (35, 7, 2), (35, 8, 2), (35, 9, 3)], id="few targets with it"),
        pytest.param([(35, 7, 90), (35, 8, 100), (35, 9, 110)], id="few targets among many with it"),
        pytest.param([(300, 300 - k, 500) for k in (1, 2, 5, 9)], id="few targets without it"),
        pytest.param([(300, 100, k) for k in (1, 2, 5, 9)], id="few non-targets with it"),
    ],
)
def test_several_small_counts_give_the_same_files(tmp_path, tables):
    seen = set()
    for number, counts in enumerate(tables):
        out, settings = tmp_path / str(number), config(table(*counts))
        assert causaldisc.build(settings, out=out).causes["label"].to_list() == ["x is yes"]
        seen.add(files(out))
    # A figure may cross one step of its rounding, which leaves several counts on either side.
    assert len(seen) <= len(tables) // 2


def test_no_other_command_tells_them_apart(tmp_path):
    seen = set()
    for targets in (7, 8):
        out, settings = tmp_path / str(targets), config(table(35, targets, 2))
        causaldisc.build(settings, out=out)
        causaldisc.validate(settings, out=out)
        causaldisc.why(settings, "x=yes", out=out)
        assert causaldisc.graph(settings, out=out).edges["strength"].to_list() == [None]
        causaldisc.report(settings, out=out)
        names = ("validation.json", "validation.csv", "why.json", "why.svg", "edges.csv", "graph.dot", "report.html")
        seen.add(files(out, names))
    assert len(seen) == 1


def test_the_background_times_the_totals_is_not_the_hidden_count():
    def recovered(targets):
        model = causaldisc.build(config(table(35, targets, 2))).model
        return round(model.scope.targets - model.having("default")[0].risk * N_ROWS)

    assert recovered(4) == recovered(7) == recovered(10)


def test_a_masked_model_opens_scores_and_diffs(tmp_path):
    settings = config(table(35, 7, 2))
    built = causaldisc.build(settings, out=tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["isCoarse"]
    risks = built.predictions["probability"]
    assert risks[0] == pytest.approx(7 / 9, abs=0.1) and risks[100] == pytest.approx(28 / 1991, rel=0.2)
    scored = causaldisc.predict(settings, out=tmp_path).scores
    assert sorted(scored.select(pl.selectors.float()).to_series()) == pytest.approx(sorted(risks), abs=1e-6)
    assert not causaldisc.diff(tmp_path / "model.json", built.model).is_material


def test_a_model_without_small_counts_keeps_its_figures():
    frame = table(300, 100, 200)
    masked, plain = (causaldisc.build(config(frame, minCellCount=least)) for least in (LEAST, 0))
    assert masked.variables.equals(plain.variables) and masked.roc.equals(plain.roc)


def test_the_other_states_of_a_column_do_not_leave_the_small_one():
    cells = [Cell(7, 300, "site"), Cell(40, 700, "site"), Cell(53, 1000, "site"), Cell(50, 1000, "sex")]
    assert Totals(LEAST, 100, N_ROWS).hidden(cells) == [True, True, False, False]
    assert Totals(LEAST, 100, N_ROWS).hidden(cells[2:], shown=cells[1:2]) == [True, False]


def test_the_instances_less_the_rows_are_not_a_small_count():
    frame = table(300, 100, 200).with_columns(y=pl.when(pl.int_range(N_ROWS) % 500 > 0).then("y"))
    scope = causaldisc.build(config(frame)).model.scope
    assert [rule.removed for rule in scope.attrition] == [None] and scope.instances is None


def test_the_groups_of_a_calibration_do_not_leave_a_small_one():
    groups = pl.DataFrame({"rows": [500, 400, 300], "targets": [30, 20, 7]})
    assert without_small_groups(groups, LEAST)["targets"].to_list() == [30]


def test_a_coarse_figure_is_finer_the_more_targets_it_rests_on():
    assert (coarse(50.7), coarse(50.7, side=-1)) == (64, 32)
    assert coarse(50.7, 10_000, LEAST) == pytest.approx(50.7, rel=0.01)


def test_an_arm_with_few_events_has_no_estimate(tmp_path):
    rows = np.arange(400)
    frame = pl.DataFrame({"arm": rows % 2, "age": rows % 7, "y": ((rows < 14) | (rows % 6 == 0)).astype(int)})
    result = causaldisc.subgroups(config(frame, targetSelections=[]), "y", "arm", out=tmp_path)
    assert result.subgroups.select("N", "events", "est", "SE").row(0) == (None,) * 4
    assert not list(tmp_path.glob("*.svg")) and "minCellCount" in result.warnings[-1]


def test_a_rare_cause_among_events_is_masked_and_still_forecasts(tmp_path):
    made = World(2, n=400, days=300, rates={"A": 0.004, "R": 0.00012}, noise=2)
    made.strike(0.0003 + 0.02 * made.has("A", 30) + 0.3 * made.has("R", 7))
    plain = causaldisc.build(made.config())
    [rare] = [v for v in plain.model.having("cause") if v.terms[0].states == {"Code": "R"}]
    settings = made.config(minCellCount=rare.targets + 2)
    masked = causaldisc.build(settings, out=tmp_path)
    [shown] = [v for v in masked.model.having("cause") if v.id == rare.id]
    assert (shown.targets, shown.rate_ratio_interval, shown.likelihood_gain, shown.exposed_share) == (None,) * 4
    assert np.log2(shown.rate_ratio) == pytest.approx(round(np.log2(shown.rate_ratio)), abs=0.01)
    assert not causaldisc.diff(plain.model, masked.model).is_material
    exact, rough = (
        causaldisc.predict(settings, model=built.model, horizon=30, as_of="2015-05-01").scores["probability"].sum()
        for built in (plain, masked)
    )
    assert rough == pytest.approx(exact, rel=0.15)
    causaldisc.why(settings, "Code=R", out=tmp_path)
    answer = json.loads((tmp_path / "why.json").read_text())
    assert answer["crudeRateRatio"] is answer["rateRatioInterval"] is answer["exposed"]["targets"] is None
    edges = causaldisc.graph(settings, out=tmp_path).edges
    assert edges.filter(pl.col("cause").str.ends_with("R"))["attributableEvents"].to_list() in ([], [None])
    assert causaldisc.validate(settings, folds=2, out=tmp_path).calibration.is_empty()
    assert f"about {shown.rate_ratio:,.0f}" in causaldisc.report(settings, out=tmp_path).html
