"""Search spaces and windows, as a config writes them."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from causaldisc.config import spellings
from causaldisc.config.base import Many, Name, Number, Settings, State, saved_if_set
from causaldisc.config.selections import Reference
from causaldisc.config.units import Unit

RELATIVE_TIME: Final = "Time to target of model"
COUNT_THRESHOLDS = (1, 2, 3, 5, 10)
Kind = Literal[
    "COUNT", "COUNTDISTINCT", "SUM", "AVG", "MIN", "MAX", "VAR", "STDEV", "QUANTILE", "LAST", "SLOPE", "CHANGE"
]
TRENDS = ("SLOPE", "CHANGE")
Thresholds = Annotated[Many[Number], Field(max_length=1000)]


class Aggregation(Settings):
    type: Kind = "COUNT"
    object: str | None = None
    dimension: str | None = None
    attribute: Name | None = saved_if_set(None)
    quantile: float | None = Field(default=None, ge=0, le=1)

    _other_spellings = model_validator(mode="before")(spellings.aggregation)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type != "COUNT" and not self.dimension:
            raise ValueError(f'needs "dimension", the column that {self.type} aggregates')
        if (self.type == "QUANTILE") != (self.quantile is not None):
            raise ValueError('needs "quantile" with the type QUANTILE, and only with it')
        return self


class GroupBy(Settings):
    attribute: Reference | Name
    group_by_level: int | str | None = None
    include_upper_levels: bool = False
    group_by_states: Many[State] = ()

    _other_spellings = model_validator(mode="before")(spellings.group_by)


Crossed = Annotated[Many[GroupBy], BeforeValidator(spellings.crossed)]


class SpaceOptions(Settings):
    thresholds: Thresholds = ()
    combinations: Many[Crossed] = ()
    allow_negations: bool = False
    allowed_to_prune: bool = True


class AutoSpace(SpaceOptions):
    object: Name
    inclusion_pattern: Many[str] | None = None
    exclusion_pattern: Many[str] = ()
    aggregations: Annotated[Many[Aggregation], BeforeValidator(spellings.aggregations)] = ()
    max_number_variables_per_attribute: int | None = Field(default=None, ge=1)


class VariableSpace(SpaceOptions):
    group_by: Crossed = ()
    aggregation: Aggregation = Field(default_factory=Aggregation)


class VariableSet(Settings):
    predictive_model_object: Name | None = saved_if_set(None)
    default_thresholds: Thresholds = ()
    auto_space_definitions: Many[AutoSpace] = ()
    variable_space_definitions: Annotated[Many[VariableSpace], BeforeValidator(spellings.variable_spaces)] = ()


class RelativeTime(Settings):
    attribute: str = RELATIVE_TIME
    creation_mode: Literal["IRREGULAR", "EQUIDISTANT", "EXPONENTIAL"] = "EXPONENTIAL"
    bin_boundaries_in_base_units: Many[Many[Number]] = ()
    base_unit: Unit | None = None
    upper_bin_boundary_included: bool = False
    dimension_time_unit: Unit | None = None

    @model_validator(mode="before")
    @classmethod
    def _implied_mode(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and raw.get("binBoundariesInBaseUnits"):
            return {"creationMode": "IRREGULAR", **raw}
        return raw

    @model_validator(mode="after")
    def _complete(self) -> Self:
        edges = [edge for level in self.bin_boundaries_in_base_units for edge in level]
        if (edges or self.creation_mode == "IRREGULAR") and min(edges, default=0) >= 0:
            raise ValueError('needs negative "binBoundariesInBaseUnits", such as [[-90, -30, 0]]')
        return self
