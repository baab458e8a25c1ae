import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from tests.cohort.small import candidates, cohort, day, explicit, opened
from tests.support import World, ref, select, states

CODES = ["a.x.1", "a.x.2", "a.y.1", "b.x.1", "b.z.1", "c"]
LISTED = pl.DataFrame(
    {"Key": CODES[:5], "Name": list("VWXYZ"), "Top": list("aaabb"), "Middle": ["a.x", "a.x", "a.y", "b.x", "b.z"]}
)
PAIRS = pl.DataFrame({"Up": ["a", "a", "a", "one", "one", "one"], "Down": [*CODES[:3], "a.x.1", "b.x.1", "b.z.1"]})
TABLE = {"source": LISTED, "key": "Key", "label": "Name", "levels": ["Top", "Middle"]}
ANCESTORS = {"source": PAIRS, "ancestor": "Up", "descendant": "Down"}
A, AX, B = CODES[:3], CODES[:2], CODES[3:5]
KINDS = {
    "table": (TABLE, {("Top", "a"): A, ("Top", "b"): B, ("Middle", "a.x"): AX}),
    "prefixes": ({"prefixLengths": [3, 1]}, {("prefix1", "a"): A, ("prefix1", "b"): B, ("prefix3", "a.x"): AX}),
    "separator": ({"separator": "."}, {("level1", "a"): A, ("level1", "b"): B, ("level2", "a.x"): AX}),
    "groups": ({"groups": {"a": A, "g": ["c", A[0]]}}, {("group", "a"): A, ("group", "g"): ["c", A[0]]}),
    "ancestors": ({"ancestors": ANCESTORS}, {("ancestor", "a"): A, ("ancestor", "one"): [A[0], *B]}),
}


def one_each(*catalogues, **keys):
    """Person k has the k-th code, and the last has the target too."""
    rows = [(k, day(0), code) for k, code in enumerate(CODES)] + [(k, day(2), "end") for k in range(5)]
    events = pl.DataFrame([*rows, (5, day(2), "T")], ["Id", "Date", "Code"], orient="row")
    on_events = {"catalogues": [{"dimension": "Code", **catalogue} for catalogue in catalogues]}
    return World(n=6, noise=0).config(events=events, on_events=on_events, **keys)


def members(config, **options):
    """The codes of each searched cell, by its level and state."""
    with opened(config, **options) as studied:
        terms = {t: n for t, n in studied.candidates().items() if n and t.at_least == 1 and t.window[0] is None}
        rows = {term: studied.true_rows(term) for term in terms}
        assert {term: len(holding) for term, holding in rows.items()} == terms
        return {(t.level, t.states["Code"]): {CODES[studied.ids[k]] for k in holding} for t, holding in rows.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_every_level_is_searched_and_a_class_of_one_code_is_that_code(kind):
    catalogue, classes = KINDS[kind]
    leaves = {(None, code): {code} for code in CODES}
    assert members(one_each(catalogue)) == leaves | {cell: set(codes) for cell, codes in classes.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_selection_may_name_a_state_of_any_level(kind):
    config = one_each(KINDS[kind][0])
    assert set().union(*members(config, ignore="Code=a").values()) == set(CODES) - set(A)
    assert cohort(config | {"indexSelections": [select("Code", "a", "c")]}).ids == [0, 1, 2, 5]


def test_a_selection_may_fix_its_level():
    config = one_each(TABLE, {"groups": {"a": ["c"]}})
    at_level = {"attribute": ref("Code", attribute="Top"), "selectedStates": ["a"]}
    assert set().union(*members(config | {"ignoreEvents": [at_level]}).values()) == {*B, "c"}
    assert set().union(*members(config, ignore="Code=a").values()) == set(B)


def test_groups_may_list_classes_and_come_from_several_catalogues():
    codes_of = members(one_each(TABLE, {"groups": {"g": ["b", "c"]}}, {"groups": {"h": ["a.x", "c"]}}))
    assert (codes_of["group", "g"], codes_of["group", "h"]) == ({*B, "c"}, {*AX, "c"})


@pytest.mark.parametrize(
    ("group_by", "expected"),
    [
        ({"groupByLevel": 1}, {"a", "b"}),
        ({"groupByLevel": "Middle"}, {"a.x", "a.y", "b.x", "b.z"}),
        ({"groupByLevel": 2, "includeUpperLevels": True}, {"a", "b", "a.x", "a.y", "b.x", "b.z"}),
        ({"groupByLevel": "Code"}, set(CODES)),
        ({"groupByStates": ["b", "c"]}, {"b", "c"}),
        ({"attribute": ref("Code", attribute="Top")}, {"a", "b"}),
    ],
)
def test_a_group_by_picks_levels_and_states(group_by, expected):
    assert {
        state for _, state in members(one_each(TABLE, **explicit({"attribute": ref("Code")} | group_by)))
    } == expected


def test_an_unknown_level_or_state_is_named():
    with pytest.raises(InputError, match=r'"Tpo" is not a level of Code\. Did you mean "Top"'):
        candidates(one_each(TABLE, **explicit(ref("Code", attribute="Tpo"))))
    with pytest.raises(InputError, match=r'groupByStates: "a\.q" occurs nowhere'):
        candidates(one_each(TABLE, **explicit({"attribute": ref("Code"), "groupByStates": "a.q"})))
    some = one_each(TABLE, **explicit({"attribute": ref("Code"), "groupByStates": ["c", "a.q"]}))
    assert any('"a.q" occurs nowhere' in warning for warning in causaldisc.check(some).warnings)


def test_a_rejected_state_still_counts_in_its_class():
    codes_of = members(one_each(TABLE, rejectAsExplanation=[select("Code", "a.x.1", "b")]))
    assert not {(None, "a.x.1"), ("Top", "b")} & set(codes_of)
    assert (codes_of["Top", "a"], codes_of[None, "b.x.1"]) == (set(A), {"b.x.1"})


def test_of_ancestors_with_the_same_codes_the_narrowest_is_named():
    pairs = pl.DataFrame({"Up": ["all"] * 3 + ["few"] * 2, "Down": [*B, "unused", *B]})
    assert set(members(one_each({"ancestors": ANCESTORS | {"source": pairs}}))) >= {("ancestor", "few")}


@pytest.mark.parametrize("acting", ["class", "one"])
def test_the_model_names_the_level_that_fits(acting):
    rare = [f"R{k:02}" for k in range(40)]
    world = World(rates=dict.fromkeys(rare, 0.00002) | {"S1": 0.001, "S2": 0.001})
    world.strike(0.00005 + 0.004 * world.has(rare if acting == "class" else "S1", 30))
    names = pl.DataFrame({"Key": ["R", "S1"], "Name": ["Rare drugs", "Aspirin"]})
    catalogue = {"dimension": "Code", "prefixLengths": [1], "source": names, "key": "Key", "label": "Name"}
    result = causaldisc.build(world.config(on_events={"catalogues": [catalogue]}))
    label = "any Code under Rare drugs (R)" if acting == "class" else "Aspirin (S1)"
    assert result.causes["label"].to_list() == [f"{label} in the 30 days before"]


def test_a_column_of_the_instances_has_levels_too():
    world = World(noise=5)
    config = world.strike(0.0001 + 0.0005 * (world.site < 2)[:, None]).config(**explicit(ref("Site", "People")))
    config["objects"][0]["catalogues"] = [{"dimension": "Site", "groups": {"north": ["site 0", "site 1"]}}]
    assert states(causaldisc.build(config)) == [("north",)]
