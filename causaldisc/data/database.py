"""The tree of objects: their sources, columns, clocks and hierarchies."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from causaldisc.config.objects import Object
from causaldisc.config.selections import Limits, Moment, Reference
from causaldisc.config.settings import Config
from causaldisc.config.units import DAY, Unit, duration
from causaldisc.data.clocks import local_zone, new_clock, sample_of
from causaldisc.data.hierarchies import Hierarchy
from causaldisc.data.kinds import Kind, guess
from causaldisc.data.sources import Source
from causaldisc.data.times import ALWAYS, NEVER, Clock, period, shifted, shown, span_ticks
from causaldisc.errors import InputError, suggest
from causaldisc.shards import Array


class Database:
    def __init__(self, config: Config, base: Path) -> None:
        self.config, self.base = config, base
        self.objects: dict[str, Object] = {}
        for k, item in enumerate(config.objects):
            if item.name in self.objects:
                raise InputError(f'objects[{k}].name: "{item.name}" is used twice. Rename one.')
            self.objects[item.name] = item
        self._sources: dict[str, Source] = {}
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._clocks: dict[tuple[str, str], Clock] = {}
        self._hierarchies: dict[tuple[str, str], Hierarchy] = {}
        self._check_tree()
        self._check_columns()
        self.configure(config)
        self._check_nightly_keys()

    def configure(self, config: Config) -> None:
        """Takes other settings for the same objects. Call it before anything is read."""
        self.config = config
        self.model = config.predictive_model_object or self.lineage(config.objects[0].name)[-1]
        self.object(self.model, "predictiveModelObject")
        overrides = (*config.non_target_reference_event_time_dimensions, *config.time_dimensions)
        self._times = {name: item.time_dimension for name, item in self.objects.items()}
        self._times |= {self.require(ref, "timeDimensions").object: ref.dimension for ref in overrides}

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
                "catalogues": (catalogue.dimension for catalogue in item.catalogues),
            }
            for key, columns in named.items():
                for column in columns:
                    self.source(name).require(column, f"{self.place(name)}.{key}")

    def _check_nightly_keys(self) -> None:
        config = self.config
        has_events = bool(self._event_times)
        is_idle = {
            "asOf": config.as_of is not None
            and not (has_events or config.index_time_dimension or self.time_of(self.model)),
            "dataLag": config.data_lag and not has_events,
            "maxDataAge": config.max_data_age is not None and not has_events,
        }
        for key in filter(is_idle.get, is_idle):
            raise InputError(f"{key}: needs events with a time, and there are none. Set a timeDimension, or remove it.")

    def arrival(self) -> Reference | None:
        """The instances' own time, where nothing else would keep later ones from a run with asOf."""
        is_needed = self.config.as_of is not None and not self._event_times and not self.config.index_time_dimension
        return self.time_of(self.model) if is_needed else None

    def is_seen(self, ref: Reference, times: pl.Series) -> Array:
        return self.clock(ref).ticks(times, ALWAYS) <= self.horizon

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

    @property
    def descendants(self) -> list[str]:
        return [name for name in self.objects if self.model in self.lineage(name)[1:]]

    def is_plain(self, name: str) -> bool:
        """Whether the object has one row for each instance, as the model object and its ancestors do."""
        return name in self.lineage(self.model)

    def source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = Source(self.objects[name], self.base, f"{self.place(name)}.source")
        return self._sources[name]

    def columns(self, name: str) -> list[str]:
        return [] if self.objects[name].source is None else self.source(name).schema.names()

    def usable(self, name: str, place: str) -> None:
        self.object(name, place)
        if not self.is_plain(name) and name not in self.descendants:
            raise InputError(f'{place}: "{name}" lies neither above nor below {self.model}, so it cannot be used.')

    def require(self, ref: Reference, place: str, plain: bool = False) -> Reference:
        self.usable(ref.object, place)
        if plain and not self.is_plain(ref.object):
            raise InputError(f'{place}: "{ref}" should be a column of {self.model} or of an object above it.')
        if self.objects[ref.object].source is None:
            raise InputError(f'{place}: {ref.object} has no source, and so no column "{ref.dimension}".')
        self.source(ref.object).require(ref.dimension, place)
        return ref

    def deepest(self, refs: Sequence[Reference], place: str) -> str:
        """The object whose rows hold all these columns, its own or inherited."""
        name = max((self.require(ref, place).object for ref in refs), key=lambda n: len(self.lineage(n)))
        for ref in refs:
            if ref.object not in self.lineage(name):
                raise InputError(f"{place}: no row holds both {ref} and a column of {name}. Use one object.")
        return name

    def time_of(self, name: str) -> Reference | None:
        """The column that times an object's rows: its own, or the nearest above it."""
        for above in self.lineage(name):
            if column := self._times[above]:
                return Reference(object=above, dimension=column)
        return None

    def kinds(self, name: str, columns: Sequence[str]) -> dict[str, Kind]:
        item = self.objects[name]
        known: dict[str, Kind] = dict.fromkeys((*item.key, *item.foreign_key), "id")
        known |= {ref.dimension: "time" for ref in self.named_times() if ref.object == name}
        known |= {catalogue.dimension: "category" for catalogue in item.catalogues}
        known.update(item.dimension_types)
        if unsure := [column for column in columns if column not in known and (name, column) not in self._kinds]:
            guessed = guess(self.source(name), unsure, of_events=not self.is_plain(name))
            self._kinds |= {(name, column): kind for column, kind in guessed.items()}
        return {column: known.get(column) or self._kinds[name, column] for column in columns}

    def kind(self, ref: Reference) -> Kind:
        return self.kinds(ref.object, [ref.dimension])[ref.dimension]

    def named_times(self) -> Iterator[Reference]:
        config, periods = self.config, self.config.observation_periods
        for name, item in self.objects.items():
            for column in filter(None, (self._times[name], item.time_dimension, item.end_dimension)):
                yield Reference(object=name, dimension=column)
        life = config.start_of_life_dimension, config.end_of_life_dimension
        yield from filter(None, (*life, config.birth_dimension, config.index_time_dimension))
        if periods and not isinstance(periods, Limits):
            yield from (Reference(object=periods.object, dimension=c) for c in (periods.start, periods.end))

    def _distinct(self, ref: Reference) -> pl.Series:
        return self.source(ref.object).read([ref.dimension], distinct=True).to_series()

    def hierarchy(self, ref: Reference) -> Hierarchy:
        key = ref.object, ref.dimension
        if key not in self._hierarchies:
            catalogues = enumerate(self.objects[ref.object].catalogues)
            place = f"{self.place(ref.object)}.catalogues"
            own = [(catalogue, f"{place}[{k}]") for k, catalogue in catalogues if catalogue.dimension == ref.dimension]
            self._hierarchies[key] = Hierarchy(own, self.base, lambda: self._distinct(ref))
        return self._hierarchies[key]

    @cached_property
    def _event_times(self) -> list[Reference]:
        return list(dict.fromkeys(filter(None, map(self.time_of, self.descendants))))

    @cached_property
    def unit(self) -> Unit | None:
        """The unit of numeric times; None on a calendar."""
        numeric = [ref for ref in self._event_times if self._own_clock(ref).unit]
        if numeric and numeric != self._event_times:
            self._require_one_axis(numeric)
        return self._own_clock(numeric[0]).unit if numeric and numeric == self._event_times else None

    def _own_clock(self, ref: Reference) -> Clock:
        if (ref.object, ref.dimension) not in self._clocks:
            self._clocks[ref.object, ref.dimension] = self._new_clock(ref)
        return self._clocks[ref.object, ref.dimension]

    def _new_clock(self, ref: Reference) -> Clock:
        item = self.objects[ref.object]
        # A column of the instances, such as the end of a stay, is in the events' unit.
        others = (other.time_unit for other in self.objects.values() if not item.time_dimension)
        unit = self.config.relative_time_attribute_configuration.dimension_time_unit or next(filter(None, others), None)
        return new_clock(self.source(ref.object), ref.dimension, item, self.place(ref.object), unit)

    def is_date(self, ref: Reference) -> bool:
        """Whether a column of times gives the day alone."""
        source = self.source(ref.object)
        if source.schema[ref.dimension].is_temporal():
            return source.schema[ref.dimension] == pl.Date
        return not self._own_clock(ref).unit and not sample_of(source, ref.dimension).str.contains(":").any()

    @cached_property
    def zone(self) -> str | None:
        """Dates have no zone, so beside them zoned times are read off a wall clock; elsewhere they are UTC."""
        timed = [ref for ref in self._event_times if not self.is_date(ref)]
        if len(timed) == len(self._event_times):
            return None
        return local_zone([(self.source(ref.object), ref.dimension) for ref in timed])

    def clock(self, ref: Reference) -> Clock:
        return replace(self._own_clock(ref), zone=self.zone)

    def _ticks(self, ref: Reference) -> Array:
        """A column's distinct times. It costs a scan."""
        times = self.clock(ref).ticks(self._distinct(ref))
        return times[times < NEVER]

    def _require_one_axis(self, numeric: list[Reference]) -> None:
        """Beside dates, numbers count from 1970. Days since a study began do not, and would precede everything."""
        other = next(ref for ref in self._event_times if ref not in numeric)
        dates = self._ticks(other)
        for ref in numeric:
            own = self._ticks(ref)
            if len(own) and len(dates) and (own.max() < dates.min() or own.min() > dates.max()):
                raise InputError(
                    f"{self.place(ref.object)}.timeUnit: counted from 1970, {ref} starts on "
                    f"{shown(own.min(keepdims=True), None)[0]} and shares no time with {other}. Give both as dates, "
                    "or both as numbers from one zero."
                )

    def newest(self, name: str, until: int | None = None) -> int:
        """The time of an object's newest event up to `until`, by default now: a stray later date shows no life."""
        ref = self.time_of(name)
        assert ref
        times = self._ticks(ref)
        # A clock without a zone may be up to a day ahead of this machine's.
        until = self.now + DAY * (self.config.as_of is None) if until is None else until
        return int(times[times <= until].max(initial=ALWAYS))

    @cached_property
    def _data_end(self) -> int:
        end = max((self.newest(name, NEVER) for name in self.descendants if self.time_of(name)), default=ALWAYS)
        if end == ALWAYS:
            raise InputError("asOf: the data has no event with a time to count from. Give asOf as a time.")
        return end + (DAY - 1 if not self.unit and end % DAY == 0 else 0)

    @cached_property
    def as_of(self) -> int:
        given = self.config.as_of
        if given is None:
            return self._data_end
        if isinstance(given, str) and (shift := duration(given)):
            return shifted(self._data_end, *shift)
        return period(given, "asOf", self.unit, self.zone)[1]

    @cached_property
    def horizon(self) -> int:
        """The last moment that a run may see."""
        lag = span_ticks(self.config.data_lag, self.config.unit)
        return max(self.as_of - lag, ALWAYS) if lag or self.config.as_of is not None else NEVER

    @property
    def now(self) -> int:
        """What the age of data counts from: asOf, or else the clock, since every feed may have stopped."""
        return self.as_of if self.unit or self.config.as_of is not None else time.time_ns() // 1000

    def limits(self, start: Moment | None, end: Moment | None, place: str) -> tuple[int, int]:
        """The first and last tick of a range, both of whose ends are included."""

        def edge(moment: Moment, side: int) -> int:
            if isinstance(moment, str) and re.match(r"[+-]?P", moment) and (shift := duration(moment)):
                time = shifted(self.as_of, *shift)
                return time - time % DAY if side == 0 and time % DAY == DAY - 1 else time
            return period(moment, place, self.unit, self.zone)[side]

        first, last = ALWAYS if start is None else edge(start, 0), NEVER if end is None else edge(end, 1)
        if first > last:
            raise InputError(f'{place}: "{start}" lies after "{end}". Swap them.')
        return first, last
