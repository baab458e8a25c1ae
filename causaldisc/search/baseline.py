"""The baseline multiplier g: a factor on each row's rate, from curves over its covariates.

In the self-controlled design the rows of an instance are matched. Each instance then has a level of its own, which is
a part of g, and every fit is conditional on the instance's number of targets.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.base import plain
from causaldisc.data.events import grouping
from causaldisc.model.curves import GROUP, Curve, positions
from causaldisc.runtime.arrays import Floats, Indices, Mask
from causaldisc.runtime.engine import Mapper
from causaldisc.runtime.randomness import Stream
from causaldisc.stats.baseline import ScaleFit, ScaleProblem, log_scale, stratum_levels
from causaldisc.stats.ratios import Curves
from causaldisc.stats.rounding import rounded
from causaldisc.stats.splines import Covariate
from causaldisc.stats.targets import Columns, coarse
from causaldisc.study.study import Study
from causaldisc.variables.covariates import ACTIVITY

# Precisions of the priors at 0: on a curve's coefficient, a site's, a multiplier's, a power's distance from 1.
_RIDGE, _CLUSTER_RIDGE, _NO_RIDGE, _POWER_RIDGE, _PINNED = 0.5, 0.05, 1e-4, 4.0, 1e12
_TARGETS_FOR_KNOTS = (100, 1000, 5000)  # each step gives a curve more pieces
_MOST_ACTIVITY_PIECES = 3
_TARGETS_FOR_MONTHS = 200  # with fewer, the season has a knot a quarter
_GROUP_KNOTS, _LEAST_BEYOND = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24), 20  # a knot needs so many rows at or past it
# Within a case, time is the one confounder left, and a vaccine may be given at just the risky age. A curve over time
# then has pieces in proportion to the root of the number of targets.
_TIME_CURVES, _PIECES_A_ROOT, _MOST_TIME_PIECES = ("age", "lifetime", "calendar"), 0.4, 40
_LEAST_LEVEL = 1e-9  # of an instance whose targets are not among the rows
_ROUGH_TARGETS = 8000  # in a rough fit
_LEAST_CONTROLS = 30_000  # in any fit
_CONTROLS_A_TARGET, _CONTROLS_A_TARGET_IN_CLUSTERS = 2, 5  # beyond that
_CONTROLS_A_TESTED_ROW = 4
_SHRINKAGE = 1.5  # James and Stein's factor would be about 1, which leaves pure noise in half of all runs


def _curve(name: str, covariate: Covariate, some: Indices, n_targets: int) -> Curve:
    """A curve with its knots at the quantiles of `some` rows. More targets carry more knots."""
    if covariate.levels is not None:
        return Curve(name=name, levels=covariate.levels)
    if name == "season":
        return Curve(name=name, knots=tuple(range(0, 13, 3 if n_targets < _TARGETS_FOR_MONTHS else 1)))
    if name.startswith(GROUP):
        reached = (knot for knot in _GROUP_KNOTS[2:] if (covariate.values >= knot).sum() >= _LEAST_BEYOND)
        return Curve(name=name, knots=(*_GROUP_KNOTS[:2], *reached))
    values = covariate.values[some].astype(np.float64)
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return Curve(name=name, knots=(0,))
    above = values[values > values[0]] if values[-1] > values[0] else values
    pieces = 1 + sum(n_targets >= least for least in _TARGETS_FOR_KNOTS)
    pieces = min(pieces, _MOST_ACTIVITY_PIECES) if name.startswith(ACTIVITY) else 2 * pieces
    knots = rounded(np.append(values[0], above[np.arange(1, pieces + 1) * (len(above) - 1) // pieces])[None])[0]
    return Curve(name=name, knots=tuple(plain(knot) for knot in np.unique(knots[~np.isnan(knots)])))


def _time_curve(name: str, covariate: Covariate, is_target: Mask) -> Curve:
    """A fine curve. Its knots are quantiles of the targets and all rows, weighted alike: dense where targets are."""
    known = np.flatnonzero(~np.isnan(covariate.values))
    n_targets = int(is_target[known].sum())
    if not n_targets:
        return Curve(name=name, knots=(0,))
    pieces = min(math.ceil(_PIECES_A_ROOT * math.sqrt(n_targets)), _MOST_TIME_PIECES)
    values, weights = covariate.values[known].astype(np.float64), n_targets + len(known) * is_target[known]
    quantiles = np.quantile(values, np.linspace(0, 1, pieces + 1), weights=weights, method="inverted_cdf")
    knots = rounded(quantiles[None], width=np.ptp(quantiles) / pieces)[0]
    return Curve(name=name, knots=tuple(plain(knot) for knot in np.unique(knots[~np.isnan(knots)])))


@dataclass(frozen=True)
class Task:
    """The variables that the curves are fitted beside, each as the rows that it is true for."""

    columns: Sequence[Indices]  # these add θ · g^power to the rate
    theta: Floats  # (n_columns,) to start from
    powers: Floats  # (n_columns,) to start from; NaN holds a power at 1
    multipliers: Sequence[Indices] = ()  # these multiply the whole rate
    log_ratios: Floats = field(default_factory=lambda: np.empty(0))  # (n_multipliers,) to start from
    is_rough: bool = False  # whether a share of the targets will do


@dataclass(frozen=True)
class BaselineFit:
    scale: Floats  # (n_rows,) the fitted rate over the sum of the row's θ: g where no cause holds
    coefficients: Mapping[Curve, Floats] = field(default_factory=dict)
    intercept: float = 0.0  # brings the mean of g to 1
    powers: Floats = field(default_factory=lambda: np.empty(0))  # (n_columns,) of the task
    log_ratios: Floats = field(default_factory=lambda: np.empty(0))  # (n_multipliers,)
    is_rough: bool = False  # whether targets were left out of the fit
    information: Floats | None = None  # of the joint fit, the coefficients first
    log_levels: Floats | None = None  # (n_instances,) where rows are matched: each instance's part of log g


@dataclass(frozen=True)
class BaselineDesign:
    """Index rows with their places on the curves."""

    rows: IndexRows
    curves: tuple[Curve, ...]
    positions: Floats  # (n_rows, n_curves) among the coefficients of all curves
    draws: Floats  # (n_rows,) uniform; a fit on fewer rows keeps the lowest
    cluster: str | None  # the name of the curve that has a level for each site
    mapper: Mapper
    n_matched: int = 0  # where the rows of an instance are matched, the number of instances

    @property
    def is_matched(self) -> bool:
        return self.n_matched > 0

    @cached_property
    def n_targets(self) -> int:
        return int(self.rows.is_target.sum())

    @cached_property
    def _ridge(self) -> Floats:
        ridges = [_CLUSTER_RIDGE if curve.name == self.cluster else _RIDGE for curve in self.curves]
        return np.repeat(np.array(ridges, np.float64), [curve.size for curve in self.curves])

    def with_groups(self, scores: Mapping[str, Covariate]) -> "BaselineDesign":
        """With a curve for each of these groups of markers, in the place of any earlier ones."""
        kept = [curve for curve in self.curves if not curve.name.startswith(GROUP)]
        added = [_curve(name, score, np.empty(0, int), self.n_targets) for name, score in scores.items()]
        more = positions(added, scores, len(self.rows), self.mapper) + np.float32(sum(curve.size for curve in kept))
        return replace(self, curves=(*kept, *added), positions=np.hstack([self.positions[:, : len(kept)], more]))

    def coefficients(self, fit: BaselineFit, without: Collection[str] = ()) -> Floats:
        """Those of all curves, end to end. They are 0 for a curve that the fit lacks, or that is named `without`."""
        known = {curve: values for curve, values in fit.coefficients.items() if curve.name not in without}
        return np.concatenate([[], *(known.get(curve, np.zeros(curve.size)) for curve in self.curves)])

    def _by_curve(self, coefficients: Floats) -> dict[Curve, Floats]:
        parts = np.split(coefficients, np.cumsum([curve.size for curve in self.curves], dtype=int))
        return dict(zip(self.curves, parts, strict=False))

    def log_g(self, fit: BaselineFit, rows: Indices | None = None, without: Collection[str] = ()) -> Floats:
        """The logarithm of g for some rows, or for all. The curves named `without` are left out."""
        places = self.positions if rows is None else self.positions.take(rows, axis=0)
        log_g = log_scale(places, np.append(self.coefficients(fit, without), 0)) + fit.intercept
        if fit.log_levels is not None:
            log_g += fit.log_levels[self.rows.instance if rows is None else self.rows.instance[rows]]
        return log_g

    def factor(self, fit: BaselineFit, name: str) -> Floats:
        """(n_rows,) one curve's part of g."""
        places = self.positions.take([[curve.name for curve in self.curves].index(name)], axis=1)
        factor: Floats = np.exp(log_scale(places, np.append(self.coefficients(fit), 0)))
        return factor

    def as_curves(self, fit: BaselineFit, without: Collection[str] = ()) -> Curves:
        """The curves but for those named, for a regression that starts from a fit."""
        firsts = np.cumsum([0, *(curve.size for curve in self.curves)])
        is_kept = np.array([curve.name not in without for curve in self.curves], bool)
        # A curve is left out by placing every row on its first knot.
        places = self.positions if is_kept.all() else np.where(is_kept, self.positions, firsts[:-1].astype(np.float32))
        return Curves(places, firsts, self._ridge[firsts[:-1]], self.coefficients(fit, without))

    def carried_over(self, fit: BaselineFit) -> BaselineFit:
        """A fit's curves on these rows, with g alone as their scale."""
        return replace(fit, scale=coarse(np.exp(self.log_g(fit))))

    def shrink_calendar(self, fit: BaselineFit) -> BaselineFit:
        """With the calendar and the season shrunk as far as chance explains them (James and Stein).

        Over all rows their noise averages out, but a forecast stands at one point of each.
        """
        if fit.information is None:
            return fit
        coefficients = self.coefficients(fit)
        covariance = np.linalg.inv(fit.information + 1e-3 * np.eye(len(fit.information)))
        names = np.repeat([curve.name for curve in self.curves], [curve.size for curve in self.curves])
        for knots in (np.flatnonzero(names == name) for name in ("season", "calendar") if name in names):
            contrasts = np.diff(np.eye(len(knots))[:-1], axis=0)  # between neighbouring knots
            steps, towards = contrasts @ coefficients[knots], covariance[:, knots] @ contrasts.T
            weighted = np.linalg.solve(contrasts @ towards[knots], steps)
            noise = min(_SHRINKAGE * len(steps) / max(float(steps @ weighted), 1e-9), 1)
            coefficients = coefficients - noise * (towards @ weighted)[: len(coefficients)]
        shrunk = replace(fit, coefficients=self._by_curve(coefficients), intercept=0.0)
        return replace(shrunk, intercept=-np.log(np.average(np.exp(self.log_g(shrunk)), weights=self.rows.person_time)))

    def _level(self, log_g: Floats, rows: Indices, power: float) -> float:
        """The mean of g^power over the time of some rows, divided by that of g. log_g: (n_those,)."""
        weights = self.rows.person_time[rows] + 1e-9
        return float(np.exp(power * log_g) @ weights / (np.exp(log_g) @ weights)) if len(rows) else 1.0

    def _is_rough(self, task: Task) -> bool:
        needs_all = self.cluster or task.multipliers or self.is_matched
        return task.is_rough and self.n_targets > _ROUGH_TARGETS and not needs_all

    def _thinned(self, task: Task, whole: Indices | None) -> tuple[Indices, Floats]:
        """The rows to fit on, and their weights. All the `whole` rows are among them."""
        if self.is_matched:  # an instance has few rows, and a sample of them would bias its level
            return np.arange(len(self.rows)), self.rows.person_time
        is_target, n_controls = self.rows.is_target, len(self.rows) - self.n_targets
        of_targets = _ROUGH_TARGETS / self.n_targets if self._is_rough(task) else 1
        ratio = _CONTROLS_A_TARGET_IN_CLUSTERS if self.cluster else _CONTROLS_A_TARGET
        n_tested = 0 if whole is None else len(whole)
        wanted = max(_LEAST_CONTROLS, of_targets * self.n_targets * ratio, _CONTROLS_A_TESTED_ROW * n_tested)
        of_controls = min(wanted / max(n_controls, 1), of_targets)
        chances = np.where(is_target, np.float32(of_targets), np.float32(of_controls))
        weights = np.where(is_target, np.float32(1), np.float32(of_targets / of_controls))
        if whole is not None:
            chances[whole] = weights[whole] = 1
        kept = np.flatnonzero(self.draws <= chances)
        return kept, self.rows.person_time[kept] * weights[kept]

    def _solve(self, task: Task, start: BaselineFit, whole: Indices | None = None, precise: bool = False) -> ScaleFit:
        """The parameters are the coefficients, two for each multiplier, each column's log θ, and its power less 1."""
        rows, n_curves = self.rows, len(self.curves)
        kept, weights = self._thinned(task, whole)
        places = np.full(len(rows), -1, np.int32)
        places[kept] = np.arange(len(kept))

        def among_kept(column: Indices) -> Indices:
            moved = np.arange(len(kept), dtype=np.int32) if len(column) == len(rows) else places[column]
            return moved[moved >= 0]

        on_curves = np.empty((len(kept), n_curves + len(task.multipliers)), np.float32)
        on_curves[:, :n_curves] = self.positions.take(kept, axis=0)
        first, ridge = [self.coefficients(start)], [self._ridge]
        for k, (column, log_ratio) in enumerate(zip(task.multipliers, task.log_ratios, strict=True)):
            on_curves[:, n_curves + k] = sum(map(len, ridge))  # a curve of two levels, the first pinned at 0
            on_curves[among_kept(column), n_curves + k] += 1
            first.append(np.array([0, log_ratio]))
            ridge.append(np.array([_PINNED, _NO_RIDGE]))
        columns = [among_kept(column) for column in task.columns]
        starts, order = grouping(np.concatenate(columns), None, len(kept))
        variables = np.repeat(np.arange(len(columns), dtype=np.int32), list(map(len, columns)))
        powers = np.nan_to_num(task.powers, nan=1)
        levels = [
            1 if power == 1 else self._level(self.log_g(start, column), column, power)
            for column, power in zip(task.columns, powers, strict=True)
        ]
        first += [np.log(np.maximum(task.theta, 1e-4 * rows.is_target.mean()) / levels), powers - 1]
        ridge += [np.zeros(len(columns)), np.where(np.isnan(task.powers), _PINNED, _POWER_RIDGE)]
        problem = ScaleProblem(
            positions=on_curves,
            firsts=np.cumsum([0, *(curve.size for curve in self.curves), *[2] * len(task.multipliers)]),
            n_baseline=n_curves,
            intercept=start.intercept,
            starts=starts,
            variables=variables if order is None else variables[order],
            is_target=rows.is_target[kept],
            weight=weights,
            ridge=np.concatenate(ridge),
            is_rate=rows.link == "rate",
            stratum=rows.instance if self.is_matched else None,
        )
        is_precise = precise or whole is not None
        return problem.solve(np.concatenate(first), self.mapper, 0.01 if is_precise else 1.0, precise=is_precise)

    def likelihood(self, task: Task, start: BaselineFit) -> float:
        """The highest log-likelihood of the joint fit."""
        return self._solve(task, start, precise=True).likelihood

    def _levels(self, task: Task, theta: Floats, scale: Floats) -> Floats:
        """(n_instances,) the levels under which each instance expects its targets. The scale's mean stays at 1."""
        rows, rate = self.rows, scale * Columns.of(task.columns).times(theta, len(scale))
        levels = stratum_levels(rows.instance, rows.is_target, rate * rows.person_time, self.n_matched)
        return np.maximum(levels / np.average(levels[rows.instance] * scale, weights=rows.person_time), _LEAST_LEVEL)

    def fit(self, task: Task, start: BaselineFit) -> BaselineFit:
        """Fits the curves together with the variables, so that neither takes what is the other's."""
        if not (self.curves or task.multipliers or self.is_matched):
            return BaselineFit(np.ones(len(self.rows)), powers=np.ones(len(task.columns)))
        joint, n_columns, person_time = self._solve(task, start), len(task.columns), self.rows.person_time
        coefficients, ratios, log_theta, powers = np.split(
            joint.parameters, [len(self._ridge), -2 * n_columns, -n_columns]
        )
        log_g = log_scale(self.positions, joint.parameters) + start.intercept
        shift = -np.log(np.exp(log_g) @ person_time / person_time.sum())
        log_g, powers = log_g + shift, np.where(np.isnan(task.powers), 1, powers + 1)
        scale = np.exp(log_g)
        if (powers != 1).any():
            rate, total = np.full(len(scale), 1e-300), np.full(len(scale), 1e-300)
            for column, theta, power in zip(task.columns, np.exp(log_theta - powers * shift), powers, strict=True):
                part = slice(None) if len(column) == len(scale) else column
                rate[part] += theta * (scale[part] if power == 1 else np.exp(power * log_g[part]))
                # A power gives only the shape. The level is θ's to explain, or a variable would seem to gain by it.
                total[part] += theta * (1 if power == 1 else self._level(log_g[column], column, power))
            scale = rate / total
        for column, log_ratio in zip(task.multipliers, ratios[1::2], strict=True):
            scale[column] *= np.exp(log_ratio)
        levels = self._levels(task, np.exp(log_theta - powers * shift), scale) if self.is_matched else None
        return BaselineFit(
            scale=coarse(scale if levels is None else scale * levels[self.rows.instance]),
            coefficients=self._by_curve(coefficients),
            intercept=start.intercept + shift,
            powers=powers,
            log_ratios=ratios[1::2],
            is_rough=self._is_rough(task),
            information=joint.information,
            log_levels=None if levels is None else np.log(levels),
        )

    def log_ratio(self, task: Task, start: BaselineFit, column: Indices) -> tuple[float, float]:
        """By how much one more variable multiplies the rate, as a logarithm, and its standard error."""
        task = replace(task, multipliers=[*task.multipliers, column], log_ratios=np.append(task.log_ratios, 0))
        joint = self._solve(task, start, column)
        place = len(joint.parameters) - 2 * len(task.columns) - 1
        covariance = np.linalg.inv(joint.information + 1e-6 * np.eye(len(joint.information)))
        return float(joint.parameters[place]), float(np.sqrt(covariance[place, place]))


