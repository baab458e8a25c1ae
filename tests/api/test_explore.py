"""What-if predictions, against the noisy-OR worked out by hand and against the build's own predictions."""

import math
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import causaldisc
from causaldisc.cli.main import run
from tests.support import World, datasets, one_cause, ref, select

ROUNDING = 0.002  # the saved curves have four decimals


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 3000
    frame = pl.DataFrame(
        {
            "id": np.arange(n) + 100,
            "dose": pl.Series(np.where(rng.random(n) < 0.1, np.nan, rng.integers(0, 100, n)), nan_to_null=True),
            "ward": rng.choice(["a", "b,c", "<i>=1</i>", "d"], n, p=[0.5, 0.25, 0.15, 0.1]),
            "height": rng.normal(170, 10, n).round(1),
            "prediction": rng.choice(["x", "y"], n),
        }
    )
    spared = 0.95 * (1 - 0.6 * (frame["dose"].to_numpy() >= 50)) * (1 - 0.3 * (frame["ward"] == "b,c").to_numpy())
    return frame.with_columns(ill=pl.Series(rng.random(n) > spared))


@pytest.fixture(scope="module")
def built(table):
    return causaldisc.build(table, target="ill")


@pytest.fixture
def explore(table, built):
    return lambda **options: causaldisc.explore(table, model=built.model, **options)


def by_hand(model, row):
    def holds(term):
        value = row[term.dimension]
        if term.states:
            return value == term.states[term.dimension]
        return value is not None and (value >= term.at_least if term.below is None else value < term.below)

    return 1 - math.prod(1 - v.beta for v in model.final_variable_set if all(holds(t) != t.negated for t in v.terms))


def values(result, name):
    return result.predictions[name].unique(maintain_order=True).to_list()


def test_every_combination_gets_the_noisy_or(explore, built, table):
    result = explore(vary=2)
    assert result.varied == ["dose", "ward"]
    assert values(result, "dose") == pytest.approx(np.nanquantile(table["dose"], [0.05, 0.25, 0.5, 0.75, 0.95]))
    assert values(result, "ward") == ["a", "b,c", "<i>=1</i>", "d"]
    assert values(result, "height") == [table["height"].median()]
    assert result.predictions.columns == ["dose", "ward", "height", "Table.prediction", "prediction"]
    assert len(result.predictions) == 20
    for row in result.predictions.iter_rows(named=True):
        assert row["prediction"] == pytest.approx(by_hand(built.model, row), abs=1e-7)


@pytest.mark.parametrize(
    ("vary", "names"),
    [(1, ["dose"]), ([2], ["ward"]), ("2:3", ["ward", "height"]), ("height,dose", ["dose", "height"]), (0, [])],
)
def test_features_by_count_rank_or_name(explore, vary, names):
    assert explore(vary=vary).varied == names


def test_given_values_quantiles_and_categories(explore, table):
    assert values(explore(vary="dose=10:30:10"), "dose") == [10, 20, 30]
    assert values(explore(vary="dose=1.5,NA"), "dose") == [1.5, None]
    assert values(explore(vary="ward=b,c"), "ward") == ["b,c"]
    assert values(explore(vary={"ward": "<i>=1</i>"}), "ward") == ["<i>=1</i>"]
    assert values(explore(vary="ward", characters=2), "ward") == ["a", "b,c"]
    assert values(explore(vary="height", numerics=[0, 1]), "height") == [table["height"].min(), table["height"].max()]
    assert values(explore(vary="height", numerics=2), "height") == pytest.approx(
        np.quantile(table["height"], [0.05, 0.95])
    )


def test_an_unused_column_varies_with_a_warning(explore):
    result = explore(vary="height")
    assert len(values(result, "prediction")) == 1
    assert 'does not use "height"' in result.warnings[0]


