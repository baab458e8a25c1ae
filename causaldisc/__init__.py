"""Find the few earlier events that explain a target event.

Each command of the command line is a function of the same name here. They load on first use, to keep start-up quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from causaldisc.runtime.errors import InputError, RunError

if TYPE_CHECKING:
    from causaldisc.api.build import build
    from causaldisc.api.check import check
    from causaldisc.api.diff import diff
    from causaldisc.api.explore import explore
    from causaldisc.api.graph import graph
    from causaldisc.api.init import init
    from causaldisc.api.interactions import interactions
    from causaldisc.api.predict import predict
    from causaldisc.api.report import report
    from causaldisc.api.schema import schema
    from causaldisc.api.subgroups import subgroups
    from causaldisc.api.validate import validate
    from causaldisc.api.why import why

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "RunError",
    "build",
    "check",
    "diff",
    "explore",
    "graph",
    "init",
    "interactions",
    "predict",
    "report",
    "schema",
    "subgroups",
    "validate",
    "why",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"causaldisc.api.{name}"), name)
