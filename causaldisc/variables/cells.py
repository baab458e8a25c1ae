"""The cells of a group-by, and which codes lead to each."""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort.design import Design
from causaldisc.config.selections import Reference
from causaldisc.config.terms import Term
from causaldisc.data.events import Shard
from causaldisc.data.hierarchies import LEAF, Hierarchy
from causaldisc.data.keys import Coded, Vocabulary, number_rows
from causaldisc.data.selections import matcher
from causaldisc.data.store import Store
from causaldisc.data.values import nameless
from causaldisc.data.yes_no import as_spelt
from causaldisc.runtime.arrays import Codes, Counts, Indices, Mask, Numbers
from causaldisc.runtime.errors import InputError, suggest
from causaldisc.runtime.randomness import mix
from causaldisc.variables.plans import Plan

MOST_CROSSED = 10**10
MISSING = "(missing)"
_MOST_NAMED, _MOST_SUGGESTED = 5, 20_000  # absent states that are named, and states that they are compared with


class CodeCells(NamedTuple):
    """Code `codes[k]` lies in cell `cells[k]`. A code may lie in several cells, one for each level of a hierarchy."""

    codes: Codes
    cells: Indices
    n_cells: int


@dataclass(frozen=True)
class Cells:
    table: pl.DataFrame  # one row a cell, with the columns depth{k}, level{k} and state{k} for axis k
    codes: Codes  # with `cells`, as in `CodeCells`
    cells: Indices
    dropped: int = 0  # how many rarer cells maxNumberVariablesPerAttribute left out

    @property
    def pairs(self) -> CodeCells:
        return CodeCells(self.codes, self.cells, len(self.table))


def code_map(codes: Codes, cells: Indices, n_codes: int) -> tuple[Indices, Indices]:
    """Pairs of a code and a cell, as the `cell_starts` and `cell_ids` of a `WindowAggregation`."""
    starts = np.concatenate([[0], np.cumsum(np.bincount(codes, minlength=n_codes))])
    return starts.astype(np.int32), cells[np.argsort(codes, kind="stable")].astype(np.int32)


def _is_first_with_its_codes(codes: Codes, cells: Indices, n_cells: int) -> Mask:
    """(n_cells,) false for a class with just the members of an earlier, finer cell, which says nothing new."""
    fingerprints = np.zeros(n_cells, np.int64)
    np.add.at(fingerprints, cells, mix(codes.astype(np.int64)))
    is_first = np.zeros(n_cells, bool)
    is_first[np.unique(fingerprints, return_index=True)[1]] = True
    return is_first


def _count_numbers(shard: Shard, _: Indices, name: str, column: tuple[str, ...], number: str, n_codes: int) -> Counts:
    columns = shard[name].columns
    codes, is_missing = columns[column][:], np.isnan(columns[number][:])
    return np.bincount(codes[~is_missing] if is_missing.any() else codes, minlength=n_codes)


