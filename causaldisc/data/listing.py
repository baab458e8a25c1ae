"""Which files make up a table: one rule for a file, a folder and a glob, on disk or in a bucket."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from causaldisc.data.formats import TABLES, format_of
from causaldisc.runtime.errors import InputError

# These keep deleted and replaced rows in their files. Only the log, found by this pattern, tells which rows count.
DELTA_LOG = "_delta_log"
_LOGS = {"Delta": DELTA_LOG, "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json*"}
# Left by Office, Windows, Hadoop and SQLite. Like the names that start with "." or "_", they hold no rows.
_LEFTOVERS = re.compile(r"(?i)~\$.*|thumbs\.db|desktop\.ini|.*_\$folder\$|.*\.(db3?|sqlite3?)-(wal|shm|journal)")
_MOST_NAMED = 10  # skipped files in one warning


class Listing(NamedTuple):
    root: PurePath  # the folders below it may be Hive partitions
    files: list[PurePath]
    skipped: list[PurePath]  # files that might hold rows, and are not read
    delta_version: int | None = None  # if the root is a Delta table, whose log names its files

    def warnings(self, place: str) -> list[str]:
        if not self.skipped:
            return []
        names = [path.relative_to(self.root).as_posix() for path in self.skipped]
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return [
            f"{place}: not read: {', '.join(names[:_MOST_NAMED])}{more}. Only files with the ending of a known format "
            'are, and none under a name that starts with "." or "_". If they hold rows of this table, convert or '
            "rename them."
        ]


def glob_root(pattern: str) -> str:
    """The folder in which a glob starts."""
    return os.path.dirname(re.split(r"[*?\[]", pattern)[0])  # noqa: PTH120 (it heeds a last slash)


def fits(names: Sequence[str], globs: Sequence[str]) -> bool:
    """Whether a path's names match those of a glob, in which ** stands for any number of folders."""
    if not globs:
        return not names
    if globs[0] == "**":
        return any(fits(names[k:], globs[1:]) for k in range(len(names) + 1))
    return bool(names) and fnmatchcase(names[0], globs[0]) and fits(names[1:], globs[1:])


def folder_that_holds(pattern: str, base: Path, files: Iterable[Path]) -> Path | None:
    """The folder in which a local path or glob starts, if it would take in any of these `files` once they exist."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (as in list_files)
    start = pattern if (base / pattern).exists() else glob_root(pattern)
    root, globs = (base / start).resolve(), PurePath(pattern).relative_to(start).parts
    inside = [file.relative_to(root) for file in map(Path.resolve, files) if file.is_relative_to(root)]
    return root if any(fits(file.parts, [*globs, "**"]) for file in inside) else None


def delta_table(root: PurePath, log: Iterable[str]) -> Listing | None:
    """A folder as a Delta table at its last commit, given the names in its log; None if there is no commit."""
    commits = [int(name[:20]) for name in log if re.fullmatch(r"\d{20}\.json", name)]
    return Listing(root, [root], [], max(commits)) if commits else None


def refuse_logged_tables(folders: set[PurePath], holds: Callable[[PurePath, str], bool], scheme: str = "") -> None:
    """Refuses files in or below a table with a log. `holds(folder, glob)` tells whether anything there matches."""
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        for kind, log in _LOGS.items():
            if holds(folder, log):
                fix = "Export its current version as Parquet or CSV to another folder, and name that."
                raise InputError(
                    f"{scheme}{folder}: is a table in {kind} format, whose files also hold deleted and replaced rows. "
                    + ("Name this folder itself, which reads the last commit in its log." if kind == "Delta" else fix)
                )


def sorted_out(
    root: PurePath, matches: Collection[PurePath], found: Iterable[PurePath], check: Callable[[set[PurePath]], None]
) -> Listing:
    """The rule. `found` are the files that are, or lie below, the `matches`. `check` may refuse their folders."""

    def is_hidden(path: PurePath) -> bool:
        return any(name[0] in "._" and "=" not in name for name in path.relative_to(root).parts)

    def is_table(path: PurePath) -> bool:
        return path.name.lower().endswith(TABLES)

    found = sorted({path for path in found if not _LEFTOVERS.fullmatch(path.name)}, key=str)
    visible = [path for path in found if not is_hidden(path)]
    check({path.parent for path in visible})
    # A glob such as *.dat names its files as surely as a list does.
    files = list(filter(is_table, visible)) or sorted(set(matches).intersection(visible), key=str)
    if not files:
        for path in visible:
            format_of(str(path))  # names a format that is not supported
    read = set(files)
    # Markers such as _SUCCESS and checksums hold no rows.
    return Listing(
        root, files, [path for path in found if path not in read and (is_table(path) or not is_hidden(path))]
    )


def _inside(path: Path) -> list[Path]:
    """The file itself, or the files of a folder at any depth. A link that leads nowhere counts as a file."""
    if not path.is_dir():
        return [path]
    return [file for child in path.iterdir() for file in _inside(child)]


def _check_local(folders: set[PurePath]) -> None:
    def holds(folder: PurePath, log: str) -> bool:
        return bool(glob.glob(log, root_dir=folder))  # noqa: PTH207 (it passes over folders that may not be listed)

    refuse_logged_tables({Path(os.path.realpath(folder)) for folder in folders}, holds)


def list_files(pattern: str, base: Path) -> Listing:
    """The local files that a path or glob names. `base` is the folder that it starts from."""
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (it leaves a name like ~$book.csv as it is)
    root = base / pattern
    if root.is_file():
        return Listing(root.parent, [root], [])
    matches = [root]
    if not root.is_dir():
        root = base / glob_root(pattern)
        matches = [base / name for name in glob.glob(pattern, root_dir=base, recursive=True)]  # noqa: PTH207
    elif table := delta_table(root, (path.name for path in (root / DELTA_LOG).glob("*"))):
        return table
    return sorted_out(root, matches, (file for match in matches for file in _inside(match)), _check_local)
