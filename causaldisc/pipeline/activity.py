"""How the baseline's factor for recent activity changes in the time ahead, as its windows move on."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.model.curves import Curve
from causaldisc.model.rounding import digits
from causaldisc.model.saved import Adjustment, Interval
from causaldisc.model.scoring import scale_at
from causaldisc.runtime.arrays import Floats
from causaldisc.search.working_model import WorkingModel
from causaldisc.stats.splines import Covariate
from causaldisc.study.study import Study
from causaldisc.variables.covariates import activity_name

_STEPS = 8  # over a horizon. They are shortest at its start, where the short windows empty
_MOST_ROWS = 30_000  # that a mean factor is taken over


def recent_curves(study: Study, adjustment: Adjustment) -> tuple[Curve, ...]:
    """Those of the activity in each window but the longest."""
    names = {activity_name(far) for far, _ in study.grid.windows[:-1]}
    return tuple(curve for curve in adjustment.curves if curve.name in names)


class RecentActivity:
    """As a window moves on, its oldest events leave it, and new ones come at the pace of the longest window.

    So a burst fades, and those who are always busy stay so. A window that takes in all of a history stays as it is.
    """

    def __init__(
        self, study: Study, curves: tuple[Curve, ...], rows: IndexRows, covariates: dict[str, Covariate]
    ) -> None:
        grid = study.grid
        self._study, self._adjustment = study, Adjustment(intercept=0, curves=curves)
        self._names = [activity_name(far) for far, _ in grid.windows]
        # From 0 on, the windows' lengths in the config's unit, and (n_windows + 1, n_rows) the events within each.
        self.lengths = [0, *(math.inf if far is None else near - far for far, near in grid.windows)]
        self._counts = np.expm1([np.zeros(len(rows), np.float32), *(covariates[name].values for name in self._names)])
        self._history = np.maximum((rows.index_time - rows.start) / grid.size - grid.margin, 1e-9)
        self._pace = self._counts[-1] / np.minimum(self._history, self.lengths[-1])

    def _within(self, length: float) -> Floats:
        """(n_rows,) the events in the latest stretch of this length, spread evenly between windows' edges."""
        shorter, part = divmod(float(np.interp(length, self.lengths[:-1], range(len(self._names)))), 1)
        events: Floats = (1 - part) * self._counts[int(shorter)] + part * self._counts[int(shorter) + 1]
        return events

    def factor(self, ahead: float) -> Floats:
        """(n_rows,) that of the curves, at the counts that are expected so much later."""
        covariates = {}
        for name, length, present in zip(self._names[:-1], self.lengths[1:], self._counts[1:], strict=False):
            expected = self._within(length - ahead) + self._pace * min(ahead, length)
            covariates[name] = Covariate(np.log1p(np.where(length < self._history, expected, present)))
        return scale_at(self._study, self._adjustment, covariates, len(self._pace))

    def mean_factor(self, horizon: float, bursts: Sequence[Interval]) -> Floats:
        """(n_rows,) over a horizon. bursts: from `future_bursts`."""
        mean, (times, factors) = np.zeros(len(self._pace)), zip((0.0, 1.0), *bursts, strict=True)
        for start, end in itertools.pairwise(np.linspace(0, 1, _STEPS + 1) ** 2):
            ahead = horizon * (start + end) / 2
            mean += (end - start) * np.interp(ahead, times, factors) * self.factor(ahead)
        return mean


def future_bursts(study: Study, model: WorkingModel, adjustment: Adjustment) -> tuple[Interval, ...] | None:
    """Some times ahead, and for each the factor by which bursts that are yet to come raise everyone's rate.

    An even pace leaves them out. The factor is what keeps the mean of g over the model's rows as it is at present.
    """
    if not (curves := recent_curves(study, adjustment)):
        return None
    some = np.flatnonzero(model.design.draws < _MOST_ROWS / len(model.rows))
    rows, g = model.rows.take(some), np.exp(model.design.log_g(model.baseline, some))
    activity = RecentActivity(study, curves, rows, study.covariates.at(rows))
    rest, total = rows.person_time * g / activity.factor(0), float(rows.person_time @ g)
    return tuple((ahead, digits(total / float(rest @ activity.factor(ahead)), 3)) for ahead in activity.lengths[1:-1])
