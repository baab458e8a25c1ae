"""Which terms a config puts in the search space."""

import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from tests.cohort.small import auto, candidates, cohort, day, explicit, histories, opened, subjects
from tests.support import World, ref, select

TIME = "Time to target of model"
CODE, LOWER = ref("Code"), ref("Lower")


def small(**keys):
    columns = {"Sex": list("fmf"), "Age": [30.5, 60, None]}
    return histories(["A0 A1 B2 T5", "A0 C3 A9", "B0 A9"], columns, **keys)


def columns_of(config, **options):
    return {tuple(term.states) or term.dimension for term in candidates(config, **options)}


def windows(config):
    return sorted({term.window for term in candidates(config)}, key=lambda window: -(window[0] or -1e9))


def test_the_default_leaves_out_ids_times_free_text_numbers_and_the_roots_columns():
    world = World(n=200, noise=5).strike(0.001)
    serial = pl.int_range(pl.len())
    events = world.events.with_columns(
        EventID=serial,
        Ward=serial % 3,
        Logged=pl.col("Date"),
        Note=pl.format("a long remark, of the kind that someone types anew each time: {}", serial),
    )
    assert columns_of(world.config(events=events)) == {("Code",), ("Ward",)}


def test_a_flat_table_searches_every_other_column_in_both_directions():
    people = World(n=200, noise=0).people.with_columns(Ill=pl.col("Id") % 2)
    with opened(people, target="Ill") as studied:
        terms = studied.candidates()
    assert {term.dimension for term in terms} == {"Sex", "Age", "Site"}
    ages = {term: rows for term, rows in terms.items() if term.dimension == "Age"}
    assert {term.below is None for term in ages} == {True, False}
    for term, rows in ages.items():
        assert rows == (people["Age"] >= term.at_least if term.below is None else people["Age"] < term.below).sum()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ["Code", "Lower", "Cost (net)"]),
        ({"inclusionPattern": ["Co.."]}, ["Code"]),
        ({"inclusionPattern": ["Cost (net)", "L.*"]}, ["Cost (net)", "Lower"]),
        ({"exclusionPattern": ["Co.*"]}, ["Lower"]),
        ({"inclusionPattern": ".*e.*", "exclusionPattern": "Cost (net)"}, ["Code", "Lower"]),
    ],
)
def test_patterns_match_whole_names(keys, expected):
    config = small(**auto(**keys))
    config["objects"][1]["source"] = config["objects"][1]["source"].with_columns(pl.lit("high").alias("Cost (net)"))
    assert columns_of(config) == {(column,) for column in expected}


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_column_may_be_named_like_a_pattern(name):
    table = pl.DataFrame({"Ill": [1, 0, 0], "a": list("xxy")}).hstack([pl.Series(name, list("uvv"))])
    assert subjects(table, target="Ill", ignore=f"{name}=v") == {f"Table[{s}]" for s in ("a=x", "a=y", f"{name}=u")}


def test_a_pattern_that_excludes_nothing_is_named():
    assert '"Lowr" matches no column. Did you mean "Lower"' in cohort(small(**auto(exclusionPattern="Lowr"))).warnings


def test_thresholds_fall_back_to_the_sets_and_then_to_the_default():
    def thresholds(config):
        return {term.at_least for term in candidates(config)}

    assert thresholds(small()) == {1, 2, 3, 5, 10}
    assert thresholds(small(independentVariableSets={"defaultThresholds": [2, 4]})) == {2, 4}
    config = small(**auto(thresholds=list(range(1, 30))))
    config["independentVariableSets"]["defaultThresholds"] = [77]
    assert thresholds(config) == set(range(1, 30))


def test_several_sets_and_definitions_add_up():
    sets = [explicit(CODE)["independentVariableSets"], auto("People")["independentVariableSets"]]
    assert columns_of(small(independentVariableSets=sets)) == {("Code",), ("Sex",), "Age"}


def test_group_bys_and_combinations_cross():
    assert columns_of(small(**explicit(CODE, TIME, LOWER))) == {("Code", "Lower")}
    crossed = {("Code",), ("Code", "Lower"), ("Code", "People.Sex")}
    assert columns_of(small(**explicit(CODE, combinations=[[LOWER], [ref("Sex", "People")]]))) == crossed
    assert columns_of(small(**auto(combinations=[[LOWER]]))) == {("Code",), ("Lower",), ("Code", "Lower")}
    with opened(small(**explicit(CODE, ref("Sex", "People")))) as studied:
        [term] = [t for t in studied.candidates() if t.id == "COUNT(Events[Code=A,People.Sex=f])[all,0]>=1"]
        assert {studied.ids[k] for k in studied.true_rows(term)} == {0}
    assert subjects(small(**explicit(ref("Sex", "People"), {"attribute": ref("Age", "People")}))) == {
        "People[Age=30.5,Sex=f]",
        "People[Age=60,Sex=m]",
    }


