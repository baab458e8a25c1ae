"""Built-in `ple` steps: each patient's expected outcome in either arm."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV

from causaldisc.runtime.arrays import Codes, Floats
from causaldisc.tabular.features import scaler

Predict = Callable[[pl.DataFrame], dict[str, Floats]]
_ROWS_PER_TREE = 4000


def new_forest(rows: int, seed: int, trees: int, min_leaf: int = 10, max_features: float = 1 / 3) -> Any:
    # More rows a tree cost time and add little: the trees between them still see most rows.
    return RandomForestRegressor(
        trees,
        min_samples_leaf=min_leaf,
        max_features=max_features,
        max_samples=min(rows, _ROWS_PER_TREE),
        random_state=seed,
    )


def forest(
    y: Floats,
    a: Codes,
    x: pl.DataFrame,
    *,
    seed: int,
    learner: str = "x",
    trees: int = 40,
    min_leaf: int = 10,
    max_features: float = 1 / 3,
) -> Predict:
    """Random forests."""
    return _meta_learner(lambda rows: new_forest(rows, seed, trees, min_leaf, max_features), learner, y, a, x)


def linear(y: Floats, a: Codes, x: pl.DataFrame, *, learner: str = "t") -> Predict:
    """Ridge regression, with the penalty chosen by leaving one row out."""
    penalties = np.logspace(-2, 5, 15)
    return _meta_learner(lambda _: RidgeCV(penalties), learner, y, a, x)


def boosting(
    y: Floats,
    a: Codes,
    x: pl.DataFrame,
    *,
    seed: int,
    learner: str = "x",
    trees: int = 60,
    depth: int = 3,
    learning_rate: float = 0.06,
) -> Predict:
    """Gradient-boosted trees."""
    settings = {"max_iter": trees, "max_depth": depth, "learning_rate": learning_rate, "random_state": seed}
    return _meta_learner(lambda _: HistGradientBoostingRegressor(early_stopping=False, **settings), learner, y, a, x)


def _meta_learner(new_model: Callable[[int], Any], learner: str, y: Floats, a: Codes, x: pl.DataFrame) -> Predict:
    """The S-, T- or X-learner of Künzel and others. `new_model` makes a regressor for a given number of rows."""
    if learner not in ("x", "t", "s"):
        raise ValueError(f'learner is "{learner}", where "x", "t" or "s" is due')
    # Ridge needs one scale, and the trees work in single precision with a fixed tolerance.
    scaled = scaler(x)
    values, share = scaled(x), float(a.mean())

    def fit(inputs: Floats, target: Floats) -> Any:
        return new_model(len(target)).fit(inputs, target).predict

    def with_arm(inputs: Floats, arm: Codes) -> Floats:
        # The products let a linear model give different patients different effects.
        centred = (arm - share)[:, None]
        return np.hstack([inputs, centred, centred * inputs])

    if learner == "s":
        joint = fit(with_arm(values, a), y)
        return lambda new: {f"mu{arm}": joint(with_arm(scaled(new), np.full(new.height, arm))) for arm in (0, 1)}
    control, treated = values[a == 0], values[a == 1]
    outcome0, outcome1 = fit(control, y[a == 0]), fit(treated, y[a == 1])
    if learner == "t":
        return lambda new: {"mu0": outcome0(scaled(new)), "mu1": outcome1(scaled(new))}
    effect0, effect1 = fit(control, outcome1(control) - y[a == 0]), fit(treated, y[a == 1] - outcome0(treated))

    def predict(new: pl.DataFrame) -> dict[str, Floats]:
        inputs = scaled(new)
        effect = share * effect0(inputs) + (1 - share) * effect1(inputs)
        # Both arms are placed about their mean, so that mu1 - mu0 is the X-learner's effect.
        mean = (1 - share) * outcome0(inputs) + share * outcome1(inputs)
        return {"mu0": mean - share * effect, "mu1": mean + (1 - share) * effect}

    return predict
