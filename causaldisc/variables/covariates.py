"""What the default adjustment knows of a row: how busy, how long observed, when, and any columns asked for."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from causaldisc.cohort.design import Design
from causaldisc.cohort.observation import birth_times
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.derived import Activity
from causaldisc.config.selections import Reference
from causaldisc.config.settings import Nuisance
from causaldisc.config.units import YEAR
from causaldisc.data.events import Shard
from causaldisc.data.grains import round_down
from causaldisc.data.records import Records
from causaldisc.data.store import Store
from causaldisc.data.table_stats import TableStats
from causaldisc.runtime.arrays import Floats, Indices, Microseconds, Numbers
from causaldisc.runtime.errors import InputError
from causaldisc.stats.splines import Covariate
from causaldisc.variables.cells import number_values
from causaldisc.variables.plans import Plan

# Activity says how busy an instance is, whatever with. A state that is more than this share of it could not be told
# from it, so such a state is searched like any other. If it only marks the busy, it comes out as a marker.
_MAJOR_SHARE = 0.12
_MOST_UNFILLED = 0.1  # of the rows, in a column that says what kind of event each is
_LEAST_KINDS = 5  # with fewer states, a column is a flag
MOST_LEVELS = 2000
ACTIVITY = "activity "  # how the names of those covariates start


class _ActivityStream(NamedTuple):
    name: str
    floor: int  # the grain that index times are rounded down to
    ages: list[int] | None  # the windows' edges; None for all events


def activity_name(far: float | None) -> str:
    """Of the covariate that counts all activity in the window with this far edge."""
    return f"{ACTIVITY}since {'start' if far is None else far}"


def _kind_column(stats: TableStats, columns: Sequence[str], target_columns: Collection[str]) -> str:
    """The column that best says what kind of event a row is: the target's, or else the finest of the well filled."""

    def rank(column: str) -> tuple[bool, bool, int]:
        counts, states = stats.counts[(column,)], stats.vocabularies[(column,)].to_series()
        is_filled = counts[states.is_null().to_numpy()].sum() <= _MOST_UNFILLED * counts.sum()
        return column in target_columns and len(counts) >= _LEAST_KINDS, bool(is_filled), len(counts)

    return max(sorted(columns), key=rank)


def _major_states(counts: Numbers, states: pl.Series) -> list[str]:
    """From the most common on, the states that are each too large a share of the events that are left."""
    order = np.argsort(-counts, kind="stable")
    is_minor = np.append(counts[order] <= _MAJOR_SHARE * np.cumsum(counts[order][::-1])[::-1], True)
    return states.gather(order[: is_minor.argmax()]).drop_nulls().to_list()


def activities(store: Store, plans: Sequence[Plan], targets: Sequence[Reference]) -> list[Activity]:
    """What counts as activity in each searched table: the events of states that are each a small part of it."""
    counted = []
    for name in sorted({plan.object for plan in plans if not plan.is_static}):
        stats, coded = store.stats[name], store.requests[name].coded
        if not (columns := sorted(key[0] for key in coded if len(key) == 1)):
            counted += [Activity(object=name)] if coded else []
            continue
        kind = _kind_column(stats, columns, [ref.dimension for ref in targets if ref.object == name])
        states = stats.vocabularies[(kind,)].to_series()
        left_out = tuple(_major_states(stats.counts[(kind,)], states))
        counted.append(Activity(object=name, columns=(kind, *(c for c in columns if c != kind)), left_out=left_out))
    return counted


def has_minor_states(store: Store, activity: Activity) -> bool:
    """Whether any state is left to count."""
    vocabularies = store.stats[activity.object].vocabularies
    return not activity.left_out or len(activity.left_out) < vocabularies[activity.columns[:1]].to_series().count()


def _log_activity(
    shard: Shard, instances: Indices, index_times: Microseconds, streams: list[_ActivityStream], n_windows: int
) -> Floats:
    """(n_windows + n_streams, n_rows) log(1 + events): of all streams in each window, then of each in the longest."""
    counts = np.zeros((n_windows + len(streams), len(instances)), np.float32)
    for k, (stream, floor, ages) in enumerate(streams):
        if ages:
            edges = shard[stream].window_edges(instances, round_down(index_times, floor), ages)
            in_windows = (edges[:, :1] - edges[:, 1:]).T
        else:
            in_windows = np.diff(shard[stream].starts[:])[None, instances]
        counts[:n_windows] += in_windows
        counts[n_windows + k] = in_windows[-1]
    return np.log1p(counts)


