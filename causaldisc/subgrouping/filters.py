"""Built-in `filter` steps: which covariates go on to the later steps."""

import warnings

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import KFold

from causaldisc.runtime.arrays import Codes, Floats
from causaldisc.subgrouping.learners import new_forest
from causaldisc.tabular.features import standardised

_FOLDS, _PENALTIES = 5, 30  # of the elastic net's cross-validation
# The smallest penalty over the largest. With more terms than rows, small ones only fit noise.
_PATH_LENGTH, _WIDE_PATH_LENGTH = 0.01, 0.1


def within_arms(y: Floats, a: Codes) -> Floats:
    """The outcome less its arm's mean."""
    residual: Floats = y - np.where(a == 1, y[a == 1].mean(), y[a == 0].mean())
    return residual


def elastic_net(
    y: Floats, a: Codes, x: pl.DataFrame, *, seed: int, l1_ratio: float = 0.5, rule: str = "min"
) -> list[str]:
    """Covariates with a main effect or an interaction with treatment, at the cross-validated penalty.

    `rule` "1se" takes the largest penalty within a standard error of the best, and keeps fewer.
    """
    if rule not in ("min", "1se"):
        raise ValueError(f'rule is "{rule}", where "min" or "1se" is due')
    scaled, target = standardised(x), within_arms(y, a)
    if target.std() <= 1e-12 * np.abs(y).max() or not scaled.any():
        return []
    terms = np.hstack([scaled, scaled * ((a - a.mean()) / a.std())[:, None]])
    target /= target.std()
    folds = KFold(_FOLDS, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        # The smallest penalties converge slowly in wide tables, and are not the ones chosen there.
        warnings.simplefilter("ignore", ConvergenceWarning)
        eps = _PATH_LENGTH if len(y) > terms.shape[1] else _WIDE_PATH_LENGTH
        model = ElasticNetCV(l1_ratio=l1_ratio, alphas=_PENALTIES, eps=eps, cv=folds, tol=1e-3).fit(terms, target)
        coefficients = model.coef_
        if rule == "1se":
            loss = model.mse_path_.mean(axis=1)
            limit = loss.min() + model.mse_path_[loss.argmin()].std(ddof=1) / np.sqrt(folds.n_splits)
            penalty = model.alphas_[loss <= limit].max()
            coefficients = model.path(terms, target, l1_ratio=l1_ratio, alphas=[penalty])[1]
    kept = (coefficients.reshape(2, -1) != 0).any(axis=0)
    return [name for name, keep in zip(x.columns, kept, strict=True) if keep]


def forest_importance(y: Floats, a: Codes, x: pl.DataFrame, *, seed: int, trees: int = 100) -> list[str]:
    """Covariates that a forest of the outcome, or of the effect, uses more than their shuffled copies."""
    values, residual = standardised(x), within_arms(y, a)
    # A shuffled copy offers as many cuts as its original, which plain importance would reward.
    both = np.hstack([values, np.random.default_rng(seed).permutation(values)])
    kept = np.zeros(x.width, dtype=bool)
    for target in (residual, residual * (a - a.mean())):
        real, shuffled = new_forest(len(y), seed, trees).fit(both, target).feature_importances_.reshape(2, -1)
        kept |= real - shuffled > shuffled.std()
    return [name for name, keep in zip(x.columns, kept, strict=True) if keep]
