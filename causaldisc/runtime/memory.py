"""--memory-limit: how large the units of work may be, and whether the next step can fit."""

import math
import re
import sys

from causaldisc.runtime.errors import InputError, RunError

MB, GB = 10**6, 10**9
LIBRARY_BYTES = 270 * MB  # Python with Polars, NumPy, SciPy and Numba loaded
_LEAST = 500 * MB
_THREAD_BYTES = 2**30  # a thread at work on a shard of the full size needs half of this, and the search the rest


def memory_bytes(limit: str | int) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])(i?)B?|B?)", str(limit).strip(), re.IGNORECASE)
    if not match:
        raise InputError(f'--memory-limit: "{limit}" is not a size. Write it like 4GB or 800MB.')
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".find((match[2] or "-").upper()) + 1))
    if size < _LEAST:
        raise InputError(f'--memory-limit: "{limit}" is below what the libraries alone take. Allow at least 500MB.')
    return size


def size_text(size: float) -> str:
    """Bytes as --memory-limit takes them."""
    return f"{round(size / MB)}MB" if size < GB else f"{round(size / GB, 2):g}GB"


def resident_bytes() -> int:
    """The memory that this process now holds."""
    import psutil

    return int(psutil.Process().memory_info().rss)


def call_libc(name: str, *arguments: int) -> None:
    """Does nothing where Linux's C library has no such function, or on another system."""
    import ctypes

    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def release_freed_memory() -> None:
    """Gives back what the allocator keeps for each thread, which would else add up over one task after another."""
    call_libc("malloc_trim", 0)


class MemoryLimit:
    """A limit on resident memory. What a calling program held before the run does not count.

    threads: the most that may work at once.
    scale: the share of their usual sizes, at most 1, that shards and batches of rows may have.
    """

    def __init__(self, limit: str | int) -> None:
        self.size = memory_bytes(limit)
        self.threads = max(1, self.size // _THREAD_BYTES)
        self.scale = min(1.0, (self.size - LIBRARY_BYTES) / _THREAD_BYTES)
        self._callers = max(0, resident_bytes() - LIBRARY_BYTES)

    def room(self) -> int:
        """The bytes that are still free."""
        return self.size - max(resident_bytes() - self._callers, LIBRARY_BYTES)

    def require(self, needed: float, what: str, fix: str) -> None:
        """Refuses to go on if `what`, a plural, would bring the whole process to `needed` bytes, above the limit."""
        if needed > self.size:
            enough = math.ceil(needed / (100 * MB)) * 100 * MB
            raise RunError(
                f"--memory-limit: {what} need about {size_text(enough)}, and the limit is {size_text(self.size)}. "
                f"Raise it, or {fix}."
            )

    def require_more(self, further: float, what: str, fix: str) -> None:
        """As `require`, for `further` bytes on top of those in use."""
        self.require(self.size - self.room() + further, what, fix)
