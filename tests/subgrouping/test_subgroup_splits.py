"""The split test against simulation, and rules as data."""

import json

import numpy as np
import polars as pl
import pytest

from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping.conditions import meeting
from causaldisc.subgrouping.rules import Rules, Split, load_rules
from causaldisc.subgrouping.splits import alpha_shares, find_cuts, likeliest_cut, log_pvalue, z_statistics
from causaldisc.tabular.features import features_of

ARMS = np.arange(400) % 2


@pytest.mark.parametrize("spread", [np.ones(400), np.linspace(0.2, 3, 400)], ids=["even", "uneven"])
def test_pvalues_hold_their_level(spread):
    rng = np.random.default_rng(0)
    cuts = find_cuts(np.arange(400.0), ARMS, 20)
    p = np.exp([log_pvalue(cuts, z_statistics(cuts, spread * rng.normal(size=400))) for _ in range(3000)])
    assert 0.01 < (p < 0.05).mean() < 0.06


def test_a_cut_is_at_a_step_even_where_there_are_two():
    cuts = find_cuts(np.arange(400.0), ARMS, 20)
    bump = 1.0 * (np.abs(np.arange(400) - 199.5) < 100)
    assert min(abs(cuts.sizes[likeliest_cut(cuts, z_statistics(cuts, bump))] - step) for step in (100, 300)) < 10


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(49, 50, 49), (-0.013, 0.02, 0), (0.1, 0.2, 0.1), (1.2345, 1.2512, 1.24), (-7.31, -7.2, -7.3), (1e20, 3e20, 1e20)],
)
def test_threshold_is_the_shortest_number_between(low, high, expected):
    assert find_cuts(np.repeat([float(low), high], 200), ARMS, 20).threshold(0) == expected


def test_every_covariate_keeps_a_share_of_alpha():
    x = np.random.default_rng(1).normal(size=(400, 10))
    shares = list(alpha_shares(x[:, 3], ARMS, pl.DataFrame(x)).values())
    assert sum(shares) == pytest.approx(1) and min(shares) >= 0.05 and np.argmax(shares) == 3


TABLE = pl.DataFrame({"age": [30, 50, 70, None] * 10, "site": ["a", "b", "R and D", None] * 10})
FEATURES = {each.name: each for column in TABLE for each in features_of(column)}
RULES = Rules.of(Split("age", 60, Split("age", 40, None, Split("site=b", 0))), FEATURES)


def test_rules_read_as_they_assign(tmp_path):
    (tmp_path / "rules.json").write_bytes(RULES.to_json())
    loaded = load_rules(tmp_path / "rules.json")
    assert [loaded.describe(branch) for branch in loaded.numbered().values()] == [
        "age <= 40",
        "(age <= 60 or missing) and (age > 40 or missing) and site != b",
        "(age <= 60 or missing) and (age > 40 or missing) and site = b",
        "age > 60",
    ]
    new = pl.DataFrame({"site": ["b", "unseen", "b", None], "age": [40, 41, float("nan"), 99]}, strict=False)
    assert loaded.assign(new).tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match='no column "site"'):
        loaded.assign(new.drop("site"))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"formatVersion": 2}, "Upgrade"), ({"features": {}}, "lacks"), ({"tree": {"feature": "age"}}, "tree.threshold")],
)
def test_damaged_rules_are_refused(tmp_path, change, message):
    (tmp_path / "rules.json").write_text(json.dumps(json.loads(RULES.to_json()) | change))
    with pytest.raises(InputError, match=message):
        load_rules(tmp_path / "rules.json")


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("age=50.0", [1]),
        ("age >= 50 and site != b", [2]),
        ("site == 'a'", [0]),
        ("site=a,b", [0, 1]),
        ("Drug=x = 1", [3]),
        ("site=R and D", [2]),
    ],
)
def test_where(condition, rows):
    assert (
        np.flatnonzero(meeting(TABLE[:4].with_columns(pl.Series("Drug=x", [0, 0, 0, 1])), [condition])).tolist() == rows
    )
