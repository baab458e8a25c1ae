"""The features of a model: the columns and counts that its terms and its adjustment read."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort.rows import IndexRows
from causaldisc.config.selections import Reference
from causaldisc.config.terms import Term
from causaldisc.data.values import as_number, as_text
from causaldisc.model.scoring import Scorer
from causaldisc.runtime.arrays import Mask
from causaldisc.runtime.errors import InputError, suggest
from causaldisc.variables.cells import MISSING
from causaldisc.variables.plans import Plan, plan_of, reference
from causaldisc.variables.static import numbers_of

PREDICTION = "prediction"
_MOST_LISTED = 200  # columns of a flat table that are shown though the model does not use them


@dataclass(eq=False)
class Feature:
    """A number or category that can be varied. `importance` is the likelihood gain of the variables on it."""

    name: str
    aliases: set[str]
    is_number: bool
    read: Callable[[], pl.Series]
    terms: list[Term] = field(default_factory=list)
    covariate: str | None = None  # its name in the adjustment
    importance: float = 0.0

    @cached_property
    def values(self) -> pl.Series:
        """One for each index row."""
        return self.read()

    @property
    def is_used(self) -> bool:
        return bool(self.terms or self.covariate)

    @property
    def is_count(self) -> bool:
        return any(term.aggregation.startswith("COUNT") for term in self.terms)


class _Counted(NamedTuple):
    """The events that a count takes in."""

    column: tuple[str, tuple[str, ...]]  # a stream, and the dimensions that its codes stand for
    codes: frozenset[int]
    far: float  # the window's edges
    near: float

    def lies_within(self, other: "_Counted") -> bool:
        is_in_window = other.far <= self.far and self.near <= other.near
        return is_in_window and self.column == other.column and self.codes <= other.codes


def parts_of(term: Term) -> list[Term]:
    """A cell of several columns of the instance is an AND of one state in each."""
    if term.aggregation != "VALUE" or len(term.states) < 2:
        return [term]
    return [term.but(states={k: v}, dimension=k, level=term.level_of(k)) for k, v in term.states.items()]


class Features:
    """All features of a model on these rows.

    ranked: those that can be chosen by rank, the most important first.
    listed: those that the table of predictions shows.
    of_term: the feature that each of the model's terms reads.
    """

    def __init__(self, scorer: Scorer, rows: IndexRows) -> None:
        study, model = scorer.study, scorer.model
        self.study, self.evaluator, self.rows = study, scorer.evaluator, rows
        self.database, self.ids, self.min_cell_count = study.database, study.records.ids, study.config.min_cell_count
        self._dictionary, self._records, self._all = study.dictionary, study.records, dict[str, Feature]()
        self.covariates = scorer.covariates(rows)
        self.of_term: dict[Term, Feature] = {}
        for variable in model.having("default", "adjustment", "cause", "marker", "sign", "protective"):
            of_parts = {part: self._of(part) for term in variable.terms for part in parts_of(term)}
            self.of_term |= of_parts
            for feature in set(of_parts.values()):
                feature.importance += variable.likelihood_gain or 0
        for term, feature in self.of_term.items():
            feature.terms.append(term)
        self._add_covariates({curve.name for curve in model.adjustment.curves})
        used = sorted(self._all.values(), key=lambda feature: (-feature.importance, not feature.terms, feature.name))
        unused = [feature for feature in self._columns() if not feature.is_used]
        # Beside events, the columns of the instances were not searched, and so have no rank.
        self.ranked = used + (unused if len(self.database.objects) == 1 else [])
        self.listed = self.ranked if len(self.ranked) <= _MOST_LISTED else used

    def _add(self, key: str, name: str, is_number: bool, read: Callable[[], pl.Series]) -> Feature:
        if key not in self._all:
            is_taken = name == PREDICTION or any(name == other.name for other in self._all.values())
            self._all[key] = Feature(key if is_taken else name, {key}, is_number, read)
        return self._all[key]

    def _column(self, ref: Reference) -> Feature:
        is_number = self.database.kind(ref) == "number"

        def read() -> pl.Series:
            if is_number:
                values = pl.Series(numbers_of(self._dictionary, Plan(ref.object, (), "VALUE", ref)), nan_to_null=True)
            else:
                values = self._records.states(ref)
            return values.gather(self.rows.instance)

        if ref.attribute:
            return self._add(f"{ref}@{ref.attribute}", f"{ref.dimension}@{ref.attribute}", False, read)
        return self._add(str(ref), ref.dimension, is_number, read)

    def _columns(self) -> list[Feature]:
        """Every number and category of the instances, but for the target and hidden columns."""
        config = self.study.config
        hidden = [*config.target_selections, *(selection for selection in config.ignore_events if selection.is_whole)]
        barred = {str(selection.attribute) for selection in hidden}
        refs = (
            Reference(object=name, dimension=column)
            for name in self.database.lineage(self.database.model)
            for column, kind in self.database.kinds(name, self.database.columns(name)).items()
            if kind in ("number", "category")
        )
        return [self._column(ref) for ref in refs if str(ref) not in barred]

    def _age(self) -> Feature:
        return self._add(
            "AGE", "age", True, lambda: pl.Series(self.covariates["age"].values, nan_to_null=True).round(2)
        )

    def _of(self, term: Term) -> Feature:
        if term.aggregation == "AGE" and "age" in self.covariates:
            return self._age()
        if term.aggregation == "VALUE":
            column = term.selection.attribute.dimension if term.selection else next(iter(term.states), term.dimension)
            return self._column(reference(self.database, term.object, column or "", "the model's terms"))

        def read() -> pl.Series:
            return pl.Series(self.evaluator.values(term, self.rows.instance, self.rows.index_time), nan_to_null=True)

        words = self.study.label([term.but(at_least=1, below=None, negated=False)], lag_first=False)
        is_plain_count = term.aggregation == "COUNT" and not term.dimension
        name = f"count of {words}" if is_plain_count else "".join(words.rsplit(" at least 1", 1))
        feature = self._add(term.feature, name, True, read)
        feature.aliases |= {words, term.id, term.subject, *term.states.values()}
        return feature

    def _add_covariates(self, names: set[str]) -> None:
        config = self.study.config
        for ref in (*config.adjust_for, config.cluster_dimension):
            if isinstance(ref, Reference) and str(ref) in names:
                self._column(ref).covariate = str(ref)
        if "age" in names:
            self._age().covariate = "age"

    def find(self, name: str, place: str) -> Feature | None:
        matches = [feature for feature in self._all.values() if feature.name == name]
        matches = matches or [feature for feature in self._all.values() if name in feature.aliases]
        if len(matches) > 1:
            options = " or ".join(f'"{feature.name}"' for feature in matches)
            raise InputError(f'{place}: "{name}" fits several features. Write {options}.')
        return matches[0] if matches else None

    def named(self, name: str, place: str) -> Feature:
        if match := self.find(name, place):
            return match
        raise InputError(
            f'{place}: "{name}" is not a feature: a number or category of the instances other than the target, or a '
            "count that the model uses." + suggest(name, (feature.name for feature in self._all.values()))
        )

    def holds(self, term: Term, grid: pl.DataFrame) -> Mask:
        """Whether a term is true for each row of feature values."""
        parts_met = [self._meets(part, grid[self.of_term[part].name]) for part in parts_of(term)]
        is_true: Mask = np.logical_and.reduce(parts_met) != term.negated
        return is_true

    def _meets(self, term: Term, values: pl.Series) -> Mask:
        if term.aggregation == "VALUE" and (term.states or term.selection):
            dictionary, plan = self._dictionary, plan_of(self.database, term)
            states = dictionary.vocabulary(plan).to_series().gather(dictionary.codes_of(plan, term)).drop_nulls()
            return as_text(values).is_in(states.implode()).fill_null(MISSING in term.states.values()).to_numpy()
        numbers = as_number(values, values.name)[0]
        return (numbers >= term.at_least if term.below is None else numbers < term.below).fill_null(False).to_numpy()

    def nested_counts(self) -> list[tuple[Feature, Feature]]:
        """The pairs of counts in which the second takes in every event that the first does."""
        counted = {}
        for feature, term in ((feature, feature.terms[0]) for feature in self.ranked if feature.terms):
            if term.aggregation == "COUNT" and not (term.dimension or term.under_way or term.at_index):
                plan, (far, near) = plan_of(self.database, term), term.window or (None, 0)
                codes = frozenset(self._dictionary.codes_of(plan, term).tolist())
                counted[feature] = _Counted((plan.stream, plan.column), codes, -math.inf if far is None else far, near)
        return [(a, b) for a, b in itertools.permutations(counted, 2) if counted[a].lies_within(counted[b])]
