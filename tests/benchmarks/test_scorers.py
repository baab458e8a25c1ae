import polars as pl
import pytest

from benchmarks.scorers import claims, clinic, graph

CLAIMS_TRUTH = {
    "causes": [
        {"states": ["A"], "windowDays": 30, "atLeast": 1, "risk": 0.1},
        {"states": ["B", "C"], "windowDays": 180, "atLeast": 1, "risk": 0.2},
    ],
    "decoys": {"P": "proxy"},
}
CLINIC_TRUTH = {
    "harmful": {"A00": 2.0, "A01": 3.0, "A02": 4.0},
    "markers": ["C00.0", "C00.1", "C01.0", "E00.0"],
    "roles": {"T00.1": "treats a harmful disease"},
}


def term(code, **changes):
    shape = {"aggregation": "COUNT", "window": [-30, -7], "atLeast": 1, "negated": False}
    return {"object": "Diagnoses", "dimension": "Code", "states": {"Code": code}, **shape, **changes}


def variable(*terms, role="cause", **figures):
    return {"role": role, "terms": [term(one) if isinstance(one, str) else one for one in terms], **figures}


def model(*variables):
    return {"finalVariableSet": list(variables)}


def test_exact_causes_and_their_intervals():
    both = variable(term("B", window=[-180, -7]), term("C", window=[-180, -7]), riskInterval=[0.3, 0.4])
    scored = claims.score(model(variable("A", riskInterval=[0.05, 0.15]), both), CLAIMS_TRUTH)
    assert scored == claims.ClaimsScore(planted=2, found=2, exact=2, covered=1, false=[])


@pytest.mark.parametrize("change", [{"window": [-90, -7]}, {"atLeast": 2}, {"negated": True}])
def test_a_cause_of_another_shape_is_found_but_not_exact(change):
    scored = claims.score(model(variable(term("A", **change)), variable("B")), CLAIMS_TRUTH)
    assert (scored.found, scored.exact, scored.false) == (1, 0, [])


def test_false_codes_are_causes_other_than_age():
    age, gender = (variable(term("", states={}, dimension=name)) for name in ("Age", "Gender"))
    reported = model(age, gender, variable("P"), variable("X"), variable("Y", role="reported"))
    assert claims.score(reported, CLAIMS_TRUTH).false == ["Gender", "X", "proxy"]


def test_a_clinic_model_without_markers():
    scored = clinic.score(model(*map(variable, ["A00", "C00.1", "T00.1", "R0001"])), CLINIC_TRUTH)
    assert (scored.found, scored.planted, scored.shown, scored.hidden) == (1, 3, 1, 3)
    assert (scored.findings, scored.mixed, scored.rated) == (4, 0, 0)
    assert scored.false == {"treats a harmful disease": 1, "unrelated": 1}


def test_a_group_of_markers_is_one_finding():
    groups = {"C00.0": 1, "C00.1": 1, "T00.1": 1, "A02": 1, "C01.0": 2, "E00.0": 2}
    markers = [variable(code, role="marker", group=group) for code, group in groups.items()]
    causes = [variable("A00", rateRatioInterval=[1.5, 2.5]), variable("A01", rateRatioInterval=[1.5, 2.5])]
    scored = clinic.score(model(*causes, *markers), CLINIC_TRUTH)
    assert (scored.found, scored.shown, scored.findings, scored.mixed) == (2, 3, 4, 1)
    assert (scored.rated, scored.covered, scored.false) == (2, 1, {})


def edges(*drawn):
    rows = [(text[0], text[2], text[1] == ">") for text in drawn]
    return pl.DataFrame(rows, ["cause", "effect", "directed"], orient="row")


def test_an_arrow_earns_one_and_a_line_a_half():
    scored = graph.score(edges("a>b", "c-b", "d>c", "a>d"), edges("a>b", "b>c", "c>d"))
    assert scored == graph.GraphScore(precision=1.5 / 4, recall=1.5 / 3, f1=3 / 7, edges=4, false=1)


def test_a_pair_cannot_earn_twice():
    assert graph.score(edges("a-b", "b-a"), edges("a>b")).recall == 0.5
    with pytest.raises(ValueError, match="both"):
        graph.score(edges("a>b", "b-a"), edges("a>b"))


@pytest.mark.parametrize(("far", "timed"), [(-25, 1), (-40, 1), (-20, 0), (None, 0)])
def test_a_drugs_window_must_end_near_the_planted_one(far, timed):
    cause = variable("A00")
    cause["terms"][0]["window"] = [far, 0]
    assert clinic.score(model(cause), CLINIC_TRUTH).timed == timed
