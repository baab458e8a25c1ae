"""The lasso peer's design matrix: DuckDB finds the index dates of a cohort, and counts its codes in nested windows."""

import json
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray

from benchmarks.simulators.layout import CODE_COLUMNS, CONFIG, MARGIN, THRESHOLDS, WINDOWS

LEAST_TARGETS = 3  # a variable that holds for fewer is no candidate
LEAST_FIT = 0.05  # caps at 20 the weight of a lifetime that few non-targets reach


@dataclass(frozen=True)
class Features:
    matrix: sp.csc_matrix  # (subjects, covariates + candidates)
    is_target: NDArray[np.bool_]  # (subjects,)
    covariates: int  # the leading columns: the calendar, time on record, age and activity
    candidates: list[tuple[str, int, int]]  # the code, window and threshold of each other column


def features(folder: Path) -> Features:
    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false")
    scans = (
        f"SELECT PatientID id, Date - DATE '1970-01-01' t, {column} code FROM {_files(folder, f'{table.lower()}/*')}"
        for table, column in CODE_COLUMNS.items()
    )
    db.execute("CREATE VIEW events AS " + " UNION ALL ".join(scans))
    _create_cohort(db, folder)
    counts = ", ".join(f"count_if(c.t - e.t <= {window})::SMALLINT n{window}" for window in WINDOWS)
    db.execute(f"""
        CREATE TABLE counts AS SELECT i, y, code, {counts} FROM events e JOIN cohort c USING (id)
        WHERE c.t - e.t > {MARGIN} AND c.t - e.t <= {WINDOWS[-1]} GROUP BY ALL""")
    db.execute("""
        CREATE TABLE codes AS SELECT code, (row_number() OVER (ORDER BY code) - 1)::INT j
        FROM (SELECT DISTINCT code FROM counts)""")
    codes = db.execute("SELECT code FROM codes ORDER BY j").fetchnumpy()["code"]
    cells = db.execute("SELECT * EXCLUDE (code) FROM counts JOIN codes USING (code)").fetchnumpy()
    cohort = db.execute("SELECT y, t, t - born AS life, Age FROM cohort ORDER BY i").fetchnumpy()

    subjects, blocks, candidates = len(cohort["y"]), [], []
    covariates = [cohort["t"], cohort["life"], cohort["Age"] >= 60, cohort["Age"]]
    for window in WINDOWS:
        count = cells[f"n{window}"]
        covariates.append(np.log1p(np.bincount(cells["i"], count, subjects)))
        for threshold in THRESHOLDS:
            holds = count >= threshold
            is_candidate = np.bincount(cells["j"][holds & cells["y"]], minlength=len(codes)) >= LEAST_TARGETS
            holds &= is_candidate[cells["j"]]
            places = cells["i"][holds], (np.cumsum(is_candidate) - 1)[cells["j"][holds]]
            blocks.append(sp.csc_matrix((np.ones(holds.sum()), places), shape=(subjects, is_candidate.sum())))
            candidates += [(code, window, threshold) for code in codes[is_candidate]]
    standardised = np.column_stack([(column - np.mean(column)) / np.std(column) for column in covariates])
    matrix = sp.hstack([sp.csc_matrix(standardised), *blocks], format="csc")
    return Features(matrix, cohort["y"], len(covariates), candidates)


def _create_cohort(db: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """The table `cohort`: a row number `i`, whether it is a target `y`, its first day `born` and its index day `t`."""
    target = json.loads((folder / CONFIG).read_text())["targetSelections"][0]["selectedStates"][0]
    query = """
        SELECT id, min(t) born, max(t) gone, coalesce(min(t) FILTER (code = ?), -1) hit
        FROM events GROUP BY id ORDER BY id"""
    life = db.execute(query, [target]).fetchnumpy()

    # Non-targets get lifetimes that follow the targets' once those that do not fit are dropped.
    is_target, span = life["hit"] >= 0, life["gone"] - life["born"]
    lifetimes = np.sort((life["hit"] - life["born"])[is_target])
    fits = 1 - np.searchsorted(np.sort(span[~is_target]), lifetimes) / (~is_target).sum()
    weight = 1 / np.maximum(fits, LEAST_FIT)
    drawn = np.random.default_rng(0).choice(lifetimes, len(is_target), p=weight / weight.sum())
    kept = is_target | (drawn <= span)
    day = np.where(is_target, life["hit"], life["born"] + drawn)
    columns = {"id": life["id"], "born": life["born"], "y": is_target, "t": day}
    db.register("drawn", pa.table({name: column[kept] for name, column in columns.items()}))
    db.execute(f"""
        CREATE TABLE cohort AS SELECT (row_number() OVER (ORDER BY id) - 1)::INT AS i, * FROM (
          SELECT d.id, d.y, d.born, min(e.t) AS t FROM drawn d JOIN events e ON e.id = d.id AND e.t >= d.t GROUP BY ALL
        ) JOIN (SELECT PatientID id, Age FROM {_files(folder, "patients")}) USING (id)""")


def _files(folder: Path, stem: str) -> str:
    """Parquet files as an SQL string."""
    return "'" + str(folder / f"{stem}.parquet").replace("'", "''") + "'"
