"""Which local files make up a table: one rule for a file, a folder and a glob."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from causaldisc.runtime.errors import InputError

PARQUET = (".parquet", ".parq", ".pq")
TEXT = tuple(kind + packing for kind in (".csv", ".tsv", ".txt") for packing in ("", ".gz", ".zst"))
TABLES = (*PARQUET, *TEXT)
_WORKBOOKS = (".xlsx", ".xls", ".ods")
_OTHER_FORMATS = (
    *(".arrow", ".feather", ".ipc", ".avro", ".orc", ".json", ".jsonl", ".ndjson", ".xml", ".xes", ".h5", ".pkl"),
    *(".sas7bdat", ".xpt", ".dta", ".sav", ".rds", ".rdata", ".db", ".sqlite", ".sqlite3", ".duckdb"),
    *(".zip", ".7z", ".tar", ".bz2", ".xz", ".lz4", ".pdf"),
)
# These keep deleted and replaced rows in their files. Only the log, found by this pattern, tells which rows count.
_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json*"}
_MOST_NAMED = 10  # skipped files in one warning


class Listing(NamedTuple):
    root: Path  # the folders below it may be Hive partitions
    files: list[Path]
    skipped: list[Path]  # files that might hold rows, and are not read

    def warnings(self, place: str) -> list[str]:
        if not self.skipped:
            return []
        names = [path.relative_to(self.root).as_posix() for path in self.skipped]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return [
            f"{place}: not read: {', '.join(names[:_MOST_NAMED])}{more}. Only Parquet and CSV files are, and none "
            'under a name that starts with "." or "_". If they hold rows of this table, convert or rename them.'
        ]


def refuse_other_format(name: str) -> None:
    """Refuses a file whose name shows that it is neither Parquet nor delimited text."""
    ending = Path(name.lower().removesuffix(".gz").removesuffix(".zst")).suffix
    if ending in _WORKBOOKS:
        raise InputError(f"{name}: is a workbook. Save the sheet as CSV.")
    if ending in _OTHER_FORMATS:
        raise InputError(f'{name}: the format "{ending}" is not supported. Save the table as Parquet or CSV.')


def _refuse_logged_tables(files: list[Path]) -> None:
    folders = {Path(os.path.realpath(folder)) for folder in {path.parent for path in files}}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        for kind, log in _LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207 (it passes over folders that may not be listed)
                raise InputError(
                    f"{folder}: is a table in {kind} format, whose files also hold deleted and replaced rows. "
                    "Export its current version as Parquet or CSV to another folder, and name that."
                )


def _inside(path: Path) -> list[Path]:
    """The file itself, or the files of a folder at any depth. A link that leads nowhere counts as a file."""
    if not path.is_dir():
        return [path]
    return [file for child in path.iterdir() for file in _inside(child)]


def list_files(pattern: str, base: Path) -> Listing:
    """The files that a path or glob names. `base` is the folder that it starts from."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (it leaves a name like ~$book.csv as it is)
    root = base / pattern
    if root.is_file():
        return Listing(root.parent, [root], [])
    matches = [root]
    if not root.is_dir():
        root = base / os.path.dirname(re.split(r"[*?\[]", pattern)[0])  # noqa: PTH120 (it heeds a last slash)
        matches = [base / name for name in glob.glob(pattern, root_dir=base, recursive=True)]  # noqa: PTH207
    found = sorted({file for match in matches for file in _inside(match)}, key=str)

    def is_hidden(path: Path) -> bool:
        return any(name[0] in "._" and "=" not in name for name in path.relative_to(root).parts)

    def is_table(path: Path) -> bool:
        return path.name.lower().endswith(TABLES)

    visible = [path for path in found if not is_hidden(path)]
    _refuse_logged_tables(visible)
    # A glob such as *.dat names its files as surely as a list does.
    files = list(filter(is_table, visible)) or sorted(set(matches).intersection(visible), key=str)
    if not files:
        for path in visible:
            refuse_other_format(str(path))
    read = set(files)
    # Markers such as _SUCCESS and checksums hold no rows.
    return Listing(
        root, files, [path for path in found if path not in read and (is_table(path) or not is_hidden(path))]
    )
