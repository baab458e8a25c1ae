"""Which states mean yes, and which mean no."""

from collections.abc import Sequence

import polars as pl

from causaldisc.data.values import as_text, nameless
from causaldisc.runtime.errors import InputError, suggest

_PLAIN = {"1": True, "true": True, "yes": True, "y": True, "0": False, "false": False, "no": False, "n": False}
# These count only in a column that the user named as the response. Elsewhere T may be thymine, and F female.
_IN_RESPONSE = _PLAIN | {"t": True, "f": False}


def _meaning(state: str, is_response: bool) -> bool | None:
    word = state.casefold()
    return _IN_RESPONSE.get(word.removesuffix(".0")) if is_response else _PLAIN.get(word)


def yes_among(states: Sequence[str], *, is_response: bool = False) -> str | None:
    """Of a column's distinct states, the one that means yes, if there is at most one other and it means no."""
    meanings = [_meaning(state, is_response) for state in states]
    return states[meanings.index(True)] if meanings in ([True], [True, False], [False, True]) else None


def as_spelt(state: str, known: pl.Series) -> str:
    """True or false as these states spell it, if they lack the given spelling. Any other state stays as it is."""
    if state.lower() not in ("true", "false"):
        return state
    return next((each for each in (state, state.title(), state.lower(), state.upper()) if each in known), state)


def positive_state(values: pl.Series, place: str) -> str:
    """The state that means yes in a target column of at most two. The other may be any state that does not."""
    states: list[str] = as_text(nameless(values).unique()).drop_nulls().unique().sort().to_list()
    positive = [state for state in states if _meaning(state, is_response=True)]
    if len(states) > 2 or len(positive) != 1:
        raise InputError(f'{place}: say which state of "{values.name}" is the target.' + suggest("", states[:1000]))
    return positive[0]
