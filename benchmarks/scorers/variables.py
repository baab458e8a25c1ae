"""Reading the variables of a model.json."""

from benchmarks.simulators.layout import Json


def having_role(model: Json, *roles: str) -> list[Json]:
    return [variable for variable in model["finalVariableSet"] if variable["role"] in roles]


def states(*variables: Json) -> set[str]:
    """Every state that a term of these variables names."""
    return {state for variable in variables for term in variable["terms"] for state in term["states"].values()}


def holds(interval: list[float], value: float) -> bool:
    return interval[0] <= value <= interval[1]
