"""The config: every key and its default."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from causaldisc.config.base import Amount, Many, Name, Settings, plain, saved_if_set
from causaldisc.config.derived import EndOfObservation
from causaldisc.config.graph import GraphSettings, LinkSettings
from causaldisc.config.objects import HeldOut, Object
from causaldisc.config.selections import Limits, Moment, Reference, Selection
from causaldisc.config.spaces import RelativeTime, VariableSet
from causaldisc.config.terms import GivenVariable, Suspect
from causaldisc.config.units import DAY, DURATION, MICROSECONDS, Unit

Strategy = Literal[
    "at_risk",
    "self_controlled",
    "equal_lifetime_event",
    "equal_lifetime_distribution",
    "equal_distribution",
    "equal_distribution_event",
    "random_event",
    "first_event",
    "last_event",
]
Nuisance = Literal["activity", "lifetime", "calendar", "season"]
Span = Amount | Annotated[str, Field(pattern=DURATION)]

# Keys of another product's user interface, and the key that does their job here.
FOREIGN_KEYS = {
    "modelScopeAttributes": "modelScopeSelections",
    "modelScopeDimension": "modelScopeSelections",
    "startOfEpisodeAttributes": "startOfEpisodeSelections",
    "targetDimension": "targetSelections",
}


class PeriodTable(Settings):
    object: Name
    start: Name
    end: Name


def _period_kind(raw: Any) -> str:
    """Picks the branch first, so that an error speaks of the one that was meant."""
    is_table = isinstance(raw, PeriodTable) or (isinstance(raw, dict) and bool({"object", "start", "end"} & set(raw)))
    return "a table" if is_table else "limits"


Observation = Annotated[
    Annotated[PeriodTable, Tag("a table")] | Annotated[Limits, Tag("limits")], Discriminator(_period_kind)
]


def _none_as_empty(raw: Any) -> Any:
    return () if raw is None else raw


class Config(Settings):
    name: str = Field(default="model", min_length=1, max_length=200)
    description: str = ""
    objects: Many[Object] = Field(min_length=1, max_length=200)

    predictive_model_object: str | None = None
    predictive_model_type: Literal["NOR"] = "NOR"
    target_selections: Many[Selection] = ()
    each_target: Selection | None = None
    target_occurrences: Literal["first", "every"] = "first"
    model_scope_selections: Many[Selection] = ()
    held_out: HeldOut | None = saved_if_set(None)
    constrain_model_scope_prior_to_target: bool = True
    primary_target_selection_attributes: Annotated[Many[Reference], BeforeValidator(_none_as_empty)] = ()
    target_and_surrogate_target_event_space: Many[Selection] = ()
    start_of_life_dimension: Reference | None = None
    start_of_episode_selections: Many[Selection] = ()
    end_of_life_dimension: Reference | None = None
    end_of_life_selections: Many[Selection] = saved_if_set(())
    end_of_life_grace: Span = saved_if_set(0)
    end_of_observation: EndOfObservation | None = None
    observation_periods: Observation | None = None
    birth_dimension: Reference | None = None
    birth_selections: Many[Selection] = saved_if_set(())
    min_history: Amount = 0
    non_target_relative_time_reference_type: Strategy = "at_risk"
    non_target_reference_event_time_dimensions: Many[Reference] = ()
    time_dimensions: Many[Reference] = ()
    constrain_surrogate_targets_to_target_time_frame: bool = True
    sub_sample_peer_group: float = Field(default=1.0, ge=1e-6, le=1)
    seed: int = Field(default=0, ge=0, lt=2**63)

    process_time_scale: Unit | None = None
    predict_on_relative_time_with_margin_of: Amount = 0
    predict_on_relative_time_with_margin_of_days: Amount | None = None
    margin_included: bool = False
    relative_independent_events_period: Amount | None = None
    relative_time_attribute_configuration: RelativeTime = Field(default_factory=RelativeTime)
    independent_event_from_date: Moment | None = None
    independent_event_to_date: Moment | None = None
    independent_event_constraints: dict[str, Limits] = Field(default_factory=dict)
    index_time_dimension: Reference | None = None

    independent_variable_sets: Many[VariableSet] = ()
    independent_aggregation_constraints: Many[Selection] = ()
    ignore_events: Many[Selection] = ()
    reject_as_explanation: Many[Selection] = ()
    links: LinkSettings | None = None

    significance: float = Field(default=0.9, gt=0, lt=1)
    multiple_testing: Literal["familywise", "none"] = "familywise"
    adjust_for: Many[Nuisance | Reference] = ("activity", "lifetime", "calendar", "season")
    exhaustive_one_attributes: Many[Reference] = ()
    variable_selection_iterations: int | None = Field(default=None, ge=1, le=100)
    inject_variables_stepwise: bool = True
    pairwise_scoring_by_false_negative_predictions: bool = True
    variable_set_split_limit: int = Field(default=200, ge=2, le=2000)
    min_beta: float = Field(default=0.0, ge=0, le=1)
    min_impact: Amount = 0
    min_support: Amount = 0
    max_independent_variables: int | None = Field(default=None, ge=0)
    generate_interactions: bool = False
    max_degree_interactions: int = Field(default=2, ge=1, le=10)
    leave_one_out_search: bool = True
    compute_related_factors: bool | Annotated[int, Field(ge=0, le=1000)] = True
    compute_all_alternatives: bool = False
    estimate_risk: bool = True
    stability_resamples: int = Field(default=0, ge=0, le=1000)
    final_variable_set: Annotated[tuple[GivenVariable, ...], Field(max_length=2000)] | None = None
    save_results_to_csv: bool = Field(default=True, alias="saveResultsToCSV")

    index_selections: Many[Selection] = ()
    index_offset: Amount = 0
    time_at_risk: tuple[Amount, Amount | None] | None = None
    find_protective: bool = False
    always_report: Many[Suspect] = Field(default=(), max_length=2000)
    cluster_dimension: Reference | None = None

    as_of: Moment | None = None
    data_lag: Span = 0
    max_data_age: Span | None = None
    min_cell_count: int = Field(default=0, ge=0)

    graph: GraphSettings = Field(default_factory=lambda: GraphSettings.model_validate({}))

    @property
    def unit(self) -> Unit:
        return self.process_time_scale or ("CYCLE" if "CYCLE" in self._stated_units.values() else "DAY")

    @property
    def _stated_units(self) -> dict[str, Unit]:
        """By key, each unit of time that the config names or implies."""
        windows = self.relative_time_attribute_configuration
        units: dict[str, Unit | None] = {
            "processTimeScale": self.process_time_scale,
            **{f"objects[{k}].timeUnit": item.time_unit for k, item in enumerate(self.objects)},
            "baseUnit": windows.base_unit,
            "dimensionTimeUnit": windows.dimension_time_unit,
            "predictOnRelativeTimeWithMarginOfDays": "DAY"
            if self.predict_on_relative_time_with_margin_of_days
            else None,
            "birthDimension": "YEAR" if self.birth_dimension else None,
            "birthSelections": "YEAR" if self.birth_selections else None,
            "endOfLifeGrace": "DAY" if isinstance(self.end_of_life_grace, str) else None,
            "dataLag": "DAY" if isinstance(self.data_lag, str) else None,
            "maxDataAge": "DAY" if isinstance(self.max_data_age, str) else None,
        }
        return {key: unit for key, unit in units.items() if unit}

    @property
    def stated_model_object(self) -> str | None:
        """The config's predictiveModelObject, or else that of its sets of variables."""
        of_sets = (item.predictive_model_object for item in self.independent_variable_sets)
        return next(filter(None, (self.predictive_model_object, *of_sets)), None)

    @property
    def margin(self) -> float:
        days = self.predict_on_relative_time_with_margin_of_days
        if days is None:
            return self.predict_on_relative_time_with_margin_of
        return plain(days * DAY / MICROSECONDS[self.unit])

    @property
    def degree(self) -> int:
        return self.max_degree_interactions if self.generate_interactions else 1

    @property
    def is_self_controlled(self) -> bool:
        return self.non_target_relative_time_reference_type == "self_controlled"

    @property
    def samples_all_time(self) -> bool:
        """Whether control times are spread over the observed time, and not one surrogate drawn for each instance."""
        return self.non_target_relative_time_reference_type in ("at_risk", "self_controlled")

    def but(self, **changes: Any) -> "Config":
        return self.model_copy(update=changes)

    def with_each(self, selection: Selection) -> "Config":
        """With this selection of eachTarget's column as the target, which those of other columns narrow."""
        others = (other for other in self.target_selections if str(other.attribute) != str(selection.attribute))
        return self.but(target_selections=(selection, *others))

    def for_state(self, state: str) -> "Config":
        """The config of one target of eachTarget. That key then names just this state, and so marks its model."""
        assert self.each_target
        selection = Selection(attribute=self.each_target.attribute, selected_states=(state,))
        return self.with_each(selection).but(each_target=selection)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        period = self.relative_independent_events_period
        at_risk = self.time_at_risk
        has_index = bool(self.index_selections or self.index_time_dimension)
        space = self.target_and_surrogate_target_event_space
        strategy = self.non_target_relative_time_reference_type
        timings = {*self.time_dimensions, *self.non_target_reference_event_time_dimensions}
        starts = (self.start_of_life_dimension, self.start_of_episode_selections)
        clashes = {
            f"relativeIndependentEventsPeriod: {period} leaves no time before the margin of {self.margin}; raise it": (
                period is not None and period < self.margin + (not self.margin_included) * 1e-9
            ),
            "predictOnRelativeTimeWithMarginOfDays: the margin is given twice; keep one key": (
                self.predict_on_relative_time_with_margin_of_days is not None
                and self.predict_on_relative_time_with_margin_of not in (0, self.margin)
            ),
            f"timeAtRisk: {list(at_risk or ())} ends before it starts; write [from, to]": (
                at_risk and at_risk[1] is not None and at_risk[1] < at_risk[0]
            ),
            "timeAtRisk and indexOffset need an index time; set indexSelections or indexTimeDimension": (
                (at_risk or self.index_offset) and not has_index
            ),
            "indexSelections, indexTimeDimension and targetAndSurrogateTargetEventSpace each set the index time; "
            "keep one": sum(map(bool, (self.index_selections, self.index_time_dimension, space))) > 1,
            f'nonTargetRelativeTimeReferenceType: "{strategy}" has no use where the config sets the index time; '
            "remove it": strategy != "at_risk" and (has_index or (space and strategy != "first_event")),
            'targetOccurrences: "every" sets targets against all time at risk, so it takes no other index time and '
            "no surrogates by nonTargetRelativeTimeReferenceType; remove one": (
                self.target_occurrences == "every" and (has_index or space or not self.samples_all_time)
            ),
            "timeDimensions and nonTargetReferenceEventTimeDimensions give one object two times; keep one": (
                len({ref.object for ref in timings}) < len({str(ref) for ref in timings})
            ),
            "startOfLifeDimension and startOfEpisodeSelections both set the start; keep one": all(starts),
            "birthDimension and birthSelections both give the birth; keep one": (
                self.birth_dimension and self.birth_selections
            ),
            "endOfLifeGrace needs the events that end a life; set endOfLifeSelections": (
                self.end_of_life_grace and not self.end_of_life_selections
            ),
            "observationPeriods stands in place of startOfLifeDimension and endOfLifeDimension; keep one way": (
                self.observation_periods and (self.start_of_life_dimension or self.end_of_life_dimension)
            ),
        }
        in_cycles = [key for key, unit in self._stated_units.items() if unit == "CYCLE"]
        if in_cycles and (others := [key for key in self._stated_units if key not in in_cycles]):
            raise ValueError(
                f"{others[0]}: is in clock time, but {in_cycles[0]} counts cycles, which have no length; "
                "give it in cycles, or remove it"
            )
        for k, item in enumerate(self.independent_variable_sets):
            if item.predictive_model_object not in (None, self.stated_model_object):
                raise ValueError(
                    f'independentVariableSets[{k}].predictiveModelObject: "{item.predictive_model_object}" is not the '
                    f'model\'s "{self.stated_model_object}". A model has one kind of instance, so remove it'
                )
        for message, clash in clashes.items():
            if clash:
                raise ValueError(message)
        return self
