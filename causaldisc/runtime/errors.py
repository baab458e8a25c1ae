"""The two ways in which a command fails, and help with wording them."""

import difflib
import re
from collections.abc import Iterable

# A thread that cannot start has found no room for its stack.
_NO_MEMORY = (
    r"cannot allocate memory|out of memory|not enough memory|allocation (error|failed)|failed to map segment"
    r"|(can't|could not|failed to) (start|spawn) (\w+ )?thread|ThreadPoolBuildError"
)


def redacted(text: str) -> str:
    """Text without the user, password and query of any URL in it, and without all of a PostgreSQL URL."""
    text = re.sub(r'(?i)\b(postgres(?:ql)?)(?:\+\w+)?:[/\\]+(?:[^\n]*@)?[^\s"]*', r"\1://…", text)
    text = re.sub(r"""(?i)\b(password\s*=\s*)('[^']*'|[^\s"]+)""", r"\1…", text)
    return re.sub(r'(://[^\s"?]*)\?[^\s"]*', r"\1", re.sub(r"://\S*@", "://", text))


class InputError(ValueError):
    """The command line, config or data is wrong. The message names the place, the value and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class RunError(RuntimeError):
    """The input is fine but the run failed: disk, memory, a worker, stale data or a held folder."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error means a lack of memory. Libraries pass that on in the system's words, or behind another."""
    if isinstance(error, MemoryError) or re.search(_NO_MEMORY, str(error), re.IGNORECASE):
        return True
    return error.__context__ is not None and is_out_of_memory(error.__context__)


def suggest(value: str, options: Iterable[str]) -> str:
    """A sentence to append to an error: the options nearest to `value`, or else the first few."""
    known = sorted(options)
    folded = {option.casefold(): option for option in known}
    if near := difflib.get_close_matches(value.casefold(), folded, n=3):
        return " Did you mean " + " or ".join(f'"{folded[option]}"' for option in near) + "?"
    if not known:
        return ""
    return " Choose from " + ", ".join(f'"{option}"' for option in known[:12]) + (", …" if len(known) > 12 else ".")
