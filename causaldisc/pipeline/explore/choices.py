"""Which features vary, over which values, and where the others are held."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from causaldisc.data.values import as_text
from causaldisc.pipeline.explore.features import Feature, Features
from causaldisc.runtime.arrays import Numbers
from causaldisc.runtime.errors import InputError, suggest

Value: TypeAlias = float | str | None
Vary: TypeAlias = int | str | Sequence[int | str] | Mapping[str, Any]
Hold: TypeAlias = int | str | Sequence[int | str] | Mapping[str, Any] | pl.DataFrame | None
Numerics: TypeAlias = int | Sequence[float] | None

MOST_ROWS = 1_000_000
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_MISSING = ("", "NA", "null")
_SUMMARIES: dict[str, Callable[[Any], Any]] = {"median": np.median, "mean": np.mean, "min": np.min, "max": np.max}


def _value(feature: Feature, given: Any, place: str) -> Value:
    """What the user gave, checked, as a value of the feature; None for a missing one."""
    if given is None or (isinstance(given, float) and math.isnan(given)):
        return None
    if not feature.is_number:
        state, known = as_text(pl.Series([given]))[0], feature.values.drop_nulls().unique()
        if state is not None and state in known:
            return str(state)
        if given in _MISSING:
            return None
        raise InputError(f'{place}: "{given}" occurs nowhere in {feature.name}.' + suggest(str(given), known))
    if given in _MISSING and not feature.is_count:
        return None
    try:
        number = float(given)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or (feature.is_count and (number < 0 or number % 1)):
        fix = "a whole number from 0" if feature.is_count else "a number, or NA for a missing one"
        raise InputError(f'{place}: "{given}" is not a value of {feature.name}. Give {fix}.')
    return number


def _assignment(features: Features, text: str, place: str) -> tuple[Feature, str] | None:
    """NAME=REST. A name may hold equals signs, so each is tried."""
    for match in re.finditer("=", text):
        if feature := features.find(text[: match.start()], place):
            return feature, text[match.end() :]
    return None


def _listed(feature: Feature, text: str) -> Sequence[Any]:
    """A,B,C, or for a number FROM:TO:STEP."""
    if not feature.is_number:
        return [text] if text in feature.values else text.split(",")
    if ":" not in text:
        return text.split(",")
    try:
        first, last, step = map(float, (text if text.count(":") == 2 else f"{text}:1").split(":"))
        count = math.floor((last - first) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not 0 < count <= MOST_ROWS:
        raise InputError(f'--vary: "{text}" should be FROM:TO:STEP, with 1 to {MOST_ROWS:,} values. Try 60:200:10.')
    return [round(first + k * step, 10) for k in range(count)]


def _ranked(features: Features, text: str) -> list[Feature]:
    first, last = int(text.split(":")[0]), int(text.split(":")[-1])
    if not 1 <= first <= last <= len(features.ranked):
        raise InputError(f"--vary: {text} is no rank among {len(features.ranked)} features. Ranks rise from 1.")
    return features.ranked[first - 1 : last]


def _requested(features: Features, text: str) -> dict[Feature, Any]:
    """The features that one --vary names, each with its values, or None for the usual ones."""
    if feature := features.find(text, "--vary"):
        return {feature: None}
    if pair := _assignment(features, text, "--vary"):
        return {pair[0]: _listed(*pair)}
    if re.fullmatch(r"-?\d{1,9}(:\d{1,9})?", text):
        return dict.fromkeys(_ranked(features, text))
    if "," in text and "=" not in text:
        return {feature: None for part in text.split(",") for feature in _requested(features, part.strip())}
    return {features.named(text.partition("=")[0], "--vary"): None}


def _quantiles(numerics: Numerics) -> Sequence[float]:
    if numerics is None:
        return _QUANTILES
    if isinstance(numerics, int) and 1 <= numerics <= 1000:
        return np.linspace(0.05, 0.95, numerics).tolist() if numerics > 1 else [0.5]
    if isinstance(numerics, int | float) or not len(numerics) or not all(0 <= share <= 1 for share in numerics):
        raise InputError(f"--numerics: {numerics} should be a count from 1 to 1000, or quantiles such as 0,0.5,1.")
    return numerics


def _frequencies(feature: Feature) -> dict[str, int]:
    """From the most common to the least."""
    counts = feature.values.drop_nulls().alias("state").value_counts()
    return dict(counts.sort(["count", "state"], descending=[True, False]).iter_rows())


def _around_thresholds(feature: Feature, numbers: Numbers, quantiles: set[float]) -> set[float]:
    """What the quantiles lack to show every step of the model's answer.

    That is a value between each two thresholds and beyond the outer ones: the median of those that occur there. Every
    usual quantile of a rare event is 0, so a count takes its lowest value and the thresholds themselves.
    """
    cuts = sorted({cut for term in feature.terms for cut in (term.at_least, term.below) if cut is not None})
    if feature.is_count:
        return {numbers.min(), *map(math.ceil, cuts)}
    added = {numbers.min()} if len(quantiles) == 1 else set()
    for low, high in itertools.pairwise([-math.inf, *cuts, math.inf]):
        if not any(low <= value < high for value in quantiles):
            inside = numbers[(low <= numbers) & (numbers < high)]
            if len(inside) or low > -math.inf:
                added.add(round(float(np.quantile(inside, 0.5, method="lower")), 9) if len(inside) else low)
    return added


def _usual(feature: Feature, numerics: Numerics, characters: int, least: int) -> list[Any]:
    """The values to vary over where none are given: quantiles, or the commonest states that `least` rows have."""
    if not feature.is_number:
        return [state for state, count in _frequencies(feature).items() if count >= least][:characters] or [None]
    numbers = feature.values.drop_nulls().to_numpy()
    if not len(numbers):
        return [None]
    values = set(
        np.quantile(numbers, _quantiles(numerics), method="nearest" if feature.is_count else "linear").round(9)
    )
    if numerics is None:
        values |= _around_thresholds(feature, numbers, values)
    return sorted(values)


def varied(features: Features, vary: Vary, numerics: Numerics, characters: int) -> dict[Feature, list[Value]]:
    """Each varied feature's values. One whole number is a count of features, and several are their ranks."""
    _quantiles(numerics)
    if characters < 1:
        raise InputError(f"--characters: {characters} leaves no category. Give 1 or more.")
    asked: dict[Feature, Any] = {}
    if isinstance(vary, Mapping):
        asked = {features.named(name, "--vary"): values for name, values in vary.items()}
    elif isinstance(vary, int | str) and re.fullmatch(r"\d{1,9}", str(vary)):
        asked = dict.fromkeys(features.ranked[: int(vary)])
    else:
        for item in [vary] if isinstance(vary, int | str) else vary:
            asked |= _requested(features, str(item))
    chosen = {}
    for feature, given in asked.items():
        if given is None:
            given = _usual(feature, numerics, characters, features.min_cell_count)
        values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        chosen[feature] = list(dict.fromkeys(_value(feature, value, "--vary") for value in values))
        if not chosen[feature]:
            raise InputError(f'--vary: "{feature.name}" has no values. List some, or give None for the usual ones.')
    return chosen


