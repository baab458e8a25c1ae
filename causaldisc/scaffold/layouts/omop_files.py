"""The tables of an OMOP export, under the names and in the forms in which sites ship them."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from causaldisc.data.formats import ENDINGS, TABLES
from causaldisc.data.readers import tables_in
from causaldisc.runtime.errors import InputError
from causaldisc.scaffold.layouts.shared import table_at
from causaldisc.scaffold.tables import Table, open_table

VOCABULARIES = ("concept", "concept_ancestor")
# A schema may come before the table's name, and the number of a part after it.
_FILE_NAME = re.compile(r"(?:\w+\.|cdm_(?!source)|omop_)?(?P<table>[a-z_]+?)(?:[\W_]*(?:part|chunk)?[\W_]*\d[\w.-]*)?")
# Tables of the model that hold no clinical events, or that nothing here could use. No one need be told of them.
_OF_NO_USE = re.compile(
    r"(concept|cohort|cdm|note|episode|source_to|fact|location|attribute)(_.*)?|vocabulary|domain|relationship"
    r"|drug_strength|care_site|provider|payer_plan_period|(\w+_)?cost|metadata|dose_era|visit_detail|results|readme"
)


def _stem(path: Path) -> str | None:
    """A folder's name, or a table's without its ending, in lower case; None for any other file."""
    name = path.name.lower()
    if name[0] in "._~":
        return None
    return name if path.is_dir() else next((name.removesuffix(end) for end in TABLES if name.endswith(end)), None)


def _by_table(folder: Path) -> dict[str, list[Path]]:
    """The files and folders of each table. Of one that was saved in two formats, the Parquet."""
    by_stem: dict[str, Path] = {}
    for path in sorted(
        folder.iterdir(), key=lambda path: (not path.name.lower().endswith(ENDINGS["Parquet"]), path.name)
    ):
        if stem := _stem(path):
            by_stem.setdefault(re.sub(r"\.(snappy|gz|zstd|parquet|csv)$", "", stem), path)
    tables: dict[str, list[Path]] = {}
    for stem, path in sorted(by_stem.items()):
        tables.setdefault(match["table"] if (match := _FILE_NAME.fullmatch(stem)) else stem, []).append(path)
    return tables


def _is_empty(path: Path) -> bool:
    files = (file for file in path.rglob("*") if file.is_file() and _stem(file)) if path.is_dir() else [path]
    return not any(file.stat().st_size for file in files)


def _opened(name: str, paths: list[Path]) -> Table:
    table = table_at(name, paths, quoting=False)
    first = table.source.parts[0]
    # Athena and PostgreSQL separate by tabs and quote nothing, so a name may hold an inch mark or start with a quote.
    has_tabs = first.csv_options is not None and first.csv_options["separator"] == "\t"
    return table if has_tabs and '"' not in first.lines(0).head(1).collect().item() else table_at(name, paths)


def _database(folder: Path) -> tuple[Path, list[str]] | None:
    """A SQLite file with a table of persons, and the names of its tables."""
    for path in sorted(folder.iterdir()) if folder.is_dir() else [folder]:
        if path.is_file() and path.name.lower().endswith(ENDINGS["SQLite"]):
            with suppress(InputError):  # it is reported when the folder is taken for an ordinary one
                if "person" in map(str.lower, names := tables_in(path)):
                    return path, names
    return None


class Export:
    """Opens a table when it is asked for, so that the large ones of no use are never read."""

    def __init__(self, folder: Path) -> None:
        self._paths = _by_table(folder) if folder.is_dir() else {}
        self._inner: dict[str, str] = {}  # the tables that lie in a database, as it spells them
        self._tables: dict[str, Table | None] = {}
        self._problems: dict[str, str] = {}
        if "person" not in self._paths and (database := _database(folder)):
            self._inner = {name.lower(): name for name in database[1]}
            self._paths = {name: paths for name, paths in self._paths.items() if database[0] not in paths}
            self._paths |= {name: [database[0]] for name in self._inner}
        if "person" not in self._paths:
            return
        # Athena's download is mostly unpacked into a folder of its own.
        for name, (path, *_) in list(self._paths.items()):
            if path.is_dir() and name not in VOCABULARIES and "concept" in (inside := _by_table(path)):
                del self._paths[name]
                self._paths = {table: inside[table] for table in VOCABULARIES if table in inside} | self._paths

    def _open(self, name: str) -> Table | None:
        """None if it has no rows."""
        if not (paths := [path for path in self._paths.get(name, ()) if not _is_empty(path)]):
            return None
        inner, spelt = self._inner.get(name), re.search(name, paths[0].name, re.IGNORECASE)
        name = inner or (spelt[0] if spelt else name)
        try:
            table = table_at(name, paths, table=inner) if inner else _opened(name, paths)
            return table if table.rows and len(table.sample) else None
        except InputError:
            return open_table(name, paths, inner)  # which tries other encodings

    def table(self, name: str, *columns: str) -> Table | None:
        """None if it is absent, empty or unreadable, or lacks one of these columns."""
        if name not in self._tables:
            try:
                table = self._tables[name] = self._open(name)
                if table and (lacking := [column for column in columns if not table.column(column)]):
                    raise InputError(f'{table.source.name}: has no column "{lacking[0]}".')
            except InputError as error:
                self._tables[name], self._problems[name] = None, str(error)
        return self._tables[name]

    def warnings(self, known: Collection[str]) -> list[str]:
        """About the tables that could not be read, and those that are neither `known` nor of no use."""
        warnings = [f"Left out {problem}" for problem in self._problems.values()]
        others = [name for name in self._paths if name not in known and not _OF_NO_USE.fullmatch(name)]
        files = [(name, path) for name in others for path in self._paths[name] if not _is_empty(path)]
        if names := [self._inner.get(name, path.name) for name, path in files]:
            warnings.append(f"Left out, as they are none of OMOP's tables of events: {', '.join(names)}.")
        return warnings
