"""The tables as a config reads them: the instances, the kinds of columns, and the one time axis."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from causaldisc.config.objects import Measurements, Object
from causaldisc.config.selections import Limits, Moment, Reference
from causaldisc.config.settings import Config
from causaldisc.config.units import ALWAYS, DAY, NEVER, Unit, duration
from causaldisc.data.clocks import local_zone, sample_of
from causaldisc.data.coverage import coverage
from causaldisc.data.grains import last_instant, round_down
from causaldisc.data.kinds import Kind
from causaldisc.data.midnights import MANY_MIDNIGHTS, could_be_midnights, follows_summer_time
from causaldisc.data.results import Contents
from causaldisc.data.times import Clock, period, shifted, shown, span_ticks
from causaldisc.data.tree import ObjectTree
from causaldisc.runtime.arrays import Counts, Mask, Microseconds
from causaldisc.runtime.errors import InputError

_SAMPLED_TIMES = 200  # rows; they show of most columns that their times of day are real


class Database:
    """A tree of objects as one config reads it: which object holds the instances, and what times the events."""

    def __init__(
        self, tree: ObjectTree, config: Config, for_forecast: bool = False, target_date: Reference | None = None
    ) -> None:
        """`for_forecast` lets a run see all that lies before asOf, and nothing at it, whatever dataLag says.

        target_date: as `dated_by` sets it.
        """
        self.target_date = target_date
        self.tree, self.objects, self.base = tree, tree.objects, tree.base
        self.place, self.object, self.lineage = tree.place, tree.object, tree.lineage
        self.source, self.columns, self.hierarchy = tree.source, tree.columns, tree.hierarchy
        self._config, self._for_forecast = config, for_forecast
        self.birth = config.birth_dimension
        self.model = config.stated_model_object or self.lineage(config.objects[0].name)[-1]
        self.object(self.model, "predictiveModelObject")
        overrides = (*config.non_target_reference_event_time_dimensions, *config.time_dimensions)
        self._times = {name: item.time_dimension for name, item in self.objects.items()}
        self._times |= {self.require(ref, "timeDimensions").object: ref.dimension for ref in overrides}
        self._clocks: dict[str, Clock] = {}
        self.strays: dict[str, int] = {}  # by object: the last stray time that `newest` has passed over
        self._check_nightly_keys()

    def dated_by(self, ref: Reference) -> "Database":
        """With an object of events, named like a column of the instances, of which that column is the time."""
        tree = self.tree.with_echo(self.model, str(ref))
        return Database(tree, self._config, self._for_forecast, Reference(object=ref.object, dimension=ref.dimension))

    def is_table(self, name: str) -> bool:
        """Whether an object is one of the config's, and not the one that `dated_by` adds."""
        return not self.target_date or name != str(self.target_date)

    def _check_nightly_keys(self) -> None:
        config = self._config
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
        """The column of times by which asOf leaves out later instances; None if events or index times do that."""
        is_needed = self._config.as_of is not None and not self._event_times and not self._config.index_time_dimension
        return self.time_of(self.model) if is_needed else None

    def is_seen(self, ref: Reference, times: pl.Series) -> Mask:
        """Which of a column's times lie up to the horizon, or are missing."""
        return self.clock(ref).ticks(times, ALWAYS) <= self.horizon

    @property
    def descendants(self) -> list[str]:
        return [name for name in self.objects if self.model in self.lineage(name)[1:]]

    def is_static(self, name: str) -> bool:
        """Whether the object has one row for each instance, as the model object and its ancestors do."""
        return name in self.lineage(self.model)

    def usable(self, name: str, place: str) -> None:
        self.object(name, place)
        if not self.is_static(name) and name not in self.descendants:
            raise InputError(f'{place}: "{name}" lies neither above nor below {self.model}, so it cannot be used.')

    def require(self, ref: Reference, place: str, plain: bool = False) -> Reference:
        """Gives `ref` back if its column exists and can be used. A `plain` one must have one value an instance."""
        self.usable(ref.object, place)
        if plain and not self.is_static(ref.object):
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
        if not self.is_table(name):
            return self.target_date
        for above in self.lineage(name):
            if column := self._times[above]:
                return Reference(object=above, dimension=column)
        return None

    @cached_property
    def birth_event_time(self) -> Reference | None:
        """The column that times the events of birthSelections; None without them."""
        refs = [selection.attribute for selection in self._config.birth_selections]
        return self.time_of(self.deepest(refs, "birthSelections")) if refs else None

    def kinds(self, name: str, columns: Sequence[str]) -> dict[str, Kind]:
        item = self.objects[name]
        known: dict[str, Kind] = dict.fromkeys((*item.key, *item.foreign_key), "id")
        known |= {ref.dimension: "time" for ref in self.named_times() if ref.object == name}
        known |= {catalogue.dimension: "category" for catalogue in item.catalogues}
        known.update(item.dimension_types)
        unknown = [column for column in columns if column not in known]
        known |= self._guessed_kinds(name, unknown)
        if unknown and (long := self.measurements(name)):
            known |= {column: self.contents(name, column).kind for column in unknown if column in long.value}
            known |= {long.name: "category"} if long.name in unknown else {}
        return {column: known[column] for column in columns}

    def measurements(self, name: str) -> Measurements | None:
        """The columns that make an object a long table of tests or signals; None for any other."""
        if self.is_static(name) or not self.time_of(name):
            return None
        stated = self.settings_of(name).measurements
        return self.tree.guessed_measurements(name) if stated is None else stated or None

    def contents(self, name: str, column: str) -> Contents:
        """Whether one of a long table's columns of values holds numbers, states or both."""
        long = self.measurements(name)
        assert long
        return self.tree.contents(name, column, long.value)

    def settings_of(self, name: str) -> Object:
        """An object as this config has it: under a saved model, with the model's `measurements` and `signals`."""
        return next((item for item in self._config.objects if item.name == name), self.objects[name])

    def kind(self, ref: Reference) -> Kind:
        return self.kinds(ref.object, [ref.dimension])[ref.dimension]

    def is_private(self, ref: Reference) -> bool:
        """Whether a column holds ids or free text, whose cells no saved file may name. Ignoring it changes nothing."""
        if ref.object not in self.objects or ref.dimension not in self.columns(ref.object):
            return False
        kind = self.kind(ref)
        if kind == "ignore":
            kind = self._guessed_kinds(ref.object, [ref.dimension])[ref.dimension]
        return kind in ("id", "text")

    def _guessed_kinds(self, name: str, columns: Sequence[str]) -> dict[str, Kind]:
        return self.tree.guessed_kinds(name, columns, of_events=not self.is_static(name), model=self.model)

    def named_times(self) -> Iterator[Reference]:
        """The columns that the config uses as times."""
        config, periods = self._config, self._config.observation_periods
        for name, item in self.objects.items():
            for column in filter(None, (self._times[name], item.time_dimension, item.end_dimension)):
                yield Reference(object=name, dimension=column)
        life = config.start_of_life_dimension, config.end_of_life_dimension
        yield from filter(None, (*life, config.birth_dimension, config.index_time_dimension, self.target_date))
        if periods and not isinstance(periods, Limits):
            yield from (Reference(object=periods.object, dimension=c) for c in (periods.start, periods.end))

    @cached_property
    def _event_times(self) -> list[Reference]:
        return list(dict.fromkeys(filter(None, map(self.time_of, self.descendants))))

    @cached_property
    def unit(self) -> Unit | None:
        """The unit of numeric times; None on a calendar."""
        numeric = [ref for ref in self._event_times if self._zoneless_clock(ref).unit]
        if numeric and numeric != self._event_times:
            self._require_one_axis(numeric)
        return self._zoneless_clock(numeric[0]).unit if numeric and numeric == self._event_times else None

    def _zoneless_clock(self, ref: Reference) -> Clock:
        item = self.objects[ref.object]
        # A column of the instances, such as the end of a stay, is in the events' unit.
        others = (other.time_unit for other in self.objects.values() if not item.time_dimension)
        relative_time = self._config.relative_time_attribute_configuration
        if self._config.unit != "CYCLE":
            return self.tree.clock(ref, relative_time.dimension_time_unit or next(filter(None, others), None))
        if (clock := self.tree.clock(ref, "CYCLE")).unit != "CYCLE":
            raise InputError(
                f"{clock.place}: holds clock times, but the config counts cycles. Name a column of cycles."
            )
        return clock

    def is_date(self, ref: Reference) -> bool:
        """Whether a column of times gives the day alone."""
        source = self.source(ref.object)
        if source.schema[ref.dimension].is_temporal():
            return source.schema[ref.dimension] == pl.Date
        return not self._zoneless_clock(ref).unit and not sample_of(source, ref.dimension).str.contains(":").any()

    @cached_property
    def zone(self) -> str | None:
        """Dates have no zone, so beside them zoned times are read off a wall clock; elsewhere they are UTC."""
        timed = [ref for ref in self._event_times if not self.is_date(ref)]
        if len(timed) == len(self._event_times):
            return None
        return local_zone([(self.source(ref.object), ref.dimension) for ref in timed])

    def clock(self, ref: Reference) -> Clock:
        if str(ref) not in self._clocks:
            clock = replace(self._zoneless_clock(ref), zone=self.zone)
            self._clocks[str(ref)] = replace(clock, holds_midnights=self._holds_local_midnights(ref, clock))
        return self._clocks[str(ref)]

    def _holds_local_midnights(self, ref: Reference, clock: Clock) -> bool:
        """Whether a column holds dates as their local midnight in UTC. Refuses one of which that cannot be told."""
        if clock.unit or self.is_date(ref):
            return False
        for limit in (_SAMPLED_TIMES, None):
            times = clock.ticks(self.source(ref.object).read([ref.dimension], limit, limit is None).to_series())
            if len(times := times[times < NEVER]) and not could_be_midnights(times):
                return False
        if len(times) < MANY_MIDNIGHTS:
            return False
        if follows_summer_time(times):
            return True
        if (times % DAY > DAY // 2).all() and any(map(self.is_date, self._event_times)):
            raise InputError(
                f'{clock.place}: all times, such as "{shown(times.min(keepdims=True), None)[0]}", are at one hour, '
                "which may be the next day's local midnight in UTC. Save the column as dates, or with its time zone."
            )
        return False

    def _ticks(self, ref: Reference) -> Microseconds:
        """A column's distinct times. It costs a scan."""
        times = self.clock(ref).ticks(self.tree.distinct(ref))
        return times[times < NEVER]

    def _counted_ticks(self, ref: Reference) -> tuple[Microseconds, Counts]:
        """A column's times, which may repeat, and the number of rows at each. It costs a scan."""
        times, counts = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for part in self.source(ref.object).filled:
            with part.reading():
                query = part.select([ref.dimension]).group_by(ref.dimension).len("\0rows")
                values, rows = part.collected(("counts", ref.dimension), query)
            ticks = self.clock(ref).ticks(values)
            times.append(ticks[ticks < NEVER])
            counts.append(rows.to_numpy()[ticks < NEVER])
        return np.concatenate(times), np.concatenate(counts)

    def _require_one_axis(self, numeric: list[Reference]) -> None:
        """Beside dates, numbers count from 1970. Days since a study began do not, and would precede everything."""
        other = next(ref for ref in self._event_times if ref not in numeric)
        dates = self._ticks(other)
        for ref in numeric:
            times = self._ticks(ref)
            if len(times) and len(dates) and (times.max() < dates.min() or times.min() > dates.max()):
                raise InputError(
                    f"{self.place(ref.object)}.timeUnit: counted from 1970, {ref} starts on "
                    f"{shown(times.min(keepdims=True), None)[0]} and shares no time with {other}. Give both as dates, "
                    "or both as numbers from one zero."
                )

    def newest(self, name: str, until: int | None = None) -> int:
        """The time of an object's newest event up to `until`, by default now: a stray later date shows no life."""
        ref = self.time_of(name)
        assert ref
        times, counts = self._counted_ticks(ref)
        if not self.unit:
            is_stray = np.isin(times // DAY, coverage(times // DAY, counts).strays)
            if is_stray.any() and is_stray[times.argmax()]:
                self.strays[name] = int(times.max())
            times = times[~is_stray]
        # A clock without a zone may be up to a day ahead of this machine's.
        until = self.now + DAY * (self._config.as_of is None) if until is None else until
        return int(times[times <= until].max(initial=ALWAYS))

    @cached_property
    def last_event(self) -> int:
        """The latest time of an event that is not stray, whatever asOf says; ALWAYS for none. It costs a scan."""
        return max((self.newest(name, NEVER) for name in self.descendants if self.time_of(name)), default=ALWAYS)

    @cached_property
    def _data_end(self) -> int:
        if (end := self.last_event) == ALWAYS:
            raise InputError("asOf: the data has no event with a time to count from. Give asOf as a time.")
        return last_instant(end, DAY) if not self.unit and end == round_down(end, DAY) else end

    @cached_property
    def as_of(self) -> int:
        """The last instant of asOf; by default, of the data."""
        given = self._config.as_of
        if given is None:
            return self._data_end
        if isinstance(given, str) and (shift := duration(given)):
            return shifted(self._data_end, *shift)
        return period(given, "asOf", self.unit, self.zone)[1]

    @cached_property
    def horizon(self) -> int:
        """The last time that a run may see."""
        if self._for_forecast:
            given = self._config.as_of
            if given is None:
                return NEVER
            return self.as_of if isinstance(given, str) and duration(given) else period(given, "asOf", self.unit)[0] - 1
        lag = span_ticks(self._config.data_lag, self._config.unit)
        return max(self.as_of - lag, ALWAYS) if lag or self._config.as_of is not None else NEVER

    @property
    def now(self) -> int:
        """What the age of data counts from: asOf, or else the clock, since every feed may have stopped."""
        return self.as_of if self.unit or self._config.as_of is not None else self.today

    @property
    def today(self) -> int:
        """The time by this machine's clock."""
        return time.time_ns() // 1000

    def when(self, time: int) -> str:
        """A time as the data writes it."""
        return str(shown(np.array([time]), self.unit)[0])

    def limits(self, start: Moment | None, end: Moment | None, place: str) -> tuple[int, int]:
        """The first and last tick of a range, both of whose ends are included."""

        def edge(moment: Moment, side: int) -> int:
            if isinstance(moment, str) and re.match(r"[+-]?P", moment) and (shift := duration(moment)):
                time = shifted(self.as_of, *shift)
                day = round_down(time, DAY)  # where asOf is a whole day, a range starts with a whole day too
                return day if side == 0 and time == last_instant(day, DAY) else time
            return period(moment, place, self.unit, self.zone)[side]

        first, last = ALWAYS if start is None else edge(start, 0), NEVER if end is None else edge(end, 1)
        if first > last:
            raise InputError(f'{place}: "{start}" lies after "{end}". Swap them.')
        return first, last
