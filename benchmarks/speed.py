"""Times whole processes side by side on a simulated cohort, and gives the ratios.

    python benchmarks/speed.py BENCH FOLDER SUITE [--subjects 1000000] [--repeats 3]

BENCH holds cohort.py and peer.py, which needs duckdb and pyarrow. Cohorts are kept in FOLDER for the next run.
The first row of each suite is the one that the others are set against. Each time is the median of the repeats.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

PEERS_JOB = {"generateInteractions": False, "estimateRisk": False}
PYTHON = [sys.executable, "-B"]
Command = list[str | Path]


def measure(command: Command) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


class Bench:
    def __init__(self, scripts: Path, folder: Path, subjects: int) -> None:
        self.scripts, self.folder, self.subjects = scripts, folder, subjects
        self.data = self.cohort()

    def cohort(self, *flags: str, subjects: int | None = None) -> Path:
        data = self.folder / "".join([str(subjects or self.subjects), *flags])
        if not (data / "truth.json").exists():
            measure([*PYTHON, self.scripts / "cohort.py", data, "--subjects", str(subjects or self.subjects), *flags])
        return data

    def retyped(self, name: str, change: pl.Expr) -> Path:
        data = self.folder / f"{self.subjects}-{name}"
        if not (data / "config.json").exists():
            for path in self.data.rglob("*.parquet"):
                (copy := data / path.relative_to(self.data)).parent.mkdir(parents=True, exist_ok=True)
                pl.scan_parquet(path).with_columns(change).sink_parquet(copy)
            (data / "config.json").write_bytes((self.data / "config.json").read_bytes())
        return data

    def run(
        self, name: str, *words: str, data: Path | None = None, edit: Callable | None = None, **keys: object
    ) -> Command:
        """A command, by default `build`, on the cohort's config with these keys changed."""
        data = data or self.data
        config = json.loads((data / "config.json").read_text()) | keys | {"name": name}
        if edit:
            edit(config)
        (data / f"{name}.json").write_text(json.dumps(config))
        return [sys.executable, "-m", "causaldisc", *(words or ["build"]), data / f"{name}.json", "--quiet"]

    def peer(self) -> dict[str, Command]:
        return {
            "peer": [*PYTHON, self.scripts / "peer.py", self.data],
            "scan": [*PYTHON, self.scripts / "peer.py", self.data, "--scan"],
            "build, the peer's job": self.run("lean", **PEERS_JOB),
            "build": self.run("plain"),
        }

    def layouts(self) -> dict[str, Command]:
        named = self.retyped("named", ("patient-" + pl.col("PatientID").cast(str)).alias("PatientID"))
        timed = self.retyped("timed", pl.selectors.date().cast(pl.Datetime("us")) + pl.duration(seconds=34_201))
        cohorts = {"sorted": self.data, "shuffled": self.cohort("--shuffle"), "text ids": named, "datetimes": timed}
        return {name: self.run("lean", data=data, **PEERS_JOB) for name, data in cohorts.items()}

    def features(self) -> dict[str, Command]:
        def rich(config: dict) -> None:
            for item, column in zip(config["objects"][1:], ("Code", "Drug"), strict=True):
                item["catalogues"] = [{"dimension": column, "prefixLengths": [4, 5]}]
            space = config["independentVariableSets"][0]["autoSpaceDefinitions"][-1]
            space["aggregations"] = [{"type": "COUNT"}, {"type": "SUM", "dimension": "Dosage"}]

        def drugs(*numbers: int) -> dict:
            states = [f"R{number:06d}" for number in numbers]
            return {"attribute": {"object": "Prescriptions", "dimension": "Drug"}, "selectedStates": states}

        return {
            "build": self.run("plain"),
            "SUM and three levels": self.run("rich", edit=rich),
            "all alternatives": self.run("others", computeAllAlternatives=True),
            "new users": self.run("users", indexSelections=[drugs(1, 2)], timeAtRisk=[1, 365]),
            "protective": self.run("protective", findProtective=True),
            "three suspects": self.run("suspects", alwaysReport=[drugs(50), drugs(500), drugs(900)]),
            "sites": self.run("sites", clusterDimension={"object": "Patients", "dimension": "Region"}),
            **{word: self.run("plain", word) for word in ("predict", "validate", "explore", "report", "check")},
        }

    def growth(self) -> dict[str, Command]:
        tenth = self.subjects // 10
        return {
            "a tenth of the subjects": self.run("plain", data=self.cohort(subjects=tenth)),
            "ten times the subjects": self.run("plain"),
            "ten times the codes": self.run("plain", data=self.cohort("--codes", "250000", subjects=tenth)),
            "ten times the targets": self.run("plain", data=self.cohort("--baseline", "0.15", subjects=tenth)),
        }

    def candidates(self) -> dict[str, Command]:
        return {"400,000 codes a table": self.run("plain", data=self.cohort("--codes", "400000"))}

    def limited(self) -> dict[str, Command]:
        cohorts = {"sorted": self.data, "shuffled": self.cohort("--shuffle")}
        return {name: self.run("plain", "build", "--memory-limit", "4GB", data=data) for name, data in cohorts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("suite", choices=["peer", "layouts", "features", "growth", "candidates", "limited"])
    parser.add_argument("--subjects", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    commands = getattr(Bench(args.bench, args.folder, args.subjects), args.suite)()
    runs = [[measure(command) for command in commands.values()] for _ in range(args.repeats)]
    medians = [[statistics.median(run[k][j] for run in runs) for j in (0, 1)] for k in range(len(commands))]
    for name, (seconds, memory) in zip(commands, medians, strict=True):
        ratios = f"{seconds / medians[0][0]:.3f} of the time, {memory / medians[0][1]:.2f} of the memory"
        print(f"{name:26}{seconds:7.2f} s {memory:6.0f} MB   {ratios}")


if __name__ == "__main__":
    main()
