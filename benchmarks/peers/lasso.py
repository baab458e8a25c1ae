"""DuckDB and a lasso on a cohort or a trap.

A score screen and an L1 logistic path, stopped by the extended BIC, pick among the same window-by-threshold variables
as a build, adjusted for activity, age and the calendar. It searches no interactions and writes no report.

python -m benchmarks.peers.lasso FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from benchmarks.peers.features import Features, features
from benchmarks.simulators.layout import MARGIN, Json

SCREEN_Z = 3
PATH_Z = (12, 8, 6, 5, 4)  # the penalties, as the z-score that a variable needs to enter
MOST_VARIABLES = 150  # the path stops beyond this
LEAST_SPREAD = 1e-3  # a column divided by this is all but unpenalised


def find_causes(folder: Path) -> Json:
    """The chosen variables, in the form of a model.json as far as the scorer reads it."""
    design = features(folder)
    count = {"aggregation": "COUNT", "negated": False}
    terms = (
        {"states": {"Code": code}, "window": [-window, -MARGIN], "atLeast": threshold, **count}
        for code, window, threshold in (design.candidates[number] for number in _select(design))
    )
    return {"finalVariableSet": [{"role": "cause", "terms": [term]} for term in terms]}


def _select(design: Features) -> NDArray[np.intp]:
    """The numbers of the chosen candidates."""
    x, y, fixed = design.matrix, design.is_target, design.covariates
    subjects, columns = x.shape
    variance = y.mean() * (1 - y.mean())
    residuals = y - _fitted(x[:, :fixed], y)[:, 1]
    z_scores = np.abs(x.T @ residuals) / np.sqrt(np.diff(x.indptr) * variance)
    screened = np.flatnonzero(z_scores[fixed:] > SCREEN_Z)

    x = x[:, np.r_[:fixed, fixed + screened]]
    share = np.diff(x.indptr) / subjects
    spread = np.maximum(np.sqrt(share * (1 - share)), LEAST_SPREAD)
    spread[:fixed] = LEAST_SPREAD
    scaled = (x @ sp.diags(1 / spread)).tocsr()
    best = np.inf, []
    for z in PATH_Z:
        penalty = z * np.sqrt(subjects * variance)
        lasso = LogisticRegression(
            l1_ratio=1, C=1 / penalty, solver="liblinear", intercept_scaling=1e3, tol=1e-3, random_state=0
        )
        chosen = np.flatnonzero(lasso.fit(scaled, y).coef_.ravel()[fixed:])
        if len(chosen) > MOST_VARIABLES:
            break
        refitted = _fitted(x[:, np.r_[:fixed, fixed + chosen]], y)
        deviance = -2 * np.log(refitted[np.arange(subjects), y.astype(int)]).sum()
        best = min(best, (deviance + len(chosen) * (np.log(subjects) + np.log(columns)), chosen.tolist()))
    return screened[best[1]]


def _fitted(x: sp.csc_matrix, y: NDArray[np.bool_]) -> NDArray[np.float64]:
    """(subjects, 2) the chances of no and yes, by a logistic fit with next to no penalty."""
    dense = x.toarray()
    return LogisticRegression(C=1e4, solver="newton-cholesky").fit(dense, y).predict_proba(dense)


if __name__ == "__main__":
    print(json.dumps(find_causes(Path(sys.argv[1]))))
