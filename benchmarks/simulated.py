"""Finds planted causes, and counts invented ones, on simulated cohorts.

    python benchmarks/simulated.py BENCH causes|next_visit|null|traps|planted|risks [--seeds N] [--first-seed N]

BENCH is the folder that holds the simulators and their scorer: cohort.py, traps.py and score.py.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import causaldisc

TRAPS = ("terminal", "per_visit", "next_visit", "own_visit", "stayers", "seasonal")
NULL = "cohort.py --subjects 200000 --null --baseline 0.008 --detection"
SUITES = {
    "causes": (6, ["cohort.py --subjects 50000"]),
    "next_visit": (6, ["cohort.py --subjects 50000 --detection next_visit"]),
    "risks": (6, ["cohort.py --subjects 100000"]),
    "null": (15, [f"{NULL} at_onset", f"{NULL} next_visit"]),
    "traps": (10, [f"traps.py --trap {trap}" for trap in TRAPS]),
    "planted": (2, [f"traps.py --planted --trap {trap}" for trap in TRAPS]),
}


def script(bench: Path, line: str, *more: object) -> str:
    name, *flags = line.split()
    command = [sys.executable, "-B", bench / name, *flags, *map(str, more)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def scores(bench: Path, line: str, seeds: range) -> Iterator[dict]:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            script(bench, line, folder, "--seed", seed)
            causaldisc.build(folder / "config.json", out=folder / "out")
            score = json.loads(script(bench, "score.py", folder / "out/model.json", folder / "truth.json"))
        print(f"  seed {seed}: {score}", file=sys.stderr, flush=True)
        yield score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bench", type=Path)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--first-seed", type=int, default=1)
    args = parser.parse_args()
    count, lines = SUITES[args.suite]
    for line in lines:
        total: Counter[str] = Counter()
        for score in scores(args.bench, line, range(args.first_seed, args.first_seed + (args.seeds or count))):
            total.update({key: score[key] for key in ("planted", "found", "exact", "covered")})
            total.update(
                {"runs": 1, "false codes": len(score["false"]), "runs with a false code": bool(score["false"])}
            )
        print(f"{line}: {dict(total)}", flush=True)


if __name__ == "__main__":
    main()
