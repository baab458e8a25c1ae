"""A table and the user's choice of columns, checked and turned into arrays."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from causaldisc.runtime.arrays import Codes, Floats, Indices, Mask
from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping.conditions import meeting
from causaldisc.subgrouping.control_arm import control_and_treated
from causaldisc.subgrouping.propensity import LEAST_PROPENSITY, estimate_propensity, unbalanced
from causaldisc.subgrouping.settings import SubgroupSettings
from causaldisc.subgrouping.survival import pseudo_values
from causaldisc.tabular import columns
from causaldisc.tabular.features import Feature, feature_frame, features_of

OutcomeFamily = Literal["continuous", "binary", "survival"]
_SMALLEST_ARM = 10  # enough for two rows in each fold, and some to hold out
_HORIZON_QUANTILE = 0.9  # of follow-up; later than this, too few are followed for a steady curve


@dataclass(frozen=True)
class TrialRows:
    """Some rows of a trial, as the steps get them. Each array is (n_rows,)."""

    y: Floats  # for survival, pseudo-values of the restricted mean
    a: Codes  # 0 for control, 1 for treated
    x: pl.DataFrame  # the features
    per_row: dict[str, Any]  # further arrays that a step may ask for by name

    def take(self, rows: Mask) -> "TrialRows":
        x = self.x.filter(rows) if self.x.width else self.x
        return TrialRows(self.y[rows], self.a[rows], x, {name: each[rows] for name, each in self.per_row.items()})

    def adding(self, **arrays: Any) -> "TrialRows":
        return replace(self, per_row=self.per_row | arrays)


@dataclass(frozen=True)
class Trial:
    sample: TrialRows
    rows: Indices  # where each row stands in the table
    features: dict[str, Feature]
    family: OutcomeFamily
    arms: tuple[str, str]  # control, treated
    horizon: float | None
    attrition: dict[str, int]
    warnings: list[str]


def prepare(table: pl.DataFrame, settings: SubgroupSettings) -> Trial:
    """The rows of the two arms that meet `--where` and have an outcome, with their features and propensities."""
    roles = {"--outcome": settings.outcome, "--treatment": settings.treatment}
    if settings.time:
        roles["--time"] = settings.time
    if isinstance(settings.propensity, str):
        roles["--propensity-column"] = settings.propensity
    cleaned = [columns.column(table, name, flag) for flag, name in roles.items()]
    names = _covariates(table, settings, roles)
    chosen = meeting(table, settings.where)
    complete = chosen & np.all([each.is_not_null().to_numpy() for each in cleaned], axis=0)
    if not complete.any():
        raise InputError(f"No row{' meets --where and' if settings.where else ''} has {' and '.join(roles.values())}.")
    arms = _arms(cleaned[1].filter(complete), settings)
    used = complete & (columns.equals(cleaned[1], arms[0]) | columns.equals(cleaned[1], arms[1]))
    attrition = {
        "not meeting --where": int((~chosen).sum()),
        "lacking " + " or ".join(roles.values()): int((chosen & ~complete).sum()),
        "in other arms": int((complete & ~used).sum()),
    }
    data = pl.DataFrame([*cleaned, *(columns.column(table, name, "--covariates") for name in names)]).filter(used)
    # With the rows in an order of their own, the order in the file cannot change who is held out.
    order = data.to_struct().arg_sort().to_numpy()
    data = data[order]
    a = columns.equals(data[settings.treatment], arms[1]).astype(np.int64)
    for arm, count in zip(arms, np.bincount(a, minlength=2), strict=True):
        if count < _SMALLEST_ARM:
            raise InputError(f'--treatment: arm "{arm}" has {count} usable rows. Each arm needs {_SMALLEST_ARM}.')

    warnings: list[str] = []
    features = _features(data, names, a, warnings)
    x = feature_frame(data, features.values())
    y, family = _outcome(data[settings.outcome], settings)
    per_row: dict[str, Any] = {"propensity": _propensity(data, a, x, settings, warnings)}
    horizon = None
    if settings.time:
        time, horizon = _follow_up(data[settings.time], a, settings.horizon)
        per_row |= {"time": time, "event": y == 1}
        y = pseudo_values(time, y == 1, a == 1, horizon)
    rows = np.flatnonzero(used)[order]
    return Trial(TrialRows(y, a, x, per_row), rows, features, family, arms, horizon, attrition, warnings)


def _covariates(table: pl.DataFrame, settings: SubgroupSettings, roles: dict[str, str]) -> list[str]:
    named = columns.listed(table, settings.covariates, "--covariates")
    for flag, name in roles.items():
        if name in named:
            raise InputError(f'--covariates: "{name}" is already the {flag} column. Leave it out.')
    barred = {*roles.values(), *columns.listed(table, settings.exclude, "--exclude")}
    return sorted(set(named or table.columns) - barred)


def _arms(treatment: pl.Series, settings: SubgroupSettings) -> tuple[str, str]:
    """The labels of the control and the treated arm."""
    labels = columns.labels(treatment)
    if settings.arms is None:
        if len(labels) != 2:
            shown = ", ".join(labels[:8]) + (", …" if len(labels) > 8 else "")
            raise InputError(
                f'--treatment: "{treatment.name}" holds {len(labels)} arm(s) ({shown}), and two are compared. '
                "Name them with --arms CONTROL,TREATED."
            )
        if plain := control_and_treated(labels[0], labels[1], columns.yes_label(treatment)):
            return plain
        raise InputError(
            f'--treatment: "{treatment.name}" holds "{labels[0]}" and "{labels[1]}", and the sign of every effect '
            "depends on which is the control. Name them with --arms CONTROL,TREATED."
        )
    arms = [str(arm).strip() for arm in (settings.arms.split(",") if isinstance(settings.arms, str) else settings.arms)]
    members = [columns.having(treatment, arm, "--arms") for arm in arms]
    if len(arms) != 2 or (members[0] & members[1]).any():
        raise InputError(f'--arms: "{",".join(arms)}" is not two different arms. Write CONTROL,TREATED.')
    return arms[0], arms[1]


def _features(data: pl.DataFrame, names: list[str], a: Codes, warnings: list[str]) -> dict[str, Feature]:
    """The features of these columns by name, without any column that tells the arms apart perfectly."""
    features: dict[str, Feature] = {}
    useless, mirrors = [], []
    for name in names:
        of_column = features_of(data[name])
        if not of_column:
            useless.append(name)
        elif any(_separates(feature.values(data), a) for feature in of_column):
            mirrors.append(name)
        else:
            features |= {feature.name: feature for feature in of_column}
    if useless:
        warnings.append(f"Left out, as constants, dates or text with only rare values: {_some(useless)}.")
    if mirrors:
        warnings.append(f"Left out, as they give away the treatment: {_some(mirrors)}.")
    return features


def _separates(values: Floats, a: Codes) -> bool:
    control, treated = values[a == 0], values[a == 1]
    return bool(control.max() < treated.min() or treated.max() < control.min())


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _outcome(outcome: pl.Series, settings: SubgroupSettings) -> tuple[Floats, OutcomeFamily]:
    yes = columns.yes_label(outcome, is_response=True)
    if outcome.n_unique() == 1 and not (settings.time and (settings.event or yes)):
        raise InputError(f'--outcome: "{outcome.name}" is the same in every row used. Choose a column that varies.')
    event = yes if settings.event is None else str(settings.event)
    if event is not None:
        return columns.having(outcome, event, "--event").astype(np.float64), "survival" if settings.time else "binary"
    if settings.time or not columns.is_number(outcome):
        labels = columns.labels(outcome)
        odd = [label for label in labels if pl.Series([label]).cast(pl.Float64, strict=False).has_nulls()]
        due = "1 for an event and 0 for censoring" if settings.time else "numbers, or yes and no"
        raise InputError(
            f'--outcome: "{outcome.name}" holds {_some(odd or labels)}, where {due} are due. '
            "Name the value that counts as the event with --event, or leave unknown values empty."
        )
    return outcome.cast(pl.Float64).to_numpy(), "continuous"


def _numbers(values: pl.Series, flag: str, highest: float, due: str) -> Floats:
    if not values.dtype.is_numeric():
        raise InputError(f'{flag}: "{values.name}" holds values such as "{values[0]}", where {due} are due.')
    numbers = values.cast(pl.Float64).to_numpy()
    if len(wrong := numbers[(numbers < 0) | (numbers > highest)]):
        raise InputError(f'{flag}: "{values.name}" holds {wrong[0]:g}, where {due} are due.')
    return numbers


def _follow_up(values: pl.Series, a: Codes, horizon: float | None) -> tuple[Floats, float]:
    """(n_rows,) follow-up times, and the horizon of restricted means."""
    time = _numbers(values, "--time", np.inf, "durations of 0 or more")
    longest = min(time[a == arm].max() for arm in (0, 1))
    if horizon is None:
        return time, float(min(np.quantile(time[a == arm], _HORIZON_QUANTILE, method="lower") for arm in (0, 1)))
    if horizon > longest:
        raise InputError(f"--horizon: {horizon:g} is past the follow-up of one arm. Give at most {longest:g}.")
    return time, float(horizon)


def _propensity(
    data: pl.DataFrame, a: Codes, x: pl.DataFrame, settings: SubgroupSettings, warnings: list[str]
) -> Floats:
    """(n_rows,) each row's chance of treatment, kept away from 0 and 1: given, estimated, or the treated share."""
    differing = _some(unbalanced(a, x)) if x.width else ""
    if isinstance(settings.propensity, str):
        chance = _numbers(data[settings.propensity], "--propensity-column", 1, "probabilities from 0 to 1")
    elif settings.propensity and x.width:
        chance = estimate_propensity(a, x)
    elif settings.propensity is None and differing:
        chance = estimate_propensity(a, x)
        warnings.append(
            f"The arms differ in {differing} by more than chance, so rows are weighted by their propensity. That "
            "removes only measured confounding. Use --exclude for columns measured after treatment began."
        )
    else:
        if differing:
            warnings.append(
                f"The arms differ in {differing} by more than chance, so the effects may be biased. Use "
                "--propensity if treatment was not randomised, and --exclude for columns measured after it began."
            )
        return np.full(len(a), a.mean())
    limit = min(LEAST_PROPENSITY, a.mean() / 10, (1 - a.mean()) / 10)
    clipped = int(((chance < limit) | (chance > 1 - limit)).sum())
    if clipped > len(a) / 2:
        raise InputError(
            f"--treatment: {clipped} of {len(a)} rows were almost sure of their arm, so the arms cannot be compared. "
            "Use --where to keep rows that could have had either, or --exclude columns that follow from the treatment."
            + (f" The arms differ most in {differing}." if differing else "")
        )
    if clipped:
        warnings.append(
            f"{clipped} rows were almost sure of their arm, and their propensity was kept {limit:.2g} from 0 and 1. "
            "They have few counterparts in the other arm, so the effects may be biased; narrow the rows with --where."
        )
    return np.clip(chance, limit, 1 - limit)
