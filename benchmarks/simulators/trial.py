"""A trial whose treatment works best where X1 and X2 are positive."""

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.simulators.database import Floats


def simulate(
    rows: int, seed: int, constant: bool = False, family: str = "continuous", confounded: bool = False
) -> tuple[pl.DataFrame, Floats]:
    """The trial of the PRISM vignette, and each row's true effect (for survival, its conditional log hazard ratio)."""
    rng = np.random.default_rng(seed)
    x = np.sqrt(0.9) * rng.normal(size=(rows, 50)) + np.sqrt(0.1) * rng.normal(size=(rows, 1))
    a = (rng.random(rows) < (expit(0.6 * x[:, 1] + 0.6 * x[:, 2]) if confounded else 0.5)).astype(int)
    tau = np.full(rows, 0.35) if constant else np.array([[0, 0.25], [0.45, 0.65]])[1 * (x[:, 0] > 0), 1 * (x[:, 1] > 0)]
    prognosis = 0.15 * x[:, 0] + 0.2 * x[:, 1] + 0.1 * x[:, [2, 4, 6]].sum(axis=1)
    table = {f"X{i + 1}": x[:, i] for i in range(50)} | {"A": a}
    if family == "binary":
        tau = tau / 2
        table["Y"] = (rng.random(rows) < 0.6 * expit(2 * prognosis) + a * tau).astype(int)
    elif family == "survival":
        tau = -tau
        event, censoring = rng.exponential(np.exp(-2 * prognosis - a * tau)), rng.exponential(3, rows)
        table |= {"Y": (event < censoring).astype(int), "T": np.minimum(event, censoring)}
    else:
        table["Y"] = 1.5 + a * tau + prognosis + rng.normal(size=rows)
    return pl.DataFrame(table), tau
