"""How the patient-level estimate changes with one covariate, or two, when the others stay as they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Floats
from causaldisc.subgrouping.contracts import Outcomes
from causaldisc.tabular.features import standardised

_PATIENTS, _POINTS = 50, 10  # averaged over, and along each axis: a surface takes 5,000 predictions


@dataclass(frozen=True)
class PartialDependence:
    names: tuple[str, ...]
    grids: tuple[Floats, ...]
    ple: Floats  # one axis for each name


def most_related(x: pl.DataFrame, ple: Floats, first: Sequence[str]) -> list[str]:
    """Two covariates: those of `first`, then those most correlated with the estimates."""
    if not x.width:
        return []
    order = np.argsort(-np.abs((ple - ple.mean()) @ standardised(x)), kind="stable")
    return list(dict.fromkeys([*first, *(x.columns[i] for i in order[:2])]))[:2]


def partial_dependence(
    predict: Outcomes, x: pl.DataFrame, names: Sequence[str], rng: np.random.Generator
) -> list[PartialDependence]:
    """A curve for each name, and a surface for the first two."""
    if not names:
        return []
    patients = x[rng.permutation(x.height)[:_PATIENTS]]
    grids = {name: _grid(x[name].to_numpy()) for name in names}
    panels: list[tuple[str, ...]] = [(name,) for name in names]
    if len(names) > 1:
        panels.append(tuple(names[:2]))
    points = [dict(zip(each, at, strict=True)) for each in panels for at in product(*(grids[name] for name in each))]
    copies = pl.concat([patients] * len(points)).with_columns(
        pl.Series(name, np.concatenate([np.broadcast_to(at.get(name, patients[name]), len(patients)) for at in points]))
        for name in names
    )
    mu = np.broadcast_to(predict(copies), (2, copies.height))
    means = iter((mu[1] - mu[0]).reshape(len(points), -1).mean(axis=1))
    dependences = []
    for each in panels:
        shape = [len(grids[name]) for name in each]
        surface = np.fromiter(means, np.float64, int(np.prod(shape))).reshape(shape)
        dependences.append(PartialDependence(each, tuple(grids[name] for name in each), surface))
    return dependences


def _grid(values: Floats) -> Floats:
    distinct = np.unique(values)
    if len(distinct) <= _POINTS:
        return distinct
    return np.unique(np.quantile(values, np.linspace(0.05, 0.95, _POINTS), method="nearest"))
