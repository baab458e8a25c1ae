"""Results to standard output; progress and warnings to standard error. Users' text is never read as markup."""

import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from causaldisc.runtime.errors import redacted
from causaldisc.runtime.progress import Listener

if TYPE_CHECKING:
    import polars as pl


@dataclass
class Volume:
    quiet: bool = False
    verbose: bool = False


class MaterialChange(Exception):
    """How `diff` asks for exit code 1, which nothing else may give."""


volume = Volume()
_WIDEST = 120  # columns of running text


def _inert(text: str) -> str:
    """Text without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return _inert(text).replace("\n", "\\n")


def log(text: str) -> None:
    stamp = "" if sys.stderr.isatty() else time.strftime("%Y-%m-%dT%H:%M:%S ")
    with suppress(OSError):  # a log that no one reads must not end the run, or change its exit code
        print("\n".join(stamp + line for line in _inert(redacted(text)).split("\n")), file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        log(f"warning: {warning}")


def say(text: str, always: bool = False) -> None:
    if always or not volume.quiet:
        print(_inert(text))


def paragraph(text: str, lead: str = "") -> None:
    """Prints text wrapped to the terminal, or to 80 columns, with all its lines indented by `lead`."""
    width = max(min(shutil.get_terminal_size().columns, _WIDEST), 2 * len(lead) + 1)
    wrapper = textwrap.TextWrapper(width, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    say(wrapper.fill(one_line(text)))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else one_line(str(value))


def show(frame: "pl.DataFrame", title: str = "", most: int = 40) -> None:
    """Prints the first rows of a frame as a table."""
    if volume.quiet:
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, dtype in frame.schema.items():
        table.add_column(Text(_cell(name)), justify="right" if dtype.is_numeric() else "left", overflow="fold")
    for row in frame.head(most).iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    if title:
        say(title)
    on_terminal = sys.stdout.isatty()
    Console(width=None if on_terminal else 400, force_terminal=on_terminal).print(table)
    say(f"… and {len(frame) - most:,} more rows\n" if len(frame) > most else "")


@contextmanager
def progress() -> Iterator[Listener | None]:
    """A bar on a terminal, and elsewhere a line for each stage."""
    if volume.quiet:
        yield None
    elif volume.verbose or not sys.stderr.isatty():
        yield lambda stage, done, total: None if total else log(stage)
    else:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        task = bar.add_task("", total=None)

        def update(stage: str, done: int, total: int) -> None:
            if stage == "Done":
                bar.stop()
            else:
                bar.update(task, description=_inert(stage), completed=done, total=total or None)

        with bar:
            yield update
