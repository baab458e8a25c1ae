"""The options that all commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from causaldisc.cli import console, limits

# Not a Path, which would fold the // of a URL.
InputArgument = Annotated[
    str, typer.Argument(metavar="INPUT", help="A config (.json), or one table, such as a CSV file.")
]
ModelOption = Annotated[Path | None, typer.Option(help="The saved model. Default: model.json in the results folder.")]
EachOption = Annotated[
    str | None,
    typer.Option(
        metavar="[OBJECT.]DIMENSION[=A,B,...]", help="Many targets: these states, or all that are common enough."
    ),
]
_SELECTION = "[OBJECT.]DIMENSION[=STATE]"


def tune_numpy() -> None:
    """For a command without large matrices. NumPy reads these once, at import."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a fit uses one, and idle ones spin at start-up
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # clearing huge pages for short-lived arrays costs a tenth


def _shared(
    out: Annotated[Path | None, typer.Option(help="The results folder. Default: results/NAME beside INPUT.")] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar=_SELECTION, help="The target. Repeated, it means OR on one column and AND on several."),
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar=_SELECTION, help="Hide these; repeatable.")] = None,
    name: Annotated[str | None, typer.Option(help="Overrides the config's name.")] = None,
    table: Annotated[str | None, typer.Option(help="The table or sheet, if INPUT is a database or workbook.")] = None,
    significance: Annotated[float | None, typer.Option(help="The chance that pure noise gives nothing.")] = None,
    seed: Annotated[int | None, typer.Option(help="Overrides the config's seed.")] = None,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="See nothing later than this.")] = None,
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="Default: one a core.")] = None,
    memory_limit: Annotated[str | None, typer.Option(metavar="SIZE", help="Stay below this, such as 4GB.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep decoded files here, and decode only new or changed ones.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Print each stage, and a bug's traceback.")] = False,
) -> None:
    """Only the signature is used."""


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the shared options. It takes them as `options: Options`, to pass on as `**options`."""
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
    shared = inspect.signature(_shared).parameters

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        options = {key: given.pop(key) for key in shared}
        console.volume.quiet, console.volume.verbose = options.pop("quiet"), options.pop("verbose")
        if options["threads"]:
            os.environ["POLARS_MAX_THREADS"] = str(options["threads"])  # Polars reads it once, at import
        with console.progress() as shown, limits.held_to(options["memory_limit"], shown) as listener:
            command(**given, options=options | {"progress": listener})

    parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in (*own, *shared.values())]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
