"""The time and memory of a process, and the time of a call's stages."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
CAUSALDISC = (sys.executable, "-m", "causaldisc")
RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10  # macOS counts bytes, and Linux kilobytes


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float  # at the peak


def measure(command: Command, environment: Mapping[str, str] | None = None, is_silent: bool = False) -> Usage:
    """Runs `command` in the repository's root, with these further environment variables.

    A child's peak memory starts at its parent's, so a small, new process starts the command.
    is_silent: whether its warnings are shown only if it fails.
    """
    launcher = [sys.executable, "-m", "benchmarks.timing", *command]
    root, variables = Path(__file__).resolve().parent.parent, {**os.environ, **(environment or {})}
    errors = subprocess.PIPE if is_silent else None
    done = subprocess.run(launcher, stdout=subprocess.PIPE, stderr=errors, cwd=root, env=variables, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr or ''}Failed: {' '.join(map(str, command))}")
    return Usage(*map(float, done.stdout.split()))


class Stages:
    """A `progress` listener that keeps the seconds of each stage that has ended."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._stage, self._since = "Starting", time.perf_counter()

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.perf_counter()
        self.seconds[self._stage] += now - self._since
        self._stage, self._since = stage, now


def _launch(command: Command) -> int:
    began = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    print(time.perf_counter() - began, usage.ru_maxrss / RSS_PER_MB)
    return int(status != 0)


if __name__ == "__main__":
    sys.exit(_launch(sys.argv[1:]))
