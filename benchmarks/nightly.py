"""Does `diff` stay quiet on small changes of a cohort, and speak up when a cause goes?

python benchmarks/nightly.py COHORT [COHORT ...]      folders that cohort.py wrote
"""

import json
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl

import causaldisc


def model(folder: Path, is_kept: pl.Expr, of_patients: bool = False) -> object:
    config = json.loads((folder / "config.json").read_text())
    for item in config["objects"]:
        table = pl.scan_parquet(folder / item["source"])
        item["source"] = table.filter(is_kept) if of_patients or "parent" in item else table
    return causaldisc.build(config).model


def main() -> None:
    for folder in map(Path, sys.argv[1:]):
        whole = model(folder, pl.lit(True))
        last = pl.scan_parquet(folder / "diagnoses").select(pl.col("Date").max()).collect().item()
        code = json.loads((folder / "truth.json").read_text())["causes"][0]["states"][0]
        changed = {
            "less 1% of the subjects": model(folder, pl.col("PatientID").hash() % 100 != 0, of_patients=True),
            "less the last week": model(folder, pl.col("Date") <= last - timedelta(7)),
            "less one cause": model(folder, pl.nth(2) != code),
        }
        print(folder.name, {name: int(causaldisc.diff(whole, other).is_material) for name, other in changed.items()})


if __name__ == "__main__":
    main()