def test_the_most_common_states_are_kept():
    config = small(**auto(inclusionPattern="Code", maxNumberVariablesPerAttribute=2))
    assert {term.states["Code"] for term in candidates(config)} == {"A", "B"}
    assert "left 2 rarer states" in " ".join(causaldisc.check(config).warnings)


def test_constraints_show_and_ignore_events_hides():
    def codes(**keys):
        return "".join(sorted(subject[-3] for subject in subjects(small(**explicit(CODE), **keys))))

    assert codes() == "ABC"
    assert codes(independentAggregationConstraints=[select("Lower", "a", "b")]) == "AB"
    assert codes(independentAggregationConstraints=[select("Code", c, negate=True) for c in "AB"]) == "C"
    assert codes(ignoreEvents=[select("Code", "A"), select("Code", "C")]) == "B"
    assert codes(ignoreEvents=[select("Code", "A", "B"), select("Lower", "b", "c")]) == "AC"
    assert codes(ignoreEvents=[select("Date", "2015-01-01")]) == "ABC"
    assert codes(ignoreEvents=[select("Date", to="2015-01-02")]) == "BC"
    assert codes(rejectAsExplanation=[select("Code", "A")]) == "BC"
    assert codes(rejectAsExplanation=[select("Lower", "a")]) == "ABC"
    assert codes(independentEventFromDate="2015-01-03") == "BC"
    assert codes(independentEventToDate="2015-01-03") == "AB"
    assert codes(independentEventConstraints={"Events": {"from": "2015-01-03", "to": "2015-01-03"}}) == "B"


def test_limits_that_hide_every_event_are_named():
    assert "Every event of Events is hidden" in cohort(small(independentEventFromDate="2019")).warnings


def test_hidden_events_still_show_that_an_instance_is_observed():
    assert cohort(small(), ignore="Code=A").others == cohort(small()).others


def test_ignore_hides_columns_and_states_of_events_and_of_instances():
    assert columns_of(small(), ignore=["Events.Lower", "Lower=a"]) == {("Code",)}
    assert subjects(small(), ignore=["Code=A", "Lower=b"]) == {"COUNT(Events[Code=C])", "COUNT(Events[Lower=c])"}
    assert subjects(small(**auto("People")), ignore=["Sex=f", "Age"]) == {"People[Sex=m]"}
    assert subjects(small(**auto("People"), rejectAsExplanation=[select("Age", object="People")])) == {
        "People[Sex=f]",
        "People[Sex=m]",
    }


def test_a_constraint_on_the_instances_binds_crossed_columns_or_is_named():
    crossed = small(**explicit(CODE, ref("Sex", "People")))
    assert subjects(crossed, ignore="Sex=f") == {f"COUNT(Events[Code={code},People.Sex=m])" for code in "AC"}
    assert "People.Sex is not searched" in cohort(small(), ignore="Sex=f").warnings


def test_age_is_that_at_the_index_time():
    config = histories(["A0 T9", "A0 B9"], {"Born": [day(4 - 14610), day(-3653)]}, birthDimension=ref("Born", "People"))
    with opened(config) as studied:
        assert "AGE(People.Born)" in {term.subject for term in studied.candidates()}
        rows = studied.true_rows({"object": "People", "aggregation": "AGE", "dimension": "Born", "atLeast": 40})
        assert [(studied.ids[k], studied.days[k]) for k in rows] == [(0, day) for day in range(4, 10)]


@pytest.mark.parametrize(
    ("keys", "fars", "near"),
    [
        ({}, [-1, -7, -30, -90, -180, -365, -730, -1825, None], 0),
        ({"processTimeScale": "HOUR"}, [-1, -6, -24, -48, -168, -720, None], 0),
        ({"predictOnRelativeTimeWithMarginOf": 1, "relativeIndependentEventsPeriod": 100}, [-7, -30, -90, -100], -1),
        ({"predictOnRelativeTimeWithMarginOfDays": 2, "processTimeScale": "HOUR"}, [-168, -720, None], -48),
    ],
)
def test_default_windows(keys, fars, near):
    assert windows(small(**keys)) == [(far, near) for far in fars]


