"""The four steps in order, with the rows that choose the subgroups kept apart from those that measure them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import chdtrc

from causaldisc.runtime.arrays import Codes, Floats, Mask
from causaldisc.runtime.errors import InputError
from causaldisc.subgrouping import estimators
from causaldisc.subgrouping.contracts import Labeller, run_filter, run_param, run_ple, run_submod
from causaldisc.subgrouping.dependence import PartialDependence, most_related, partial_dependence
from causaldisc.subgrouping.rules import EVERYONE, Rules, Split
from causaldisc.subgrouping.settings import SubgroupSettings
from causaldisc.subgrouping.splits import alpha_shares
from causaldisc.subgrouping.steps import BUILT_IN, Step, choose_steps
from causaldisc.subgrouping.trees import EffectScores
from causaldisc.subgrouping.trial import OutcomeFamily, Trial, TrialRows, prepare
from causaldisc.tabular import columns
from causaldisc.tabular.features import Feature, feature_frame
from causaldisc.tabular.streams import holdout_stream, step_seed

_FOLDS = 3  # of cross-fitting; each costs a fit of the `ple` step
_FEW_EVENTS = 10  # with fewer, the normal approximation of an interval is rough


@dataclass(frozen=True)
class SubgroupsResult:
    subgroups: pl.DataFrame
    patients: pl.DataFrame
    rules: Rules
    assign: Callable[[pl.DataFrame], Codes]  # the subgroup of each row of a table with the original columns
    filtered: list[str]  # the features that passed the filter
    dependence: list[PartialDependence]
    heterogeneity_pval: float | None  # of equal effects in all subgroups, from the held-out rows
    family: OutcomeFamily
    ple_estimand: str
    attrition: dict[str, int]
    warnings: list[str]
    smallest_counts: list[int]  # for each row of `subgroups`: the least count above 0 that its figures rest on
    folder: Path | None = None  # where the files went, if any were written


@dataclass(frozen=True)
class _Partition:
    groups: Codes  # (n_rows,) each row's subgroup
    texts: dict[int, str]  # each subgroup's rule in words
    rules: Rules
    assign: Callable[[pl.DataFrame], Codes]


def find_subgroups(table: pl.DataFrame, settings: SubgroupSettings, seed: int) -> SubgroupsResult:
    """Filter the covariates, estimate each patient's effect, form subgroups, and estimate the effect in each."""
    trial = prepare(table, settings)
    rng = holdout_stream(seed)
    steps = choose_steps(settings, {"seed": step_seed(seed), "family": trial.family, "horizon": trial.horizon})
    param = steps["param"]
    assert param is not None
    everyone = trial.sample
    fold = _folds(everyone.a, settings.holdout, rng)
    choosing = fold >= 0
    measuring = ~choosing if settings.holdout else choosing

    kept = list(trial.features)
    if kept and steps["filter"]:
        kept = run_filter(steps["filter"], everyone.take(choosing), trial.features)
    sample = replace(everyone, x=everyone.x[kept] if kept else pl.DataFrame())
    mu0, mu1 = _cross_fit(steps["ple"], sample, fold)
    measured = sample.adding(mu0=mu0, mu1=mu1)
    division = None
    if kept and steps["submod"]:
        evidence = _effect_scores(measured.take(choosing), everyone.x.filter(choosing), param)
        division = run_submod(steps["submod"], measured.take(choosing), evidence=evidence)
    partition = _partition(division, sample, {name: trial.features[name] for name in kept})
    effects = _effects(param, measured, partition, measuring, trial, settings)

    # Nothing is tested on the patients' own estimates, so they may learn from every row.
    predict = run_ple(steps["ple"], sample)
    mu0, mu1 = np.broadcast_to(predict(sample.x), (2, len(fold)))
    patients = {"row": trial.rows, "subgroup": partition.groups, "mu0": mu0, "mu1": mu1, "PLE": mu1 - mu0}
    splitters = _splitters(partition.rules)
    names = _asked_features(table, settings, trial, kept) or most_related(sample.x, mu1 - mu0, splitters)
    return SubgroupsResult(
        subgroups=effects,
        patients=pl.DataFrame(patients | {"heldOut": ~choosing}).sort("row"),
        rules=partition.rules,
        assign=partition.assign,
        filtered=kept,
        dependence=partial_dependence(predict, sample.x, names, rng) if steps["ple"] else [],
        heterogeneity_pval=_heterogeneity(effects) if settings.holdout else None,
        family=trial.family,
        ple_estimand=_estimand(trial, settings, None),
        attrition={rule: count for rule, count in trial.attrition.items() if count},
        warnings=[*trial.warnings, *_cautions(effects, settings)],
        smallest_counts=[
            _smallest_count(measured, trial, (partition.groups == number) & measuring | (number == 0))
            for number in effects["subgroup"]
        ],
    )


