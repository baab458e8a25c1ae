"""What the default adjustment knows of a row: how busy, how long observed, when, and any columns asked for."""

from collections.abc import Sequence

import numpy as np

from causaldisc.cohort.design import Design
from causaldisc.cohort.rows import IndexRows
from causaldisc.config.derived import Activity
from causaldisc.config.selections import Reference
from causaldisc.config.settings import Nuisance
from causaldisc.data.events import Shard
from causaldisc.data.store import Store
from causaldisc.runtime.arrays import Array
from causaldisc.runtime.errors import InputError
from causaldisc.stats.splines import Covariate
from causaldisc.variables.cells import number_values
from causaldisc.variables.plans import Plan
from causaldisc.variables.static import YEAR, births

# A state with more than this share of an object's events is its activity. Adjusting for that would hide it.
_DOMINANT = 0.75
_FEW = 25  # states, counted as if all were equally common
MOST_LEVELS = 2000
ACTIVITY = "activity "  # how the names of those covariates start


def activities(store: Store, plans: Sequence[Plan]) -> list[Activity]:
    found = []
    for name in sorted({plan.object for plan in plans if not plan.is_static}):
        facts = store.stats[name]
        keys = sorted(
            (key for key in store.requests[name].coded if len(key) == 1),
            key=lambda k: (-len(facts.counts[k]), k),
        )
        left_out = []
        if keys:
            counts, states = facts.counts[keys[0]], facts.vocabularies[keys[0]].to_series()
            order = np.argsort(-counts, kind="stable")
            rest = np.cumsum(counts[order][::-1])[::-1]
            is_minor = np.append(counts[order] <= _DOMINANT * rest, True)
            left_out = states.gather(order[: is_minor.argmax()]).drop_nulls().to_list()
            if len(left_out) == len(states):
                continue
        if keys or store.requests[name].coded:
            found.append(Activity(object=name, columns=tuple(key[0] for key in keys), left_out=tuple(left_out)))
    return found


def _activity(
    shard: Shard, instances: Array, moments: Array, streams: list[tuple[str, int, list[int] | None]], windows: int
) -> Array:
    """The events in each window, and then those of each stream in the longest."""
    counts = np.zeros((windows + len(streams), len(instances)), np.float32)
    for k, (stream, floor, ages) in enumerate(streams):
        if ages:
            edges = shard[stream].edges(instances, moments // floor * floor, ages)
            own = (edges[:, :1] - edges[:, 1:]).T
        else:
            own = np.diff(shard[stream].starts[:])[None, instances]
        counts[:windows] += own
        counts[windows + k] = own[-1]
    return np.log1p(counts)


class Covariates:
    def __init__(
        self, design: Design, store: Store, counted: Sequence[Activity], adjust_for: Sequence[Nuisance | Reference]
    ) -> None:
        self.design, self.store = design, store
        self._adjust_for = adjust_for
        self.config, self.grid = self.design.config, self.design.grid
        self.counted = list(counted) if "activity" in self._adjust_for else []
        self._streams = [self._stream(activity) for activity in self.counted]
        refs = [(ref, "adjustFor") for ref in self._adjust_for if isinstance(ref, Reference)]
        refs += [(self.config.cluster_dimension, "clusterDimension")] if self.config.cluster_dimension else []
        self._columns = {str(ref): self._column(ref, place) for ref, place in refs}

    @property
    def has_few_states(self) -> bool:
        """Whether a cause could be so large a part of the activity that the adjustment would hide it."""
        counts = (self.store.stats[own.object].counts[own.columns[:1]] for own in self.counted if own.columns)
        return any(own.sum() ** 2 < _FEW * (own**2).sum() for own in counts)

    def _stream(self, activity: Activity) -> tuple[str, int, list[int] | None]:
        stream = name = activity.object
        if activity.left_out:
            states = self.store.stats[name].vocabularies[activity.columns[:1]].to_series()
            is_counted = ~states.is_in(activity.left_out).fill_null(False).to_numpy()
            stream = self.store.narrowed(name, activity.columns[:1], is_counted)
        is_timed = self.design.is_timed and self.design.database.time_of(name)
        return stream, self.store.floor(name), self.grid.ages(self.grid.windows) if is_timed else None

    def _column(self, ref: Reference, place: str) -> Covariate:
        database, records = self.design.database, self.store.records
        kind = database.kind(database.require(ref, place, plain=True))
        if (ref.dimension,) == database.objects[ref.object].key and ref.object == database.model:
            raise InputError(
                f'{place}: "{ref}" is the instances\' id, which a model never holds. Name a group of them.'
            )
        if kind == "number" and place == "adjustFor":
            return Covariate(records.numbers(ref))
        levels, codes = number_values(records.states(ref).to_frame())
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f'{place}: "{ref}" has {len(levels):,} states, over the limit of {MOST_LEVELS:,}. Use a coarser one.'
            )
        return Covariate(codes, tuple(levels.to_series()))

    def of_time(self, rows: IndexRows) -> dict[str, Covariate]:
        """The covariates that are known for any time ahead."""
        if not self.design.is_timed:
            return {}
        values, asked, size = {}, self._adjust_for, self.grid.size
        if "lifetime" in asked:
            values["lifetime"] = np.log1p(((rows.index_time - rows.start) / size).astype(np.float32))
        if "calendar" in asked:
            values["calendar"] = rows.index_time / size
        if "season" in asked and not self.design.database.unit:
            values["season"] = (rows.index_time % YEAR).astype(np.float32) * np.float32(12 / YEAR)
        if ref := self.config.birth_dimension:
            values["age"] = (rows.index_time - births(self.store.records, ref)[rows.instance]) / YEAR
        return {name: Covariate(column) for name, column in values.items()}

    def at(self, rows: IndexRows) -> dict[str, Covariate]:
        found = {}
        if self._streams:
            fars = [far for far, _ in self.grid.windows] if self.design.is_timed else [None]
            shards = self.store.over(_activity, rows.instance, [rows.index_time], self._streams, len(fars))
            names = [f"{ACTIVITY}since {'start' if far is None else far}" for far in fars]
            names += [f"{ACTIVITY}in {activity.object}" for activity in self.counted] if len(self.counted) > 1 else []
            found = {name: Covariate(counts) for name, counts in zip(names, np.hstack(list(shards)), strict=False)}
        columns = {name: Covariate(own.values[rows.instance], own.levels) for name, own in self._columns.items()}
        return found | self.of_time(rows) | columns
