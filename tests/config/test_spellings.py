"""Configs as Xplain Data writes them mean what this project's own spellings do."""

import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from causaldisc.config.load import load
from tests.support import World, one_cause, ref

TABLES = {"objects": [{"name": "People"}, {"name": "Events", "parent": "People", "foreignKey": "Id"}]}
CODE, DOSE, TIME = ref("Code", attribute="Code"), ref("Dose"), ref("Time to target of model")
QUANTILE = {"type": "QUANTILE", **DOSE}
COUNTED = {"type": "COUNTDISTINCT", **ref("Code")}


def spaces(*items):
    return {"independentVariableSets": [{"variableSpaceDefinitions": list(items)}]}


def auto(*aggregations):
    return {"independentVariableSets": {"autoSpaceDefinitions": {"object": "Events", "aggregations": aggregations}}}


SAME = {
    "subGroupings": (
        spaces({"groupBy": {"subGroupings": [{"attribute": CODE}, {"attribute": DOSE}]}}),
        spaces({"groupBy": [CODE, DOSE]}),
    ),
    "combinations": (
        spaces({"groupBy": CODE, "combinations": [{"subGroupings": [DOSE, TIME]}, {"subGroupings": [TIME]}]}),
        spaces({"groupBy": CODE, "combinations": [[DOSE, TIME], [TIME]]}),
    ),
    "level number": (
        spaces({"groupBy": {"attribute": ref("Code", name="Code"), "groupByLevelNumber": 2}}),
        spaces({"groupBy": {"attribute": CODE, "groupByLevel": 2}}),
    ),
    "exponential ranges": (
        spaces({"groupBy": [CODE, {"attribute": TIME, "groupByLevelNumber": 3, "groupByLevel": "Exponential Ranges"}]}),
        spaces({"groupBy": [CODE, TIME]}),
    ),
    "quantiles": (
        spaces({"aggregation": QUANTILE | {"aggregationType": "QUANTILE", "quantiles": [0.1, 0.9]}}, {"groupBy": CODE}),
        spaces(
            {"aggregation": QUANTILE | {"quantile": 0.1}},
            {"groupBy": CODE},
            {"aggregation": QUANTILE | {"quantile": 0.9}},
        ),
    ),
    "quantiles of an object": (
        auto(QUANTILE | {"aggregationName": "Tails", "quantiles": [0.1, 0.9]}),
        auto(QUANTILE | {"quantile": 0.1}, QUANTILE | {"quantile": 0.9}),
    ),
    "the column's own attribute": (auto(COUNTED | {"attribute": "code"}), auto(COUNTED)),
    "null": ({"primaryTargetSelectionAttributes": None}, {}),
}


@pytest.mark.parametrize("name", SAME)
def test_a_spelling_loads_as_our_own(name):
    theirs, ours = (load(TABLES | keys, {}).config for keys in SAME[name])
    assert theirs == ours


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (auto({"type": "SUM", "aggregationType": "AVG", **DOSE}), "that differ"),
        (auto(QUANTILE | {"quantiles": [0.5, 2]}), "less than or equal to 1"),
        (auto(QUANTILE | {"quantiles": []}), "quantiles"),
        (spaces({"groupBy": {"subGroupings": [CODE], "more": 1}}), "groupBy"),
        (
            {"predictiveModelObject": "People", "independentVariableSets": {"predictiveModelObject": "Events"}},
            r'Sets\[0\].predictiveModelObject: "Events" is not',
        ),
    ],
)
def test_what_cannot_be_meant_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        load(TABLES | keys, {})


def test_a_set_may_name_the_instances():
    world = one_cause(n=400, noise=8)
    config = world.config(independentVariableSets={"predictiveModelObject": "People"})
    config["objects"][0] |= {"parent": "Sites", "foreignKey": "Site"}
    config["objects"].append({"name": "Sites"})
    assert causaldisc.check(config).scope == causaldisc.check(world.config()).scope


def test_a_whole_config_with_its_own_windows_finds_the_cause():
    windows = {
        "attribute": "Custom",
        "creationMode": "IRREGULAR",
        "binBoundariesInBaseUnits": [[-200, -100, -30, -10, 0]],
        "upperBinBoundaryIncluded": False,
        "baseUnit": "DAY",
        "dimensionTimeUnit": "MILLISECOND",
    }
    groups = [{"attribute": item, "groupByLevelNumber": 1, "includeUpperLevels": True} for item in (CODE, TIME)]
    definitions = {"autoSpaceDefinitions": [], "variableSpaceDefinitions": [{"groupBy": {"subGroupings": groups}}]}
    world = one_cause(n=800, noise=8)
    twins = world.events.filter(Code="A")
    events = pl.concat([world.events, *(twins[k::4].with_columns(Code=pl.lit(f"B{k}")) for k in (0, 1))])
    events = pl.concat([events, *(twins[::2].with_columns(Code=pl.lit(name)) for name in ("C", "D"))])
    config = world.config(
        events=events,
        relativeTimeAttributeConfiguration=windows,
        independentEventConstraints={"Events": {"from": "2014-01", "to": "2017-01"}},
        independentVariableSets=[{"predictiveModelObject": "People", "defaultThresholds": [], **definitions}],
        computeRelatedFactors=1,
    )
    (cause,) = causaldisc.build(config).model.having("cause")
    assert (cause.id, len(cause.related)) == ("COUNT(Events[Code=A])[-30,0]>=1", 1)


def test_different_classes_are_counted_and_not_different_codes():
    classes = {letter: [f"{letter}{k}" for k in range(3)] for letter in "ABC"}
    world = World(n=1000, noise=1, rates={code: 0.003 for codes in classes.values() for code in codes})
    world.strike(0.00005 + 0.02 * (sum(world.has(codes, 30) * 1 for codes in classes.values()) >= 3))
    listed = pl.DataFrame(
        [(code, name) for name, codes in classes.items() for code in codes], ["K", "Class"], orient="row"
    )
    catalogue = {"dimension": "Code", "source": listed, "key": "K", "levels": "Class"}
    both = spaces({"aggregation": COUNTED}, {"aggregation": COUNTED | {"attribute": "Class"}})
    config = world.config(on_events={"catalogues": catalogue}, **both)
    result = causaldisc.build(config)
    assert result.causes["label"].to_list() == ["number of different Class at least 3 in the 30 days before"]
    saved = result.model.model_dump(mode="json")["finalVariableSet"]
    refit = causaldisc.build(config | {"finalVariableSet": saved})
    assert refit.causes["targets"].to_list() == result.causes["targets"].to_list()
    overlapping = {"dimension": "Code", "groups": {"x": ["A0", "B0"], "y": ["A0"]}}
    counted = spaces({"aggregation": COUNTED | {"attribute": "group"}})
    with pytest.raises(InputError, match="several classes"):
        causaldisc.build(world.config(on_events={"catalogues": overlapping}, **counted))
