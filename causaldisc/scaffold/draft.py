"""A config in the making: its values, with comments and with suggestions that are switched off."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Noted:
    """A value of a dict or list, and the comment above it. One that is not active is itself commented out."""

    value: Any
    note: str = ""
    is_active: bool = True


def suggested(value: Any, note: str = "") -> Noted:
    return Noted(value, note, is_active=False)


def noted(value: Any) -> Noted:
    return value if isinstance(value, Noted) else Noted(value)


def active(value: Any) -> Any:
    """The plain config that a draft stands for."""
    value = noted(value).value
    if isinstance(value, dict):
        return {key: active(item) for key, item in value.items() if noted(item).is_active}
    return [active(item) for item in value if noted(item).is_active] if isinstance(value, list) else value


def reference(name: str, column: str) -> dict[str, str]:
    return {"object": name, "dimension": column}


def space(name: str, columns: list[str]) -> dict[str, Any]:
    return {"object": name, "inclusionPattern": columns}


@dataclass(frozen=True)
class Draft:
    layout: str  # what the folder was taken for
    objects: list[Any]
    target: tuple[str, str]  # an object and a column that could hold one
    settings: dict[str, Any]
    spaces: list[Any]
    used: set[str]  # the names of the tables that it reads
    warnings: list[str] = field(default_factory=list)

    def config(self, name: str) -> dict[str, Any]:
        selection = {"attribute": reference(*self.target), "selectedStates": ["STATE"]}
        keys = {
            "name": name,
            "objects": self.objects,
            "targetSelections": suggested([selection], "Name the target here, or with --target."),
            **self.settings,
        }
        if self.spaces:
            keys["independentVariableSets"] = Noted([{"autoSpaceDefinitions": self.spaces}], "The columns to search.")
        return keys | {"generateInteractions": suggested(True, "Also search for causes that need two things at once.")}


TIMED_OPTIONS = {
    "targetOccurrences": suggested("every", "For a target that recurs, such as a machine's failures."),
    "predictOnRelativeTimeWithMarginOf": suggested(7, "Leave out the last days, which hold the target's early signs."),
}
