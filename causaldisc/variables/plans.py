"""Plans: what is grouped and aggregated to make a family of terms, before any event is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from causaldisc.cohort.design import Design
from causaldisc.config.selections import Reference
from causaldisc.config.terms import Term
from causaldisc.data.database import Database
from causaldisc.data.reading import LINKED, Request, column_name
from causaldisc.runtime.errors import InputError


@dataclass(frozen=True)
class Axis:
    """One column of a group-by."""

    ref: Reference
    levels: tuple[str, ...] | None = None  # of its hierarchy; None for every level
    states: tuple[str, ...] = ()  # none for every state


@dataclass(frozen=True)
class Plan:
    """A group-by and an aggregation. VALUE is a column of the instance: its states, or with `value` its number."""

    object: str
    axes: tuple[Axis, ...] = ()  # in the order of `sorted_axes`
    aggregation: str = "COUNT"
    value: Reference | None = None  # the column that is aggregated
    quantile: float | None = None
    below: bool = False  # whether a term holds below its threshold, and not from it on
    counts_states: bool = False  # whether `value` is read as states, which are counted, and not as numbers
    under_way: bool = False  # whether only events count that have not ended by the index time
    linked: bool = False  # whether the events are those of linked instances, and not the instance's own
    thresholds: tuple[float, ...] = ()
    default_thresholds: tuple[float, ...] = ()  # the variable set's, used without `thresholds` if they suit the values
    negations: bool = False
    prunable: bool = True
    most: int | None = None  # cells, of which the most frequent are kept
    window_levels: tuple[int, ...] = ()  # which lists of boundaries give its windows; none for all
    counts_readings: bool = field(default=False, compare=False)  # in a wide table: that a value was taken at all
    place: str = field(default="", compare=False)  # in the config, for messages

    @property
    def is_static(self) -> bool:
        """Whether it reads columns of the instances, and no events."""
        return self.aggregation in ("VALUE", "AGE")

    @property
    def stream(self) -> str:
        return self.object + LINKED * self.linked

    @property
    def column(self) -> tuple[str, ...]:
        """The names of the axes, which are the key of the events' column of codes."""
        return tuple(column_name(self.object, axis.ref) for axis in self.axes)

    @property
    def value_name(self) -> str | None:
        return column_name(self.object, self.value) if self.value else None

    def add_to(self, request: Request) -> None:
        """Asks for the columns that this plan needs to be read."""
        refs = [*(axis.ref for axis in self.axes), *filter(None, [self.value])]
        request.refs |= {column_name(self.object, ref): ref for ref in refs}
        request.with_end |= self.under_way
        request.with_links |= self.linked
        if self.axes:
            request.coded.add(self.column)
        if self.value_name and self.counts_states:
            request.coded.add((self.value_name,))
        elif self.value_name:
            request.numbers.add(self.value_name)


def counts_states(database: Database, aggregation: str, value: Reference | None) -> bool:
    """As in `Plan`."""
    return bool(value and aggregation.startswith("COUNT") and (value.attribute or database.kind(value) != "number"))


def sorted_axes(name: str, axes: Sequence[Axis]) -> tuple[Axis, ...]:
    return tuple(sorted(axes, key=lambda axis: column_name(name, axis.ref)))


def reference(database: Database, name: str, column: str, place: str) -> Reference:
    """The column that a term of the object `name` means: one of that object or, as "Object.Column", of an ancestor."""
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
    if term.aggregation == "AGE" and database.birth_event_time:
        return Plan(term.object, (), "AGE", database.birth_event_time, below=term.below is not None, place=place)
    names = [term.selection.attribute.dimension] if term.selection else term.states
    axes = sorted_axes(term.object, [Axis(reference(database, term.object, name, place)) for name in names])
    is_number = term.dimension and (term.aggregation != "VALUE" or not axes)
    value = reference(database, term.object, term.dimension, place) if term.dimension and is_number else None
    value = value and value.model_copy(update={"attribute": term.attribute})
    below = term.below is not None
    as_states = counts_states(database, term.aggregation, value)
    how = term.aggregation, value, term.quantile, below, as_states, term.under_way, term.linked
    return Plan(term.object, axes, *how, place=place)


def idle_constraints(design: Design, plans: Sequence[Plan]) -> list[str]:
    """Warnings of constraints on a column of the instances that no variable uses."""
    used = {str(ref) for plan in plans for ref in (plan.value, *(axis.ref for axis in plan.axes))}
    return [
        f"{test.place}: has no effect, as {test.ref} is not searched. To leave instances out, use modelScopeSelections."
        for test in design.required + design.ignored
        if design.database.is_static(test.ref.object) and not test.selection.is_whole and str(test.ref) not in used
    ]
