"""What every simulated database shares: its dates, its config, and the folder that keeps it."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.simulators.layout import CODE_COLUMNS, CONFIG, FIRST_DAY, TRUTH, Json

Ints = NDArray[np.integer]
Floats = NDArray[np.floating]
Mask = NDArray[np.bool_]


class Simulation(Protocol):
    """A dataclass of a simulator's options."""

    seed: int

    def write(self, folder: Path) -> None:
        """Write the tables, the config and the truth."""


def simulated(simulation: Simulation, cache: Path) -> Path:
    """The simulation's folder in `cache`, named for its options, and written unless it is there."""
    options = (f"{name}={value}" for name, value in asdict(simulation).items())
    return written_once(cache / "-".join([type(simulation).__name__.lower(), *options]), simulation.write)


def written_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """`folder`, filled by `write` unless it exists. An interrupted run leaves no partial folder under that name."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=folder.parent) as scratch:
            draft = Path(scratch, folder.name)
            draft.mkdir()
            write(draft)
            if not folder.exists():  # Another run may have been quicker.
                draft.rename(folder)
    return folder


def read_json(path: Path) -> Json:
    return json.loads(path.read_text())


def write_json(path: Path, content: Json) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def write_documents(folder: Path, config: Json, truth: Json) -> None:
    write_json(folder / CONFIG, config)
    write_json(folder / TRUTH, truth)


def write_table(path: Path, table: pl.DataFrame) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table.write_parquet(path)


def dates(days: Ints) -> pl.Series:
    return pl.Series(days + FIRST_DAY, dtype=pl.Int32).cast(pl.Date)


def observed(events: pl.DataFrame, start: Ints, end: Ints) -> pl.DataFrame:
    """The events (`who`, `day`, `code`) from each subject's `start` up to, but not on, its `end`."""
    who, day = events["who"].to_numpy(), events["day"].to_numpy()
    return events.filter((start[who] <= day) & (day < end[who]))


def event_table(name: str, events: pl.DataFrame, first_id: int = 0) -> pl.DataFrame:
    """Events (`who`, `day`, `code`) under the columns of the table `name`."""
    ids = events["who"].cast(pl.Int64) + first_id
    return pl.DataFrame({"PatientID": ids, "Date": dates(events["day"].to_numpy()), CODE_COLUMNS[name]: events["code"]})


def patient_column(name: str) -> Json:
    return {"object": "Patients", "dimension": name}


def selection(table: str, *codes: str) -> Json:
    return {"attribute": {"object": table, "dimension": CODE_COLUMNS[table]}, "selectedStates": list(codes)}


def base_config(name: str, source: str, target: str) -> Json:
    """Patients, their event tables and a diagnosis as the target. `source` has `{}` for a table's lower-case name."""
    link = {"parent": "Patients", "foreignKey": "PatientID", "timeDimension": "Date"}
    children = [{"name": table, "source": source.format(table.lower()), **link} for table in CODE_COLUMNS]
    return {
        "name": name,
        "objects": [{"name": "Patients", "source": "patients.parquet", "key": "PatientID"}, *children],
        "targetSelections": [selection("Diagnoses", target)],
    }
