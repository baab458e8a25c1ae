"""The two ways in which a command fails, and help with wording them."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The command line, config or data is wrong. The message names the place, the value and the fix."""


class RunError(RuntimeError):
    """The input is fine but the run failed: disk, memory, a worker, stale data or a held folder."""


def suggest(value: str, options: Iterable[str]) -> str:
    """A sentence to append to an error: the options nearest to `value`, or else the first few."""
    known = sorted(options)
    folded = {option.casefold(): option for option in known}
    if near := difflib.get_close_matches(value.casefold(), folded, n=3):
        return " Did you mean " + " or ".join(f'"{folded[option]}"' for option in near) + "?"
    if not known:
        return ""
    return " Choose from " + ", ".join(f'"{option}"' for option in known[:12]) + (", …" if len(known) > 12 else ".")
