"""Figures as words, with small counts masked."""

import re
from collections.abc import Callable
from typing import Any

from causaldisc.model.masking import is_small
from causaldisc.model.saved import Interval

HIDDEN = "hidden"
HIDDEN_FIT = "minCellCount hides how well the model fits: with so few rows, that would give a small count away."
_NEARLY_ALL = 0.999


def count(value: float | None, least: int) -> str:
    """A saved count is None where the build masked it."""
    return f"fewer than {least:,}" if value is None or is_small(least, value) else f"{value:,.0f}"


def total(value: int | None) -> str:
    """A total may be hidden though it is large, where a small count is its remainder."""
    return "a hidden number of" if value is None else f"{value:,}"


def masked_text(text: str, least: int) -> str:
    """A warning without its small counts."""
    pattern = r"(?<![\w.,])\d[\d,]*(?= (?:value|row|instance|target|event)s?\b)"
    return re.sub(pattern, lambda match: count(int(match[0].replace(",", "")), least), text)


def percent(share: float) -> str:
    """To two digits, or more where that would claim certainty."""
    if _NEARLY_ALL < share < 1:
        return f"over {_NEARLY_ALL:.1%}"
    if 0.995 <= share < 1:
        return f"{share:.1%}"
    return f"{float(f'{100 * share:.2g}'):.10f}".rstrip("0").rstrip(".") + "%"


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def span(interval: Interval | None, style: Callable[[float], str]) -> str:
    """An interval in words. None is given where its ends read alike, as those of a fit at its boundary do."""
    if not interval:
        return ""
    low, high = map(style, interval)
    return "" if low == high else f"{low} to {high}"
