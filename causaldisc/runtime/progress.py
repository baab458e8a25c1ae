"""What a run tells its caller while it works."""

import time
from collections.abc import Callable

# Called with the stage's name, the steps done and the steps in all (0 where they are not known).
Listener = Callable[[str, int, int], None]


class Progress:
    """Passes stages on to a listener, and keeps the seconds that each took."""

    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
        self._stage = "Starting"
        self._since = time.perf_counter()
        self.seconds: dict[str, float] = {}

    def stage(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[self._stage] = round(self.seconds.get(self._stage, 0) + now - self._since, 3)
        self._stage, self._since = name, now
        self.step(0, 0)

    def step(self, done: int, total: int) -> None:
        if self._listener:
            self._listener(self._stage, done, total)
