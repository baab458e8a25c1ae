"""From the config's search spaces, and the columns that the data has, to plans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from causaldisc.cohort.design import Design
from causaldisc.config.selections import Reference
from causaldisc.config.spaces import (
    RELATIVE_TIME,
    TRENDS,
    Aggregation,
    AutoSpace,
    GroupBy,
    Kind,
    SpaceOptions,
    VariableSet,
)
from causaldisc.data.hierarchies import LEAF
from causaldisc.runtime.errors import InputError
from causaldisc.variables.numbers import TableSample, is_amount
from causaldisc.variables.patterns import matching_columns, unmatched_patterns
from causaldisc.variables.plans import Axis, Plan, counts_states, sorted_axes

MOST_PLANS = 50_000
MOST_AXES = 12
_BOTH_WAYS = ("VALUE", "AGE", "MIN", "AVG", "LAST", *TRENDS)  # the aggregations that are searched below thresholds too
_OF_SETS: tuple[Kind, ...] = ("MAX", "MIN")  # what is searched of a number by default, where there is no order in time
_OF_SERIES: tuple[Kind, ...] = ("LAST", *_OF_SETS, "SLOPE", "CHANGE")
_READINGS = (1, 2, 5)  # counts of a wide table's values that may be adjusted for


class Planned(NamedTuple):
    plans: list[Plan]  # in the order that settles ties: counts before other aggregates, and few dimensions before many
    warnings: list[str]  # of numbers that the default search leaves out


class _Planner:
    """Each method that takes a `base` plan gives copies of it, which keep its options and its place in the config."""

    def __init__(self, design: Design) -> None:
        self.design, self.database = design, design.database
        windows = design.config.relative_time_attribute_configuration
        self._time_names = {RELATIVE_TIME, windows.attribute}
        self._n_window_levels = len(windows.bin_boundaries_in_base_units) or 1
        is_own = self.database.is_static(design.object) or self.database.target_date
        self.targets = {str(test.ref) for test in design.target if is_own}
        self.constant: list[Reference] = []  # numbers of the events that were left out as columns of the instances

    def _is_time(self, item: GroupBy) -> bool:
        names = (
            [item.attribute]
            if isinstance(item.attribute, str)
            else [item.attribute.dimension, item.attribute.attribute]
        )
        return bool({*names} & self._time_names)

    def windowed(self, base: Plan, group_by: Sequence[GroupBy]) -> Plan:
        """With the windows that a group-by on relative time asks for."""
        count = self._n_window_levels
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
        """The columns of a group-by, without relative time."""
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
        """The plans of these axes alone, and crossed with each of the options' combinations."""
        for group in ((), *options.combinations):
            extra = self.axes(group, f"{base.place}.combinations")
            if not any(axis.ref == other.ref for axis in axes for other in extra):
                yield from self.plans(axes + extra, how, self.windowed(base, group))

    def plans(self, axes: list[Axis], how: Aggregation, base: Plan) -> Iterator[Plan]:
        """The plan of one group-by, with its forms "below" and "under way". None on the target or a hidden column."""
        database, place = self.database, base.place
        refs = [axis.ref for axis in axes]
        if len(set(refs)) < len(refs) or len(refs) > MOST_AXES:
            raise InputError(f"{place}.groupBy: should list different columns, within the limit of {MOST_AXES}.")
        if not refs and not (how.object or base.object):
            raise InputError(f'{place}: needs a "groupBy", or an "aggregation" with an "object".')
        name = database.deepest(refs, place) if refs else how.object or base.object
        database.usable(how.object or name, f"{place}.aggregation.object")
        value = (
            database.require(
                Reference(object=how.object or name, dimension=how.dimension, attribute=how.attribute), place
            )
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
            id_columns = item.key if ref.object == database.model else item.foreign_key
            if database.model in (ref.object, item.parent) and id_columns == (ref.dimension,):
                raise InputError(f'{place}: "{ref}" is an id, which can explain nothing. Leave it out.')
        plan = replace(
            base, object=name, axes=sorted_axes(name, axes), aggregation=how.type, value=value, quantile=how.quantile
        )
        plan = replace(plan, counts_states=counts_states(database, how.type, value))
        if database.is_static(name):
            plan = self._static(plan)
        yield plan
        if plan.value and plan.aggregation in _BOTH_WAYS:
            yield replace(plan, below=True)
        if plan.aggregation == "COUNT" and not value and database.objects[name].end_dimension and self.design.is_timed:
            yield replace(plan, under_way=True, thresholds=(1,))
        if plan.aggregation == "COUNT" and not value and self.design.config.links and self.design.has_windows(name):
            yield replace(plan, linked=True, negations=False, prunable=True)

    def _static(self, plan: Plan) -> Plan:
        """On an object with one row an instance, there is nothing to aggregate: a plan reads states or one number."""
        axes, value = plan.axes, plan.value
        if len(axes) == 1 and not value and not axes[0].states and self.database.kind(axes[0].ref) == "number":
            value = axes[0].ref
            axes = ()
        if bool(axes) == bool(value):
            raise InputError(f"{plan.place}: {plan.object} has one row an instance. Name its states or one number.")
        return replace(plan, axes=axes, aggregation="VALUE", value=value, quantile=None)

    def _of_number(self, column: str, by: str | None, base: Plan) -> Iterator[Plan]:
        """The plans for a number of the events, within each state of the column `by`."""
        name, ref = base.object, by and Reference(object=base.object, dimension=by)
        axes = [Axis(ref, (LEAF,))] if ref else []  # the tests or drugs of a class have no common scale
        is_timed = self.design.has_windows(name)
        for kind in _OF_SERIES if is_timed else _OF_SETS:
            plans = self.plans(axes, Aggregation(type=kind, object=name, dimension=column), base)
            yield from (plan for plan in plans if plan.below or kind != "MIN")
        if is_timed and not axes and not is_amount(column):
            counting = replace(base, thresholds=_READINGS, counts_readings=True)
            yield from self.plans([], Aggregation(object=name, dimension=column), counting)

    def auto(self, space: AutoSpace, base: Plan, is_default: bool = False) -> Iterator[Plan]:
        """The plans for the columns of one object, by their kinds. `is_default` is for a config that names no space."""
        database, name, place = self.database, space.object, base.place
        database.usable(name, f"{place}.object")
        columns, asked = database.columns(name), space.inclusion_pattern
        for message in unmatched_patterns(columns, asked or (), f"{place}.inclusionPattern"):
            raise InputError(message)
        chosen = columns if asked is None else matching_columns(columns, asked, f"{place}.inclusionPattern")
        excluded = set(matching_columns(columns, space.exclusion_pattern, f"{place}.exclusionPattern"))
        kinds = database.kinds(name, sorted(column for column in chosen if column not in excluded))
        base = replace(base, object=name, most=space.max_number_variables_per_attribute)
        aggregated = {how.dimension for how in space.aggregations}
        groups, is_static = [], database.is_static(name)
        numbers = [c for c, kind in kinds.items() if kind == "number" and (is_default or asked is not None)]
        sample = TableSample(database, name, numbers, [c for c, kind in kinds.items() if kind == "category"])
        for column, kind in kinds.items():
            axis, is_named = Axis(Reference(object=name, dimension=column)), column in (asked or ())
            if kind == "time" and is_named:
                raise InputError(
                    f'{place}.inclusionPattern: "{column}" holds times. Leave it out, or set dimensionTypes.'
                )
            if column in aggregated and not is_static:
                continue
            if (long := database.measurements(name)) and column in long.value:
                if database.contents(name, column).has_states:
                    groups.append([Axis(Reference(object=name, dimension=long.name)), axis])
                if kind != "number":
                    continue
            if kind == "number" and is_static:
                yield from self.plans([axis], Aggregation(), base)
            elif column in numbers and is_default and sample.is_of_instance(column):
                self.constant.append(axis.ref)
            elif column in numbers:
                yield from self._of_number(column, sample.grouping(column), base)
            elif kind == "category" and is_default and not is_static and sample.describes_test(column):
                continue
            elif kind == "category" or (is_named and kind in ("id", "text")):
                groups.append([axis])
        # In a table of ids, times and amounts alone, the row itself is the event.
        is_bare = (
            database.objects[name].time_dimension
            and len(kinds) == len(columns)
            and all(
                kind in ("id", "time") or (column in numbers and is_amount(column)) for column, kind in kinds.items()
            )
            and all(item.parent != name for item in database.objects.values())
        )
        if not groups and not is_static and (space.aggregations or is_bare or not (is_default or asked)):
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
            windowed = self.windowed(base(space, f"{place}.variableSpaceDefinitions[{k}]"), space.group_by)
            yield from self.crossed(
                self.axes(space.group_by, f"{windowed.place}.groupBy"), space.aggregation, space, windowed
            )
        if not item.auto_space_definitions and not item.variable_space_definitions:
            design = self.design
            # Beside an event target, a column of the instance may hold the future.
            names = design.timed_objects if design.is_timed else self.database.descendants
            with_instance_columns = design.mode == "fixed" and not (design.is_timed and names)
            for name in [
                *filter(self.database.is_table, names),
                *([self.database.model] if with_instance_columns else []),
            ]:
                yield from self.auto(AutoSpace(object=name), base(SpaceOptions(), place), is_default=True)


def _constant_warnings(design: Design, constant: Sequence[Reference], plans: Iterable[Plan]) -> list[str]:
    """Of those numbers that no other space searches, and that the config does not hide anyway."""
    searched = {str(plan.value) for plan in plans}
    return [
        f"{ref} is not searched: it is the same in all events of an instance, and so may hold the future. To search "
        "it, name it in independentVariableSets."
        for ref in constant
        if str(ref) not in searched and not design.is_hidden_column(ref.object, ref.dimension)
    ]


def search_plans(design: Design) -> Planned:
    """The plans of all the config's spaces."""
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
    if (ref := design.database.birth_event_time) and design.is_timed:
        age = Plan(design.database.model, aggregation="AGE", value=ref)
        plans |= dict.fromkeys([age, replace(age, below=True)])
    ordered = sorted(
        plans,
        key=lambda p: (
            p.aggregation != "COUNT" or p.counts_readings,
            p.linked,
            p.under_way,
            len(p.axes),
            p.object,
            p.column,
            str(p.value),
            p.aggregation,
        ),
    )
    return Planned(ordered, _constant_warnings(design, planner.constant, plans))
