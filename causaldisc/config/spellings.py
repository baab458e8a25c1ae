"""Other ways to write a search space, as Xplain Data's configs do, turned into the settings' own before validation."""

from typing import Any

EXPONENTIAL_RANGES = "Exponential Ranges"  # that product's name for the default windows


def _is_dict(raw: Any, *keys: str) -> bool:
    return isinstance(raw, dict) and all(key in raw for key in keys)


def _without(raw: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if key not in keys}


def reference(raw: Any) -> Any:
    """`name` is another word for `attribute`."""
    return {"attribute": raw["name"]} | _without(raw, "name") if _is_dict(raw, "name") else raw


def aggregation(raw: Any) -> Any:
    """`aggregationType` is `type`, and `aggregationName` only a caption."""
    if not isinstance(raw, dict):
        return raw
    if "aggregationType" in raw:
        if raw.get("type", raw["aggregationType"]) != raw["aggregationType"]:
            raise ValueError('has a "type" and an "aggregationType" that differ; keep one')
        raw = _without(raw, "aggregationType") | {"type": raw["aggregationType"]}
    # Only a count of different states depends on the level, and the column's own name stands for its codes.
    if raw.get("type") != "COUNTDISTINCT" or str(raw.get("attribute")).lower() == str(raw.get("dimension")).lower():
        raw = _without(raw, "attribute")
    return _without(raw, "aggregationName")


def _each_quantile(raw: Any) -> list[Any]:
    """An aggregation for each of `quantiles`. What is no such list is left for validation to refuse."""
    if not _is_dict(raw, "quantiles") or "quantile" in raw or raw["quantiles"] == []:
        return [raw]
    quantiles = raw["quantiles"] if isinstance(raw["quantiles"], list | tuple) else [raw["quantiles"]]
    return [_without(raw, "quantiles") | {"quantile": quantile} for quantile in quantiles]


def _firsts_first(lists: list[list[Any]]) -> list[Any]:
    """Added items go last, so that a message's position in a list is still the config's."""
    return [items[0] for items in lists] + [item for items in lists for item in items[1:]]


def aggregations(raw: Any) -> Any:
    return _firsts_first([_each_quantile(item) for item in (raw if isinstance(raw, list | tuple) else [raw])])


def variable_spaces(raw: Any) -> Any:
    """A space for each of an aggregation's `quantiles`."""

    def each(space: Any) -> list[Any]:
        if not _is_dict(space, "aggregation"):
            return [space]
        return [space | {"aggregation": how} for how in _each_quantile(space["aggregation"])]

    return _firsts_first([each(space) for space in (raw if isinstance(raw, list | tuple) else [raw])])


def group_by(raw: Any) -> Any:
    """A bare reference is a group-by. Of a level's name and its number, the name counts."""
    if isinstance(raw, str) or _is_dict(raw, "dimension"):
        return {"attribute": raw}
    if _is_dict(raw, "groupByLevelNumber"):
        level = raw["groupByLevelNumber"] if raw.get("groupByLevel") is None else raw["groupByLevel"]
        raw = _without(raw, "groupByLevelNumber") | {"groupByLevel": level}
    if _is_dict(raw, "groupByLevel") and raw["groupByLevel"] == EXPONENTIAL_RANGES:
        return _without(raw, "groupByLevel")
    return raw


def crossed(raw: Any) -> Any:
    """The group-bys that are crossed, out of any `{"subGroupings": […]}` around them."""
    if isinstance(raw, list | tuple):
        return [item for part in raw for item in crossed(part)]
    return crossed(raw["subGroupings"]) if isinstance(raw, dict) and list(raw) == ["subGroupings"] else [raw]