@pytest.mark.parametrize(
    ("settings", "fars"),
    [
        ({"binBoundariesInBaseUnits": [[-50, 0], [-50, -3, 0]]}, [-3, -50]),
        ({"binBoundariesInBaseUnits": [-50, -3, 0]}, [-3, -50]),
        ({"binBoundariesInBaseUnits": [[-2, -1]], "baseUnit": "WEEK"}, [-7, -14]),
        ({"binBoundariesInBaseUnits": [[-20, -5]], "creationMode": "EQUIDISTANT"}, [-5, -10, -15, -20]),
        ({"creationMode": "EXPONENTIAL", "baseUnit": "WEEK"}, [-7, -14, -28, -91, -182, -364, -728, -1820]),
    ],
)
def test_configured_windows(settings, fars):
    config = small(processTimeScale="DAY", relativeTimeAttributeConfiguration=settings)
    assert windows(config) == [(far, 0) for far in (*fars, None)]


def test_a_group_by_picks_a_level_of_windows_by_its_name():
    settings = {"attribute": "Ago", "binBoundariesInBaseUnits": [[-50, 0], [-20, -3, 0]]}

    def fars(**keys):
        config = small(relativeTimeAttributeConfiguration=settings, **explicit(CODE, {"attribute": "Ago", **keys}))
        return [far for far, _ in windows(config)]

    assert fars(groupByLevel=1) == [-50, None]
    assert fars(groupByLevel=2) == [-3, -20, None]
    assert fars(groupByLevel=2, includeUpperLevels=True) == fars() == [-3, -20, -50, None]


@pytest.mark.parametrize(
    ("margin_included", "upper", "days"),
    [(False, False, [3, 4, 5]), (True, False, [2, 3, 4, 5]), (False, True, [3, 4])],
)
def test_which_edges_a_window_includes(margin_included, upper, days):
    settings = {"binBoundariesInBaseUnits": [[-5, 0]], "upperBinBoundaryIncluded": upper}
    keys = {"predictOnRelativeTimeWithMarginOf": 2, "marginIncluded": margin_included}
    with opened(histories(["B0 T9", "A0 B9"], relativeTimeAttributeConfiguration=settings, **keys)) as studied:
        term = {"object": "Events", "states": {"Code": "A"}, "window": [-5, -2], "atLeast": 1}
        assert [studied.days[k] for k in studied.true_rows(term)] == days


def test_with_the_margin_included_events_of_the_same_time_explain_but_the_target_does_not():
    config = histories(["A0 B5 T5", "A0 A9"], **explicit(CODE))
    assert subjects(config) == {"COUNT(Events[Code=A])"}
    assert subjects(config | {"marginIncluded": True}) == {"COUNT(Events[Code=A])", "COUNT(Events[Code=B])"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (auto(inclusionPattern="Cod"), 'inclusionPattern: "Cod" matches no column. Did you mean "Code"'),
        (auto(inclusionPattern="Co[de"), "neither a column nor a regular expression"),
        (auto(inclusionPattern="Date"), "holds times"),
        (auto("Event"), 'Did you mean "Events"'),
        (auto(thresholds=[0]), "above it"),
        (explicit(ref("Id")), "is an id"),
        (explicit(ref("Id", "People")), "is an id"),
        (explicit(CODE, CODE), "different columns"),
        (explicit("Code"), "should be"),
        (explicit(), "needs a"),
        (
            {"exhaustiveOneAttributes": ref("Sex", "People"), "ignoreEvents": select("Sex", "f", object="People")},
            "needs them all",
        ),
        ({"rejectAsExplanation": select("Age", object="People", to=40)}, "no states to bar"),
        (explicit(CODE, {"attribute": TIME, "groupByLevel": 2}), "no level of the windows"),
        (explicit(CODE, {"attribute": TIME, "groupByStates": ["x"]}), "windows have no states"),
        (explicit(CODE, aggregation={"type": "SUM", "dimension": "Date"}), "not numbers"),
    ],
)
def test_faults_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        candidates(small(**keys))


def test_a_vast_cross_product_is_refused():
    world = World(n=500, noise=5).strike(0.001)
    events = world.events.with_columns(**{name: pl.int_range(pl.len()) for name in "XYZ"})
    with pytest.raises(InputError, match="over the limit"):
        candidates(world.config(events=events, **explicit(*map(ref, "XYZ"))))


def test_a_model_of_crossed_columns_alone_scores_its_data():
    config = World(n=300, noise=5).strike(0.001).config(**explicit(CODE, ref("Sex", "People")))
    model = causaldisc.build(config).model
    assert [counted.columns for counted in model.activity] == [()]
    assert len(causaldisc.predict(config, model=model).scores) > 100
