"""Only decode the event columns of a cohort, with Polars: the floor for any tool.

python -m benchmarks.peers.scan FOLDER
"""

import sys
from pathlib import Path

import polars as pl

from benchmarks.simulators.layout import CODE_COLUMNS


def scan(folder: Path) -> None:
    for table, column in CODE_COLUMNS.items():
        totals = pl.col("PatientID").sum(), pl.col("Date").to_physical().sum(), pl.col(column).str.len_bytes().sum()
        pl.scan_parquet(folder / table.lower() / "*.parquet").select(totals).collect(engine="streaming")


if __name__ == "__main__":
    scan(Path(sys.argv[1]))