def _folds(a: Codes, holdout: float, rng: np.random.Generator) -> Codes:
    """For each row -1 if it is held out, or else its fold; evenly within each arm."""
    fold = np.full(len(a), -1)
    for arm in (0, 1):
        rows = rng.permutation(np.flatnonzero(a == arm))
        choosing = rows[: max(2 * _FOLDS, round(len(rows) * (1 - holdout)))]
        fold[choosing] = np.arange(len(choosing)) % _FOLDS
    return fold


def _cross_fit(step: Step | None, sample: TrialRows, fold: Codes) -> Floats:
    """(2, n_rows) mu0 and mu1, from models that saw neither the row itself nor any held-out row."""
    mu = np.zeros((2, len(fold)))
    for number in range(_FOLDS):
        unseen = (fold == number) | (fold < 0)
        mu[:, unseen] += run_ple(step, sample.take(~unseen))(sample.take(unseen).x)
    mu[:, fold < 0] /= _FOLDS
    return mu


def _effect_scores(sample: TrialRows, unfiltered: pl.DataFrame, param: Step) -> EffectScores:
    given = sample.per_row
    survival = (given["time"], given["event"]) if param.function is estimators.cox else None
    shares = alpha_shares(sample.y, sample.a, unfiltered)
    return EffectScores(given["mu0"], given["mu1"], given["propensity"], shares, survival)


def _partition(division: Split | Labeller | None, sample: TrialRows, features: dict[str, Feature]) -> _Partition:
    """Numbered subgroups from what the `submod` step returned: a tree, a labelling function, or None."""
    if callable(division) and (labels := division(sample.x)).n_unique() > 1:
        numbers = {label: number for number, label in enumerate(labels.unique().sort(), 1)}

        def number(given: pl.Series) -> Codes:
            return np.array([numbers.get(label, 0) for label in given])

        texts = {number: str(label) for label, number in numbers.items()}
        unsaved = replace(Rules.of(None, {}), complete=False)
        return _Partition(
            number(labels), texts, unsaved, lambda new: number(division(feature_frame(new, features.values())))
        )
    rules = Rules.of(None if callable(division) else division, features)
    texts = {number: rules.describe(branch) for number, branch in rules.numbered().items() if number}
    return _Partition(rules.assign_encoded(sample.x, len(sample.y)), texts, rules, rules.assign)


def _splitters(rules: Rules) -> list[str]:
    """The features that the tree splits on, those nearest its root first."""
    uses = [(i, split.feature) for branch in rules.numbered().values() for i, (split, _) in enumerate(branch)]
    return [name for _, name in sorted(uses)]


def _asked_features(table: pl.DataFrame, settings: SubgroupSettings, trial: Trial, kept: list[str]) -> list[str]:
    names = []
    for name in dict.fromkeys(columns.listed(table, settings.dependence, "--dependence")):
        if not (of_column := [each for each in kept if trial.features[each].column == name]):
            raise InputError(f'--dependence: "{name}" is no covariate that passed the filter. Try --filter none.')
        names.append(of_column[0])
    return names


