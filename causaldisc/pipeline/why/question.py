"""The state that is asked about, and the part of the search space that holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from causaldisc.cohort.design import Design, study_design
from causaldisc.config.selections import Reference
from causaldisc.config.settings import Config
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.data.hierarchies import Hierarchy
from causaldisc.data.reading import column_name
from causaldisc.data.selections import Matcher
from causaldisc.data.tree import ObjectTree
from causaldisc.data.values import as_text, nameless, parse_number
from causaldisc.model.saved import Model
from causaldisc.runtime.errors import InputError, suggest
from causaldisc.study.resolve import under_model, with_target
from causaldisc.study.study import Study
from causaldisc.variables.planner import search_plans
from causaldisc.variables.plans import Plan

_MOST_SUGGESTED = 50_000  # states that a misspelt one is compared with


@dataclass(frozen=True)
class Question:
    """One state of a column, a class of its catalogue, or a column of numbers."""

    ref: Reference
    plans: Sequence[Plan]  # those of the search that read the column
    state: str | None = None  # None for numbers
    codes: frozenset[str] = frozenset()  # the values in the data that the state stands for
    value: float | None = None  # where one of the numbers is named

    def words(self, study: Study) -> str:
        if self.state is None:
            return self.ref.dimension if self.value is None else f"{self.ref.dimension} = {self.value:,.10g}"
        label = study.database.hierarchy(self.ref).label(self.state)
        return f'{self.ref.dimension} "{label}"' if label == self.state else label

    def is_about(self, term: Term) -> bool:
        column = column_name(term.object, self.ref)
        if term.object != self.ref.object and column not in (*term.states, term.dimension):
            return False
        if self.state is not None:
            return term.states.get(column) == self.state
        if self.value is None or term.aggregation != "VALUE" or term.dimension != column:
            return term.dimension == column
        return self.value < term.below if term.below is not None else self.value >= (term.at_least or 0)


def with_saved_space(config: Config, model: Model) -> Config:
    """The config with the search space that a model was built with."""
    saved = model.settings
    return config.but(
        independent_variable_sets=saved.independent_variable_sets, reject_as_explanation=saved.reject_as_explanation
    )


def plans_reading(ref: Reference, config: Config, tree: ObjectTree, model: Model) -> list[Plan]:
    """The search's plans that group by a column, or else aggregate it. Of those, the ones that cross it with least."""
    config = under_model(config, model.settings)
    database = Database(tree, config)
    plans = search_plans(study_design(with_target(config, database), database)).plans
    plans = [p for p in plans if any(axis.ref == ref for axis in p.axes)] or [p for p in plans if p.value == ref]
    least, long = min((len(plan.axes) for plan in plans), default=0), database.measurements(ref.object)
    # A test's name goes with the states of its result.
    results = [{long.name, value} for value in long.value] if long and long.name == ref.dimension else []
    return [plan for plan in plans if len(plan.axes) == least or set(plan.column) in results]


def terms_to_read(plans: Sequence[Plan]) -> list[Term]:
    """For each plan on events, a term that makes a study read its columns."""
    return [
        Term.model_construct(
            object=plan.object,
            states=dict.fromkeys(plan.column, ""),
            aggregation=plan.aggregation,
            dimension=plan.value_name,
            under_way=plan.under_way,
            linked=plan.linked,
        )
        for plan in plans
        if not plan.is_static
    ]


def _codes(study: Study, ref: Reference) -> pl.Series:
    """A column's distinct values as text. One that has been read already is not scanned again."""
    stats = study.store.stats.get(ref.object)
    if stats and (ref.dimension,) in stats.vocabularies:
        return study.store.codes(ref.object, ref)
    return as_text(nameless(study.database.tree.distinct(ref)))


def _state(text: str | None, ref: Reference, hierarchy: Hierarchy, states: pl.Series) -> str:
    """The state that a text names, by its code or by its label in a catalogue."""
    if text in states:
        return str(text)
    names = hierarchy.by_label(states) | {state: state for state in states if state.lower() in ("true", "false")}
    if text and (state := {name.casefold(): state for name, state in names.items()}.get(text.casefold())):
        return state
    known = [*states.head(_MOST_SUGGESTED), *sorted(names)[:_MOST_SUGGESTED]]
    if not text:
        raise InputError(f'why: "{ref}" names no state. Write {ref.dimension}=STATE.{suggest("", set(known))}')
    raise InputError(f'why: "{text}" occurs nowhere in {ref}.{suggest(text, set(known))}')


