import polars as pl
import pytest

import causaldisc
from causaldisc import InputError
from tests.cohort.small import TO_LAST_EVENT, cohort, day, histories, subjects
from tests.support import World, datasets, ref, select, states

NEW_USERS = {"indexSelections": [select("Code", "D")], **TO_LAST_EVENT}
PEOPLE = ["A0 D10 D15 T20", "D10 B50", "A0 T5 D10", "A0 T30", "D10 T10 B50", "D10 T21", "D10 B13"]


def test_the_first_matching_event_is_the_index_time():
    studied = cohort(histories(PEOPLE, **NEW_USERS))
    assert (studied.targets, studied.others) == ([(0, 10), (5, 10)], [(1, 10), (6, 10)])
    assert studied.removed == {"no event in indexSelections": 1, "had the target before the time at risk": 2}


@pytest.mark.parametrize(
    ("at_risk", "targets", "others"),
    [([1, 10], [0], [1, 5, 6]), ([0, 10], [0, 4], [1, 5, 6]), ([11, 11], [5], [1]), ([4, None], [0, 5], [1])],
)
def test_both_ends_of_the_time_at_risk_count(at_risk, targets, others):
    studied = cohort(histories(PEOPLE, timeAtRisk=at_risk, **NEW_USERS))
    assert ([who for who, _ in studied.targets], [who for who, _ in studied.others]) == (targets, others)


def test_follow_up_that_ends_early_counts_for_its_part():
    studied = cohort(histories(["D0 T2", "D0 T8", "D0 B5", "D0 B20"], timeAtRisk=[1, 10], **NEW_USERS))
    hazards = 1 / 4, 1 / 2
    assert studied.rows.person_time.tolist() == pytest.approx(
        [hazards[0] / sum(hazards), 1, hazards[0] / sum(hazards), 1]
    )


def test_follow_up_ends_with_the_targets_table():
    people = {"Until": [day(99)] * 3}
    config = histories(["D0 T5", "D0 B8", "D8"], people, endOfLifeDimension=ref("Until", "People"), **NEW_USERS)
    assert cohort(config).removed == {"no follow-up in the time at risk": 1}


def test_an_offset_moves_the_index_time_and_what_is_known_at_it():
    config = histories(["D0 A2 B6 T9", "D0 C20", "D0 T4"], indexOffset=5, **NEW_USERS)
    studied = cohort(config)
    assert (studied.targets, studied.others) == ([(0, 5)], [(1, 5)])
    assert {s for s in subjects(config) if "Code" in s} == {"COUNT(Events[Code=A])", "COUNT(Events[Code=D])"}


def test_min_history_before_an_index_event():
    studied = cohort(histories(["A0 D10 T20", "A0 D10 B20", "A1 D10 B20"], minHistory=10, **NEW_USERS))
    assert studied.ids == [0, 1]


def test_a_column_target_uses_all_events_unless_it_is_given_an_index_time():
    columns = {"Died": ["yes", "no", "no", None], "Seen": [day(5), day(5), None, day(5)]}
    config = histories(["A0 B5 C9", "A0", "A0", "A0"], columns)
    studied = cohort(config, target="Died")
    assert (studied.ids, studied.rows.is_target.tolist()) == ([0, 1, 2], [True, False, False])
    assert "order in time was not used" in studied.warnings
    assert "COUNT(Events[Code=C])" in subjects(config, target="Died")
    config["indexTimeDimension"] = ref("Seen", "People")
    studied = cohort(config, target="Died")
    assert (studied.targets, studied.others, studied.warnings) == ([(0, 5)], [(1, 5)], "")
    assert subjects(config, target="Died") == {"COUNT(Events[Code=A])", "COUNT(Events[Lower=a])"}
    assert "COUNT(Events[Code=B])" in subjects(config | {"indexOffset": 1}, target="Died")


def test_a_column_gives_an_event_target_its_index_time():
    config = histories(["A0 T9", "A0 B20", "A0 T3"], {"Seen": [day(5)] * 3}, indexTimeDimension=ref("Seen", "People"))
    studied = cohort(config)
    assert (studied.targets, studied.others) == ([(0, 5)], [(1, 5)])


def test_who_is_followed_does_not_depend_on_later_events():
    keys = {"indexTimeDimension": ref("Seen", "People"), "endOfLifeDimension": ref("Until", "People")}
    studied = cohort(histories(["A0 T9", "B8", "", "B30"], {"Seen": [day(5)] * 4, "Until": [day(20)] * 4}, **keys))
    assert studied.others == [(1, 5), (2, 5), (3, 5)]


def test_a_flat_table_with_an_index_time_searches_its_columns_and_age():
    table = pl.DataFrame({"Ill": [1, 0, 0], "Sex": list("fmf"), "Seen": [day(0)] * 3, "Born": [1950, 1990, 1970]})
    config = {
        "objects": [{"name": "T", "source": table}],
        "indexTimeDimension": ref("Seen", "T"),
        "birthDimension": ref("Born", "T"),
    }
    assert subjects(config, target="Ill") == {"T[Sex=f]", "T[Sex=m]", "AGE(T.Born)"}


def test_keys_of_time_are_refused_where_there_is_none():
    config = histories(["A0", "B0"], {"Ill": [1, 0]})
    for key, value in {"minHistory": 1, "predictOnRelativeTimeWithMarginOf": 1, "targetOccurrences": "every"}.items():
        with pytest.raises(InputError, match=key):
            cohort(config | {key: value}, target="Ill")


def test_new_users_with_a_risk_factor():
    world = World(rates={"A": 0.001, "D": 0.002})
    first = world.has("D", 730).argmax(axis=1)
    is_prone = world.has("A", 730)[range(world.n), (first - 2).clip(0)]
    world.strike(world.has("D", 90) * (0.0005 + 0.004 * is_prone[:, None]))
    life = {"startOfLifeDimension": ref("Since", "People"), "endOfLifeDimension": ref("Until", "People")}
    assert states(causaldisc.build(world.config(timeAtRisk=[1, 90], **life, **NEW_USERS))) == [("A",)]


def test_new_users_in_gibleed():
    config = causaldisc.init(datasets() / "gibleed").config
    config["indexSelections"] = [select("DRUG_CONCEPT_ID", 1118084, 1124300, object="drug_exposure")]
    studied = cohort(config | {"timeAtRisk": [1, 90]}, target="CONDITION_CONCEPT_ID=192671")
    assert len(studied.targets) == 479
    assert len(studied.ids) + sum(studied.removed.values()) == 2694


@pytest.mark.parametrize(
    ("folder", "instances", "targets"), [("icu", 2520, 420), ("admissions", 129, 40), ("sepsis", 1050, 110)]
)
def test_the_public_configs_account_for_every_target(folder, instances, targets):
    studied = cohort(datasets() / folder / "config.json")
    assert len(studied.study.records) == instances
    assert len(studied.targets) + sum(n for rule, n in studied.removed.items() if "had the target" in rule) == targets
