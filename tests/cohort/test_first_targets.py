"""A first target is the first on record, in building and in scoring."""

import pytest

import causaldisc
from tests.cohort.small import cohort, day, histories
from tests.support import ref, select

PEOPLE = ["T2 A5 D6 T8", "A0 D6 T9", "T1 D6 B20", "A0 D6 B20", "A0 D6 B19"]
SINCE = {"startOfLifeDimension": ref("Since", "People")}


def scored(config):
    model = causaldisc.build(config | {"finalVariableSet": [], "adjustFor": []}).model
    return set(causaldisc.predict(config, model=model).scores["instance"])


@pytest.mark.parametrize(
    "design",
    [
        SINCE,
        {"observationPeriods": {"from": str(day(4))}},
        SINCE | {"nonTargetRelativeTimeReferenceType": "equal_lifetime_distribution"},
        SINCE | {"indexSelections": [select("Code", "D")]},
    ],
)
def test_a_target_before_observation_leaves_its_instance_out(design):
    config = histories(PEOPLE, {"Since": [day(4)] * 5}, **design)
    studied = cohort(config)
    assert set(studied.ids) == {1, 3, 4}
    assert [n for rule, n in studied.removed.items() if rule.startswith("had the target before")] == [2]
    assert scored(config) == ({1, 3, 4} if "indexSelections" in design else {3, 4})


def test_earlier_targets_do_not_matter_where_every_one_counts():
    config = histories(PEOPLE, {"Since": [day(4)] * 5}, targetOccurrences="every", **SINCE)
    assert cohort(config).targets == [(0, 8), (1, 9)]
    assert scored(config) == set(range(5))


@pytest.mark.parametrize("design", [{}, {"indexSelections": [select("Code", "D")]}])
def test_an_episode_has_a_first_target_of_its_own(design):
    config = histories(PEOPLE, startOfEpisodeSelections=[select("Code", "D")], **design)
    assert [who for who, _ in cohort(config).targets] == [0, 1]
    assert scored(config) >= {2, 3, 4}


def test_a_target_outside_its_period_is_on_record_too():
    target = [select("Code", "T"), select("Date", **{"from": str(day(5)), "to": str(day(10))})]
    config = histories([*PEOPLE, "A0 T15"], targetSelections=target)
    assert scored(config) == {3, 4}
    assert scored(config | {"constrainModelScopePriorToTarget": False}) == {2, 3, 4, 5}
