"""What a config asks of the data: its target, and the kind of its index times."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Literal

from causaldisc.config.derived import Ending
from causaldisc.config.selections import Limits
from causaldisc.config.settings import Config
from causaldisc.config.units import ALWAYS, NEVER
from causaldisc.config.windows import WindowGrid
from causaldisc.data.database import Database
from causaldisc.data.reading import HIDDEN, Tests
from causaldisc.data.selections import Periods, intersect, matchers
from causaldisc.data.target_dates import with_target_date
from causaldisc.runtime.errors import InputError

# Streams that hold the times of selected events.
TARGET, EARLIER, SPACE, EPISODE, INDEX = "\0target", "\0earlier", "\0space", "\0episode", "\0index"
BIRTH, END_OF_LIFE = "\0birth", "\0end of life"
ALL_TIME: Periods = [(ALWAYS, NEVER)]

# sampled: target events against surrogates. space: the first event of a space is the target or not.
# followed: a given index time, then a time at risk. fixed: the target is a fact about the instance.
Mode = Literal["sampled", "space", "followed", "fixed"]


@dataclass(frozen=True)
class Design:
    """A config's selections as tests of the data, and the study design that follows from them."""

    config: Config
    database: Database
    mode: Mode
    object: str  # whose rows hold the target
    is_timed: bool  # whether rows have an index time
    period: Periods  # in which a target counts
    target: Tests
    primary: Tests  # the part of `target` that says what the target is, and not when or where
    scope: Tests  # modelScopeSelections
    space: Tests  # of the events among which the first is the target or not
    episode: Tests  # startOfEpisodeSelections
    index: Tests  # indexSelections
    birth: Tests  # birthSelections
    end_of_life: Tests  # endOfLifeSelections
    required: Tests  # independentAggregationConstraints
    ignored: Tests  # ignoreEvents
    rejected: Tests  # rejectAsExplanation
    reported: Tests  # alwaysReport
    ending: Ending = field(default_factory=Ending)  # settled once the events are read

    @cached_property
    def grid(self) -> WindowGrid:
        return WindowGrid(self.config)

    @property
    def marks(self) -> dict[str, Tests]:
        """The selections of events whose first time means something for an instance, by the name of their stream."""
        marks = {
            SPACE: self.space,
            EPISODE: self.episode,
            INDEX: self.index,
            BIRTH: self.birth,
            END_OF_LIFE: self.end_of_life,
        }
        return {mark: tests for mark, tests in marks.items() if tests}

    @property
    def least_history(self) -> int:
        """The microseconds of observation that must come before a time at risk: the margin, or minHistory."""
        return max(self.grid.nearest_age(-self.grid.margin), self.grid.ticks(self.config.min_history))

    @property
    def has_stated_end(self) -> bool:
        """Whether a column or a period says when observation ends. If not, the end is inferred from the events."""
        periods = self.config.observation_periods
        is_limited = periods.to is not None if isinstance(periods, Limits) else periods is not None
        return is_limited or self.config.end_of_life_dimension is not None

    @property
    def infers_end(self) -> bool:
        """Whether instances are followed over time, to an end that only their events can show."""
        return self.mode in ("sampled", "followed") and not self.has_stated_end

    def has_windows(self, name: str) -> bool:
        """Whether terms on this object have windows, which takes both an index time and a time of each event."""
        return self.is_timed and self.database.time_of(name) is not None

    @property
    def lengths(self) -> dict[str, float | None]:
        """The config's keys that are lengths of time before an index time, and their values."""
        return {
            "predictOnRelativeTimeWithMarginOf": self.config.margin,
            "relativeIndependentEventsPeriod": self.config.relative_independent_events_period,
            "minHistory": self.config.min_history,
        }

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
        """The streams of all events of these objects. Hidden ones explain nothing, but do show observation."""
        return [name + part for name in objects for part in ("", HIDDEN)]

    def is_hidden_column(self, name: str, dimension: str) -> bool:
        tests = (
            test.selection
            for test in self.ignored + self.rejected
            if (test.ref.object, test.ref.dimension) == (name, dimension)
        )
        return any(selection.is_whole for selection in tests)


def holding_object(database: Database, tests: Tests) -> str:
    """The object whose rows hold all the tested columns."""
    return database.deepest([test.ref for test in tests], tests[0].place.partition("[")[0])


def _primary(config: Config, target: Tests) -> Tests:
    refs = [str(ref) for ref in config.primary_target_selection_attributes]
    for ref in set(refs) - {str(test.ref) for test in target}:
        raise InputError(f'primaryTargetSelectionAttributes: "{ref}" is not among the targetSelections. Name one.')
    return tuple(test for test in target if str(test.ref) in refs)


def study_design(config: Config, database: Database) -> Design:
    """The design of a resolved config, in which each target selection names its states."""
    database = with_target_date(database, config.target_selections)
    target = matchers(database, config.target_selections, "targetSelections")
    name = holding_object(database, target) if target else database.model
    if date := database.target_date:
        name, clock = str(date), database.clock(date)
        target = tuple(replace(t, clock=clock, periods=ALL_TIME) if t.selection.is_whole else t for t in target)
    time = None if database.is_static(name) else database.time_of(name)
    space = config.target_and_surrogate_target_event_space
    has_index = bool(config.index_selections or config.index_time_dimension)
    periods = [test.periods for test in target if test.ref == time and test.periods is not None]
    return Design(
        config=config,
        database=database,
        mode="fixed" if not time else "space" if space else "followed" if has_index else "sampled",
        object=name,
        is_timed=bool(time or has_index),
        period=reduce(intersect, periods, ALL_TIME),
        target=target,
        scope=matchers(database, config.model_scope_selections, "modelScopeSelections"),
        space=matchers(database, space, "targetAndSurrogateTargetEventSpace"),
        episode=matchers(database, config.start_of_episode_selections, "startOfEpisodeSelections"),
        index=matchers(database, config.index_selections, "indexSelections"),
        birth=matchers(database, config.birth_selections, "birthSelections"),
        end_of_life=matchers(database, config.end_of_life_selections, "endOfLifeSelections"),
        required=matchers(database, config.independent_aggregation_constraints, "independentAggregationConstraints"),
        ignored=matchers(database, config.ignore_events, "ignoreEvents"),
        rejected=matchers(database, config.reject_as_explanation, "rejectAsExplanation"),
        reported=matchers(database, [entry.selection for entry in config.always_report], "alwaysReport"),
        primary=_primary(config, target),
    )
