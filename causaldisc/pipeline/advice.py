"""Advice on a finished model."""

from causaldisc.model.saved import Variable


def leaks(variables: list[Variable], targets: int) -> list[str]:
    return [
        f'"{v.label}" is all but the target itself, which suggests leakage. If it is a record of the target, hide it '
        "with --ignore or set a margin."
        for v in variables
        if v.role == "cause" and v.targets and v.support and v.targets >= max(0.95 * targets, 0.99 * v.support)
    ]
