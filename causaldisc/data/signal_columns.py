"""Which columns of an object may be signals, as far as can be told before its rows are read."""

from dataclasses import dataclass, field

import polars as pl

from causaldisc.config.selections import Reference
from causaldisc.config.units import DAY, MICROSECONDS, NEVER
from causaldisc.data.database import Database
from causaldisc.data.measurements import names_signals
from causaldisc.data.reading import END, HIDDEN, Reader, Request
from causaldisc.data.signals import Key, Signal, Split
from causaldisc.data.values import as_text, nameless
from causaldisc.runtime.errors import InputError

_GLANCE = 200  # rows that show of most columns that they are not true and false
_FEW_STATES = 30  # a column with more states in its sample holds codes, and not a machine's modes
_PAIRS = ({"true", "false"}, {"on", "off"}, {"0", "1"})
# The slowest steady pace that shows a machine, by what a table calls its rows: signals, tests or neither.
_LONGEST_STEP = {True: NEVER, False: MICROSECONDS["MINUTE"], None: DAY}


@dataclass(frozen=True)
class Candidates:
    keys: dict[str, Key] = field(default_factory=dict)  # by column, the key of its codes
    is_stated: bool = False  # whether the config says that they are signals; if not, their rows must show it
    is_long: bool = False
    names_signals: bool | None = None  # as `measurements.names_signals`
    values: list[str] | None = None  # as in `Split`

    @property
    def longest_step(self) -> int:
        return _LONGEST_STEP[self.names_signals]

    def split(self, reader: Reader, signals: list[Signal], blanks: dict[Key, int]) -> Split:
        request = reader.request

        def keys_of(columns: list[str]) -> list[Key]:
            return [key for column, key in self.keys.items() if column in columns]

        marks = {
            mark: keys_of(list(self.keys) if self.is_long else [test.ref.dimension for test in tests])
            for mark, tests in request.event_marks.items()
        }
        return Split(
            name=reader.name,
            hidden=reader.name + HIDDEN,
            marks=marks,
            mark_codes=request.mark_codes,
            signals=signals,
            blanks=blanks,
            shown={key: keys_of(list(key)) for key in blanks},
            numbers=[*request.numbers, *([END] if reader.end else [])],
            values=self.values,
            keeps_end=request.shows_end,
        )


def is_switch(values: pl.Series) -> bool:
    """Whether values are nothing but true and false, on and off, or 0 and 1."""
    states = set(as_text(nameless(values).unique()).drop_nulls().str.to_lowercase())
    return any(states <= pair for pair in _PAIRS)


def _switches(database: Database, name: str, columns: list[str]) -> list[str]:
    """Those columns that hold nothing but true and false, on and off, or 0 and 1. A log of coded events has none."""
    source = database.source(name)
    columns = [values.name for values in source.read(columns, _GLANCE) if is_switch(values)] if columns else []
    if not (columns := [column for column, kind in database.kinds(name, columns).items() if kind == "category"]):
        return []
    states = [column for column, kind in database.kinds(name, database.columns(name)).items() if kind == "category"]
    if any(values.n_unique() > _FEW_STATES for values in source.sample(states)):
        return []
    if text := [column for column in columns if source.schema[column] != pl.Boolean]:
        others = {values.name for values in source.read(text, distinct=True) if not is_switch(values)}
        return [column for column in columns if column not in others]
    return columns


def signal_candidates(database: Database, name: str, request: Request) -> Candidates:
    """The `signals` that the config states, or else the requested columns that could be some.

    Adds to the request the numbers that keep a row of a long table whose state does not change.
    """
    stated, long = database.settings_of(name).signals, database.measurements(name)
    if stated and not database.time_of(name):
        raise InputError(f"{database.place(name)}.signals: {name} has no timeDimension, so nothing in it changes.")
    if stated == () or not database.time_of(name):
        return Candidates()
    if long and not set(stated or ()) - set(long.value):
        columns = stated or [column for column in long.value if database.contents(name, column).has_states]
        if not columns:
            return Candidates()
        values = [
            each for each in long.value if (each,) != tuple(columns) and database.contents(name, each).has_numbers
        ]
        request.numbers |= set(values)
        request.refs |= {column: Reference(object=name, dimension=column) for column in (*columns, *values)}
        keys = {column: tuple(sorted((long.name, column))) for column in columns}
        return Candidates(keys, bool(stated), True, names_signals(long.name), values)
    if long:
        raise InputError(f"{database.place(name)}.signals: in a long table, should list only columns of values.")
    tested = {test.ref.dimension for test in request.tests() if test.is_on_states}
    asked = {*tested, *(column for key in request.coded for column in key)}
    columns = stated or _switches(database, name, [column for column in database.columns(name) if column in asked])
    if not columns:
        return Candidates()
    others = database.kinds(name, [column for column in database.columns(name) if column not in columns])
    has_others = bool({"number", "category"} & set(others.values()))
    return Candidates({column: (column,) for column in columns}, bool(stated), values=None if has_others else [])
