import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

import causaldisc
from tests.cohort.small import TO_LAST_EVENT, cohort, day, histories
from tests.support import World, one_cause, ref, select, states

KEY = "nonTargetRelativeTimeReferenceType"
ON_EVENTS = ["equal_lifetime_event", "equal_distribution_event", "random_event", "first_event", "last_event"]
ONE_EACH = [*ON_EVENTS, "equal_lifetime_distribution", "equal_distribution"]


@pytest.fixture(scope="module")
def staggered():
    """People who join at different times, and whose targets come early in their lives."""
    rng, people = np.random.default_rng(0), []
    for _ in range(3000):
        start, length = rng.integers(0, 300), rng.integers(60, 400)
        words = [f"A{start + age}" for age in (0, *rng.integers(1, length, 8), length)]
        age = int(rng.exponential(60)) + 1
        people.append(" ".join(words + [f"T{start + age}"] * bool(rng.random() < 0.3 and age < length)))
    return people, [sorted(int(word[1:]) for word in text.split()) for text in people]


@pytest.mark.parametrize("strategy", ONE_EACH)
def test_each_non_target_gets_one_surrogate_in_its_history(staggered, strategy):
    people, days = staggered
    studied = cohort(histories(people, **{KEY: strategy}, **TO_LAST_EVENT))
    assert len(studied.ids) == len(set(studied.ids))
    assert len(studied.targets) == sum("T" in text for text in people)
    assert len(studied.ids) + sum(studied.removed.values()) == len(people)
    assert all(days[who][0] <= when <= days[who][-1] and "T" not in people[who] for who, when in studied.others)
    assert all(when in days[who] for who, when in studied.others) == (strategy in ON_EVENTS)
    if strategy in ("first_event", "last_event"):
        assert all(when == days[who][0 if strategy == "first_event" else -1] for who, when in studied.others)
        assert strategy in studied.warnings


def test_the_distributions_are_those_of_the_targets(staggered):
    people, days = staggered
    for strategy, matched in (("equal_lifetime_distribution", "lifetime"), ("equal_distribution", "calendar")):
        studied = cohort(histories(people, **{KEY: strategy}))
        for clock, origin in (("lifetime", 1), ("calendar", 0)):
            groups = (
                [when - origin * days[who][0] for who, when in rows] for rows in (studied.targets, studied.others)
            )
            chance = ks_2samp(*groups).pvalue
            assert chance > 0.01 if clock == matched else chance < 0.01 or clock == "calendar"


@pytest.mark.parametrize("strategy", ["equal_lifetime", "equal_distribution"])
def test_the_event_strategies_move_the_same_draw_to_the_next_event(staggered, strategy):
    people, days = staggered
    unmoved = "equal_lifetime_distribution" if "life" in strategy else strategy
    drawn = cohort(histories(people, **{KEY: unmoved}, **TO_LAST_EVENT))
    moved = cohort(histories(people, **{KEY: f"{strategy}_event"}, **TO_LAST_EVENT))
    assert moved.others == [(who, min(d for d in days[who] if d >= when)) for who, when in drawn.others]


def test_a_random_event_is_any_but_the_first_with_equal_chance():
    studied = cohort(histories(["A0 T5", *["A0 A1 A2 A9"] * 900], **{KEY: "random_event"}))
    days, counts = np.unique([when for _, when in studied.others], return_counts=True)
    assert days.tolist() == [1, 2, 9]
    assert counts.min() > 250


@pytest.mark.parametrize("strategy", ["at_risk", *ONE_EACH])
def test_surrogates_keep_to_the_period_and_to_min_history(staggered, strategy):
    people, days = staggered
    target = [select("Code", "T"), select("Date", "2015 Q3")]
    studied = cohort(histories(people, targetSelections=target, minHistory=20, **{KEY: strategy}))
    assert len(studied.others) > 100
    assert all(181 <= when <= 272 and when - days[who][0] >= 20 for who, when in studied.others + studied.targets)


def test_only_reference_events_serve_as_surrogates():
    config = histories(["A0 T5 B9", "A0 B9"], **{KEY: "last_event"})
    visits = pl.DataFrame({"Id": [0, 1, 1], "Date": [day(1), day(1), day(6)], "Ward": list("xyx")})
    config["objects"].append(config["objects"][1] | {"name": "Visits", "source": visits})
    assert cohort(config).others == [(1, 9)]
    assert cohort(config | {"nonTargetReferenceEventTimeDimensions": [ref("Date", "Visits")]}).others == [(1, 6)]


@pytest.mark.parametrize("strategy", ["at_risk", "random_event", "equal_lifetime_distribution"])
def test_a_draw_depends_on_the_seed_and_the_id(staggered, strategy):
    people, _ = staggered
    rows = set(cohort(histories(people, **{KEY: strategy})).others)
    assert len(rows & set(cohort(histories(people, seed=1, **{KEY: strategy})).others)) < 0.3 * len(rows)
    assert len(rows & set(cohort(histories([*people, "A0 A50"], **{KEY: strategy})).others)) > 0.9 * len(rows)


def test_control_times_at_risk_include_those_of_later_targets():
    studied = cohort(one_cause().config())
    assert 9 < len(studied.others) / len(studied.targets) < 21
    last = dict(studied.targets)
    early = [when < last[who] for who, when in studied.others if who in last]
    assert early and all(early)


@pytest.mark.parametrize("strategy", ["equal_lifetime_distribution", "equal_distribution"])
def test_matched_surrogates_find_the_cause_and_nothing_in_noise(strategy):
    assert states(causaldisc.build(one_cause().config(**{KEY: strategy}))) == [("A",)]
    assert states(causaldisc.build(World(1).strike(0.0002).config(**{KEY: strategy}))) == []


@pytest.mark.parametrize("strategy", ON_EVENTS)
def test_surrogates_on_events_build(strategy):
    result = causaldisc.build(one_cause().config(**{KEY: strategy}))
    assert result.predictions["instance"].is_unique().all()
    assert strategy == "first_event" or ("A",) in states(result)
