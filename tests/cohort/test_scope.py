"""Who takes part, and when. With so few people, every day at risk is a row."""

import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from tests.cohort.small import TO_LAST_EVENT, cohort, day, histories, subjects
from tests.support import one_cause, ref, select


def of_people(column):
    return ref(column, "People")


def test_time_at_risk_runs_from_after_the_first_event_to_the_last_or_the_first_target():
    studied = cohort(histories(["A0 T5 T7 B9", "A2 B8", "T3 A4", ""], **TO_LAST_EVENT))
    assert studied.targets == [(0, 5)]
    assert (studied.span(0), studied.span(1), studied.span(2)) == ((1, 4), (3, 8), None)
    assert sum(studied.removed.values()) == 2


def test_every_occurrence_is_a_target_once():
    studied = cohort(histories(["A0 T5 T5 T7 B9", "A2 B8"], targetOccurrences="every"))
    assert studied.targets == [(0, 5), (0, 7)]
    assert [when for who, when in studied.others if who == 0] == [1, 2, 3, 4, 6, 8, 9]


@pytest.mark.parametrize("person", ["A0 T5", "A0 T5 T5"])
def test_a_target_that_does_not_recur_is_not_said_to(person):
    assert "targetOccurrences" not in cohort(histories([person] * 20 + ["A0 B9"])).warnings
    with pytest.raises(InputError, match="Narrow the target"):
        cohort(histories([person]))


def test_a_recurring_target_that_nearly_all_have_names_the_key():
    with pytest.raises(InputError, match="targetOccurrences"):
        cohort(histories(["A0 T5 T7"]))
    assert "targetOccurrences" in cohort(histories(["A0 T5 T7"] * 20 + ["A0 B9"])).warnings


@pytest.mark.parametrize(
    ("selection", "kept"),
    [
        (select("Sex", "f", object="People"), {0, 1}),
        (select("Sex", "m", object="People", negate=True), {0, 1, 3}),
        (select("Sex", object="People", pattern="^[fx]"), {0, 1, 3}),
        (select("Age", object="People", **{"from": 30, "to": 50}), {0, 1, 2}),
        (select("Age", 30, 60, object="People"), {0, 3}),
        (select("Joined", "2015 Q1", object="People"), {0, 2}),
        (select("Joined", "2015-01-01", "2016", object="People"), {0, 3}),
        (select("Joined", object="People", to="2015-04"), {0, 1, 2}),
    ],
)
def test_scope_selections(selection, kept):
    columns = {"Sex": list("ffmx"), "Age": [30, 40, 50, 60], "Joined": [day(0), day(100), day(89), day(400)]}
    studied = cohort(histories(["A0 T3", "A0 B3", "A0 B3", "A0 B3"], columns, modelScopeSelections=[selection]))
    assert set(studied.ids) == kept
    assert studied.removed == {"outside modelScopeSelections": 4 - len(kept)}


def test_years_of_birth_are_selected_as_numbers():
    config = histories(["A0 T3", "A0 B3", "A0 B3"], {"Born": [1950, 1960, 1970]}, birthDimension=of_people("Born"))
    for selection in (select("Born", object="People", to=1960), select("Born", 1950, 1960, object="People")):
        assert set(cohort(config | {"modelScopeSelections": [selection]}).ids) == {0, 1}


def test_target_selections_hold_on_the_same_row_and_may_reach_up():
    config = histories(["A0 T3 U5", "A0 T4", "A0 U2 B9"], {"Sex": list("fmf")})
    both = [select("Code", "T", "U"), select("Lower", "u", "b")]
    assert cohort(config | {"targetSelections": both}).targets == [(0, 5), (2, 2)]
    above = [select("Code", "T"), select("Sex", "m", object="People")]
    assert cohort(config | {"targetSelections": above}).targets == [(1, 4)]


FEBRUARY = ["A25 T28 T35 B60", "A25 T33 B60", "A25 B62", "A25 U27 T36"]
IN_FEBRUARY = [select("Code", "T"), select("Date", **{"from": "2015-02-01", "to": "2015-02-10"})]


def test_a_period_in_the_target():
    config = histories(FEBRUARY, targetSelections=IN_FEBRUARY)
    studied = cohort(config)
    assert studied.targets == [(1, 33), (3, 36)]
    assert studied.removed == {"had the target before its period": 1}
    assert studied.span(2) == (31, 40)
    assert (0, 35) in cohort(config | {"constrainModelScopePriorToTarget": False}).targets
    first, last = cohort(config | {"constrainSurrogateTargetsToTargetTimeFrame": False}).span(2)
    assert first < 31 and last > 40


