"""What all settings share: camelCase keys, no unknown keys, no mutation."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, WithJsonSchema
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

T = TypeVar("T")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=False,
    )


def plain(number: float) -> float:
    """Whole numbers as ints, so that 7.0 and 7 are saved alike."""
    return int(number) if number == int(number) and abs(number) < 2**53 else float(number)


def saved_if_set(default: Any) -> Any:
    """A key that a saved model holds only where it differs from its default, so that other models keep their bytes."""
    return Field(default=default, exclude_if=lambda value: value == default)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _spelt(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else value


def _no_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


class _OrOne:
    """Tells the JSON Schema what `_listed` allows."""

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        listed = handler(core)
        return {"anyOf": [listed, listed["items"]]}


_NUMBER = BeforeValidator(_no_truth), AfterValidator(plain)
# A list, for which one item may stand.
Many = Annotated[tuple[T, ...], BeforeValidator(_listed), _OrOne()]
Number = Annotated[int | float, Field(ge=-1e18, le=1e18), *_NUMBER, WithJsonSchema({"type": "number"})]
Amount = Annotated[int | float, Field(ge=0, le=1e15), *_NUMBER, WithJsonSchema({"type": "number", "minimum": 0})]
State = Annotated[str, BeforeValidator(_spelt), WithJsonSchema({"type": ["string", "integer", "boolean"]})]
Name = Annotated[str, Field(min_length=1)]
