"""Choosing between readings of the data, and asking where the evidence does not decide.

Evidence is counted in points. A pattern in the values that chance would hardly make is worth STRONG, and so is a
fitting name; a pattern that other kinds of columns show too is worth WEAK.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from causaldisc.runtime.errors import InputError, suggest
from causaldisc.scaffold.tables import Table

WEAK, STRONG = 1.0, 2.0
NONE = "none"  # the answer that no column has the role
_LEAD = 0.9  # a reading is taken if it leads by about one weak sign; otherwise the user is asked
_MOST_READINGS = 8  # that a question lists


@dataclass(frozen=True)
class Reading:
    column: str | None  # None for the reading that no column has the role
    points: float
    text: str = ""  # what the user needs to judge it


class OpenQuestion(InputError):
    """Several readings are plausible. `answers` holds, for each, the value of the option `flag` that picks it."""

    def __init__(self, question: str, flag: str, answers: dict[str, str]) -> None:
        self.question, self.flag, self.answers = question, flag, answers
        lines = [f"  --{flag} {shlex.quote(answer)}: {text}" for answer, text in answers.items()]
        super().__init__(
            "\n".join([f"{question} The data allows several readings. Run init again, adding one:", *lines])
        )


def contenders(readings: Sequence[Reading]) -> list[Reading]:
    """The best reading and those that come close to it, best first."""
    ranked = sorted(readings, key=lambda reading: -reading.points)
    return [reading for reading in ranked if ranked[0].points - reading.points < _LEAD]


class Answers:
    """What the user has said: by option, values such as `COLUMN`, `TABLE.COLUMN`, `TABLE.none` or `none`."""

    def __init__(self, given: Mapping[str, Sequence[str]], tables: Sequence[Table]) -> None:
        self._columns: dict[tuple[str, Table], str | None] = {}
        for flag, values in given.items():
            for value in sorted(values, key=len):  # so that TABLE.COLUMN overrules COLUMN
                self._columns |= {(flag, table): column for table, column in _resolved(flag, value, tables)}

    def carry_over(self, table: Table, copy: Table) -> None:
        """Makes what was said of a table hold for a copy of it."""
        self._columns |= {(flag, copy): column for (flag, of), column in self._columns.items() if of is table}

    def has(self, flag: str, table: Table) -> bool:
        return (flag, table) in self._columns

    def column(self, flag: str, table: Table) -> str | None:
        return self._columns.get((flag, table))

    def choose(
        self,
        flag: str,
        table: Table,
        question: str,
        readings: Sequence[Reading],
        settle: Callable[[list[str]], str | None] | None = None,
    ) -> str | None:
        """The user's answer, or else the reading that leads. `settle` may decide between columns that are level."""
        if self.has(flag, table):
            return self.column(flag, table)
        level = contenders(readings)
        if len(level) == 1:
            return level[0].column
        columns = [reading.column for reading in level if reading.column]
        if settle and len(columns) == len(level) and (column := settle(columns)):
            return column
        answers = {f"{table.name}.{each.column or NONE}": each.text for each in level[:_MOST_READINGS]}
        raise OpenQuestion(f"{table.name}: {question}", flag, answers)


def _resolved(flag: str, value: str, tables: Sequence[Table]) -> list[tuple[Table, str | None]]:
    in_one = [(t, value.removeprefix(f"{t.name}.")) for t in tables if value.startswith(f"{t.name}.")]
    for options in (in_one, [(table, value) for table in tables]):
        if found := [(table, column) for table, column in options if column in table.columns]:
            return list(found)
        if without := [table for table, column in options if column == NONE]:
            return [(table, None) for table in without]
    known = [f"{table.name}.{column}" if "." in value else column for table in tables for column in table.columns]
    raise InputError(f'--{flag}: "{value}" is not a column.' + suggest(value, set(known)))