def question(study: Study, ref: Reference, text: str | None, plans: Sequence[Plan]) -> Question:
    """text: what followed the equals sign, if there was one."""
    database = study.database
    is_grouped_by = any(axis.ref == ref for plan in plans for axis in plan.axes)
    if not is_grouped_by and (plans or database.kind(ref) in ("number", "time")):
        value = pl.select(parse_number(pl.lit(text, pl.String))).item()
        if text is not None and value is None and plans:
            raise InputError(f'why: {ref} holds numbers, and "{text}" is none. Give one, or name the column alone.')
        return Question(ref, plans, value=value)
    if text is None and not plans:
        return Question(ref, plans)
    hierarchy = database.hierarchy(ref)
    members = hierarchy.expand(_codes(study, ref))
    state = _state(text, ref, hierarchy, members["state"].unique().sort())
    return Question(ref, plans, state, frozenset(members.filter(pl.col("state") == state)["code"]))


def _hiding_key(design: Design, asked: Question) -> str | None:
    """The config's key that keeps the column, or every event of the state, from the search."""
    codes = pl.Series(sorted(asked.codes), dtype=pl.String)

    def on_column(tests: Sequence[Matcher]) -> list[Matcher]:
        return [test for test in tests if str(test.ref) == str(asked.ref)]

    def selected(test: Matcher) -> set[str]:
        return set(codes.filter(test(codes))) if test.is_on_states and len(codes) else set()

    for test in on_column(design.ignored + design.rejected):
        if test.selection.is_whole:
            return "rejectAsExplanation" if test in design.rejected else "ignoreEvents or --ignore"
    if not asked.codes:
        return None
    if any(asked.state in test.selection.selected_states for test in on_column(design.rejected)):
        return "rejectAsExplanation"
    if any(test.is_on_states and not selected(test) for test in on_column(design.required)):
        return "independentAggregationConstraints or --ignore"
    # Events are ignored only where all the tested columns of their object match.
    is_alone = all(str(t.ref) == str(asked.ref) for t in design.ignored if t.ref.object == asked.ref.object)
    is_ignored = is_alone and asked.codes == set().union(*map(selected, on_column(design.ignored)))
    return "ignoreEvents" if is_ignored else None


def _is_target(study: Study, asked: Question) -> bool:
    """Whether it is the target, and so has no earlier events. Those of one that recurs are searched."""
    design, codes = study.design, pl.Series(sorted(asked.codes), dtype=pl.String)
    tests = [test for test in design.target if str(test.ref) == str(asked.ref)]
    if study.database.is_static(design.object):
        return bool(tests)
    is_whole = len(codes) and tests and len(tests) == len(design.target) and all(test(codes).all() for test in tests)
    return bool(is_whole) and study.config.target_occurrences == "first" and design.mode == "sampled"


def _has_cell(study: Study, plan: Plan, asked: Question) -> bool:
    """Whether a plan has a cell with just the state's codes. Of classes with the same codes, only one has a cell."""
    k = [axis.ref for axis in plan.axes].index(asked.ref)
    cells, vocabulary = study.dictionary.cells(plan), study.dictionary.vocabulary(plan).to_series(k)
    if asked.state in cells.table[f"state{k}"]:
        return True
    members = pl.DataFrame({"cell": cells.cells, "code": vocabulary.gather(cells.codes)})
    is_same = pl.col("code").is_in(list(asked.codes)).all() & (pl.col("code").n_unique() == len(asked.codes))
    is_open = plan.axes[k].levels is None and not plan.axes[k].states
    return is_open and bool(members.group_by("cell").agg(is_same)["code"].any())


def narrowed_plans(study: Study, asked: Question) -> list[Plan]:
    """The plans that search the state, for that state alone."""
    if (state := asked.state) is None:
        return list(asked.plans)
    return [
        replace(plan, axes=tuple(replace(a, states=(state,)) if a.ref == asked.ref else a for a in plan.axes))
        for plan in asked.plans
        if _has_cell(study, plan, asked)
    ]


def why_not_searched(study: Study, model: Model, asked: Question) -> str | None:
    """A sentence on what kept the state from the search; None if nothing did."""
    if _is_target(study, asked):
        return "It is the target."
    if key := _hiding_key(study.design, asked):
        return f"It is hidden by {key}."
    if model.settings.final_variable_set is not None:
        return "The model's variables were given in finalVariableSet, so nothing was searched."
    if not asked.plans:
        return (
            f"{asked.ref} is not among the searched columns. Add it to independentVariableSets, or name the state in "
            "alwaysReport for its rate ratio."
        )
    if not narrowed_plans(study, asked):
        is_cut = any(plan.most for plan in asked.plans)
        keys = "maxNumberVariablesPerAttribute" if is_cut else "groupByStates, groupByLevel or rejectAsExplanation"
        return f"{asked.ref} is searched, but {keys} leaves this state out."
    return None
