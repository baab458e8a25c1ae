"""The tree of objects and their files: all that follows from the config's `objects` alone."""

import copy
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import polars as pl

from causaldisc.config.objects import Measurements, Object, Sourced
from causaldisc.config.selections import Reference
from causaldisc.config.units import Unit
from causaldisc.data.cache import Cache
from causaldisc.data.clocks import new_clock
from causaldisc.data.facts import facts_table
from causaldisc.data.hierarchies import Hierarchy
from causaldisc.data.kinds import Kind, Link, guess, instance_ids, may_be_amount
from causaldisc.data.last_values import last_values_table
from causaldisc.data.measurements import guess_measurements
from causaldisc.data.results import Contents, contents_of
from causaldisc.data.sources import Source
from causaldisc.data.times import Clock
from causaldisc.data.vocabularies import Vocabularies
from causaldisc.data.whole_numbers import readings_among
from causaldisc.runtime.errors import InputError, suggest


class ObjectTree:
    """Checked when it is made. It remembers what it has listed and sampled, so each file is looked at once."""

    def __init__(self, objects: Sequence[Object], base: Path, cache: Cache | None = None) -> None:
        """`base` is the folder that the sources' paths start from."""
        self.base, self._cache = base, cache
        self.objects: dict[str, Object] = {}
        for k, item in enumerate(objects):
            if item.name in self.objects:
                raise InputError(f'objects[{k}].name: "{item.name}" is used twice. Rename one.')
            self.objects[item.name] = item
        self._sources: dict[str, Source] = {}
        self._side_tables: dict[str, Source] = {}
        self._kinds: dict[tuple[str, str, bool], Kind] = {}
        self._clocks: dict[tuple[str, Unit | None], Clock] = {}
        self._hierarchies: dict[str, Hierarchy] = {}
        self._measurements: dict[str, Measurements | None] = {}
        catalogues = [
            (Reference(object=name, dimension=catalogue.dimension), catalogue, f"{self.place(name)}.catalogues[{k}]")
            for name, item in self.objects.items()
            for k, catalogue in enumerate(item.catalogues)
        ]
        self._vocabularies = Vocabularies(catalogues, base, self.distinct)
        self._contents: dict[tuple[str, str], Contents] = {}
        self._check_tree()
        self._check_columns()

    def _check_tree(self) -> None:
        roots = [name for name, item in self.objects.items() if item.parent is None]
        if len(roots) != 1:
            raise InputError(f'objects: exactly one may lack a "parent", not {len(roots)}. Make them one tree.')
        for name, item in self.objects.items():
            if item.parent is not None:
                parent = self.object(item.parent, f"{self.place(name)}.parent")
                if not parent.key and parent.source is not None:
                    raise InputError(
                        f'{self.place(parent.name)}: has children, so it needs a "key". Name its id column.'
                    )
                if parent.key and len(parent.key) != len(item.foreign_key):
                    raise InputError(
                        f"{self.place(name)}.foreignKey: should list {len(parent.key)} columns, as the key does."
                    )
        for name in self.objects:
            if len(self.lineage(name)) > len(self.objects):
                raise InputError(f'{self.place(name)}.parent: "{name}" is its own ancestor. Make the objects a tree.')

    def _check_columns(self) -> None:
        for name, item in self.objects.items():
            if item.source is None and item.parent is None and len(self.objects) > 1:
                continue
            named = {
                "key": item.key,
                "foreignKey": item.foreign_key,
                "timeDimension": filter(None, [item.time_dimension]),
                "endDimension": filter(None, [item.end_dimension]),
                "dimensionTypes": item.dimension_types,
                "measurements": (item.measurements.name, *item.measurements.value) if item.measurements else (),
                "signals": item.signals or (),
                "catalogues": (catalogue.dimension for catalogue in item.catalogues),
            }
            for key, columns in named.items():
                for column in columns:
                    self.source(name).require(column, f"{self.place(name)}.{key}")

    def with_echo(self, parent: str, name: str) -> "ObjectTree":
        """A tree with one more object, which has a row for each row of `parent`, and no columns of its own."""
        tree = copy.copy(self)
        echo = Object(name=name, parent=parent, foreign_key=self.objects[parent].key, measurements=False, signals=())
        tree.objects = self.objects | {name: echo}
        self._sources[name] = self.source(parent)
        return tree

    def place(self, name: str) -> str:
        return f"objects[{list(self.objects).index(name)}]"

    def object(self, name: str, place: str) -> Object:
        if name not in self.objects:
            raise InputError(f'{place}: "{name}" is not an object.' + suggest(name, self.objects))
        return self.objects[name]

    def lineage(self, name: str) -> list[str]:
        """The object and its ancestors, upwards."""
        names = [name]
        while (parent := self.objects[names[-1]].parent) and len(names) <= len(self.objects):
            names.append(parent)
        return names

    def source(self, name: str) -> Source:
        if name not in self._sources:
            item, place = self.objects[name], self.place(name)
            source = Source(item, self.base, f"{place}.source", self._cache)
            if facts := item.facts:
                for column in filter(None, (*item.key, facts.name, facts.value, facts.time)):
                    source.require(column, f"{place}.facts")
                table = facts_table(source, item.key, facts, f"{place}.facts")
                source = Source(Sourced(source=table), self.base, f"{place}.facts")
            if item.last_values:
                source = Source(
                    Sourced(source=last_values_table(source, item, place)), self.base, f"{place}.lastValues"
                )
            self._sources[name] = source
        return self._sources[name]

    def side_table(self, settings: Sourced, place: str) -> Source:
        """A table that is no object's, such as one of links. The files that it skips are named in `warnings` too."""
        self._side_tables[place] = Source(settings, self.base, place, self._cache)
        return self._side_tables[place]

    @property
    def warnings(self) -> list[str]:
        """About the files that the sources skip. A catalogue is listed on first use."""
        opened = [*self._sources.values(), *self._side_tables.values()]
        return [warning for source in opened for warning in source.warnings] + self._vocabularies.warnings

    def columns(self, name: str) -> list[str]:
        return [] if self.objects[name].source is None else self.source(name).schema.names()

    def guessed_kinds(
        self, name: str, columns: Sequence[str], of_events: bool, model: str | None = None
    ) -> dict[str, Kind]:
        """What a sample of each column looks like. model: the object of the instances, if that is known."""
        if unsure := [column for column in columns if (name, column, of_events) not in self._kinds]:
            guessed = guess(self.source(name), unsure, of_events, self._missing_values(name, of_events))
            foreign_key = self.objects[name].foreign_key
            states = [column for column in unsure if guessed[column] == "category" and column not in foreign_key]
            if of_events and foreign_key and states:
                guessed |= dict.fromkeys(
                    instance_ids(self.source(name), states, foreign_key, self._links(name, model)), "id"
                )
                amounts = [column for column in states if guessed[column] == "category" and may_be_amount(column)]
                time = self.objects[name].time_dimension
                guessed |= dict.fromkeys(readings_among(self.source(name), amounts, foreign_key, time), "number")
            self._kinds |= {(name, column, of_events): kind for column, kind in guessed.items()}
        return {column: self._kinds[name, column, of_events] for column in columns}

    def guessed_measurements(self, name: str) -> Measurements | None:
        """The guess at the columns of names and values of an object of events."""
        item = self.objects[name]
        if name not in self._measurements:
            ignored = [column for column, kind in item.dimension_types.items() if kind == "ignore"]
            times = filter(None, (item.time_dimension, item.end_dimension))
            taken = [*item.key, *item.foreign_key, *times, *ignored]
            self._measurements[name] = guess_measurements(self.source(name), taken)
        return self._measurements[name]

    def contents(self, name: str, column: str, siblings: Sequence[str]) -> Contents:
        """Of one of a long table's columns of values, the `siblings`. For text, it costs a scan."""
        if (name, column) not in self._contents:
            item = self.objects[name]
            is_listed = any(catalogue.dimension == column for catalogue in item.catalogues)
            stated = item.dimension_types.get(column, "category" if is_listed else None)
            self._contents[name, column] = contents_of(self.source(name), column, siblings, stated)
        return self._contents[name, column]

    def _missing_values(self, name: str, of_events: bool) -> Sequence[str]:
        return () if of_events or not self.source(name).is_text else self.objects[name].missing_values

    def _links(self, name: str, model: str | None) -> list[Link]:
        """The tables between an object and the instances, upwards."""
        between = takewhile(lambda above: above != model, self.lineage(name)[1:])
        items = (self.objects[above] for above in between)
        return [
            Link(self.source(item.name), item.key, item.foreign_key)
            for item in items
            if item.foreign_key and item.source is not None
        ]

    def distinct(self, ref: Reference) -> pl.Series:
        """A column's distinct values. It costs a scan."""
        return self.source(ref.object).read([ref.dimension], distinct=True).to_series()

    def hierarchy(self, ref: Reference) -> Hierarchy:
        """The labels and levels that a column's catalogues give."""
        if str(ref) not in self._hierarchies:
            column = Reference(object=ref.object, dimension=ref.dimension)
            self._hierarchies[str(ref)] = Hierarchy(column, self._vocabularies)
        return self._hierarchies[str(ref)]

    def clock(self, ref: Reference, unit: Unit | None) -> Clock:
        """How to read a column of times. `unit` is that of its numbers, where its object states none."""
        if (str(ref), unit) not in self._clocks:
            item, place = self.objects[ref.object], self.place(ref.object)
            self._clocks[str(ref), unit] = new_clock(self.source(ref.object), ref.dimension, item, place, unit)
        return self._clocks[str(ref), unit]
