"""Figures as words, with small counts masked."""

import re
from typing import Any

from causaldisc.model.masking import is_small
from causaldisc.model.saved import Interval

HIDDEN = "hidden"


def count(value: float | None, least: int) -> str:
    """A saved count is None where the build masked it."""
    return f"fewer than {least:,}" if value is None or is_small(least, value) else f"{value:,.0f}"


def masked_text(text: str, least: int) -> str:
    """A warning without its small counts."""
    pattern = r"(?<![\w.,])\d[\d,]*(?= (?:value|row|instance|target|event)s?\b)"
    return re.sub(pattern, lambda match: count(int(match[0].replace(",", "")), least), text)


def percent(share: float) -> str:
    """To two digits, or more where that would claim certainty."""
    if 0.995 <= share < 1:
        return f"{min(share, 0.999):.1%}"
    return f"{float(f'{100 * share:.2g}'):.10f}".rstrip("0").rstrip(".") + "%"


def number(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)


def span(interval: Interval | None, as_percent: bool) -> str:
    return " to ".join(map(percent if as_percent else number, interval or ()))
