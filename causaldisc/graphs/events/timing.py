"""Checks on an edge that look forward in time as well as back.

A hidden common cause makes each of two states predict the other, and no fit to earlier events can tell. But a busy
instance has more of a state at all times, and a bad week has as much of it after the effect as before.
"""

import numpy as np

from causaldisc.cohort.observation import Spans
from causaldisc.data.events import Events
from causaldisc.graphs.events.control_times import Times, aged
from causaldisc.runtime.arrays import Floats, Mask
from causaldisc.stats.poisson import signed_gain
from causaldisc.stats.robust import design_effect

_BLOCK = 4  # windows, beyond which two events share little


def _gain(effect: Times, far: int, hits: Mask, chances: Floats) -> float:
    """The log-likelihood that a surplus of hits gains. The effects of one burst share their luck, and count as one."""
    seen, expected, size = hits.sum(), chances.sum(), len(hits)
    if seen <= expected:
        return 0.0
    instance, time = effect
    blocks = (time - time.min()) // far // _BLOCK
    cluster = np.cumsum(np.append(False, (np.diff(instance) != 0) | (np.diff(blocks) != 0)))
    residuals = hits - chances - (seen - expected) / size
    gains = signed_gain(np.array([seen, size - seen]), np.array([expected, size - expected]))
    return float(np.abs(gains).sum() / design_effect(residuals, cluster))


def precedence(cause: Events, effect: Times, near: int, far: int) -> float:
    """A sign test: effects with more of the cause at these ages, against those with more of it as far ahead."""
    instance, time = effect
    before, after = (aged(cause, effect, *ages) for ages in ((near, far), (1 - far, 1 - near)))
    untied = np.flatnonzero(before != after)
    return _gain((instance[untied], time[untied]), far, (before > after)[untied], np.full(len(untied), 0.5))


def closeness(cause: Events, effect: Times, near: int, far: int, observed: Spans) -> float:
    """Effects with the cause at these ages, against as many as if each instance had it at random times."""
    span = observed.locate(*effect, cause.starts.size - 1)
    is_observed = span >= 0
    instance, time, span = effect[0][is_observed], effect[1][is_observed], span[is_observed]
    first, last = observed.start[span], observed.last[span]
    total = cause.edges(instance, last, [0])[:, 0] - cause.edges(instance, first, [1])[:, 0]
    share = (np.minimum(far, time - first + 1) - near).clip(0) / (last - first + 1)
    with_cause = np.flatnonzero(total)
    hits = (
        cause.edges(instance, time, [near])[:, 0] > cause.edges(instance, np.maximum(time - far, first - 1), [0])[:, 0]
    )
    return _gain(
        (instance[with_cause], time[with_cause]), far, hits[with_cause], (1 - (1 - share) ** total)[with_cause]
    )
