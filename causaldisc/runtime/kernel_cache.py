"""Numba's cache of machine code, made optional: a fault in it costs the time to compile, and never the run."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache, NullCache


class _OptionalCache(NullCache):  # type: ignore[misc]
    def __init__(self, stored: Any) -> None:
        self._stored = stored

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return self._stored.load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self._stored.flush()  # an empty index, which the next save fills
            return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(Exception):  # a full disk, or an index that is damaged and cannot be replaced
            self._stored.save_overload(sig, cres)


def cache_for(function: Callable[..., Any]) -> Any:
    """The cache of a function that is to be compiled. It keeps nothing if no folder can be written to."""
    try:
        return _OptionalCache(FunctionCache(function))
    except (RuntimeError, OSError):
        return NullCache()
