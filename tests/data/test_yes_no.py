import numpy as np
import polars as pl
import pytest

from causaldisc.data.yes_no import positive_state, yes_among
from causaldisc.pairs.inputs import read_inputs
from causaldisc.pairs.settings import InteractionSettings
from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping.settings import SubgroupSettings
from causaldisc.subgrouping.trial import prepare


@pytest.mark.parametrize(
    ("states", "of_target", "of_response", "of_input"),
    [
        (["0", "1"], "1", "1", "1"),
        (["No", "YES"], "YES", "YES", "YES"),
        (["True", "false"], "True", "True", "True"),
        (["y"], "y", "y", "y"),
        (["F", "T"], "T", "T", None),
        (["0.0", "1.0"], "1.0", "1.0", None),
        (["1", "2"], "1", None, None),
        (["c", "t"], "t", None, None),
        (["no"], None, None, None),
        (["y", "yes"], None, None, None),
        (["n", "no", "yes"], None, None, None),
        ([], None, None, None),
    ],
)
def test_the_state_that_means_yes(states, of_target, of_response, of_input):
    assert yes_among(states, is_response=True) == of_response
    assert yes_among(states) == of_input
    column = pl.Series("ill", [*states, None], pl.String)
    if of_target:
        assert positive_state(column, "--target") == of_target
    else:
        with pytest.raises(InputError, match='say which state of "ill"'):
            positive_state(column, "--target")


def letters():
    rng = np.random.default_rng(0)
    states = {"ill": ["t", "f"], "flag": ["t", "f"], "arm": ["T", "n"], "a": ["yes", "no"], "b": [0, 1]}
    return pl.DataFrame({name: rng.choice(pair, 80) for name, pair in states.items()})


def test_t_means_yes_in_the_target_of_pairs_but_not_in_an_input():
    inputs = read_inputs(letters(), InteractionSettings("ill"))
    assert (inputs.problem.y > 0).tolist() == (letters()["ill"] == "t").to_list()
    assert inputs.names == ["a", "b"]
    assert read_inputs(letters(), InteractionSettings("ill", inputs=["flag", "a"])).names == ["flag=f", "flag=t", "a"]


def test_t_means_yes_in_the_outcome_of_subgroups_but_not_in_an_arm():
    with pytest.raises(InputError, match="which is the control"):
        prepare(letters(), SubgroupSettings("ill", "arm"))
    trial = prepare(letters(), SubgroupSettings("ill", "arm", arms="T,n"))
    assert trial.family == "binary"
    assert (trial.sample.y == 1).tolist() == (letters()["ill"][trial.rows] == "t").to_list()
    assert trial.arms == ("T", "n")
