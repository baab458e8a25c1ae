"""Changes to how Numba compiles a loop, which spare it work on the first run."""

import copy
import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _OptimisedOnce(JITCodeLibrary):  # type: ignore[misc]
    """Machine code without Numba's two earlier rounds of optimisation, which serve its counting of references."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class RememberingCompiler(Compiler):  # type: ignore[misc]
    """Looks up the type of each operation once in a loop. Numba would do so at every use, in every pass over it."""

    def __init__(self, typing_context: Any, *others: Any) -> None:
        resolve = typing_context.resolve_function_type
        remembered = cache(lambda function, *types: resolve(function, types, {}))

        def signature(function: Any, types: Sequence[Any], keywords: Any) -> Any:
            if keywords or not all(isinstance(each, numba.types.Type) for each in types):  # a constant index is no type
                return resolve(function, types, keywords)
            return remembered(function, *types)

        remembering = copy.copy(typing_context)  # the caller's own compiled functions use the original
        remembering.resolve_function_type = signature
        super().__init__(remembering, *others)

    def compile_extra(self, function: Any) -> Any:
        if not self.state.flags.nrt:
            self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
        return super().compile_extra(function)


def widen_integers(dispatcher: Any) -> None:
    """Where a kernel calls this one, a parameter that is annotated `int` takes any integer as an int64.

    Numba would compile a further version for each width of integer, and for each constant.
    """
    template = dispatcher.get_call_template
    is_int = [parameter.annotation is int for parameter in inspect.signature(dispatcher.py_func).parameters.values()]

    def widened(types: Sequence[Any], keywords: Any) -> Any:
        pairs = zip(types, is_int, strict=True)
        return template(
            [numba.int64 if wide and isinstance(t, numba.types.Integer) else t for t, wide in pairs], keywords
        )

    dispatcher.get_call_template = widened
