"""The joint fit against statsmodels, and against its likelihood written out plainly."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from statsmodels.discrete.conditional_models import ConditionalPoisson
from statsmodels.tools.numdiff import approx_fprime

from causaldisc.stats.baseline import ScaleProblem

PINNED = 1e9


def one_curve(z, is_target, weight, is_rate, stratum=None):
    """A straight curve over z in [0, 1) and a default. Parameters: three coefficients, log θ, and the power less 1."""
    starts, variables = np.arange(len(z) + 1, dtype=np.int32), np.zeros(len(z), np.int32)
    ridge = np.array([PINNED, 0, 1, 0, PINNED])
    return ScaleProblem(
        z[:, None], np.array([0, 3]), 1, 0.0, starts, variables, is_target, weight, ridge, is_rate, stratum
    )


def errors(fit):
    return np.sqrt(np.diag(np.linalg.inv(fit.information + 1e-6 * np.eye(len(fit.information)))))


@pytest.mark.parametrize("is_rate", [False, True])
def test_a_straight_curve_is_a_generalised_linear_model(is_rate):
    rng = np.random.default_rng(0)
    z, time = rng.random(4000).astype(np.float32), rng.uniform(0.2, 1, 4000) if is_rate else np.ones(4000)
    y = rng.random(4000) < 1 - np.exp(-0.1 * time * np.exp(1.2 * z))
    family = sm.families.Poisson() if is_rate else sm.families.Binomial(sm.families.links.CLogLog())
    theirs = sm.GLM(y.astype(float), sm.add_constant(z.astype(float)), family, offset=np.log(time)).fit()
    ours = one_curve(z, y, time if is_rate else 1.0 * ~y, is_rate).solve(np.zeros(5), map, 1e-9, precise=True)
    assert ours.parameters[[3, 1]] == pytest.approx(theirs.params, abs=1e-4)
    assert errors(ours)[[3, 1]] == pytest.approx(theirs.bse, rel=0.05)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_matched_rows_give_the_conditional_poisson_fit():
    rng = np.random.default_rng(1)
    stratum = np.sort(rng.integers(0, 60, 900)).astype(np.int32)
    frailty = rng.random(60)[stratum]
    z, time = ((frailty + rng.random(900)) / 2).astype(np.float32), rng.uniform(0.2, 1, 900)
    y = rng.random(900) < 0.03 * time * np.exp(2 * frailty + 1.2 * z)
    theirs = ConditionalPoisson(y.astype(float), z[:, None].astype(float), groups=stratum).fit(disp=0)
    ours = one_curve(z, y, np.ones(900), True, stratum).solve(np.zeros(5), map, 1e-9, precise=True)
    assert (ours.parameters[1], errors(ours)[1]) == pytest.approx((theirs.params[0], theirs.bse[0]), rel=1e-3)
    levels = stratum[:, None] == np.arange(60)  # with unequal times: a Poisson regression with a level for each
    theirs = sm.GLM(y.astype(float), np.c_[z, levels].astype(float), sm.families.Poisson(), exposure=time).fit()
    ours = one_curve(z, y, time, True, stratum).solve(np.zeros(5), map, 1e-9, precise=True)
    assert (ours.parameters[1], errors(ours)[1]) == pytest.approx((theirs.params[0], theirs.bse[0]), rel=1e-3)


@pytest.mark.parametrize(("is_rate", "is_matched"), [(False, False), (True, False), (True, True)])
def test_the_gradient_and_the_optimum_are_those_of_the_plain_likelihood(is_rate, is_matched):
    """Two curves, on whose first knots half the rows sit; a multiplier; a default and two causes with powers."""
    rng, n = np.random.default_rng(2), 1500
    on_curves = (rng.random((n, 2)) * [2, 1] * (rng.random((n, 2)) < 0.5)).astype(np.float32)
    is_protected, holds = rng.random(n) < 0.3, rng.random((n, 3)) < [1, 0.3, 0.2]
    positions = np.c_[on_curves + np.array([0, 4]), 7 + is_protected].astype(np.float32)
    stratum, time = np.sort(rng.integers(0, 100, n)), rng.uniform(0.2, 1, n)
    ridge = np.array([*[0.5] * 7, PINNED, 0.01, 0.01, 0.01, 0.01, PINNED, 4, 4])

    def rates(parameters):
        log_g = 0.2 + np.interp(positions[:, :2], np.arange(7), parameters[:7]).sum(axis=1)
        terms = holds * np.exp(parameters[9:12] + np.outer(log_g, 1 + parameters[12:]))
        return terms.sum(axis=1) * np.exp(parameters[8] * is_protected)

    planted = np.array([0, 0.5, 1, 0, -0.3, 0.4, 0, 0, -0.5, -2.5, -2, -1.5, 0, -0.6, 0.2])
    y = rng.random(n) < rates(planted)
    weight = time if is_rate else 1.0 * ~y

    def likelihood(parameters):
        eta = rates(parameters)
        if is_matched:
            eta = eta * (np.bincount(stratum, y) / np.bincount(stratum, weight * eta))[stratum]
        return np.log(eta[y] if is_rate else -np.expm1(-eta[y])).sum() - weight @ eta - ridge @ parameters**2 / 2

    starts, variables = np.append(0, holds.sum(axis=1).cumsum()).astype(np.int32), holds.nonzero()[1].astype(np.int32)
    rows = starts, variables, y, weight
    problem = ScaleProblem(
        positions, np.array([0, 4, 7, 9]), 2, 0.2, *rows, ridge, is_rate, stratum if is_matched else None
    )
    is_free, at_planted = ridge < PINNED, problem.evaluate(planted, False, map)
    assert at_planted.likelihood == pytest.approx(likelihood(planted))
    gradient = approx_fprime(planted, likelihood, centered=True)
    assert at_planted.gradient[is_free] == pytest.approx(gradient[is_free], abs=1e-4)
    theirs = minimize(lambda parameters: -likelihood(parameters * is_free), planted)
    ours = problem.solve(planted, map, 1e-9, precise=True)
    assert ours.likelihood == pytest.approx(-theirs.fun, abs=1e-4)
    assert ours.parameters == pytest.approx(theirs.x * is_free, abs=0.02)


@pytest.mark.parametrize("is_rate", [False, True])
def test_a_quick_fit_reaches_the_precise_one_with_few_information_matrices(is_rate, monkeypatch):
    rng, n = np.random.default_rng(2), 6000
    positions = (rng.random((n, 2)) * 2 + [0, 4]).astype(np.float32)  # no row has a curve's last coefficient
    holds = np.column_stack([np.ones(n, bool), rng.random((n, 2)) < 0.2])
    g = np.exp(positions[:, 0] - 1 - 0.5 * (positions[:, 1] - 5))
    y = rng.random(n) < 1 - np.exp(-(0.05 * g + 0.3 * holds[:, 1] + 0.1 * g**1.5 * holds[:, 2]))
    starts, variables = np.append(0, holds.sum(axis=1).cumsum()).astype(np.int32), holds.nonzero()[1].astype(np.int32)
    ridge, weight = np.array([*[0.5] * 8, 0, 0, 0, PINNED, 4, 4]), np.ones(n) if is_rate else 1.0 * ~y
    problem = ScaleProblem(positions, np.array([0, 4, 8]), 2, 0.0, starts, variables, y, weight, ridge, is_rate)
    start = np.array([*[0] * 8, -2, -2, -2, 0, 0, 0], float)
    best = problem.solve(start, map, 1e-9, precise=True)
    asked, evaluate = [], ScaleProblem.evaluate
    monkeypatch.setattr(ScaleProblem, "evaluate", lambda *given: asked.append(given[2]) or evaluate(*given))
    quick = problem.solve(start, map, 1e-3)
    assert quick.likelihood == pytest.approx(best.likelihood, abs=0.01)
    assert quick.parameters == pytest.approx(best.parameters, abs=0.05)
    assert sum(asked) <= 2
