"""A trial's overall effects by lifelines, which is optional."""

import polars as pl
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time


def overall_effects(table: pl.DataFrame, horizon: float) -> tuple[float, float, float]:
    """From `time`, `event` and `treated`: the log hazard ratio, its error, and the difference in restricted means."""
    trial = table.select("time", "event", "treated").to_pandas()
    cox = CoxPHFitter().fit(trial, "time", "event", fit_options={"precision": 1e-12, "r_precision": 1e-14})
    control, treated = (
        restricted_mean_survival_time(KaplanMeierFitter().fit(arm["time"], arm["event"]), t=horizon)
        for _, arm in trial.groupby("treated")
    )
    return cox.params_["treated"], cox.standard_errors_["treated"], treated - control
