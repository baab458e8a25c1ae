"""The options that every command takes."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from causaldisc.runtime.progress import Listener

if TYPE_CHECKING:
    import polars as pl

    from causaldisc.model.saved import Model

# A config file or dict, or a flat table as a file or frame. A pandas frame will do for a Polars one.
Input: TypeAlias = "str | os.PathLike[str] | Mapping[str, Any] | pl.DataFrame | pl.LazyFrame"
# A model.json, or the model of a build's result.
SavedModel: TypeAlias = "str | os.PathLike[str] | Model"


class Options(TypedDict, total=False):
    """As on the command line. Results are written to `out`, or else beside an input that is a file."""

    out: str | os.PathLike[str] | None
    name: str | None
    table: str | None
    target: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    significance: float | None
    seed: int | None
    as_of: str | None
    threads: int | None
    memory_limit: str | int | None
    scheduler: str | None
    cache: str | os.PathLike[str] | None
    progress: Listener | None
