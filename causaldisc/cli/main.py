"""The command line's entry point: its commands and exit codes."""

import atexit
import gc
import importlib
import importlib.util
import io
import logging
import os
import signal
import sys
import traceback
from typing import Annotated, Any, TextIO

import typer

import causaldisc
from causaldisc.cli import console, limits
from causaldisc.runtime.errors import InputError, RunError, is_out_of_memory

# Each is a function in the module of its name.
COMMANDS = (
    *("build", "check", "init", "schema", "report", "why", "predict", "validate", "diff", "explore"),
    *("graph", "subgroups", "interactions"),
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"causaldisc {causaldisc.__version__}")
        raise typer.Exit


def _about(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Find the few earlier events that explain a target event."""


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_about)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        if importlib.util.find_spec(f"causaldisc.cli.{name}"):
            app.command(name)(getattr(importlib.import_module(f"causaldisc.cli.{name}"), name))
    return app


def _unexpected(error: BaseException) -> str:
    """What to say of the error that is being handled."""
    cap = limits.system_limit()
    if is_out_of_memory(error):
        fix = f"{cap}: raise it." if cap else "Try --memory-limit, a smaller search space or --scheduler."
        return f"out of memory. {fix}"
    if isinstance(error, OSError) and "MPLCONFIGDIR" in str(error):
        return "Matplotlib needs a folder that it can write to, and found none. Set TMPDIR or MPLCONFIGDIR to one."
    what = f"{type(error).__name__}: {error}"
    hint = traceback.format_exc() if console.volume.verbose else "Run with --verbose to see where."
    # A library that is loaded only in part fails in any way at all.
    return f"out of memory, or a bug ({what}). {cap}: raise it. {hint}" if cap else f"this is a bug ({what}). {hint}"


def run(arguments: list[str]) -> int:
    """Runs a command line and gives its exit code."""
    try:
        _app(arguments)(arguments, prog_name="causaldisc")
    except SystemExit as done:
        if done.code in (None, 0, 2):
            return int(done.code or 0)
        # Typer and Rich exit with 1 on a closed pipe or an input that ends early.
        console.log(f"error: stopped early ({done.__context__ or done.code}).")
    except console.MaterialChange:
        return 1
    except InputError as error:
        console.log(f"error: {error}")
        return 2
    except RunError as error:
        console.log(f"error: {error}")
    except BaseException as error:  # a panic in a library is not an Exception
        console.log(f"error: {_unexpected(error)}")
    finally:
        console.volume.quiet = console.volume.verbose = False
    return 3


def _stop(number: int, _: Any) -> None:
    # Threads in a compiled loop cannot be interrupted, and every file is whole at every moment.
    console.log(f"error: stopped by {signal.Signals(number).name}. Earlier results are as they were.")
    os._exit(3)


def _flushed(stream: TextIO | None) -> bool:
    """Whether all output could be written. The rest is dropped, or Python would exit with a code of its own."""
    if stream is not None:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            return False
    return True


def _leave(codes: list[int]) -> None:
    """Ends the process without taking its modules apart, once the command has given its code."""
    if codes:
        _flushed(sys.stdout)
        _flushed(sys.stderr)
        os._exit(codes[0])


def main() -> None:
    codes: list[int] = []
    atexit.register(_leave, codes)  # first, so that it runs after the libraries have cleaned up
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # the search for them reads every package's metadata
    gc.set_threshold(1_000_000)  # most objects come from imports, and never die
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # cron's locale may know only ASCII
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # or cron would mail its notes on a cache every night
    limits.process.is_ours = True
    material_change = limits.continue_in_child() if limits.system_limit() else 1
    code = run(sys.argv[1:])
    if not _flushed(sys.stdout) and code < 2:
        console.log("error: standard output is closed or full.")
        code = 3
    codes.append(material_change if code == 1 else code)
    sys.exit(codes[0])
