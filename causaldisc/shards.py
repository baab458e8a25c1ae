"""Where pure functions of shards run, and where their arrays wait between passes."""

import mmap
import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from causaldisc.errors import InputError, RunError
from causaldisc.progress import Progress

Array = NDArray[Any]
T = TypeVar("T")

_IN_MEMORY = 10_000_000  # events
_SMALLEST_SPILLED = 65_536  # bytes


@dataclass(frozen=True)
class Spilled:
    """An array in a temporary file. It takes memory only while a slice of it is in use."""

    file: IO[bytes]
    offset: int
    dtype: np.dtype[Any]
    size: int

    def __getitem__(self, part: slice) -> Array:
        start, stop, _ = part.indices(self.size)
        if stop <= start:
            return np.empty(0, self.dtype)
        first = self.offset + start * self.dtype.itemsize
        skip = first % mmap.ALLOCATIONGRANULARITY
        length = skip + (stop - start) * self.dtype.itemsize
        view = mmap.mmap(self.file.fileno(), length, offset=first - skip, access=mmap.ACCESS_COPY)
        return np.frombuffer(view, self.dtype, stop - start, skip)


Kept = Array | Spilled


def section(kept: Kept, start: int, stop: int) -> Kept:
    """A slice that stays on disk if the array is there."""
    if isinstance(kept, Spilled):
        return Spilled(kept.file, kept.offset + int(start) * kept.dtype.itemsize, kept.dtype, int(stop - start))
    return kept[start:stop]


class Shelf:
    """Keeps arrays in memory, or in files that have no name and so die with the process."""

    def __init__(self, on_disk: bool) -> None:
        self._on_disk = on_disk
        self._files: dict[int, IO[bytes]] = {}

    def keep(self, array: Array) -> Kept:
        if not self._on_disk or array.nbytes < _SMALLEST_SPILLED:
            return array
        thread = threading.get_ident()
        try:
            if thread not in self._files:
                self._files[thread] = tempfile.TemporaryFile()  # noqa: SIM115
            file = self._files[thread]
            file.write(bytes(-file.tell() % 64))
            offset = file.tell()
            file.write(np.ascontiguousarray(array).data)
            file.flush()
        except OSError as error:
            raise RunError(
                f"{tempfile.gettempdir()}: cannot hold the sorted events ({error.strerror}). "
                "Free some space, or set TMPDIR to a larger disk."
            ) from None
        return Spilled(file, offset, array.dtype, array.size)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()


class Engine:
    """Runs functions on threads. A handle stands for a value that stays where it was made."""

    def __init__(self, threads: int | None = None, memory: int | None = None, progress: Progress | None = None) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise InputError(f"--threads: {threads} should be from 1 to 1024.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = threads or cores
        if memory:
            # A thread at work on a shard needs up to half a gigabyte; half of the limit is for the search.
            self.threads = max(1, min(self.threads, memory >> 30))
        self.memory = memory
        self.progress = progress or Progress()
        self._pool = ThreadPoolExecutor(self.threads)
        self._shelves: list[Shelf] = []

    def shelf(self, events: int) -> Shelf:
        self._shelves.append(Shelf(on_disk=events > _IN_MEMORY))
        return self._shelves[-1]

    def share(self, value: Any) -> Any:
        """A handle on a value that many calls need."""
        return value

    def hold(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Handles on the results of `function`, which takes handles as their values."""
        return list(self.map(function, calls))

    def derive(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """As `hold`, for a function that only picks a part of a held value."""
        return [function(*call) for call in calls]

    def map(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        """The results in order. Few are in flight at once, so that they can be added up as they come."""
        waiting: deque[Future[T]] = deque()
        for done in range(-2 * self.threads, len(calls)):
            if done + 2 * self.threads < len(calls):
                waiting.append(self._pool.submit(function, *calls[done + 2 * self.threads]))
            if done >= 0:
                yield waiting.popleft().result()
                self.progress.step(done + 1, len(calls))

    def beside(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Work on the caller's own data, on this machine's threads."""
        return list(self._pool.map(function, items))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for shelf in self._shelves:
            shelf.close()
