"""Running each step, and holding what it returns against what is due."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Codes, Floats
from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping.estimators import UNKNOWN
from causaldisc.subgrouping.rules import Split, branches
from causaldisc.subgrouping.steps import Step
from causaldisc.subgrouping.trial import TrialRows
from causaldisc.tabular.features import Feature

Outcomes = Callable[[pl.DataFrame], Floats]  # (2, n_rows): mu0 and mu1
Labeller = Callable[[pl.DataFrame], pl.Series]
MOST_SUBGROUPS = 64
_DUE = {
    "filter": "a list of names of columns of x",
    "ple": "a function from a frame like x to mu0 and mu1, each one finite number a row (in a dict or a frame)",
    "submod": f"a Split, None, or a function from a frame like x to one label a row (at most {MOST_SUBGROUPS} labels)",
    "param": "a dict with the numbers est, SE, LCL and UCL, where LCL <= est <= UCL, and optionally pval and estimand",
}


def _wrong(step: Step, got: object, detail: str = "") -> InputError:
    shown = f"a frame of {list(got.columns)}" if hasattr(got, "columns") else " ".join(reprlib.repr(got).split())
    return step.fault(f"returned {shown}{detail}. Due is {_DUE[step.role]}")


def _fitted(step: Step, sample: TrialRows, **more: Any) -> Any:
    """What a step returns. One that names `x_test` predicts for those rows itself, and is run for each set of rows."""
    if not step.asks_for("x_test"):
        return step(sample, **more)

    def predict(new: pl.DataFrame) -> Any:
        result = step(sample, x_test=new, **more)
        return result(new) if callable(result) else result

    return predict


def _predicted(step: Step, predict: Callable[..., Any], new: pl.DataFrame) -> Any:
    return predict(new) if step.asks_for("x_test") else step.guarded(predict, new)


def run_filter(step: Step, sample: TrialRows, features: Mapping[str, Feature]) -> list[str]:
    """The features that pass. A column's name stands for all its features."""
    result = step(sample)
    if isinstance(result, str | Mapping | pl.DataFrame) or not hasattr(result, "__iter__"):
        raise _wrong(step, result)
    names, known = list(result), {*features, *(each.column for each in features.values())}
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise _wrong(step, names, f", in which {reprlib.repr(name)} is no column")
    passed = set(names)
    return [name for name, feature in features.items() if {name, feature.column} & passed]


def run_ple(step: Step | None, sample: TrialRows) -> Outcomes:
    """The fitted step's predictions. Without a step or covariates, each arm's mean as (2, 1)."""
    if step is None or not sample.x.width:
        means = np.array([[sample.y[sample.a == arm].mean()] for arm in (0, 1)])
        return lambda _: means
    predict = _fitted(step, sample)
    if not callable(predict):
        raise _wrong(step, predict)

    def outcomes(new: pl.DataFrame) -> Floats:
        result = _predicted(step, predict, new)
        try:
            mu = np.array([result["mu0"], result["mu1"]], dtype=np.float64)
        except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError):
            raise _wrong(step, result, " as its prediction") from None
        if mu.shape != (2, new.height) or not np.isfinite(mu).all():
            raise _wrong(step, result, f" as its prediction for {new.height} rows")
        return mu.clip(0, 1) if step.common["family"] == "binary" else mu

    return outcomes


def run_submod(step: Step, sample: TrialRows, **more: Any) -> Split | Labeller | None:
    result = _fitted(step, sample, **more)
    if result is None or isinstance(result, Split):
        if unknown := {split.feature for branch in branches(result) for split, _ in branch} - set(sample.x.columns):
            raise _wrong(step, result, f', which splits on "{min(unknown)}", no column of x')
        return result
    if not callable(result):
        raise _wrong(step, result)

    def label(new: pl.DataFrame) -> pl.Series:
        given = _predicted(step, result, new)
        if np.shape(given) != (new.height,):
            raise _wrong(step, given, f" as the labels of {new.height} rows")
        labels = pl.Series(np.asarray(given).tolist(), strict=False)
        if (
            labels.has_nulls()
            or labels.n_unique() > MOST_SUBGROUPS
            or (labels.dtype.is_float() and labels.is_nan().any())
        ):
            raise _wrong(step, given, f", with {labels.n_unique()} different labels or a missing one")
        return labels

    return label


def run_param(step: Step, sample: TrialRows, groups: Codes, alphas: Mapping[int, float]) -> dict[int, dict[str, Any]]:
    """The estimate for each group in `alphas`, where 0 is all of `sample`."""
    if step.asks_for("subgroup"):
        table = step(sample, subgroup=groups, alpha=next(iter(alphas.values())))
        if not isinstance(table, Mapping) or not set(alphas) <= set(table):
            raise _wrong(step, table, f", but as it names `subgroup` it owes a dict with the keys {list(alphas)}")
        return {number: _estimate(step, table[number]) for number in alphas}
    estimates: dict[int, dict[str, Any]] = {}
    for number, alpha in alphas.items():
        part = sample.take(groups == number) if number else sample
        enough = np.bincount(part.a, minlength=2).min() >= 2
        estimates[number] = _estimate(step, step(part, alpha=alpha)) if enough else dict(UNKNOWN)
    return estimates


def _estimate(step: Step, result: Any) -> dict[str, Any]:
    if not isinstance(result, Mapping):
        raise _wrong(step, result)
    if lacking := [key for key in UNKNOWN if key not in result and key != "pval"]:
        raise _wrong(step, result, f", which lacks {' and '.join(lacking)}")
    try:
        numbers = {key: float(result.get(key, np.nan)) for key in UNKNOWN}
    except (TypeError, ValueError):
        raise _wrong(step, result) from None
    if numbers["SE"] < 0 or numbers["LCL"] > numbers["est"] or numbers["est"] > numbers["UCL"]:
        raise _wrong(step, numbers)
    return {**numbers, **({"estimand": str(result["estimand"])} if "estimand" in result else {})}