def counted_events(store: Store, activity: Activity) -> str:
    """The stream of the events that count as this activity."""
    if not activity.left_out:
        return activity.object
    states = store.stats[activity.object].vocabularies[activity.columns[:1]].to_series()
    is_counted = ~states.is_in(activity.left_out).fill_null(False).to_numpy()
    return store.narrowed(activity.object, activity.columns[:1], is_counted)


def _activity_stream(design: Design, store: Store, activity: Activity) -> _ActivityStream:
    stream, name = counted_events(store, activity), activity.object
    grid = design.grid
    return _ActivityStream(stream, store.floor(name), grid.ages(grid.windows) if design.has_windows(name) else None)


def _instance_column(records: Records, ref: Reference, place: str) -> Covariate:
    """(n_instances,) a column to adjust for. `place` is the config's key that names it."""
    database = records.database
    kind = database.kind(database.require(ref, place, plain=True))
    if (ref.dimension,) == database.objects[ref.object].key and ref.object == database.model:
        raise InputError(f'{place}: "{ref}" is the instances\' id, which a model never holds. Name a group of them.')
    if kind == "number" and place == "adjustFor":
        return Covariate(records.numbers(ref))
    levels, codes = number_values(records.states(ref).to_frame())
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f'{place}: "{ref}" has {len(levels):,} states, over the limit of {MOST_LEVELS:,}. Use a coarser one.'
        )
    return Covariate(codes, tuple(levels.to_series()))


class Covariates:
    """Computes the covariates of any index rows, by the names that their curves have in a saved model."""

    def __init__(
        self, design: Design, store: Store, counted: Sequence[Activity], adjust_for: Sequence[Nuisance | Reference]
    ) -> None:
        config, database = design.config, design.database
        self.store, self._adjust_for = store, adjust_for
        self._grid, self._design = design.grid, design
        self._is_timed, self._has_dates = design.is_timed, not database.unit
        self.counted = list(counted) if "activity" in adjust_for else []
        self._streams = [_activity_stream(design, store, activity) for activity in self.counted]
        refs = [(ref, "adjustFor") for ref in adjust_for if isinstance(ref, Reference)]
        refs += [(config.cluster_dimension, "clusterDimension")] if config.cluster_dimension else []
        self._columns = {str(ref): _instance_column(store.records, ref, place) for ref, place in refs}

    @cached_property
    def _births(self) -> Floats | None:
        return birth_times(self._design, self.store)

    def of_time(self, rows: IndexRows) -> dict[str, Covariate]:
        """The covariates that are known for any time ahead."""
        if not self._is_timed:
            return {}
        values, asked, size = {}, self._adjust_for, self._grid.size
        if "lifetime" in asked:
            values["lifetime"] = np.log1p(((rows.index_time - rows.start) / size).astype(np.float32))
        if "calendar" in asked:
            values["calendar"] = rows.index_time / size
        if "season" in asked and self._has_dates:
            values["season"] = (rows.index_time % YEAR).astype(np.float32) * np.float32(12 / YEAR)
        if self._births is not None:
            values["age"] = (rows.index_time - self._births[rows.instance]) / YEAR
        return {name: Covariate(column) for name, column in values.items()}

    def at(self, rows: IndexRows) -> dict[str, Covariate]:
        """Every covariate, each (n_rows,)."""
        of_activity = {}
        if self._streams:
            fars = [far for far, _ in self._grid.windows] if self._is_timed else [None]
            shards = self.store.over(_log_activity, rows.instance, [rows.index_time], self._streams, len(fars))
            names = list(map(activity_name, fars))
            names += [f"{ACTIVITY}in {activity.object}" for activity in self.counted] if len(self.counted) > 1 else []
            of_activity = {
                name: Covariate(counts) for name, counts in zip(names, np.hstack(list(shards)), strict=False)
            }
        columns = {
            name: Covariate(column.values[rows.instance], column.levels) for name, column in self._columns.items()
        }
        return of_activity | self.of_time(rows) | columns