class CodeDictionary:
    """Translates between the data's codes, the cells of a plan, and the states that terms name."""

    def __init__(self, design: Design, store: Store) -> None:
        self.design, self.store, self.database = design, store, design.database
        self.records = store.records
        self.warnings: list[str] = []
        self._static_codes: dict[tuple[str, tuple[str, ...]], tuple[pl.DataFrame, Codes]] = {}
        self._with_number: dict[tuple[str, tuple[str, ...], str], Counts] = {}
        self._level_tables: dict[tuple[str, tuple[str, ...], int], pl.DataFrame] = {}
        self._cells: dict[Plan, Cells] = {}
        self._codes: dict[tuple[Plan, str], Codes] = {}  # by a term's subject

    def branch(self, design: Design, store: Store) -> "CodeDictionary":
        """For another target on the same events. What either has worked out of the codes, the other has too."""
        branch = copy.copy(self)
        branch.design, branch.store, branch._with_number = design, store, {}
        return branch

    def is_visible(self, ref: Reference, values: pl.Series | None = None) -> Mask | None:
        """Which values of a column of the instances pass the config's constraints on it; None if it has none.

        values: by default, the column itself.
        """
        values, design = self.records.values(ref) if values is None else values, self.design
        tests = [test(values) for test in design.required if str(test.ref) == str(ref)]
        tests += [~test(values) for test in design.ignored if str(test.ref) == str(ref) and not test.selection.is_whole]
        return np.logical_and.reduce(tests) if tests else None

    def coded(self, plan: Plan) -> tuple[pl.DataFrame, Codes]:
        """For a plan on columns of the instances: its vocabulary, and (n_instances,) each instance's code."""
        key = plan.object, plan.column
        if key not in self._static_codes:
            columns = {}
            for name, axis in zip(plan.column, plan.axes, strict=True):
                values, visible = self.records.values(axis.ref), self.is_visible(axis.ref)
                shown = None if visible is None else pl.when(pl.Series(visible)).then(nameless(values))
                columns[name] = values if shown is None else pl.select(shown).to_series()
            self._static_codes[key] = number_values(pl.DataFrame(columns))
        return self._static_codes[key]

    def vocabulary(self, plan: Plan) -> pl.DataFrame:
        """One row for each code, with its state on each axis."""
        if not plan.axes:
            return pl.DataFrame({"": [""]})
        return self.coded(plan)[0] if plan.is_static else self.store.stats[plan.object].vocabularies[plan.column]

    def _levels(self, plan: Plan, k: int) -> pl.DataFrame:
        """The columns code, level and state: each code's state on axis k, at every level of its hierarchy."""
        key = plan.object, plan.column, k
        if key not in self._level_tables:
            states = self.vocabulary(plan).to_series(k).alias("state").to_frame().with_row_index("code").drop_nulls()
            hierarchy = self.database.hierarchy(plan.axes[k].ref)
            if hierarchy.levels:
                above = hierarchy.expand(states["state"]).rename({"code": "leaf"})
                states = states.rename({"state": "leaf"}).join(above, on="leaf").select("code", "level", "state")
            else:
                states = states.select("code", level=pl.lit(LEAF), state="state")
            self._level_tables[key] = states
        return self._level_tables[key]

    def _searched(self, plan: Plan, k: int) -> pl.DataFrame:
        """The rows of `_levels` that the config lets be searched, as code, depth{k}, level{k} and state{k}."""
        axis, pairs = plan.axes[k], self._levels(plan, k)
        if self.database.is_static(axis.ref.object) and not plan.is_static:
            visible = self.is_visible(axis.ref, self.vocabulary(plan).to_series(k))
            pairs = pairs if visible is None else pairs.filter(visible[pairs["code"].to_numpy()])
        if axis.levels is not None:
            pairs = pairs.filter(pl.col("level").is_in(axis.levels))
        if axis.states:
            states = [as_spelt(state, pairs["state"]) for state in axis.states]
            known, pairs = pairs["state"], pairs.filter(pl.col("state").is_in(states))
            for state in sorted(set(states) - set(pairs["state"]))[:_MOST_NAMED]:
                nearest = suggest(state, known.unique().sort().head(_MOST_SUGGESTED))
                message = f'{plan.place}.groupByStates: "{state}" occurs nowhere in {axis.ref}.'
                if pairs.is_empty():
                    raise InputError(message + nearest)
                self.warnings.append(message)
        for test in self.design.rejected:
            if str(test.ref) == str(axis.ref):
                pairs = pairs.filter(~replace(test, hierarchy=Hierarchy(), level=None)(pairs["state"]))
        if plan.aggregation == "COUNT" and not plan.is_static and self.store.stats[plan.object].signals:
            # That a signal changed says less than what it changed to, which is searched too.
            is_signal = 2 * self.with_state(plan) > self._frequencies(plan)
            pairs = pairs.filter(~is_signal[pairs["code"].to_numpy()])
        depth = self.database.hierarchy(axis.ref).ranked(pairs)
        return pairs.select("code", depth.alias(f"depth{k}"), pl.col("level", "state").name.suffix(str(k)))

    def with_state(self, plan: Plan) -> Numbers:
        """(n_codes,) for a plan on a long table's names alone, the events whose result is searched as a state."""
        long, names = self.database.measurements(plan.object), self.vocabulary(plan).to_series().alias("name")
        counts, stats = np.zeros(len(names)), self.store.stats[plan.object]
        for value in long.value if long and plan.column == (long.name,) else ():
            if (key := tuple(sorted((*plan.column, value)))) in self.store.requests[plan.object].coded:
                states = stats.vocabularies[key]
                rows = pl.DataFrame({"name": states[plan.column[0]], "n": stats.counts[key]})
                totals = rows.filter(states[value].is_not_null()).group_by("name").sum()
                counts += (
                    names.to_frame().join(totals, "name", "left", maintain_order="left")["n"].fill_null(0).to_numpy()
                )
        return counts

    def _frequencies(self, plan: Plan) -> Numbers:
        """(n_codes,) how many instances, or events, have each code."""
        return np.bincount(self.coded(plan)[1]) if plan.is_static else self.store.stats[plan.object].counts[plan.column]

    def with_number(self, name: str, column: tuple[str, ...], number: str) -> Counts:
        """(n_codes,) how many of an object's events have each code of a column, and a value of a number."""
        if (key := (name, column, number)) not in self._with_number:
            n_codes = len(self.store.stats[name].vocabularies[column])
            shards = self.store.over(_count_numbers, self.store.bounds[:-1], [], *key, n_codes)
            self._with_number[key] = sum(shards, np.zeros(n_codes, np.int64))
        return self._with_number[key]

    def cells(self, plan: Plan) -> Cells:
        """The cells that occur. The finest come first, so that they win a tie."""
        if plan.value:  # which codes have values depends on the events that a target hides
            return self._find_cells(plan)
        if plan not in self._cells:
            self._cells[plan] = self._find_cells(plan)
        return self._cells[plan]

    def _find_cells(self, plan: Plan) -> Cells:
        if not plan.axes:
            return Cells(pl.DataFrame({"": [""]}), np.zeros(1, np.int32), np.zeros(1, np.int32))
        axes = [self._searched(plan, k) for k in range(len(plan.axes))]
        check_crossing(plan, [axis.n_unique(axis.columns[1:]) for axis in axes] if len(axes) > 1 else [])
        pairs, has_levels = axes[0], any(self.database.hierarchy(axis.ref).levels for axis in plan.axes)
        for more in axes[1:]:
            pairs = pairs.join(more, on="code")
        if plan.value_name and not (plan.counts_states or plan.is_static):
            pairs = pairs.filter(self.with_number(plan.object, plan.column, plan.value_name)[pairs["code"]] > 0)
        if has_levels:
            table, cells = number_rows(pairs.drop("code"))
        else:
            pairs = pairs.sort("code")
            table, cells = pairs.drop("code"), np.arange(len(pairs))
        codes = pairs["code"].to_numpy().astype(np.int32)
        is_kept = _is_first_with_its_codes(codes, cells, len(table)) if has_levels else np.ones(len(table), bool)
        dropped = max(0, int(is_kept.sum()) - (plan.most or len(table)))
        if dropped:
            sizes = np.bincount(cells, self._frequencies(plan)[codes], len(table)) * is_kept
            is_kept[np.argsort(-sizes, kind="stable")[plan.most :]] = False
        numbers, used = np.cumsum(is_kept, dtype=np.int64) - 1, is_kept[cells]
        return Cells(table.filter(is_kept), codes[used], numbers[cells[used]], dropped)

    def subject(self, plan: Plan, cells: Cells, cell: int) -> Term:
        """A cell's term, still without its window and threshold."""
        row = cells.table.row(cell, named=True)
        levels = {name: row[f"level{k}"] for k, name in enumerate(plan.column) if row[f"level{k}"] != LEAF}
        return Term.model_construct(
            object=plan.object,
            states={name: row[f"state{k}"] for k, name in enumerate(plan.column)},
            aggregation=plan.aggregation,
            dimension=plan.value_name or (plan.column[0] if plan.is_static and len(plan.axes) == 1 else None),
            level=(levels if len(plan.axes) > 1 else next(iter(levels.values()))) if levels else None,
            quantile=plan.quantile,
            attribute=plan.value and plan.value.attribute,
            under_way=plan.under_way,
            linked=plan.linked,
        )

    def codes_of(self, plan: Plan, term: Term) -> Codes:
        """The codes that belong to a term's cell."""
        if term.selection:
            states = self.vocabulary(plan).to_series()
            return np.flatnonzero(
                matcher(self.database, term.selection, plan.place)(states) & states.is_not_null().to_numpy()
            )
        if (key := (plan, term.subject)) not in self._codes:
            self._codes[key] = self._find_codes(plan, term)
        return self._codes[key]

    def _find_codes(self, plan: Plan, term: Term) -> Codes:
        vocabulary = self.vocabulary(plan)
        codes = np.arange(len(vocabulary))
        for k, name in enumerate(plan.column):
            pairs, state, level = self._levels(plan, k), term.states[name], term.level_of(name)
            state = as_spelt(state, pairs["state"])
            if level:
                level = self.database.hierarchy(plan.axes[k].ref).level(level, name, plan.place)
            on_axis = pairs["code"].filter((pairs["state"] == state) & (pairs["level"] == (level or LEAF))).to_numpy()
            if state == MISSING and plan.is_static:
                on_axis = np.setdiff1d(
                    np.arange(len(vocabulary)), pairs["code"].filter(pairs["level"] == (level or LEAF))
                )
            codes = np.intersect1d(codes, on_axis) if k else np.sort(on_axis)
        return codes


def check_crossing(plan: Plan, sizes: list[int]) -> None:
    """Refuses a crossing with too many cells. sizes: the number of states on each axis."""
    if math.prod(sizes) > MOST_CROSSED:
        raise InputError(
            f"{plan.place}: {' × '.join(plan.column)} has {math.prod(sizes):,} cells or more, over the limit of "
            f"{MOST_CROSSED:,}. Cross fewer columns, or use a coarser level."
        )


def number_values(frame: pl.DataFrame) -> tuple[pl.DataFrame, Codes]:
    """The distinct rows of columns of any type, as sorted text, and (n_rows,) each row's position among them."""
    vocabulary = Vocabulary(tuple(frame.columns))
    codes = vocabulary.add(Coded.of(frame))
    states, places = number_rows(vocabulary.states)
    return states, places.take(codes)
