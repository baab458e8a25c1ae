"""The formats of files, as their names tell them, and the libraries that some of them need."""

import importlib
from pathlib import PurePath
from typing import Any, Literal

from causaldisc.runtime.errors import InputError

Format = Literal["Parquet", "CSV", "Arrow", "JSON Lines", "Excel", "SAS", "Stata", "SPSS", "XES", "SQLite", "Delta"]


def _packed(*endings: str) -> tuple[str, ...]:
    return tuple(ending + packing for ending in endings for packing in ("", ".gz", ".zst"))


ENDINGS: dict[Format, tuple[str, ...]] = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "CSV": _packed(".csv", ".tsv", ".txt"),
    "Arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "JSON Lines": _packed(".jsonl", ".ndjson"),
    "Excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "SAS": (".sas7bdat", ".xpt"),
    "Stata": (".dta",),
    "SPSS": (".sav", ".zsav", ".por"),
    "XES": (".xes", ".xes.gz"),
    "SQLite": (".sqlite", ".sqlite3", ".db", ".db3"),
}
TABLES = tuple(ending for endings in ENDINGS.values() for ending in endings)
_UNSUPPORTED = (
    *(".avro", ".orc", ".xml", ".html", ".h5", ".hdf5", ".nc", ".mat", ".npy", ".npz", ".pkl", ".pickle", ".fst"),
    *(".rds", ".rda", ".rdata", ".duckdb", ".mdb", ".accdb", ".dbf", ".sql", ".numbers", ".docx", ".pdf"),
    *(".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".lz4"),
)


def format_of(name: str) -> Format:
    """The format of a file that is to be read. An ending that tells nothing, such as .dat, stands for CSV."""
    lower = name.lower()
    for kind, endings in ENDINGS.items():
        if lower.endswith(endings):
            return kind
    ending = PurePath(lower.removesuffix(".gz").removesuffix(".zst")).suffix
    if ending == ".json":  # as Spark names JSON Lines; in a folder, such a file is more often a config
        return "JSON Lines"
    if ending in TABLES:
        raise InputError(f"{name}: a compressed {ending} file cannot be read. Unpack it.")
    if ending in _UNSUPPORTED:
        raise InputError(f'{name}: the format "{ending}" is not supported. Save the table as Parquet or CSV.')
    return "CSV"


def library(module: str, extra: str, name: str) -> Any:
    """Imports what the source `name` is read with, or says which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{name}: needs the extra "{extra}" ({error}). In the clone of causaldisc, run pip install ".[{extra}]", '
            'or ".[all]" for every format.'
        ) from None
