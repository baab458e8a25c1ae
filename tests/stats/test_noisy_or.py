import numpy as np
import pytest
from scipy import optimize

from causaldisc.stats.noisy_or import MOST_THETA
from causaldisc.stats.targets import Columns, Residuals, Targets, bounds, coarse, exact


def simulated(seed, betas, is_rate=False):
    """Dense rows: x with a default column, a scale, and outcomes."""
    rng = np.random.default_rng(seed)
    x = rng.random((1500, len(betas))) < rng.uniform(0.05, 0.5, len(betas))
    x[:, 0] = True
    scale = coarse(rng.lognormal(0, 0.4, len(x)))
    y = rng.random(len(x)) < 1 - np.prod((1 - np.array(betas)) ** (x * scale[:, None]), axis=1)
    return x, scale, y


def loss(theta, x, scale, y, is_rate=False):
    eta = scale * (x @ theta)
    return eta[~y].sum() - np.log(np.maximum(eta[y] if is_rate else -np.expm1(-eta[y]), 1e-300)).sum()


def sparse(x, scale, y, is_rate=False):
    columns = Columns.of([np.flatnonzero(column[y]) for column in x.T])
    return Targets(scale[y], is_rate), columns, scale[~y] @ x[~y]


def problem_of(x, scale, y, is_rate=False):
    targets, columns, totals = sparse(x, scale, y, is_rate)
    return targets.problem(columns, totals)


def scipy_best(x, scale, y, is_rate=False, pinned=None):
    limits = [(1e-12, MOST_THETA)] * x.shape[1]
    if pinned:
        limits[pinned[0]] = (pinned[1], pinned[1])
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 2000}
    start = np.full(x.shape[1], 0.2)
    return optimize.minimize(loss, start, (x, scale, y, is_rate), "L-BFGS-B", "3-point", bounds=limits, options=options)


CASES = {
    "inside": [0.05, 0.3, 0.1, 0.6],
    "variables without effect": [0.1, 0, 0, 0.3, 0, 0],
    "no default": [0, 0.5, 0.3],
    "a certain cause": [0.05, 1, 0.2],
    "both bounds": [0, 1, 0, 0.4],
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("betas", CASES.values(), ids=CASES)
def test_the_optimum_is_scipys(betas, seed):
    data = simulated(seed, betas)
    ours, theirs = problem_of(*data).solve(), scipy_best(*data)
    assert ours.likelihood == pytest.approx(-loss(ours.theta, *data))
    assert ours.likelihood >= -theirs.fun - 1e-5
    assert -np.expm1(-ours.theta) == pytest.approx(-np.expm1(-theirs.x), abs=5e-3)


def test_optima_lie_on_the_boundary_itself():
    theta = problem_of(*simulated(0, CASES["both bounds"])).solve().theta
    assert (theta[0], theta[1]) == (0, MOST_THETA)


def test_the_rate_link_matches_scipy():
    data = simulated(1, CASES["variables without effect"])
    assert problem_of(*data, True).solve().theta == pytest.approx(scipy_best(*data, True).x, abs=1e-3)


@pytest.mark.parametrize("start", [[5, 5, 5], [1e-9, 0, 0], [0, 0, 13]])
def test_any_start_leads_to_the_optimum(start):
    problem = problem_of(*simulated(2, CASES["no default"]))
    assert problem.solve(np.array(start, float)).likelihood == pytest.approx(problem.solve().likelihood, abs=1e-5)


def test_twins_share_one_effect():
    x, scale, y = simulated(3, CASES["inside"])
    twice = problem_of(np.column_stack([x, x[:, 1]]), scale, y).solve()
    assert twice.likelihood == pytest.approx(problem_of(x, scale, y).solve().likelihood, abs=1e-5)


def test_derivatives_match_finite_differences():
    problem, theta = problem_of(*simulated(4, CASES["inside"])), np.array([0.1, 0.2, 0.3, 0.4])
    _, gradient, information = problem.at(theta)
    assert gradient == pytest.approx(
        optimize.approx_fprime(theta, lambda t: problem.at(t).likelihood), rel=1e-4, abs=1e-3
    )
    assert -information == pytest.approx(optimize.approx_fprime(theta, lambda t: problem.at(t).gradient), rel=1e-4)


@pytest.mark.parametrize("betas", [CASES["inside"], CASES["both bounds"]])
def test_interval_ends_lose_half_the_chi_squared_quantile(betas):
    data = simulated(5, betas)
    problem = problem_of(*data)
    best = problem.solve()
    for k in range(len(betas)):
        low, high = problem.interval(best, k)
        assert low <= best.theta[k] <= high
        for end in {low, high} - {0, MOST_THETA}:
            assert best.likelihood + scipy_best(*data, pinned=(k, end)).fun == pytest.approx(1.9207, abs=0.01)


@pytest.mark.parametrize("is_rate", [False, True])
def test_one_dimensional_gains_and_their_bounds(is_rate):
    x, scale, y = simulated(6, [0.05, 0.3, 0, 0.6, 0.1])
    targets, columns, totals = sparse(x, scale, y, is_rate)
    base = np.array([0.15, 0, 0, 0, 0])
    residuals = Residuals(targets, targets.problem(columns, totals), base)
    gains = residuals.gains(columns, np.arange(5), totals)[:, 0]
    for k in range(1, 5):
        line = optimize.minimize_scalar(
            lambda t, k=k: loss(base + t * np.eye(5)[k], x, scale, y, is_rate), bounds=(0, 10)
        )
        assert gains[k] == pytest.approx(loss(base, x, scale, y, is_rate) - line.fun, abs=0.02)
    assert (bounds(columns.sums(residuals.channels), totals) >= gains - 1e-9).all()


def test_exact_weights_add_up_alike_in_any_order():
    weights = exact(np.random.default_rng(0).lognormal(0, 2, 10_000))
    assert sum(weights.tolist()) == sum(sorted(weights.tolist())) == weights.sum()


def test_a_problem_without_non_targets_stays_below_certainty():
    assert Targets(np.ones(5), False).problem(Columns.of([np.arange(5)]), np.zeros(1)).solve().theta[0] == MOST_THETA
