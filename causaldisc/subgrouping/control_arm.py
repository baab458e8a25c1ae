"""Which of two arms is the control, where their labels make it plain."""

import re

_CONTROL_WORDS = {"control", "ctrl", "placebo", "sham", "standard", "usual", "untreated", "unexposed", "none"}
_TREATED_LABELS = {"treated", "treatment", "exposed", "active", "intervention", "experimental"}
_NEGATIONS = ("un", "non", "no", "not", "never", "without")


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W_]+", label.casefold())


def _is_control(label: str, other: str) -> bool:
    """Whether `label` reads as the absence of `other`, or either is named for its role."""
    words, others = _words(label), _words(other)
    return (
        label.casefold() in ("0", "no")
        or bool(_CONTROL_WORDS & (set(words) - set(others)))
        or any("".join(words) == negation + "".join(others) for negation in _NEGATIONS)
        or other.casefold() in _TREATED_LABELS
    )


def control_and_treated(first: str, second: str, yes: str | None) -> tuple[str, str] | None:
    """The two labels with the control first, or None if that would be a guess. `yes` is the one that means yes."""
    orders = [(first, second), (second, first)]
    plain = [(control, treated) for control, treated in orders if treated == yes or _is_control(control, treated)]
    return plain[0] if len(plain) == 1 else None