def test_time_between_two_periods_is_not_at_risk():
    periods = [select("Code", "T"), select("Date", "2015-01-03", "2015-01-06")]
    studied = cohort(histories(["A0 T5", "A0 B9"], targetSelections=periods))
    assert studied.others == [(0, 2), (1, 2), (1, 5)]


def test_the_primary_part_of_a_target_never_explains_it_and_counts_as_earlier():
    config = histories(["A25 T28 T35", "A25 T32 T34", "A25 B45"])
    events = config["objects"][1]
    events["source"] = events["source"].with_columns(Lower=pl.Series(["a", "maybe", "sure"] * 2 + ["a", "b"]))
    config["targetSelections"] = [*IN_FEBRUARY, select("Lower", "sure")]
    assert cohort(config).targets == [(0, 35), (1, 34)]
    assert "COUNT(Events[Code=T])" in subjects(config)
    config["primaryTargetSelectionAttributes"] = [ref("Code")]
    assert cohort(config).targets == [(1, 34)]
    assert not {"COUNT(Events[Code=T])", "COUNT(Events[Lower=maybe])"} & subjects(config)
    assert cohort(config, target="Lower=maybe").targets == [(0, 28), (1, 32)]


def test_the_first_event_of_a_space_is_time_zero():
    space = {"targetAndSurrogateTargetEventSpace": [select("Code", "T", "U")]}
    config = histories(["A0 T33 U35", "A0 U34 T36", "A0 B40", "U20 T35", "T32"], **space)
    studied = cohort(config)
    assert (studied.targets, studied.others) == ([(0, 33), (4, 32)], [(1, 34), (3, 20)])
    assert cohort(config | {"nonTargetRelativeTimeReferenceType": "first_event"}).others == studied.others
    assert cohort(config | {"targetSelections": IN_FEBRUARY}).others == [(1, 34)]
    assert {s for s in subjects(config | {"marginIncluded": True}) if "Code" in s} == {"COUNT(Events[Code=A])"}


def test_start_and_end_of_life():
    columns = {"Since": [day(4), day(1), None, day(0)], "Until": [day(9), day(5), day(9), None]}
    config = histories(["A0 A2 T7", "A3 T8", "A0 T6", "A4 B5"], columns)
    studied = cohort(config | {"startOfLifeDimension": of_people("Since"), "endOfLifeDimension": of_people("Until")})
    assert studied.targets == [(0, 7)]
    assert [studied.span(who) for who in range(4)] == [(5, 6), (2, 5), None, (1, 8)]


def test_an_episode_starts_observation():
    studied = cohort(histories(["T1 E4 E6 T8", "A0 T5", "A0 E3 B9"], startOfEpisodeSelections=[select("Code", "E")]))
    assert studied.targets == [(0, 8)]
    assert [studied.span(who) for who in range(3)] == [(5, 7), None, (4, 9)]


def test_observation_periods_with_gaps():
    config = histories(["A0 T12", "A0 B14", "A0 T6 B14"])
    periods = [(0, 0, 3), (0, 10, 14), (1, 0, 2), (1, 3, 4), (1, 1, 2), (1, 12, None), (2, 0, 2), (2, 10, 14)]
    source = pl.DataFrame([(who, day(a), day(b)) for who, a, b in periods], ["Id", "From", "To"], orient="row")
    config["objects"].append({"name": "Cover", "source": source, "parent": "People", "foreignKey": "Id"})
    studied = cohort(config | {"observationPeriods": {"object": "Cover", "start": "From", "end": "To"}})
    assert studied.targets == [(0, 12)]
    days = {who: [when for other, when in studied.others if other == who] for who in range(3)}
    assert days == {0: [1, 2, 3, 11], 1: [1, 2, 3, 4, 13, 14], 2: [1, 2]}
    assert studied.removed == {"targets outside observation": 1}


def test_one_observation_period_for_all():
    studied = cohort(
        histories(["A0 T5 B9", "", "A0 T8"], observationPeriods={"from": "2015-01-03", "to": "2015-01-08"})
    )
    assert studied.targets == [(0, 5)]
    assert studied.span(1) == studied.span(2) == (3, 7)