def _pooled(curve: Curve, covariate: Covariate, rows: IndexRows, least: int) -> Curve:
    """Without the levels of fewer than `least` instances, which then share the place of all unknown levels."""
    if not curve.levels or least <= 1:
        return curve
    _, firsts = np.unique(rows.instance, return_index=True)
    sizes = np.bincount(covariate.values[firsts].astype(np.intp), minlength=len(curve.levels))
    kept = tuple(level for level, size in zip(curve.levels, sizes, strict=True) if size >= least)
    return Curve(name=curve.name, levels=kept or (None,))  # with no level at all, it would be a curve over numbers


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
        some, n_targets = np.flatnonzero(draws < _LEAST_CONTROLS / len(rows)), int(rows.is_target.sum())
        curves = [
            _time_curve(name, covariate, rows.is_target)
            if config.is_self_controlled and name in _TIME_CURVES
            else _pooled(_curve(name, covariate, some, n_targets), covariate, rows, config.min_cell_count)
            for name, covariate in covariates.items()
        ]
    cluster = str(config.cluster_dimension) if config.cluster_dimension else None
    places, n_matched = positions(curves, covariates, len(rows), mapper), len(study.keys) * config.is_self_controlled
    return BaselineDesign(rows, tuple(curves), places, draws, cluster, mapper, n_matched)
