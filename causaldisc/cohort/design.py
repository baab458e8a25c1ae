"""What a config asks of the data: its target, its index times, and the events that must be read for them."""

from functools import reduce
from typing import Literal

from causaldisc.config.selections import Limits, Selection
from causaldisc.config.settings import Config
from causaldisc.data.database import Database
from causaldisc.data.reading import HIDDEN, Request, Tests, column_name
from causaldisc.data.selections import Matcher, Periods, intersect, matchers, positive_state
from causaldisc.data.times import ALWAYS, NEVER
from causaldisc.errors import InputError

# Streams that hold the times of selected events.
TARGET, EARLIER, SPACE, EPISODE, INDEX = "\0target", "\0earlier", "\0space", "\0episode", "\0index"
ALL_TIME: Periods = [(ALWAYS, NEVER)]

# sampled: target events against surrogates. space: the first event of a space is the target or not.
# followed: a given index time, then a time at risk. fixed: the target is a fact about the instance.
Mode = Literal["sampled", "space", "followed", "fixed"]


def _with_state(database: Database, selection: Selection, place: str) -> Selection:
    if not selection.is_whole:
        return selection
    ref = database.require(selection.attribute, f"{place}.attribute")
    values = database.source(ref.object).read([ref.dimension], distinct=True).to_series()
    return selection.model_copy(update={"selected_states": (positive_state(values, place),)})


