"""A draft config as JSON with comments."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

from causaldisc.scaffold.draft import Noted, active, noted

_WIDTH = 116


def _has_notes(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(item, Noted) or _has_notes(item) for item in items)


def _comment(text: str, indent: str = "") -> list[str]:
    """Wrapping also turns any line break in a column's name into a space."""
    lines = textwrap.wrap(" ".join(text.split()), _WIDTH - len(indent), break_long_words=False, break_on_hyphens=False)
    return [f"{indent}// {line}" for line in lines]


def _lines(value: Any, head: str, tail: str, indent: str) -> Iterator[str]:
    # Escapes keep the file readable under any locale that it is redirected in.
    line = f"{indent}{head}{json.dumps(active(value))}{tail}"
    if not isinstance(value, dict | list) or (len(line) <= _WIDTH and not _has_notes(value)):
        yield line
        return
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    heads = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [""] * len(value)
    items = [noted(item) for item in (value.values() if isinstance(value, dict) else value)]
    inner = indent + "  "
    yield f"{indent}{head}{opening}"
    for k, (item_head, item) in enumerate(zip(heads, items, strict=True)):
        yield from _comment(item.note, inner)
        # A comma before a line that is commented out lets that line be switched on as it is.
        for text in _lines(item.value, item_head, "," if k + 1 < len(items) else "", inner):
            yield text if item.is_active else f"{inner}// {text.removeprefix(inner)}"
    yield f"{indent}{closing}{tail}"


def starter_text(config: dict[str, Any], notes: list[str]) -> str:
    opening, *rest = _lines(config, "", "", "")
    return "\n".join([opening, *(line for note in notes for line in _comment(note, "  ")), *rest]) + "\n"
