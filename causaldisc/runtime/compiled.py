"""Loops that Numba compiles. Numba takes 0.2 s to load, so it is imported only once a loop is needed."""

import importlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
_LOADING = threading.Lock()
# No loop is called from C, so none needs a wrapper for that. Only one that makes arrays needs Numba's runtime (NRT),
# whose counting of references takes a tenth of the time to compile.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


class _Kernel:
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        self._function, self._options = function, options
        self._compiled: Any = None

    def _dispatcher(self) -> Any:
        with _LOADING:
            if self._compiled is None:
                import numba

                from causaldisc.runtime.kernel_cache import cache_for
                from causaldisc.runtime.kernel_compiler import RememberingCompiler, widen_integers

                options = _OPTIONS | self._options
                dispatcher: Any = numba.njit(pipeline_class=RememberingCompiler, **options)(self._function)
                dispatcher._cache = cache_for(self._function)
                widen_integers(dispatcher)
                self._compiled = dispatcher
        return self._compiled

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._dispatcher()._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._dispatcher())(*arguments)


class _Step(_Kernel):
    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self._function.__name__} can be called inside a kernel only")


def kernel(function: F) -> F:
    """Compiles a loop on first use, and keeps the machine code on disk if it can. It runs without the GIL.

    It can neither make an array nor return one: its caller passes the room for the results.
    """
    return cast(F, _Kernel(function))


def allocating_kernel(function: F) -> F:
    """A `kernel` that can make arrays. Each NumPy function that it calls adds to the time to compile."""
    return cast(F, _Kernel(function, _nrt=True))


def inlined(function: F) -> F:
    """A step that kernels take in their inner loops, where a call would cost more than the step. Python cannot."""
    return cast(F, _Step(function, forceinline=True, no_cpython_wrapper=True))


class _Instruction:
    """One of Numba's own intrinsics, imported when a kernel that calls it is compiled."""

    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        intrinsic = getattr(importlib.import_module(self._module), self._name)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(intrinsic)


# The position of the lowest bit that is set. It can be called inside a kernel only.
trailing_zeros = cast(Callable[[Any], int], _Instruction("numba.cpython.unsafe.numbers", "trailing_zeros"))
# The same for the number of zeros above the highest bit that is set.
leading_zeros = cast(Callable[[Any], int], _Instruction("numba.cpython.unsafe.numbers", "leading_zeros"))
# Makes an unsigned index fit for arithmetic in a kernel, where `int` would leave it unsigned.
signed = cast(Callable[[Any], int], np.int64)


@kernel
def _nothing() -> None:
    """Numba loads most of itself at the first call of any kernel."""


@contextmanager
def warm_up() -> Iterator[None]:
    """Loads Numba on another thread while the block reads files, and waits for it at the block's end.

    The block must neither import SciPy nor call threadpoolctl: either can deadlock with a thread that imports SciPy,
    as the compiler does on the first run.
    """
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_nothing)  # a failure comes again at the first kernel that is needed
        yield


def typed(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """An array of the one kind that a kernel was compiled for, so that it does not compile again."""
    is_ready = isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.carray  # a quicker test
    return array if is_ready else np.require(array, dtype, ["C", "W"])
