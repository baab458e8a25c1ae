"""Estimates to about four digits, so that a diff shows movement and not noise."""

import math
from collections.abc import Iterable


def digits(value: float, count: int = 4) -> float:
    return float(f"{value:.{count}g}") + 0.0


def fixed(values: Iterable[float]) -> tuple[float, ...]:
    """Logarithms, for which decimals count and not digits."""
    return tuple(round(float(value), 4) + 0.0 for value in values)


def chance(theta: float) -> float:
    """1 - exp(-θ). Near 1 it is the distance from 1 that keeps its digits."""
    left = max(math.exp(-theta), 1e-6)
    return digits(-math.expm1(-theta)) if left > 0.01 else round(1 - digits(left, 2), 8)
