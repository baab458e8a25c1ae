"""The warnings of many targets' models, as one list."""

from collections.abc import Mapping, Sequence

from causaldisc.model.findings import MOST_NAMED


def _some_of(states: Sequence[str]) -> str:
    """The first few by name, and the number of the rest."""
    n_more = len(states) - MOST_NAMED
    return ", ".join(states[:MOST_NAMED]) + (f" and {n_more:,} more" if n_more > 0 else "")


def merged_warnings(by_state: Mapping[str, Sequence[str]]) -> list[str]:
    """Each warning once. One that does not concern every target names those that it does."""
    states: dict[str, list[str]] = {}
    for state, warnings in by_state.items():
        for warning in dict.fromkeys(warnings):
            states.setdefault(warning, []).append(state)
    return [text if len(own) == len(by_state) else f"{_some_of(own)}: {text}" for text, own in states.items()]
