"""Groups and roles in a diff."""

import pytest

from causaldisc.model.changes import compare
from tests.model.written import group, model_of, variable


def changes(old, new):
    return compare(model_of(*old), model_of(*new)).changes.select("change", "material", "role").rows()


def test_groups_are_matched_by_their_states_and_not_their_numbers():
    old = group(1, "ABC") + group(2, "XYZ")
    assert changes(old, group(2, "ABC") + group(1, "XYZ")) == []
    assert changes(old, group(1, "XYZ")) == [("went", True, "marker")]
    assert changes(old, group(1, "AKL") + group(2, "XYZ")) == [("went", True, "marker"), ("came", True, "marker")]


def test_markers_join_and_leave_without_alarm():
    assert changes(group(1, "ABC"), group(3, "BCD")) == [("joined", False, "marker"), ("left", False, "marker")]
    assert changes(group(1, "ABC"), group(1, "ABC", -365)) == [("changed", False, "marker")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([variable("A")], [variable("A", "sign")]),
        ([variable("A", far=None)], group(1, "ABC")),
        ([variable("A", far=-730), variable("A", far=None, at_least=3)], group(1, "ABC")),
        ([variable("A"), variable("A", far=None)], [variable("A"), *group(1, "ABC")]),
        ([variable("A"), *group(1, "BC")], group(1, "ABC")),
    ],
)
def test_a_change_of_role_is_one_material_change(old, new):
    assert changes(old, new) == [("changed", True, new[-1].role)]
    assert changes(new, old) == [("changed", True, "cause")]
    assert compare(model_of(*old), model_of(*new)).changes["detail"].item().startswith("was a cause")


def test_a_cause_that_goes_is_not_taken_for_the_marker_that_was_there():
    assert changes([variable("A"), *group(1, "ABC")], group(1, "ABC")) == [("went", True, "cause")]
    assert changes([variable("A")], [variable("A"), *group(1, "ABC")]) == [("came", True, "marker")]


def test_a_sign_comes_and_goes():
    assert changes([], [variable("S", "sign")]) == [("came", True, "sign")]


def test_beta_speaks_only_where_no_other_figure_can():
    def moved(**figures):
        old, new = (variable("A", beta=beta, beta_interval=(beta, 1.1 * beta), **figures) for beta in (0.1, 0.2))
        return changes([old], [new])

    assert (moved(), moved(rate_ratio=3, rate_ratio_interval=(2, 4))) == ([("moved", True, "cause")], [])


@pytest.mark.parametrize(("far", "is_material"), [(-25, False), (-45, False), (-14, True), (-90, True), (None, True)])
def test_a_small_shift_of_an_edge_is_not_material(far, is_material):
    new = variable("A", far=far, support=500 * (far or -900) // -30)
    assert changes([variable("A")], [new]) == [("changed", is_material, "cause")]


def test_a_small_shift_does_not_hide_a_change_of_strength():
    old = variable("A", rate_ratio=3, rate_ratio_interval=(2, 4))
    new = variable("A", far=-35, rate_ratio=9, rate_ratio_interval=(7, 11))
    assert changes([old], [new]) == [("changed", False, "cause"), ("moved", True, "cause")]
