"""`causaldisc init`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import causaldisc
from causaldisc.cli import console

if TYPE_CHECKING:
    from causaldisc.scaffold.questions import OpenQuestion


def _column(role: str) -> Any:
    return typer.Option(metavar="[TABLE.]COLUMN", help=f"The column of {role}, or none. May be repeated.")


def _asked(question: "OpenQuestion") -> str | None:
    """The answer that the user picks, or None if no one is there or the input ends."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    answers = {str(k): answer for k, answer in enumerate(question.answers, 1)}
    console.log(console.one_line(question.question))
    for k, answer in answers.items():
        console.log(console.one_line(f"  {k}. --{question.flag} {answer}: {question.answers[answer]}"))
    while True:
        console.log(f"Type a number from 1 to {len(answers)}:")
        if not (line := sys.stdin.readline()) or line.strip() in answers:
            return answers.get(line.strip())


def init(
    folder: Annotated[Path, typer.Argument(metavar="PATH", help="A folder of tables, or one table.")],
    id: Annotated[list[str] | None, _column("the instances' ids")] = None,
    time: Annotated[list[str] | None, _column("a table's times")] = None,
    value: Annotated[list[str] | None, _column("the results in a long table of tests")] = None,
    start: Annotated[list[str] | None, _column("the start of observation")] = None,
    end: Annotated[list[str] | None, _column("the end of observation")] = None,
    birth: Annotated[list[str] | None, _column("births")] = None,
    unit: Annotated[str | None, typer.Option(help="The unit of numeric times, such as DAY, SECOND or CYCLE.")] = None,
) -> None:
    """Print a starter config for the tables in a folder. Where the data can be read in two ways, it asks."""
    from causaldisc.scaffold.questions import OpenQuestion

    given = {"id": id, "time": time, "value": value, "start": start, "end": end, "birth": birth}
    answers = {flag: list(values or ()) for flag, values in given.items()}
    while True:
        try:
            result = causaldisc.init(folder, unit=unit, **answers)
            break
        except OpenQuestion as question:
            if (answer := _asked(question)) is None:
                raise
            answers[question.flag].append(answer)
    console.warn(result.warnings)
    console.say(result.text.rstrip())
