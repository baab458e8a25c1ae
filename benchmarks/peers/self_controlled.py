"""The self-controlled case series on a clinic, drug by drug, with the days of a fill's supply as the window."""

from pathlib import Path

import polars as pl
from scipy.special import xlogy
from scipy.stats import norm

from benchmarks.simulators.layout import SUPPLY, TARGET_CODE, Json

FALSE_ALARM = 0.1  # Bonferroni's bound over all drugs, as at a build's default significance


def find_causes(folder: Path) -> Json:
    """The drugs after which first targets cluster, in the form of a model.json as far as the scorer reads it."""
    drugs = _counts(folder)
    observed, expected, variance = (
        drugs[name].to_numpy().astype(float) for name in ("observed", "expected", "variance")
    )
    # The Poisson log-likelihood ratio, scaled to the binomial variance.
    gain = (xlogy(observed, observed / expected) - observed + expected) * expected / variance
    is_harmful = (observed > expected) & (gain > norm.isf(FALSE_ALARM / max(len(drugs), 1)) ** 2 / 2)
    harmful = drugs["Drug"].filter(is_harmful).sort()
    return {"finalVariableSet": [{"role": "cause", "terms": [{"states": {"Drug": drug}}]} for drug in harmful]}


def _counts(folder: Path) -> pl.DataFrame:
    """By `Drug`: the targets `observed` in its windows, and their `expected` number and `variance` by chance."""
    day, onset, until, share = (pl.col(name) for name in ("day", "onset", "until", "share"))
    targets = pl.scan_parquet(folder / "diagnoses.parquet").filter(Code=TARGET_CODE)
    onsets = targets.group_by("PatientID").agg(onset=pl.col("Date").to_physical().min())
    cases = pl.scan_parquet(folder / "patients.parquet").join(onsets, on="PatientID")
    fills = (
        pl.scan_parquet(folder / "prescriptions.parquet")
        .join(cases, on="PatientID")
        .with_columns(pl.col("Since", "Until").to_physical(), day=pl.col("Date").to_physical())
        .sort("PatientID", "Drug", "day")
        .with_columns(
            until=pl.min_horizontal(day + SUPPLY, day.shift(-1).over("PatientID", "Drug"), pl.col("Until") - 1)
        )
    )
    users = fills.group_by("Drug", "PatientID").agg(
        share=(until - day).sum() / (pl.col("Until") - pl.col("Since")).first(),
        is_inside=((onset > day) & (onset <= until)).any(),
    )
    drugs = users.group_by("Drug").agg(
        observed=pl.col("is_inside").sum(), expected=share.sum(), variance=(share * (1 - share)).sum()
    )
    return drugs.collect()