class Design:
    def __init__(self, database: Database, needs_target: bool = True) -> None:
        config = database.config
        if not needs_target and all(database.is_plain(s.attribute.object) for s in config.target_selections):
            config = config.but(target_selections=(), primary_target_selection_attributes=())
        elif not config.target_selections:
            raise InputError("targetSelections: is missing. Name the target there, or with --target DIMENSION=STATE.")
        targets = (_with_state(database, s, f"targetSelections[{k}]") for k, s in enumerate(config.target_selections))
        config = database.config = config.but(target_selections=tuple(targets))
        self.database = database
        self.target = matchers(database, config.target_selections, "targetSelections")
        self.object = self._object(self.target) if self.target else database.model
        self.scope = matchers(database, config.model_scope_selections, "modelScopeSelections")
        self.space = matchers(
            database, config.target_and_surrogate_target_event_space, "targetAndSurrogateTargetEventSpace"
        )
        self.episode = matchers(database, config.start_of_episode_selections, "startOfEpisodeSelections")
        self.index = matchers(database, config.index_selections, "indexSelections")
        self.required = matchers(
            database, config.independent_aggregation_constraints, "independentAggregationConstraints"
        )
        self.ignored = matchers(database, config.ignore_events, "ignoreEvents")
        self.rejected = matchers(database, config.reject_as_explanation, "rejectAsExplanation")
        self.reported = matchers(database, config.always_report, "alwaysReport")

        time = None if database.is_plain(self.object) else database.time_of(self.object)
        has_index = bool(self.index or config.index_time_dimension)
        self.mode: Mode = "fixed" if not time else "space" if self.space else "followed" if has_index else "sampled"
        self.is_timed = bool(time or has_index)
        on_time = [test.periods for test in self.target if test.ref == time and test.periods is not None]
        self.period = reduce(intersect, on_time, ALL_TIME)
        self.primary = self._primary()
        self._check()

    @property
    def config(self) -> Config:
        return self.database.config

    def _object(self, tests: Tests) -> str:
        return self.database.deepest([test.ref for test in tests], tests[0].place.partition("[")[0])

    def _primary(self) -> Tests:
        refs = [str(ref) for ref in self.config.primary_target_selection_attributes]
        for ref in set(refs) - {str(test.ref) for test in self.target}:
            raise InputError(f'primaryTargetSelectionAttributes: "{ref}" is not among the targetSelections. Name one.')
        return tuple(test for test in self.target if str(test.ref) in refs)

    @property
    def lengths(self) -> dict[str, object]:
        """The keys that count back from an index time."""
        return {
            "predictOnRelativeTimeWithMarginOf": self.config.margin,
            "relativeIndependentEventsPeriod": self.config.relative_independent_events_period,
            "minHistory": self.config.min_history,
        }

    def _check(self) -> None:
        config, database = self.config, self.database
        for ref in config.exhaustive_one_attributes:
            database.require(ref, "exhaustiveOneAttributes", plain=True)
            if self.mode == "fixed" and ref in (test.ref for test in self.target):
                raise InputError(f'exhaustiveOneAttributes: "{ref}" is the target. Name another column.')
            for test in self.required + self.ignored:
                if str(test.ref) == str(ref) and not test.selection.is_whole:
                    raise InputError(
                        f'{test.place}: hides states of "{ref}", but exhaustiveOneAttributes needs them all. To leave '
                        "instances out, use modelScopeSelections."
                    )
        for test in self.rejected:
            if not test.selection.is_whole and database.kind(test.ref) in ("number", "time"):
                raise InputError(
                    f'{test.place}: "{test.ref}" has no states to bar. Name the column alone, or use ignoreEvents.'
                )
        if not self.period:
            raise InputError("targetSelections: its periods do not overlap. List them as states of one selection.")
        if self.space and (self.mode != "space" or self._object(self.space + self.target) != self.object):
            raise InputError("targetAndSurrogateTargetEventSpace: should select timed events of the target's object.")
        for tests in filter(None, (self.episode, self.index)):
            if not database.time_of(name := self._object(tests)):
                raise InputError(f"{tests[0].place}: {name} has no timeDimension. Select events that have a time.")
        of_events: dict[str, object] = {
            "targetOccurrences": config.target_occurrences != "first",
            "nonTargetRelativeTimeReferenceType": config.non_target_relative_time_reference_type != "at_risk",
            "timeAtRisk": config.time_at_risk,
        }
        for key, is_set in (of_events if self.target and self.mode == "fixed" else {}).items():
            if is_set:
                raise InputError(f"{key}: applies to a target that is an event with a time. Remove it, or name one.")
        for key, is_set in (self.lengths if self.target and not self.is_timed else {}).items():
            if is_set:
                raise InputError(f"{key}: needs an index time, which this target lacks. Set indexTimeDimension.")
        for name in config.independent_event_constraints:
            if not database.time_of(database.object(name, "independentEventConstraints").name):
                raise InputError(f"independentEventConstraints: {name} has no timeDimension. Remove the entry.")

    @property
    def timed_objects(self) -> list[str]:
        """The objects whose events show when an instance is observed."""
        periods = self.config.observation_periods
        skipped = None if periods is None or isinstance(periods, Limits) else periods.object
        return [name for name in self.database.descendants if self.database.time_of(name) and name != skipped]

    @property
    def reference_objects(self) -> list[str]:
        """The objects whose events may serve as surrogates."""
        named = [ref.object for ref in self.config.non_target_reference_event_time_dimensions]
        for name in set(named) - set(self.timed_objects):
            raise InputError(
                f'nonTargetReferenceEventTimeDimensions: "{name}" holds no events of {self.database.model}.'
            )
        return [name for name in self.timed_objects if name in named or not named]

    @staticmethod
    def streams(objects: list[str]) -> list[str]:
        """Hidden events explain nothing, but they still show that an instance was observed."""
        return [name + part for name in objects for part in ("", HIDDEN)]

    def is_hidden_column(self, name: str, dimension: str) -> bool:
        tests = (
            test.selection
            for test in self.ignored + self.rejected
            if (test.ref.object, test.ref.dimension) == (name, dimension)
        )
        return any(selection.is_whole for selection in tests)

    def hiding(self, name: str) -> list[Tests]:
        """The ignoreEvents of one object: any selection of a dimension will do, and every dimension must match."""
        dimensions: dict[str, list[Matcher]] = {}
        for test in self.ignored:
            if test.ref.object == name and not test.selection.is_whole:
                dimensions.setdefault(test.ref.dimension, []).append(test)
        return [tuple(tests) for tests in dimensions.values()]

    def request(self, name: str) -> Request:
        config, database = self.config, self.database
        below_model = [above for above in database.lineage(name) if not database.is_plain(above)]
        own = config.independent_event_constraints.get(name, Limits())
        limits = [
            database.limits(
                config.independent_event_from_date, config.independent_event_to_date, "independentEventFromDate"
            ),
            database.limits(own.start, own.to, "independentEventConstraints"),
        ]
        request = Request(
            required=tuple(test for test in self.required if test.ref.object in below_model),
            hiding=[entry for above in below_model if (entry := self.hiding(above))],
            limits=(max(first for first, _ in limits), min(last for _, last in limits)),
        )
        for mark, tests in {SPACE: self.space, EPISODE: self.episode, INDEX: self.index}.items():
            if tests and self._object(tests) == name:
                request.marks[mark] = tests
        if name == self.object:
            timeless = tuple(test for test in self.target if test.ref != database.time_of(name))
            request.marks[TARGET] = self.target + self.space
            if self.period != ALL_TIME:
                request.marks[EARLIER] = self.primary or timeless
            # The target must not explain itself, where nothing but time would keep it from doing so.
            is_in_reach = self.mode == "fixed" or (config.margin_included and not config.margin)
            if hidden := self.primary or (timeless if is_in_reach else ()):
                request.hiding.append([(test,) for test in hidden])
            if is_in_reach and self.space:  # the absence of another event of the space would give it away
                request.hiding.append([(test,) for test in self.space])
        request.refs = {column_name(name, test.ref): test.ref for test in request.tests()}
        return request

    def requests(self) -> dict[str, Request]:
        names = [*(self.timed_objects if self.is_timed else []), self.object]
        return {name: self.request(name) for name in dict.fromkeys(names) if not self.database.is_plain(name)}
