"""How strong an effect a likelihood-ratio test would find."""

import math
from collections.abc import Callable

import numpy as np

from causaldisc.runtime.arrays import Floats

_Z_POWER = 0.841621  # the normal quantile of four times in five
_MOST_RATIO = 1e6
_EXACT = 1e6  # controls for each target, which stand for time that is known exactly
_BISECTIONS = 30


def _assured_root(table: Floats) -> float:
    """What the root of twice the gain exceeds four times in five, by the delta method.

    table: (2, 2) the means of Poisson counts; the exposed and the others, by targets and controls.
    """
    logs = np.log(table * table.sum() / np.outer(table.sum(axis=1), table.sum(axis=0)))
    root = math.sqrt(max(2 * float((table * logs).sum()), 1e-12))
    return root - _Z_POWER * math.sqrt(float((table * logs**2).sum())) / root


def _least_ratio(is_enough: Callable[[float], bool], highest: float) -> float | None:
    if highest <= 1 or not is_enough(highest):
        return None
    low, high = 0.0, math.log(highest)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(math.exp(middle)) else (middle, high)
    return math.exp(high)


def detectable_ratio(
    exposed: float, unexposed: float, controls_a_target: float, required: float, is_risk: bool = False
) -> float | None:
    """The least ratio whose gain reaches `required` four times in five. None if no ratio would.

    exposed, unexposed: the targets that each side expects if there is no effect.
    controls_a_target: infinite where the time at risk is known exactly.
    is_risk: whether each row is one trial, so that a further target is a control less.
    """
    if min(exposed, unexposed, controls_a_target) <= 0:
        return None
    controls = min(controls_a_target, _EXACT)

    def is_enough(ratio: float) -> bool:
        exposed_controls = exposed * max(controls - is_risk * (ratio - 1), 1e-9)
        table = np.array([[ratio * exposed, exposed_controls], [unexposed, unexposed * controls]])
        return _assured_root(table) >= math.sqrt(2 * required)

    return _least_ratio(is_enough, 1 + controls if is_risk else _MOST_RATIO)
