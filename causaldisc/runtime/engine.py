"""Where pure functions of shards run."""

import copy
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from causaldisc.runtime.errors import InputError
from causaldisc.runtime.memory import MemoryLimit
from causaldisc.runtime.progress import Progress
from causaldisc.runtime.spill import SpillStore

T = TypeVar("T")
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]  # as `Engine.map_local`

_IN_MEMORY = 10_000_000  # events; more are kept in temporary files


class Engine:
    """Runs functions on threads. `Cluster` runs the same calls on other machines.

    A handle stands for a value that stays where it was made; on threads it is the value itself. A call is a tuple of
    arguments, and the function receives each handle among them as its value.
    """

    holds_events = True  # in this process

    def __init__(
        self, threads: int | None = None, memory: MemoryLimit | None = None, progress: Progress | None = None
    ) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise InputError(f"--threads: {threads} should be from 1 to 1024.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = min(threads or cores, memory.threads) if memory else threads or cores
        self.memory = memory
        self.progress = progress or Progress()
        self._pool = ThreadPoolExecutor(self.threads)
        self._spills: list[SpillStore] = []

    def scaled(self, size: int) -> int:
        """The size of a unit of work, made smaller under a tight memory limit."""
        return int(size * self.memory.scale) if self.memory else size

    def spill(self, events: int) -> SpillStore:
        """A place to keep so many events until the engine closes."""
        self._spills.append(SpillStore(on_disk=events > self.scaled(_IN_MEMORY)))
        return self._spills[-1]

    @contextmanager
    def branch(self, n_at_once: int = 1) -> Iterator[Self]:
        """An engine like this one for one of so many tasks, on the same cluster if any. It reports no progress.

        Its threads and files are its own and end with it, so that no task ever waits for another's threads.
        """
        branch = copy.copy(self)
        branch.threads = max(1, self.threads // n_at_once)
        branch.progress, branch._pool, branch._spills = Progress(), ThreadPoolExecutor(branch.threads), []
        try:
            yield branch
        finally:
            Engine.close(branch)

    def share(self, value: Any) -> Any:
        """A handle on a value that many calls need."""
        return value

    def hold(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """A handle on the result of each call."""
        return list(self.map(function, calls))

    def derive(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """As `hold`, for a function that only picks a part of a held value."""
        return [function(*call) for call in calls]

    def map(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        """The results in order. Few are in flight at once, so that they can be added up as they come."""
        waiting: deque[Future[T]] = deque()
        ahead = 2 * self.threads
        for done in range(-ahead, len(calls)):
            if done + ahead < len(calls):
                waiting.append(self._pool.submit(function, *calls[done + ahead]))
            if done >= 0:
                yield waiting.popleft().result()
                self.progress.step(done + 1, len(calls))

    def map_local(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Work on the caller's own data, on this machine's threads."""
        return list(self._pool.map(function, items))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for spill in self._spills:
            spill.close()