def test_time_outside_the_span_of_the_targets_table_is_not_at_risk():
    config = histories(["T6", "T9", "B7"])
    early = pl.DataFrame({"Id": [0, 1, 2, 2], "Date": [day(0), day(0), day(0), day(20)], "Part": list("ppqq")})
    config["objects"].append(config["objects"][1] | {"name": "Repairs", "source": early})
    assert cohort(config).span(2) == (6, 9)


def test_min_history_binds_targets_and_non_targets_alike():
    studied = cohort(histories(["A0 T5", "A0 T4", "A1 B9", "A0 B4"], minHistory=5, **TO_LAST_EVENT))
    assert (studied.targets, studied.others) == ([(0, 5)], [(2, when) for when in range(6, 10)])


def test_time_dimensions_override_an_objects_time():
    config = histories(["A0 T5", "A0 B9"])
    events = config["objects"][1]
    events["source"] = events["source"].with_columns(Billed=pl.col("Date") + pl.duration(days=2))
    assert cohort(config | {"timeDimensions": [ref("Billed")]}).targets == [(0, 7)]


def test_as_of_and_data_lag_cut_the_data():
    config = histories(["A0 T3", "A0 T8", "A0 B6 B9"])
    assert cohort(config | {"asOf": "2015-01-08"}).targets == [(0, 3)]
    assert cohort(config | {"dataLag": 2}).targets == [(0, 3)]
    assert cohort(config | {"observationPeriods": {"to": "-P2D"}}).targets == [(0, 3)]


def test_subsampling_keeps_the_targets_and_the_meaning_of_beta():
    config = one_cause().config()
    whole, part = (causaldisc.build(config | {"subSamplePeerGroup": share}).model for share in (1, 0.4))
    assert part.scope.targets == whole.scope.targets
    assert part.scope.non_targets == pytest.approx(0.4 * whole.scope.non_targets, rel=0.06)
    assert part.having("cause")[0].beta == pytest.approx(whole.having("cause")[0].beta, rel=0.15)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"targetSelections": [select("Code", "t")]}, r'"t" occurs nowhere in Events.Code. Did you mean "T"'),
        ({"targetSelections": [select("Cod", "T")]}, r'Did you mean "Code"'),
        ({"targetSelections": [select("Code")]}, "say which state"),
        ({"targetSelections": []}, "--target"),
        ({"minHistory": 50}, "no target is left in scope.*minHistory"),
        ({"modelScopeSelections": [select("Code", "A")]}, r"modelScopeSelections\[0\].*column of People"),
        ({"startOfLifeDimension": ref("Date")}, "startOfLifeDimension.*column of People"),
        ({"primaryTargetSelectionAttributes": [ref("Lower")]}, "not among the targetSelections"),
        ({"targetSelections": [select("Code", "T"), select("Date", "soon")]}, '"soon" is not a time'),
        ({"predictiveModelObject": "Peple"}, 'Did you mean "People"'),
        ({"independentEventConstraints": {"People": {"from": "2015"}}}, "People has no timeDimension"),
    ],
)
def test_faults_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        cohort(histories(["A0 T5", "A0 B9"], **keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"startOfLifeDimension": of_people("Since")},
        {"birthDimension": of_people("Since")},
        {"observationPeriods": {"from": "2015"}},
        {"marginIncluded": True},
        {"relativeTimeAttributeConfiguration": {"binBoundariesInBaseUnits": [[-5, 0]]}},
        {"maxDegreeInteractions": 3},
        {"findProtective": True, "finalVariableSet": []},
    ],
)
def test_a_key_without_effect_is_named(keys):
    config = histories(["A0", "B0"], {"Ill": [1, 0], "Since": [day(0)] * 2})
    assert "no effect" not in cohort(config, target="Ill").warnings
    assert f"{next(iter(keys))}: has no effect" in cohort(config | keys, target="Ill").warnings


@pytest.mark.parametrize(
    "key", ["ignoreEvents", "rejectAsExplanation", "alwaysReport", "independentAggregationConstraints"]
)
def test_a_state_that_occurs_nowhere_is_named(key):
    studied = cohort(histories(["A0 T5", "A0 B9"], **{key: [select("Code", "A", "b")]}))
    assert f'{key}[0].selectedStates: "b" occurs nowhere' in studied.warnings