def test_holding(explore, built, table):
    row = table.row(7, named=True)
    for hold in (107, "107", table[7].drop("prediction")):
        [found] = explore(vary=0, hold=hold).predictions.iter_rows(named=True)
        assert (found["dose"], found["ward"], found["height"]) == (row["dose"], row["ward"], row["height"])
        assert found["prediction"] == pytest.approx(by_hand(built.model, row), abs=1e-7)
    assert explore(vary=0, hold=["107", "dose=NA"]).predictions.row(0)[:2] == (None, row["ward"])
    assert values(explore(vary=0, hold="numerics=mean"), "dose") == [pytest.approx(table["dose"].mean())]
    rarest = {"numerics": np.max, "characters": lambda counts: min(counts, key=counts.get)}
    assert explore(vary=0, hold=rarest).predictions.row(0)[:2] == (99, "d")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "dos"}, '--vary: "dos" is not a feature.*Did you mean "dose"'),
        ({"vary": "ill"}, "other than the target"),
        ({"vary": "id"}, "not a feature"),
        ({"vary": [9]}, "no rank among 4"),
        ({"vary": -1}, "no rank"),
        ({"vary": "ward=z"}, '"z" occurs nowhere in ward'),
        ({"vary": "dose=high"}, "Give a number"),
        ({"vary": "dose=1:9:0"}, "FROM:TO:STEP"),
        ({"vary": {"dose": []}}, "has no values"),
        ({"vary": ["dose=1:2000", "height=1:2000"]}, "over the limit"),
        ({"hold": "5"}, '"5" is not an id'),
        ({"hold": [100, 101]}, "second instance"),
        ({"hold": "dosis=1"}, 'Did you mean "dose"'),
        ({"numerics": [2]}, "--numerics"),
        ({"characters": 0}, "--characters"),
        ({"plot": 5}, "--plot"),
    ],
)
def test_bad_requests(explore, options, message):
    with pytest.raises(causaldisc.InputError, match=message):
        explore(**options)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_plot_names_its_features_as_text(explore, count):
    result = explore(numerics=2, characters=3)
    text = "".join(ElementTree.fromstring(result.plot(count)).itertext())
    assert [name for name in result.varied if name in text] == result.varied[:count]
    assert ("<i>=1</i>" in text) == (count > 1)


def term(code, far, at_least=1, **more):
    return {"object": "Events", "states": {"Code": code}, "window": [-far, 0], "atLeast": at_least, **more}