def _estimand(trial: Trial, settings: SubgroupSettings, param: Step | None) -> str:
    control, treated = (f"{settings.treatment}={arm}" for arm in trial.arms)
    if param and param.function is estimators.cox:
        return f"log HR({treated} vs {control})"
    if param and param.function not in BUILT_IN["param"].values():
        return param.name
    if trial.horizon is not None:
        return f"RMST({trial.horizon:g}|{treated})-RMST({trial.horizon:g}|{control})"
    outcome = settings.outcome + (f"={settings.event}" if settings.event is not None else "")
    mean = "P" if trial.family == "binary" else "E"
    return f"{mean}({outcome}|{treated})-{mean}({outcome}|{control})"


def _events(sample: TrialRows, trial: Trial) -> Mask | Floats | None:
    """(n_rows,) who had the event; None for an outcome that is a number."""
    return sample.per_row.get("event", sample.y == 1 if trial.family == "binary" else None)


def _smallest_count(sample: TrialRows, trial: Trial, used: Mask) -> int:
    """Of the rows `used`, (n_rows,), counted by arm and event; 0 if there are none."""
    events = _events(sample, trial)
    cells = 2 * sample.a[used] + (0 if events is None else events[used])
    return int(min(np.unique_counts(cells).counts, default=0))


def _effects(
    param: Step, sample: TrialRows, partition: _Partition, measuring: Mask, trial: Trial, settings: SubgroupSettings
) -> pl.DataFrame:
    """The rows of `subgroups.csv`. The subgroups' estimates use only the rows `measuring`, (n_rows,)."""
    groups = partition.groups
    # No choice led to "everyone", so its effect may use every row.
    estimates = run_param(param, sample, np.zeros_like(groups), {0: settings.alpha_ovrl})
    if partition.texts:
        alphas = dict.fromkeys(partition.texts, settings.alpha_s)
        estimates |= run_param(param, sample.take(measuring), groups[measuring], alphas)
    events = _events(sample, trial)
    rows = []
    for number, text in {0: EVERYONE, **partition.texts}.items():
        members = (groups == number) | (number == 0)
        used = members & (measuring | (number == 0))
        rows.append(
            {"subgroup": number, "rule": text, "N": int(members.sum()), "estimand": _estimand(trial, settings, param)}
            | estimates[number]
            | {"alpha": settings.alpha_s if number else settings.alpha_ovrl, "NEstimation": int(used.sum())}
            | ({} if events is None else {"events": int(events[used].sum())})
        )
    effects = pl.DataFrame(rows).fill_nan(None)
    if param.function is estimators.cox:
        return effects.with_columns(HR=pl.col("est").exp(), HR_LCL=pl.col("LCL").exp(), HR_UCL=pl.col("UCL").exp())
    return effects


def _heterogeneity(effects: pl.DataFrame) -> float | None:
    """The p-value of Cochran's Q for equal effects, or None with fewer than two subgroups that have an error."""
    est, se = effects.filter(pl.col("subgroup") > 0, pl.col("SE") > 0).select("est", "SE").to_numpy().T
    if len(est) < 2:
        return None
    return float(chdtrc(len(est) - 1, (((est - np.average(est, weights=se**-2)) / se) ** 2).sum()))


def _cautions(effects: pl.DataFrame, settings: SubgroupSettings) -> list[str]:
    cautions = []
    if effects.height > 1 and not settings.holdout:
        cautions.append("With --holdout 0 the rows that chose the subgroups also measure them, which overstates them.")
    for row in effects.iter_rows(named=True):
        if row["SE"] is None:
            cautions.append(
                f"Subgroup {row['subgroup']} has too few rows, events or distinct outcomes for an interval."
            )
        elif (events := row.get("events")) is not None:
            rows = row["NEstimation"]
            if (events if settings.time else min(events, rows - events)) < _FEW_EVENTS:
                cautions.append(f"Subgroup {row['subgroup']} has {events} event(s) in {rows} rows: a rough interval.")
    return cautions
