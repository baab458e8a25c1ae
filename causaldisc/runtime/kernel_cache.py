"""Numba's cache of machine code, made optional: a fault in it costs the time to compile, and never the run."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = 4


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Files that end in a checksum. Damaged machine code would load all the same, and crash or give wrong numbers."""

    def _dump(self, obj: Any) -> bytes:
        content: bytes = super()._dump(obj)
        return content + _checksum(content)

    def _load_data(self, name: str) -> Any:
        saved = Path(self._data_path(name)).read_bytes()
        if _checksum(saved[:-_CHECKSUM_BYTES]) != saved[-_CHECKSUM_BYTES:]:
            raise ValueError(f"{name} is damaged")
        return pickle.loads(saved)


class _OptionalCache(NullCache):  # type: ignore[misc]
    def __init__(self, stored: Any) -> None:
        self._stored = stored

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own `load_overload` first imports all that it could compile, and SciPy's BLAS, which takes 0.3 s.

        Machine code needs only the runtime that allocates arrays. The compiler imports the rest, if it is called.
        """
        rtsys.initialize(target_context)
        try:
            loaded = self._stored._load_overload(sig, target_context)
            # Two runs that store different versions of a loop at the same moment can write to the same file.
            return loaded if loaded and loaded.signature.args == tuple(sig) else None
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
        stored = FunctionCache(function)
    except (RuntimeError, OSError):
        return NullCache()
    stored._cache_file.__class__ = _CheckedFiles
    return _OptionalCache(stored)
