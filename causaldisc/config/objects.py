"""The tree of tables."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from causaldisc.config.base import Many, Name, Settings, State, saved_if_set
from causaldisc.config.units import Unit


def _source(value: Any) -> Any:
    def is_one(item: Any) -> bool:
        return isinstance(item, str | os.PathLike) or type(item).__name__ in ("DataFrame", "LazyFrame")

    if value is None or is_one(value) or (isinstance(value, list | tuple) and value and all(map(is_one, value))):
        return value
    raise ValueError("should be a file, folder or glob, or a list of them")


_PATHS = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
# Never saved: a path may hold credentials, and differs from machine to machine.
Source = Annotated[Any, AfterValidator(_source), WithJsonSchema(_PATHS), Field(exclude=True, repr=False)]


class Sourced(Settings):
    source: Source = None
    optional_columns: Many[Name] = Field(default=(), exclude=True)
    added_columns: dict[Name, Name] = Field(default_factory=dict, exclude=True)
    encoding: str = Field(default="utf-8", exclude=True)
    skip_rows: int = Field(default=0, ge=0, le=10_000, exclude=True)
    quoting: bool = Field(default=True, exclude=True)
    table: Name | None = Field(default=None, exclude=True)  # of a database, or a workbook's sheet
    query: str | None = Field(default=None, min_length=1, exclude=True, repr=False)

    @property
    def is_utf8(self) -> bool:
        return self.encoding.lower().replace("-", "") == "utf8"

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        if self.table and self.query:
            raise ValueError('takes "table" or "query", not both')
        return self


class Ancestors(Sourced):
    ancestor: Name
    descendant: Name
    parents_only: bool = saved_if_set(False)


class HeldOut(Sourced):
    """A table of the instances that are kept for validation: all that it lists, or those in some states of a column."""

    key: Annotated[Many[Name], Field(min_length=1)]
    dimension: Name | None = None
    selected_states: Many[State] = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.dimension is None) != (not self.selected_states):
            raise ValueError('needs both "dimension" and "selectedStates", or neither')
        return self


class Catalogue(Sourced):
    dimension: Name
    key: str | None = None
    label: str | None = None
    levels: Many[Name] = ()
    prefix_lengths: Many[Annotated[int, Field(ge=1, le=1000)]] = ()
    separator: Name | None = None
    groups: dict[str, Many[State]] = Field(default_factory=dict)
    ancestors: Ancestors | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.source is not None or self.label or self.levels) and not self.key:
            raise ValueError('needs "key", the column of its source that holds the codes')
        return self


class Measurements(Settings):
    """The columns of a long table, in which a row is one reading of a test or signal."""

    name: Name
    value: Annotated[Many[Name], Field(min_length=1)]


class Facts(Settings):
    """The columns of a long table, in which a row is one fact about an instance, such as `SEX//female`."""

    name: Name
    columns: Annotated[Many[Name], Field(min_length=1, max_length=1000)]
    separator: Name | None = None
    value: Name | None = None
    time: Name | None = None


class LastValues(Settings):
    """The columns of a log that make one row for each id, and the time by which their last values are picked."""

    by: Name
    columns: Annotated[Many[Name], Field(min_length=1)]


class Object(Sourced):
    name: Name
    key: Many[Name] = ()
    parent: str | None = None
    foreign_key: Many[Name] = ()
    time_dimension: str | None = None
    end_dimension: str | None = None
    time_unit: Unit | None = None
    time_format: str | None = None
    dimension_types: dict[str, Literal["category", "number", "ignore"]] = Field(default_factory=dict)
    catalogues: Many[Catalogue] = ()
    measurements: Measurements | Literal[False] | None = saved_if_set(None)
    facts: Facts | None = saved_if_set(None)
    last_values: LastValues | None = saved_if_set(None)
    signals: Many[Name] | None = saved_if_set(None)
    missing_values: Many[str] = Field(default=("NA", "NULL", "\\N"), exclude=True)  # as R and databases export them

    @model_validator(mode="after")
    def _linked(self) -> Self:
        if (self.parent is None) != (not self.foreign_key):
            raise ValueError('needs both "parent" and "foreignKey", or neither')
        if self.facts and (self.parent or not self.key or set(self.key) & set(self.facts.columns)):
            raise ValueError('takes "facts" only as the root, and with a "key" that is none of their columns')
        if self.last_values and (self.facts or not (self.key or self.foreign_key)):
            raise ValueError('takes "lastValues" only with a "key" or "foreignKey", and without "facts"')
        return self
