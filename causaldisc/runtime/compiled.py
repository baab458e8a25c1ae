"""Loops that Numba compiles."""

import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
_LOADING = threading.RLock()


def _numba() -> Any:
    # Numba imports SciPy's linear algebra just to see if it is there, which is a fifth of a small build's time.
    if "numba.np.arraymath" not in sys.modules and (probed := "scipy.linalg.cython_blas") not in sys.modules:
        sys.modules[probed] = None  # type: ignore[assignment]
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            del sys.modules[probed]
    return importlib.import_module("numba")


class _Kernel:
    """Imports Numba only when called, so that a command with no such loop starts without it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None

    def _dispatcher(self) -> Any:
        with _LOADING:
            if self._compiled is None:
                self._compiled = _numba().njit(cache=True, nogil=True, error_model="numpy")(self._function)
        return self._compiled

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._dispatcher()._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._dispatcher())(*arguments)


def kernel(function: F) -> F:
    """Compiles a loop on first use, and keeps the machine code on disk. It runs without the GIL."""
    return cast(F, _Kernel(function))


def typed(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """An array of the one kind that a kernel was compiled for, so that it does not compile again."""
    return np.require(array, dtype, ["C", "W"])