def test_an_instance_keeps_its_own_prediction():
    variables = [
        [term("A", 30)],
        [term("A", 365, 2), term("N01", 90, negated=True)],
        [term("A", 90, 50, aggregation="MAX", dimension="Dose")],
        [{"object": "People", "aggregation": "VALUE", "states": {"Sex": "f", "Site": "site 1"}}],
    ]
    config = one_cause().config(
        finalVariableSet=[{"terms": terms} for terms in variables],
        adjustFor=["activity", "calendar", ref("Age", "People")],
        clusterDimension=ref("Site", "People"),
    )
    built = causaldisc.build(config)
    last = built.predictions.group_by("instance").last().sort("probability")
    for row in last.gather([0, len(last) // 2, -200, -40, -1]).iter_rows(named=True):
        found = causaldisc.explore(config, model=built.model, vary=0, hold=row["instance"])
        assert found.predictions["prediction"].item() == pytest.approx(row["probability"], rel=ROUNDING, abs=1e-6)
    assert len(values(causaldisc.explore(config, model=built.model, vary="Age"), "prediction")) == 5


def test_counts_move_their_variables_and_the_windows_around_them():
    world = World(1, rates={"A": 0.004})
    world.strike(
        0.00005 + 0.002 * world.has("A", 30) + 0.004 * (world.total("A", 30) > 1) + 0.0005 * world.has("A", 90)
    )
    given = [{"terms": [own]} for own in (term("A", 30), term("A", 30, 2), term("A", 90))]
    config = world.config(finalVariableSet=given, adjustFor=[])
    model = causaldisc.build(config).model
    month, quarter = (f"count of Code A in the {days} days before" for days in (30, 90))
    found = causaldisc.explore(config, model=model, vary=month).predictions
    assert found[month].to_list() == found[quarter].to_list() == [0, 1, 2]
    spared = {v.terms[0].id[-12:].rpartition(")")[2] if v.terms else "": 1 - v.beta for v in model.final_variable_set}
    steps = [spared[""], spared["[-30,0]>=1"] * spared["[-90,0]>=1"], spared["[-30,0]>=2"]]
    assert found["prediction"].to_list() == pytest.approx(1 - np.cumprod(steps), abs=1e-7)
    both = causaldisc.explore(config, model=model, vary={month: [0, 1], quarter: [0, 1]}).predictions
    assert both.select(month, quarter).rows() == [(0, 0), (0, 1), (1, 1)]
    with pytest.raises(causaldisc.InputError, match="fits several features"):
        causaldisc.explore(config, model=model, vary="A")


def test_the_default_grid_reaches_past_each_threshold(table):
    tests = [{"below": 2}, {"atLeast": 30}, {"atLeast": 35}, {"atLeast": 98}]
    terms = [{"object": "Table", "aggregation": "VALUE", "dimension": "dose", **test} for test in tests]
    config = {
        "objects": [{"name": "Table", "source": table, "key": "id"}],
        "targetSelections": [select("ill", object="Table")],
        "finalVariableSet": [{"terms": [term]} for term in terms],
    }
    doses = causaldisc.explore(config, model=causaldisc.build(config).model, vary="dose").predictions["dose"]
    assert set(np.searchsorted([2, 30, 35, 98], doses, "right")) == {0, 1, 2, 3, 4}


def test_a_default_only_model_and_a_column_beside_events():
    config = World(2, n=800).strike(0.0003).config(finalVariableSet=[], alwaysReport=[select("Code", "N01")])
    model = causaldisc.build(config).model
    assert causaldisc.explore(config, model=model).predictions.shape == (1, 1)
    assert sorted(values(causaldisc.explore(config, model=model, vary="Sex"), "Sex")) == ["f", "m"]


def test_the_uses_of_the_reference_on_pima(tmp_path, capsys):
    path = datasets() / "tables" / "pima.csv"
    pima, model = pl.read_csv(path), causaldisc.build(path, target="diabetes", out=tmp_path).model

    def explored(*arguments):
        assert run(["explore", str(path), "--out", str(tmp_path), *arguments]) == 0
        found = pl.read_csv(tmp_path / ("explore-instance.csv" if "321" in arguments else "explore.csv"))
        assert set(found.columns) == set(pima.columns) - {"patient_id", "diabetes"} | {"prediction"}
        assert found["prediction"].to_list() == pytest.approx(
            [by_hand(model, row) for row in found.to_dicts()], abs=1e-7
        )
        return found

    usual = explored()
    assert sum(column.n_unique() > 1 for column in usual.drop("prediction")) == 4
    assert usual.columns[0] == "plasma_glucose"
    assert b"plasma_glucose" in (tmp_path / "explore.svg").read_bytes()
    named = explored("--vary", "weight_class", "--vary", "plasma_glucose", "--plot", "0")
    assert (len(named), named["weight_class"][0], named["age"][0]) == (30, "obese", pima["age"].median())
    assert not (tmp_path / "explore.svg").exists()
    patient = explored("--hold", "321", "--plot", "0")
    assert patient["pedigree"].unique().item() == pima.filter(patient_id=321)["pedigree"].item()
    held = ["pregnancies=2", "pedigree=.5", "age=25", "insulin=NA", "skinfold=NA", "diastolic_bp=85"]
    vary = ["--vary=weight_class=normal,overweight,obese", "--vary=plasma_glucose=60:200:10"]
    given = explored(*vary, *(f"--hold={text}" for text in held))
    assert (len(given), given["insulin"].null_count(), given["age"][0]) == (45, 45, 25)
    assert "held: insulin = missing" in capsys.readouterr().out
