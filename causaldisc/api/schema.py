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
    how = parts["Aggregation"]["properties"]
    quantiles = {"type": "array", "items": how["quantile"]}
    how |= {"aggregationType": how["type"], "aggregationName": {"type": "string"}, "quantiles": quantiles}
    parts["Reference"]["properties"]["name"] = {"type": "string"}
    parts["GroupBy"]["properties"]["groupByLevelNumber"] = {"type": "integer"}
    crossed = {"subGroupings": {"type": "array", "items": {"$ref": "#/$defs/GroupBy"}}}
    wrapped = {"type": "object", "properties": crossed, "required": list(crossed), "additionalProperties": False}
    parts["GroupBy"] = {"anyOf": [parts["GroupBy"], {"$ref": "#/$defs/Reference"}, {"type": "string"}, wrapped]}
    found["properties"]["primaryTargetSelectionAttributes"]["anyOf"].append({"type": "null"})
    found["properties"]["$schema"] = {"type": "string"}
    found["properties"] |= {
        key: {"deprecated": True, "description": f"Use {use}."} for key, use in FOREIGN_KEYS.items()
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}
