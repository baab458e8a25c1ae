"""`causaldisc.schema`."""

from typing import Any

from causaldisc.config.settings import FOREIGN_KEYS, Config


def schema() -> dict[str, Any]:
    """The config's JSON Schema."""
    found = Config.model_json_schema()
    found["properties"]["$schema"] = {"type": "string"}
    found["properties"] |= {
        key: {"deprecated": True, "description": f"Use {use}."} for key, use in FOREIGN_KEYS.items()
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **found}
