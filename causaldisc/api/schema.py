"""`causaldisc.schema`."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from causaldisc.config.settings import FOREIGN_KEYS, Config


class _Untitled(GenerateJsonSchema):
    """A title made from a key, such as "Minhistory", says nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema() -> dict[str, Any]:
    """The config's JSON Schema."""
    found = Config.model_json_schema(schema_generator=_Untitled)
    # The other spellings that the settings take.
    parts = found["$defs"]
    parts["Aggregation"]["properties"]["aggregationType"] = parts["Aggregation"]["properties"]["type"]
    parts["GroupBy"] = {"anyOf": [parts["GroupBy"], {"$ref": "#/$defs/Reference"}, {"type": "string"}]}
    found["properties"]["$schema"] = {"type": "string"}
    found["properties"] |= {
        key: {"deprecated": True, "description": f"Use {use}."} for key, use in FOREIGN_KEYS.items()
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}
