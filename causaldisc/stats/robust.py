"""Variances that allow for rows of one instance being alike."""

import numpy as np

from causaldisc.runtime.arrays import Floats, Indices


def design_effect(residuals: Floats, cluster: Indices) -> float:
    """Cluster-robust over independent variance of a score, at least 1.

    residuals: (n_rows,) observed minus fitted.
    cluster: (n_rows,) each row's instance, numbered from 0.
    """
    return max(float((np.bincount(cluster, residuals) ** 2).sum() / max((residuals**2).sum(), 1e-9)), 1.0)
