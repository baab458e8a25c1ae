"""The states of one column as targets: the events are read once, and each target's study is made on demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from causaldisc.cohort.design import EARLIER, TARGET, Design
from causaldisc.cohort.requests import hidden_target
from causaldisc.config.selections import Selection
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.data.events import Column, Shard
from causaldisc.data.hierarchies import LEAF, Hierarchy
from causaldisc.data.reading import column_name
from causaldisc.data.selections import Matcher, matcher
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Codes, Counts, Indices
from causaldisc.runtime.compiled import allocating_kernel
from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError
from causaldisc.study.feeds import require_fresh
from causaldisc.study.study import Outline, Study, outline_study, read_events, settle_study
from causaldisc.variables.cells import CodeDictionary, code_map, number_values
from causaldisc.variables.covariates import activities, counted_events


@allocating_kernel
def _tally(starts: Indices, codes: Codes, state_starts: Indices, state_ids: Indices, once: bool, out: Counts) -> None:
    """Adds each event to the states of its code or, with `once`, only an instance's first of each state."""
    last_instance = np.full(len(out), -1)
    for instance in range(len(starts) - 1):
        for code in codes[starts[instance] : starts[instance + 1]]:
            for state in state_ids[state_starts[code] : state_starts[code + 1]]:
                out[state] += not once or last_instance[state] != instance
                last_instance[state] = instance


def _targets_by_state(
    shard: Shard, _: Indices, column: Column, states_of: tuple[Indices, Indices], n_states: int, once: bool
) -> Counts:
    counts, events = np.zeros(n_states, np.int64), shard[TARGET]
    _tally(events.starts[:], events.columns[column][:], *states_of, once, counts)
    return counts


def _states_of_codes(test: Matcher, codes: pl.Series) -> pl.DataFrame:
    """The pairs of a code's `number` and a `state` that the test selects, at the level that it names."""
    numbered = codes.alias("code").to_frame().with_row_index("number")
    pairs = test.hierarchy.expand(codes).filter(pl.col("level") == (test.level or LEAF)).join(numbered, on="code")
    if test.level:
        return pairs.filter(replace(test, hierarchy=Hierarchy(), level=None)(pairs["state"]))
    return pairs.filter(test(pairs["state"]))


@dataclass(frozen=True)
class Targets:
    """Made by `open_targets`. Several threads may use it at once."""

    config: Config
    database: Database
    outline: Outline  # of the study whose target is any of the states
    store: Store  # whose marks of the target hold the events of all the states, with their codes
    dictionary: CodeDictionary

    @property
    def _column(self) -> tuple[str]:
        design = self.outline.design
        return (column_name(design.object, design.target[0].ref),)

    @property
    def _marks(self) -> list[str]:
        request = self.outline.requests.get(self.outline.design.object)
        return list(request.mark_codes) if request else []

    def counts(self) -> dict[str, int]:
        """By state, in sorted order: the instances that have it or, if every occurrence counts, its events."""
        design, records = self.outline.design, self.store.records
        test = design.target[0]
        if self._marks:
            codes = self.store.codes(design.object, test.ref)
        else:
            vocabulary, of_instances = number_values(records.values(test.ref).to_frame())
            codes = vocabulary.to_series()
        pairs = _states_of_codes(test, codes)
        states, numbers = pairs["state"].unique().sort(), pairs["number"].to_numpy()
        places = (pairs["state"].rank("dense") - 1).to_numpy()
        if self._marks:
            how = code_map(numbers, places, len(codes)), len(states), self.config.target_occurrences == "first"
            everyone = np.arange(len(records), dtype=np.int32)
            counts = np.sum(list(self.store.over(_targets_by_state, everyone, [], self._column, *how)), axis=0)
        else:
            by_code = np.bincount(of_instances[records.matching(design.target)], minlength=len(codes))
            counts = np.bincount(places, by_code[numbers], len(states))
        return dict(zip(states, map(int, counts), strict=True))

    @contextmanager
    def study(self, state: str, significance: float, n_at_once: int = 1) -> Iterator[Study]:
        """The study that `open_study` would give for this target. Its temporary files end with the block.

        n_at_once: how many studies share the threads.
        """
        config = self.config.for_state(state).but(significance=significance)
        outline = outline_study(config, self.database)
        with self.store.engine.branch(n_at_once) as engine:
            study = settle_study(outline, self._store_for(outline, engine))
            # Which cells there are depends on the events that can be seen.
            if self._marks and _hides_target(study.design):
                yield study
            else:
                yield replace(study, dictionary=self.dictionary.branch(study.design, study.store))

    def _store_for(self, outline: Outline, engine: Engine) -> Store:
        design, name = outline.design, outline.design.object
        if not self._marks:
            return self.store.branch(engine, outline.requests)
        is_hidden = _hides_target(design)
        has_code_alone = len(hidden_target(design)) == 1 and self._column in outline.requests[name].coded
        is_reworked = name in self.store.mixes_dates or self.store.stats[name].signals
        if is_hidden and (is_reworked or not has_code_alone):
            # The store cannot tell the target's events by their code, or has not left them as hidden ones would be.
            return read_events(outline, engine)
        store, test = self.store.branch(engine, outline.requests), design.target[0]
        is_wanted = test(store.codes(name, test.ref))
        for mark in self._marks:
            store.narrow_mark(mark, self._column, is_wanted)
        if is_hidden:
            store.hide(name, self._column, is_wanted)
        return store


def _hides_target(design: Design) -> bool:
    """Whether the events that the search may see depend on the target's state."""
    return any(test is design.target[0] for test in hidden_target(design))


def _checked(database: Database, each: Selection) -> Selection:
    """The selection of all the states that eachTarget stands for."""
    ref, test = each.attribute, matcher(database, each, "eachTarget")
    item = database.objects[ref.object]
    if not test.is_on_states or database.kind(ref) == "time":
        raise InputError(f'eachTarget: "{ref}" is selected as numbers or times, but a target is a state. Name states.')
    if ref.dimension in item.key + item.foreign_key:
        raise InputError(f'eachTarget: "{ref}" holds ids. Name a column of states, such as codes or alarms.')
    if database.is_private(ref):
        raise InputError(
            f'eachTarget: "{ref}" seems to hold ids or free text, which no saved file may name. If it holds states, '
            'set its dimensionTypes to "category".'
        )
    if each.negate and each.is_whole:
        raise InputError('eachTarget: "negate" leaves no state. List the states to leave out, or remove it.')
    # A column alone would stand for its state that means yes.
    return each.model_copy(update={"pattern": ""}) if each.is_whole else each


def open_targets(config: Config, database: Database, engine: Engine) -> Targets:
    """Reads the events that the search needs for any state of the config's eachTarget."""
    assert config.each_target
    outline = outline_study(config.with_each(_checked(database, config.each_target)), database)
    design = outline.design
    if request := outline.requests.get(design.object):
        test = design.target[0]
        marks = (mark for mark in (TARGET, EARLIER) if any(test is other for other in request.marks.get(mark, ())))
        request.mark_codes = dict.fromkeys(marks, (column_name(design.object, test.ref),))
        if _hides_target(design):
            request.hiding = [entry for entry in request.hiding if not any(group[0] is test for group in entry)]
    store = read_events(outline, engine)
    require_fresh(design, store)
    if "activity" in config.adjust_for:
        for activity in activities(store, outline.plans, [test.ref for test in design.target]):
            counted_events(store, activity)  # which every branch then finds made
    return Targets(config, database, outline, store, CodeDictionary(design, store))