class Holding:
    """Given values first; then those of an instance's last index row; else the median or the mode."""

    def __init__(self, features: Features, hold: Hold) -> None:
        self.features, self.given = features, dict[Feature, Value]()
        self.row: int | None = None
        self._summaries: dict[str, Callable[[Any], Any]] = {
            "numerics": np.median,
            "characters": lambda counts: next(iter(counts)),
        }
        is_row = isinstance(hold, pl.DataFrame)
        if isinstance(hold, pl.DataFrame):
            if len(hold) != 1:
                raise InputError(f"hold: the frame has {len(hold):,} rows. Give one.")
            hold = {name: value for name, value in hold.row(0, named=True).items() if features.find(name, "hold")}
        if isinstance(hold, Mapping):
            for name, value in hold.items():
                self._set(name, value)
        elif hold is not None:
            for item in [hold] if isinstance(hold, int | str) else hold:
                self._read(str(item))
        self.is_of_one_instance = is_row or self.row is not None

    def _set(self, name: str, value: Any) -> None:
        if name in self._summaries and callable(value):
            self._summaries[name] = value
        elif name == "numerics" and not self.features.find(name, "--hold"):
            if value not in _SUMMARIES:
                raise InputError(f'--hold: "{value}" is not a summary of numbers.' + suggest(str(value), _SUMMARIES))
            self._summaries[name] = _SUMMARIES[value]
        else:
            feature = self.features.named(name, "--hold")
            self.given[feature] = _value(feature, value, "--hold")

    def _read(self, text: str) -> None:
        if pair := _assignment(self.features, text, "--hold"):
            return self._set(pair[0].name, pair[1])
        features = self.features
        instances = (features.ids.cast(pl.String) == text).arg_true()
        if not len(instances) and "=" in text:
            return self._set(*text.split("=", 1))
        if self.row is not None:
            raise InputError(f'--hold: "{text}" is a second instance. Give one id, and any others as COLUMN=VALUE.')
        if not len(instances):
            raise InputError(f'--hold: "{text}" is not an id of {features.database.model}. Give one, or COLUMN=VALUE.')
        rows = np.flatnonzero(features.rows.instance == instances[0])
        if not len(rows):
            raise InputError(f'--hold: "{text}" has no index row in this study. Give an instance of predictions.csv.')
        self.row = int(rows[-1])
        return None

    def value(self, feature: Feature) -> Value:
        if feature in self.given:
            return self.given[feature]
        if self.row is not None:
            return _value(feature, feature.values[self.row], "--hold")
        if not feature.values.count():
            return None
        if not feature.is_number:
            return _value(feature, self._summaries["characters"](_frequencies(feature)), "hold")
        number = float(self._summaries["numerics"](feature.values.drop_nulls().to_numpy()))
        return round(number, 0 if feature.is_count else 9)
