"""The config's search spaces, resolved against the columns that the data has."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from causaldisc.cohort.design import Design
from causaldisc.config.selections import Reference
from causaldisc.config.settings import Config
from causaldisc.config.spaces import RELATIVE_TIME, Aggregation, AutoSpace, GroupBy, SpaceOptions, VariableSet
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.data.hierarchies import LEAF
from causaldisc.data.reading import Request, column_name
from causaldisc.runtime.errors import InputError, suggest

MOST_PLANS = 50_000
MOST_AXES = 12
_BOTH_WAYS = ("VALUE", "AGE", "MIN", "AVG", "LAST")


@dataclass(frozen=True)
class Axis:
    ref: Reference
    levels: tuple[str, ...] | None = None  # None is every level
    states: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """A group-by and an aggregation. VALUE is a column of the instance: its states, or with `value` its number."""

    object: str
    axes: tuple[Axis, ...] = ()
    aggregation: str = "COUNT"
    value: Reference | None = None
    quantile: float | None = None
    below: bool = False
    under_way: bool = False
    thresholds: tuple[float, ...] = ()
    default_thresholds: tuple[float, ...] = ()
    negations: bool = False
    prunable: bool = True
    most: int | None = None
    window_levels: tuple[int, ...] = ()  # which lists of boundaries give its windows; none for all
    place: str = field(default="", compare=False)

    @property
    def is_static(self) -> bool:
        return self.aggregation in ("VALUE", "AGE")

    @property
    def column(self) -> tuple[str, ...]:
        return tuple(column_name(self.object, axis.ref) for axis in self.axes)

    @property
    def value_name(self) -> str | None:
        return column_name(self.object, self.value) if self.value else None

    def add_to(self, request: Request) -> None:
        refs = [*(axis.ref for axis in self.axes), *filter(None, [self.value])]
        request.refs |= {column_name(self.object, ref): ref for ref in refs}
        request.with_end |= self.under_way
        if self.axes:
            request.coded.add(self.column)
        if self.value_name and self.aggregation.startswith("COUNT"):
            request.coded.add((self.value_name,))
        elif self.value_name:
            request.numbers.add(self.value_name)


def _sorted_axes(name: str, axes: Sequence[Axis]) -> tuple[Axis, ...]:
    return tuple(sorted(axes, key=lambda axis: column_name(name, axis.ref)))


def reference(database: Database, name: str, column: str, place: str) -> Reference:
    """What a term of the object `name` means by a column: its own, or as "Object.Column" one from above."""
    database.usable(name, place)
    for above in database.lineage(name)[1:]:
        if column.startswith(f"{above}.") and column not in database.columns(name):
            name, column = above, column.removeprefix(f"{above}.")
            break
    return database.require(Reference(object=name, dimension=column), place)


def plan_of(database: Database, term: Term, place: str = "finalVariableSet") -> Plan:
    """The plan whose space holds a term."""
    database.usable(term.object, place)
    if (term.aggregation in ("VALUE", "AGE")) != database.is_static(term.object):
        fix = "VALUE" if database.is_static(term.object) else "COUNT"
        raise InputError(f'{place}: {term.aggregation} does not apply to {term.object}. Use "{fix}".')
    if term.window and not database.time_of(term.object):
        raise InputError(f"{place}: {term.id} has a window, but {term.object} has no timeDimension. Set one.")
    if term.under_way and not database.objects[term.object].end_dimension:
        raise InputError(f"{place}: {term.id} needs the endDimension of {term.object}. Set it.")
    names = [term.selection.attribute.dimension] if term.selection else term.states
    axes = _sorted_axes(term.object, [Axis(reference(database, term.object, name, place)) for name in names])
    is_number = term.dimension and (term.aggregation != "VALUE" or not axes)
    value = reference(database, term.object, term.dimension, place) if term.dimension and is_number else None
    below = term.below is not None
    return Plan(term.object, axes, term.aggregation, value, term.quantile, below, term.under_way, place=place)


def _matching(columns: list[str], patterns: Sequence[str], place: str) -> list[str]:
    names, found = pl.Series(columns, dtype=pl.String), []
    for pattern in patterns:
        own = [pattern] if pattern in columns else []
        if re.escape(pattern) != pattern:
            try:
                own += names.filter(names.str.contains(f"^(?:{pattern})$")).to_list()
            except pl.exceptions.PolarsError:
                if not own:
                    raise InputError(f'{place}: "{pattern}" is neither a column nor a regular expression.') from None
        found += own
    return list(dict.fromkeys(found))


def _unmatched(columns: list[str], patterns: Sequence[str], place: str) -> list[str]:
    idle = (pattern for pattern in patterns if not _matching(columns, [pattern], place))
    return [f'{place}: "{pattern}" matches no column.' + suggest(pattern, columns) for pattern in idle]


def idle_exclusions(config: Config, database: Database) -> list[str]:
    """Warnings of patterns that exclude nothing: a misspelt one lets in the column that it was to keep out."""
    return [
        warning
        for k, item in enumerate(config.independent_variable_sets)
        for j, space in enumerate(item.auto_space_definitions)
        for warning in _unmatched(
            database.columns(space.object),
            space.exclusion_pattern,
            f"independentVariableSets[{k}].autoSpaceDefinitions[{j}].exclusionPattern",
        )
    ]


def idle_constraints(design: Design, plans: Sequence[Plan]) -> list[str]:
    """Warnings of constraints on a column of the instances that no variable uses."""
    used = {str(ref) for plan in plans for ref in (plan.value, *(axis.ref for axis in plan.axes))}
    return [
        f"{test.place}: has no effect, as {test.ref} is not searched. To leave instances out, use modelScopeSelections."
        for test in design.required + design.ignored
        if design.database.is_static(test.ref.object) and not test.selection.is_whole and str(test.ref) not in used
    ]


class _Planner:
    def __init__(self, design: Design) -> None:
        self.design, self.database = design, design.database
        self.targets = {str(test.ref) for test in design.target if self.database.is_static(design.object)}

    def _is_time(self, item: GroupBy) -> bool:
        names = (
            [item.attribute]
            if isinstance(item.attribute, str)
            else [item.attribute.dimension, item.attribute.attribute]
        )
        return bool({*names} & {RELATIVE_TIME, self.design.config.relative_time_attribute_configuration.attribute})

    def windowed(self, base: Plan, group_by: Sequence[GroupBy]) -> Plan:
        """With the windows that a group-by on relative time asks for."""
        count = len(self.design.config.relative_time_attribute_configuration.bin_boundaries_in_base_units) or 1
        for item in filter(self._is_time, group_by):
            level = item.group_by_level
            if item.group_by_states:
                raise InputError(f"{base.place}.groupByStates: windows have no states. Set binBoundariesInBaseUnits.")
            if level is not None and not (isinstance(level, int) and 1 <= level <= count):
                raise InputError(f'{base.place}.groupByLevel: "{level}" is no level of the windows. Use 1 to {count}.')
            if isinstance(level, int):
                base = replace(base, window_levels=tuple(range(1 if item.include_upper_levels else level, level + 1)))
        return base

    def axes(self, group_by: Sequence[GroupBy], place: str) -> list[Axis]:
        axes = []
        for item in group_by:
            ref = item.attribute
            if self._is_time(item):
                continue
            if isinstance(ref, str):
                raise InputError(f'{place}: "{ref}" should be {{"object": …, "dimension": …}} or "{RELATIVE_TIME}".')
            hierarchy = self.database.hierarchy(self.database.require(ref, place))
            levels = None
            if (given := ref.attribute if item.group_by_level is None else item.group_by_level) is not None:
                level, known = hierarchy.level(given, ref.dimension, place), [*hierarchy.levels, LEAF]
                levels = tuple(known[: known.index(level) + 1]) if item.include_upper_levels else (level,)
            axes.append(Axis(Reference(object=ref.object, dimension=ref.dimension), levels, item.group_by_states))
        return axes

    def crossed(self, axes: list[Axis], how: Aggregation, options: SpaceOptions, base: Plan) -> Iterator[Plan]:
        for group in ((), *options.combinations):
            extra = self.axes(group, f"{base.place}.combinations")
            if not any(axis.ref == other.ref for axis in axes for other in extra):
                yield from self.plans(axes + extra, how, self.windowed(base, group))

    def plans(self, axes: list[Axis], how: Aggregation, base: Plan) -> Iterator[Plan]:
        database, place = self.database, base.place
        refs = [axis.ref for axis in axes]
        if len(set(refs)) < len(refs) or len(refs) > MOST_AXES:
            raise InputError(f"{place}.groupBy: should list different columns, within the limit of {MOST_AXES}.")
        if not refs and not (how.object or base.object):
            raise InputError(f'{place}: needs a "groupBy", or an "aggregation" with an "object".')
        name = database.deepest(refs, place) if refs else how.object or base.object
        database.usable(how.object or name, f"{place}.aggregation.object")
        value = (
            database.require(Reference(object=how.object or name, dimension=how.dimension), place)
            if how.dimension
            else None
        )
        if how.object and name in database.lineage(how.object):
            name = how.object
        elif how.object and how.object not in database.lineage(name):
            raise InputError(f"{place}: no row holds columns of both {name} and {how.object}. Use one object.")
        for ref in filter(None, (*refs, value)):
            if str(ref) in self.targets or self.design.is_hidden_column(ref.object, ref.dimension):
                return
            item = database.objects[ref.object]
            own_ids = item.key if ref.object == database.model else item.foreign_key
            if database.model in (ref.object, item.parent) and own_ids == (ref.dimension,):
                raise InputError(f'{place}: "{ref}" is an id, which can explain nothing. Leave it out.')
        plan = replace(
            base, object=name, axes=_sorted_axes(name, axes), aggregation=how.type, value=value, quantile=how.quantile
        )
        if database.is_static(name):
            plan = self._plain(plan)
        yield plan
        if plan.value and plan.aggregation in _BOTH_WAYS:
            yield replace(plan, below=True)
        if plan.aggregation == "COUNT" and not value and database.objects[name].end_dimension and self.design.is_timed:
            yield replace(plan, under_way=True, thresholds=(1,))

    def _plain(self, plan: Plan) -> Plan:
        axes, value = plan.axes, plan.value
        if len(axes) == 1 and not value and not axes[0].states and self.database.kind(axes[0].ref) == "number":
            value = axes[0].ref
            axes = ()
        if bool(axes) == bool(value):
            raise InputError(f"{plan.place}: {plan.object} has one row an instance. Name its states or one number.")
        return replace(plan, axes=axes, aggregation="VALUE", value=value, quantile=None)

    def auto(self, space: AutoSpace, base: Plan, is_default: bool = False) -> Iterator[Plan]:
        database, name, place = self.database, space.object, base.place
        database.usable(name, f"{place}.object")
        columns, asked = database.columns(name), space.inclusion_pattern
        for message in _unmatched(columns, asked or (), f"{place}.inclusionPattern"):
            raise InputError(message)
        chosen = columns if asked is None else _matching(columns, asked, f"{place}.inclusionPattern")
        excluded = set(_matching(columns, space.exclusion_pattern, f"{place}.exclusionPattern"))
        kinds = database.kinds(name, sorted(column for column in chosen if column not in excluded))
        base = replace(base, object=name, most=space.max_number_variables_per_attribute)
        aggregated = {how.dimension for how in space.aggregations}
        groups, is_static = [], database.is_static(name)
        for column, kind in kinds.items():
            axis, is_named = Axis(Reference(object=name, dimension=column)), column in (asked or ())
            if kind == "time" and is_named:
                raise InputError(
                    f'{place}.inclusionPattern: "{column}" holds times. Leave it out, or set dimensionTypes.'
                )
            if column in aggregated and not is_static:
                continue
            if kind == "number" and is_static:
                yield from self.plans([axis], Aggregation(), base)
            elif kind == "number" and asked is not None:
                yield from self.plans([], Aggregation(type="MAX", object=name, dimension=column), base)
                yield from list(self.plans([], Aggregation(type="MIN", object=name, dimension=column), base))[1:]
            elif kind == "category" or (is_named and kind in ("id", "text")):
                groups.append([axis])
        if not groups and not is_static and (space.aggregations or not (is_default or asked)):
            groups = [[]]
        for axes in groups:
            for how in space.aggregations or (Aggregation(),):
                yield from self.crossed(axes, how, space, base)

    def of_set(self, item: VariableSet, place: str) -> Iterator[Plan]:
        def base(options: SpaceOptions, place: str) -> Plan:
            return Plan(
                "",
                thresholds=tuple(sorted(set(options.thresholds))),
                default_thresholds=tuple(sorted(set(item.default_thresholds))),
                negations=options.allow_negations,
                prunable=options.allowed_to_prune,
                place=place,
            )

        for k, auto in enumerate(item.auto_space_definitions):
            yield from self.auto(auto, base(auto, f"{place}.autoSpaceDefinitions[{k}]"))
        for k, space in enumerate(item.variable_space_definitions):
            own = self.windowed(base(space, f"{place}.variableSpaceDefinitions[{k}]"), space.group_by)
            yield from self.crossed(self.axes(space.group_by, f"{own.place}.groupBy"), space.aggregation, space, own)
        if not item.auto_space_definitions and not item.variable_space_definitions:
            design = self.design
            # Beside an event target, a column of the instance may hold the future.
            names = design.timed_objects if design.is_timed else self.database.descendants
            has_own = design.mode == "fixed" and not (design.is_timed and names)
            for name in [*names, *([self.database.model] if has_own else [])]:
                yield from self.auto(AutoSpace(object=name), base(SpaceOptions(), place), is_default=True)


def search_plans(design: Design) -> list[Plan]:
    """In a fixed order, which settles ties: counts before other aggregates, and few dimensions before many."""
    planner, plans = _Planner(design), dict[Plan, None]()
    for k, item in enumerate(design.config.independent_variable_sets or (VariableSet(),)):
        for made, plan in enumerate(planner.of_set(item, f"independentVariableSets[{k}]")):
            plans[plan] = None
            if max(made, len(plans)) > MOST_PLANS:
                raise InputError(
                    f"independentVariableSets: has more than the limit of {MOST_PLANS:,} group-bys. Narrow it."
                )
    if (ref := design.config.birth_dimension) and design.is_timed:
        age = Plan(design.database.require(ref, "birthDimension", plain=True).object, aggregation="AGE", value=ref)
        plans |= dict.fromkeys([age, replace(age, below=True)])
    return sorted(
        plans,
        key=lambda p: (
            p.aggregation != "COUNT",
            p.under_way,
            len(p.axes),
            p.object,
            p.column,
            str(p.value),
            p.aggregation,
        ),
    )
