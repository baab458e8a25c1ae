"""The adjustment: a scale for each row, from curves over its covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.base import plain
from causaldisc.data.events import grouping
from causaldisc.model.curves import Curve, positions
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.engine import Mapper
from causaldisc.runtime.randomness import Stream
from causaldisc.stats.baseline import ScaleFit, ScaleProblem, log_scale
from causaldisc.stats.splines import Covariate
from causaldisc.stats.targets import coarse
from causaldisc.study.study import Study
from causaldisc.variables.covariates import ACTIVITY
from causaldisc.variables.thresholds import rounded

_RIDGE, _CLUSTER_RIDGE, _NO_RIDGE = 0.5, 0.05, 1e-4
_ROUGH_TARGETS = 8000
_LEAST_KEPT = 30_000  # non-targets in the fit; beyond that, two a target


def _curve(name: str, covariate: Covariate, rows: Array, targets: int) -> Curve:
    """More targets carry more knots."""
    if covariate.levels is not None:
        return Curve(name=name, levels=covariate.levels)
    pieces = 1 + sum(targets >= least for least in (100, 1000, 5000))
    if name == "season":
        return Curve(name=name, knots=tuple(range(0, 13, 3 if targets < 200 else 1)))
    values = covariate.values[rows].astype(np.float64)
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return Curve(name=name, knots=(0,))
    above = values[values > values[0]] if values[-1] > values[0] else values
    pieces = min(pieces, 3) if name.startswith(ACTIVITY) else 2 * pieces
    knots = np.append(values[0], above[np.arange(1, pieces + 1) * (len(above) - 1) // pieces])
    knots = rounded(knots[None])[0]
    return Curve(name=name, knots=tuple(plain(knot) for knot in np.unique(knots[~np.isnan(knots)])))


@dataclass(frozen=True)
class BaselineFit:
    coefficients: Array
    intercept: float  # brings the mean scale to 1
    theta: Array
    scale: Array  # each row's, with the multipliers
    log_ratios: Array = field(default_factory=lambda: np.empty(0))  # of the multipliers
    likelihood: float = 0.0  # of the joint fit
    apart: Array | None = None  # the coefficients of the rows that were set apart
    is_rough: bool = False  # whether targets were left out of the fit
    information: Array | None = None  # of the joint fit, the coefficients first


@dataclass(frozen=True)
class Task:
    """The variables that the curves are fitted beside, each as its rows."""

    columns: Sequence[Array]
    multipliers: Sequence[Array] = ()  # these scale the whole rate
    apart: Array | None = None  # rows with curves of their own
    is_rough: bool = False


class BaselineDesign:
    """Rows with their places on the curves."""

    def __init__(
        self, rows: IndexRows, curves: Sequence[Curve], places: Array, draws: Array, cluster: str | None, mapper: Mapper
    ) -> None:
        self.rows, self.curves, self.mapper = rows, list(curves), mapper
        self._positions, self._draws = places, draws
        self._targets, self._has_clusters = int(rows.is_target.sum()), cluster is not None
        ridges = [_CLUSTER_RIDGE if c.name == cluster else _RIDGE for c in curves]
        self._ridge = np.repeat(np.array(ridges, np.float64), [curve.size for curve in curves])

    def unadjusted(self, theta: Array) -> BaselineFit:
        return BaselineFit(np.zeros(len(self._ridge)), 0.0, theta, np.ones(len(self.rows)))

    def scale(self, adjusted: BaselineFit) -> Array:
        """Each row's scale by the curves alone, not rounded."""
        return np.asarray(np.exp(log_scale(self._positions, np.append(adjusted.coefficients, 0)) + adjusted.intercept))

    def rescaled(self, other: BaselineFit) -> BaselineFit:
        """Another sample's curves on these rows, to start from."""
        return replace(other, scale=coarse(self.scale(other)))

    def shrink_calendar(self, adjusted: BaselineFit) -> BaselineFit:
        """With the calendar and the season shrunk as far as chance explains them (James and Stein).

        Over all rows their noise averages out, but a forecast stands at one point of each.
        """
        if adjusted.information is None:
            return adjusted
        coefficients, information = adjusted.coefficients, adjusted.information
        names = np.repeat([curve.name for curve in self.curves], [curve.size for curve in self.curves])
        for own in (np.flatnonzero(names == name) for name in ("season", "calendar") if name in names):
            covariance = np.linalg.inv(information + 1e-3 * np.eye(len(information)))
            contrasts = np.diff(np.eye(len(own))[:-1], axis=0)  # between neighbouring knots
            steps, towards = contrasts @ coefficients[own], covariance[:, own] @ contrasts.T
            weighted = np.linalg.solve(contrasts @ towards[own], steps)
            noise = min(1.5 * len(steps) / max(float(steps @ weighted), 1e-9), 1)
            coefficients = coefficients - noise * (towards @ weighted)[: len(coefficients)]
        steady = replace(adjusted, coefficients=coefficients, intercept=0.0)
        return replace(steady, intercept=-np.log(np.average(self.scale(steady), weights=self.rows.person_time)))

    def without_activity(self, adjusted: BaselineFit) -> BaselineFit:
        is_kept = [not curve.name.startswith(ACTIVITY) for curve in self.curves for _ in range(curve.size)]
        return self.rescaled(replace(adjusted, coefficients=adjusted.coefficients * is_kept, intercept=0.0))

    def _thinned(self, task: Task, whole: Array | None) -> tuple[Array, Array]:
        """The rows to fit on, and their weights. All the `whole` rows are among them."""
        target, draws = self.rows.is_target, self._draws
        apart = np.empty(0, int) if task.apart is None else task.apart
        inside = int(target[apart].sum())
        targets, others = self._targets - inside, len(target) - self._targets
        part = min(1, _ROUGH_TARGETS / max(targets, 1)) if self._is_rough(task) else 1
        wanted = max(
            _LEAST_KEPT, part * targets * (5 if self._has_clusters else 2), 0 if whole is None else 4 * len(whole)
        )
        share = min(wanted / max(others, 1), part)
        chances = np.where(target, np.float32(part), np.float32(share))
        weights = np.where(target, np.float32(1), np.float32(part / share))
        chances[apart], weights[apart] = _ROUGH_TARGETS / max(inside, 1) if whole is None else 1, 1
        if whole is not None:
            chances[whole] = weights[whole] = 1
        kept = np.flatnonzero(draws <= chances)
        return kept, self.rows.person_time[kept] * weights[kept]

    def _is_rough(self, task: Task) -> bool:
        return task.is_rough and self._targets > _ROUGH_TARGETS and not self._has_clusters and not task.multipliers

    def _solve(self, task: Task, start: BaselineFit, whole: Array | None = None) -> ScaleFit:
        rows, curves, size = self.rows, len(self.curves), len(self._ridge)
        kept, weights = self._thinned(task, whole)
        places = np.full(len(rows), -1, np.int32)
        places[kept] = np.arange(len(kept))

        def among(column: Array) -> Array:
            own: Array = np.arange(len(kept), dtype=np.int32) if len(column) == len(rows) else places[column]
            return own[own >= 0]

        on_curves = np.empty((len(kept), curves + len(task.multipliers)), np.float32)
        on_curves[:, :curves] = self._positions.take(kept, axis=0)
        first, ridge = [start.coefficients], [self._ridge]
        if task.apart is not None:
            on_curves[among(task.apart), :curves] += size
            first, ridge = [*first, start.coefficients if start.apart is None else start.apart], ridge * 2
        for k, column in enumerate(task.multipliers):
            on_curves[:, curves + k] = sum(map(len, ridge))
            on_curves[among(column), curves + k] += 1
            first.append(np.array([0, start.log_ratios[k] if k < len(start.log_ratios) else 0]))
            ridge.append(np.array([1e6, _NO_RIDGE]))
        own = [among(column) for column in task.columns]
        starts, order = grouping(np.concatenate(own), None, len(kept))
        variables = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
        variables = variables if order is None else variables[order]
        problem = ScaleProblem(
            on_curves, starts, variables, rows.is_target[kept], weights, np.concatenate(ridge), rows.link == "rate"
        )
        first.append(np.log(np.maximum(start.theta, 1e-4 * rows.is_target.mean())) + start.intercept)
        return problem.solve(
            np.concatenate(first), self.mapper, 1.0 if whole is None else 0.01, precise=whole is not None
        )

    def adjust(self, task: Task, start: BaselineFit) -> BaselineFit:
        """Fits the curves together with the variables' θ, so that neither takes what is the other's."""
        if not self.curves and not task.multipliers:
            return self.unadjusted(start.theta)
        fit, size, exposure = self._solve(task, start), len(self._ridge), self.rows.person_time
        rest, theta = np.split(fit.parameters, [-len(task.columns)])
        ratios = rest[len(rest) - 2 * len(task.multipliers) :][1::2]
        scale, apart = np.exp(log_scale(self._positions, fit.parameters)), None
        mean = float(scale @ exposure / exposure.sum())
        if (own := task.apart) is not None:
            shape = np.exp(log_scale(self._positions.take(own, axis=0), fit.parameters[size:]))
            # Their curves give only the shape. The level is the causes' to explain.
            level = scale[own].sum() / shape.sum()
            scale[own], apart = shape * level, rest[size : 2 * size] + np.log(level) / len(self.curves)
        for column, ratio in zip(task.multipliers, ratios, strict=True):
            scale[column] *= np.exp(ratio)
        return BaselineFit(
            rest[:size],
            -np.log(mean),
            np.exp(theta) * mean,
            coarse(scale / mean),
            ratios,
            fit.likelihood,
            apart,
            self._is_rough(task),
            fit.information,
        )

    def log_ratio(self, task: Task, start: BaselineFit, column: Array) -> tuple[float, float]:
        """By how much one more variable multiplies the rate, as a logarithm, and its standard error."""
        fit = self._solve(replace(task, multipliers=[*task.multipliers, column]), start, column)
        place = len(fit.parameters) - len(task.columns) - 1
        covariance = np.linalg.inv(fit.information + 1e-6 * np.eye(len(fit.information)))
        return float(fit.parameters[place]), float(np.sqrt(covariance[place, place]))


def baseline_design(
    study: Study,
    rows: IndexRows,
    covariates: Mapping[str, Covariate] | None = None,
    curves: Sequence[Curve] | None = None,
) -> BaselineDesign:
    """Places rows on curves. By default the covariates are the study's, and the knots come from these rows."""
    config, mapper = study.config, study.engine.map_local
    covariates = study.covariates.at(rows) if covariates is None else covariates
    draws = rows.draw(study.keys, config.seed, Stream.BASELINE).astype(np.float32)
    if curves is None:
        some, n_targets = np.flatnonzero(draws < _LEAST_KEPT / len(rows)), int(rows.is_target.sum())
        curves = [_curve(name, covariate, some, n_targets) for name, covariate in covariates.items()]
    cluster = str(config.cluster_dimension) if config.cluster_dimension else None
    return BaselineDesign(rows, curves, positions(curves, covariates, len(rows), mapper), draws, cluster, mapper)
