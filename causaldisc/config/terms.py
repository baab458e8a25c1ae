"""Terms: the yes-or-no statements about a row that variables are made of."""

import difflib
import json
import re
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from causaldisc.config.base import Name, Number, Settings, State
from causaldisc.config.selections import Selection
from causaldisc.config.spaces import Kind

Role = Literal["cause", "default", "adjustment", "marker", "sign", "protective", "reported"]
_ONLY_WHERE_SET = ("below", "level", "quantile", "underWay", "selection", "atIndex", "attribute", "linked")
_STRUCTURE = re.compile(r'[",&()\[\]=@\n]')


def _quoted(text: str) -> str:
    """Text as it is, unless it holds a character that an id uses for its own structure."""
    return json.dumps(text, ensure_ascii=False) if _STRUCTURE.search(text) else text


def _check_window(window: tuple[float | None, float] | None) -> None:
    if window and (window[1] > 0 or (window[0] is not None and window[0] > window[1])):
        raise ValueError('needs a "window" that runs from earlier to later and ends by 0, such as [-90, -7]')


class Suspect(Selection):
    """An entry of `alwaysReport`."""

    window: tuple[Number | None, Number] | None = None

    @model_validator(mode="after")
    def _runs_forward(self) -> Self:
        _check_window(self.window)
        return self

    @property
    def selection(self) -> Selection:
        return Selection.model_construct(**{key: getattr(self, key) for key in Selection.model_fields})


class Term(Settings):
    object: Name
    states: dict[str, State] = Field(default_factory=dict)
    aggregation: Kind | Literal["VALUE", "AGE"] = "COUNT"
    dimension: str | None = None
    window: tuple[Number | None, Number] | None = None
    at_least: Number | None = None
    negated: bool = False
    below: Number | None = None
    level: str | dict[str, str] | None = None
    quantile: float | None = Field(default=None, ge=0, le=1)
    under_way: bool = False
    selection: Selection | None = None
    at_index: bool = False
    attribute: Name | None = None
    linked: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        is_state = self.aggregation == "VALUE" and (self.states or self.selection)
        if not is_state and (self.at_least is None) == (self.below is None):
            raise ValueError('needs one of "atLeast" and "below"')
        if not is_state and self.aggregation != "COUNT" and not self.dimension:
            raise ValueError(f'needs "dimension" for {self.aggregation}')
        if self.aggregation == "QUANTILE" and self.quantile is None:
            raise ValueError('needs "quantile"')
        if self.aggregation == "COUNT" and (self.at_least or 0) <= 0:
            raise ValueError('needs "atLeast" above 0 for a COUNT; use "negated" for fewer')
        if self.attribute and self.aggregation != "COUNTDISTINCT":
            raise ValueError('takes "attribute" only for COUNTDISTINCT')
        if self.linked and (self.aggregation != "COUNT" or self.dimension or self.under_way or not self.window):
            raise ValueError('takes "linked" only for a COUNT of events in a "window"')
        _check_window(self.window)
        return self

    @model_serializer(mode="wrap")
    def _brief(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        saved: dict[str, Any] = handler(self)
        return {k: v for k, v in saved.items() if k not in _ONLY_WHERE_SET or not (v is None or v is False)}

    def level_of(self, dimension: str) -> str | None:
        return self.level.get(dimension) if isinstance(self.level, dict) else self.level

    @property
    def subject(self) -> str:
        """What the term is about, whatever its window and threshold."""
        cell = [
            _quoted(name) + (f"@{level}" if (level := self.level_of(name)) else "") + "=" + _quoted(state)
            for name, state in sorted(self.states.items())
        ]
        if self.selection:
            cell = [f"{self.selection.attribute.dimension}={_quoted(self.selection.describe())}"]
        column = f".{_quoted(self.dimension)}" if self.dimension and self.dimension not in self.states else ""
        column += f"@{_quoted(self.attribute)}" if self.attribute else ""
        what = _quoted(self.object) + column + (f"[{','.join(cell)}]" if cell else "")
        if self.aggregation == "VALUE":
            return what
        how: str = "UNDERWAY" if self.under_way else "ATINDEX" if self.at_index else self.aggregation
        how = "LINKED" if self.linked else how
        return f"{how}{'' if self.quantile is None else self.quantile}({what})"

    @property
    def topic(self) -> tuple[str, str]:
        """The states that the term is about, or else its column, whatever it aggregates."""
        return self.object, str(sorted(self.states.items()) or self.dimension)

    @property
    def feature(self) -> str:
        """The number that the term compares with its threshold."""
        if self.window is None or self.under_way:
            return self.subject
        far, near = self.window
        return f"{self.subject}[{'all' if far is None else far},{near}]"

    @property
    def id(self) -> str:
        test = f">={self.at_least}" if self.at_least is not None else "" if self.below is None else f"<{self.below}"
        return ("not " if self.negated else "") + self.feature + test

    def __hash__(self) -> int:
        return hash(self.id)

    def but(self, **changes: Any) -> "Term":
        return self.model_copy(update=changes)


def any_event(term: Term, window: tuple[float | None, float] | None = None) -> Term:
    """At least one event of what a term is about, in a window."""
    about = {key: getattr(term, key) for key in ("object", "states", "level", "selection", "linked")}
    return Term.model_construct(**about, window=window, at_least=1)


def can_be_pooled(terms: Sequence[Term]) -> bool:
    """Whether a variable is any event of one state in a window. As a marker, such a one counts in its group's curve."""
    term = terms[0]
    is_any_event = term.aggregation == "COUNT" and term.at_least == 1 and not (term.dimension or term.negated)
    return len(terms) == 1 and is_any_event and term.window is not None and not (term.under_way or term.at_index)


def variable_id(terms: Sequence[Term]) -> str:
    return " & ".join(sorted(term.id for term in terms)) or "default"


class GivenVariable(Settings):
    """An entry of `finalVariableSet`. The estimates of one pasted from a model are made anew."""

    model_config = ConfigDict(extra="ignore")

    terms: tuple[Term, ...]
    role: Role = "cause"
    group: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _only_markers_are_grouped(self) -> Self:
        if self.group is not None and self.role != "marker":
            raise ValueError('has a "group", which only a marker can have. Remove it, or set "role" to "marker"')
        return self

    @model_validator(mode="before")
    @classmethod
    def _well_spelt(cls, raw: Any) -> Any:
        for key in raw if isinstance(raw, dict) else ():
            if key not in cls.model_fields and (
                near := difflib.get_close_matches(str(key).lower(), cls.model_fields, cutoff=0.8)
            ):
                raise ValueError(f'has the unknown key "{key}". Did you mean "{near[0]}"? Correct it')
        return raw
