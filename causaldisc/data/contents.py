"""Which table of a database, or sheet of a workbook, a source means."""

from collections.abc import Sequence

from causaldisc.config.objects import Object, Sourced
from causaldisc.runtime.errors import InputError, suggest


def chosen_table(tables: Sequence[str], settings: Sourced, name: str, likely: Sequence[str] = ()) -> str:
    """The one that `table` names; without it, that named as the object, or the only (likely) one. Case may differ."""
    if not tables:
        raise InputError(f"{name}: holds no table. Check the source.")
    wanted = settings.table or (settings.name if isinstance(settings, Object) else "")
    if wanted in tables:
        return wanted
    if len(alike := [table for table in tables if table.casefold() == wanted.casefold()]) == 1:
        return alike[0]
    if settings.table:
        raise InputError(f'{name}: has no table "{wanted}".' + suggest(wanted, tables))
    if len(likely or tables) == 1:
        return (likely or tables)[0]
    raise InputError(
        f'{name}: holds several tables. Name one with "table" beside "source", or with --table if there is no '
        "config." + suggest("", tables)
    )


def quoted(identifier: str) -> str:
    """The name of a table or column in SQL, whatever it holds."""
    return '"' + identifier.replace('"', '""') + '"'


def subquery(query: str) -> str:
    """A user's query as a table to select from. The line breaks end a comment on its last line."""
    return f"(\n{query.strip().rstrip(';')}\n) AS given"
