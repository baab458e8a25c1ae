"""A model.json against the truth.json of a cohort or a trap."""

from dataclasses import dataclass

from benchmarks.scorers.variables import having_role, holds
from benchmarks.simulators.layout import MARGIN, Json

AGE = "Age"  # It has a real effect in the simulation, so it is neither a hit nor a miss.


@dataclass(frozen=True)
class ClaimsScore:
    planted: int
    found: int  # planted causes whose codes all appear among the model's causes
    exact: int  # those held by one variable with the planted codes, window and threshold
    covered: int  # exact ones whose `riskInterval` holds the planted risk
    false: list[str]  # codes among the model's causes that no planted cause uses; decoys go by their kind


def score(model: Json, truth: Json) -> ClaimsScore:
    variables, causes = having_role(model, "cause"), truth["causes"]
    reported = {code for variable in variables for code in _codes(variable)}
    planted = {state for cause in causes for state in cause["states"]}
    matches = [(next((v for v in variables if _is_exact(v, cause)), None), cause) for cause in causes]
    exact = [(variable.get("riskInterval"), cause["risk"]) for variable, cause in matches if variable]
    return ClaimsScore(
        planted=len(causes),
        found=sum(set(cause["states"]) <= reported for cause in causes),
        exact=len(exact),
        covered=sum(holds(interval, risk) for interval, risk in exact if interval),
        false=sorted(truth["decoys"].get(code, str(code)) for code in reported - planted),
    )


def _codes(variable: Json) -> set[str]:
    """A variable's states. A term without any goes by its dimension, or else its object."""
    named = (term["states"].values() or [term["dimension"] or term["object"]] for term in variable["terms"])
    return {code for codes in named for code in codes} - {AGE}


def _is_exact(variable: Json, cause: Json) -> bool:
    window = [-cause["windowDays"], -MARGIN]
    shape = {"aggregation": "COUNT", "window": window, "atLeast": cause["atLeast"], "negated": False}
    has_shape = all(term.get(key) == value for term in variable["terms"] for key, value in shape.items())
    return has_shape and _codes(variable) == set(cause["states"])
