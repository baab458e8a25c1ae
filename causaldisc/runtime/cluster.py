"""The engine that runs the same functions on Dask workers."""

import importlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError, RunError
from causaldisc.runtime.memory import MemoryLimit
from causaldisc.runtime.progress import Progress
from causaldisc.runtime.spill import SpillStore

T = TypeVar("T")
_PATIENCE = 30  # seconds
_SHARED = ("causaldisc", "polars")  # another version of either may read, code or count events otherwise


def _version_probe() -> Callable[[], dict[str, str | None]]:
    """A function that gives the version of each shared package, or None. It is local, so that Dask sends its code."""

    def versions() -> dict[str, str | None]:
        found: dict[str, str | None] = dict.fromkeys(_SHARED)
        for name in _SHARED:
            with suppress(ImportError, AttributeError):
                found[name] = importlib.import_module(name).__version__
        return found

    return versions


class _Call:
    """Hides arguments that are not handles from Dask, which would search and rebuild them."""

    def __init__(self, function: Callable[..., Any], fixed: dict[int, Any]) -> None:
        self.function, self.fixed = function, fixed

    def __call__(self, *held: Any) -> Any:
        rest = iter(held)
        count = len(held) + len(self.fixed)
        return self.function(*(self.fixed[k] if k in self.fixed else next(rest) for k in range(count)))


class Cluster(Engine):
    holds_events = False

    def __init__(self, address: str, threads: int | None, memory: MemoryLimit | None, progress: Progress) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError('--scheduler needs Dask. Install this package with its extra "cluster".') from None
        super().__init__(threads, memory, progress)
        self._dask = distributed
        self._serial = itertools.count()
        try:
            self._client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
            self._client.wait_for_workers(1, timeout=_PATIENCE)
        except ValueError as error:
            raise InputError(f'--scheduler: "{address}" should look like tcp://host:8786 ({error}).') from None
        except (OSError, TimeoutError) as error:
            raise RunError(f"--scheduler: no worker answers at {address} ({error}). Start one.") from None
        self._checked: set[str] = set()  # the addresses of workers
        try:
            self._require_same(f"the scheduler at {address}", self._client.run_on_scheduler(_version_probe()))
            self._check_new_workers()
        except RunError:
            self.close()
            raise

    @staticmethod
    def _require_same(who: str, theirs: dict[str, str | None]) -> None:
        for name, ours in _version_probe()().items():
            if theirs[name] != ours:
                has = f"has {name} {theirs[name]}" if theirs[name] else f"cannot import {name}"
                raise RunError(f"--scheduler: {who} {has}, and this machine has {ours}. Install that version there.")

    def _check_new_workers(self) -> None:
        """Workers may join at any time, and one with another version may die of its first task.

        So this comes before any task is sent, and after every pass and every failure.
        """
        if new := sorted(set(self._client.nthreads()) - self._checked):
            # A worker that has just died gives no answer, and is asked again if it is still listed.
            answers = self._client.run(_version_probe(), workers=new, on_error="ignore")
            for address, versions in sorted(answers.items()):
                self._require_same(f"the worker at {address}", versions)
                self._checked.add(address)

    def spill(self, events: int) -> SpillStore:
        return SpillStore(on_disk=False)  # a worker spills to disk by itself

    def _submit(self, function: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        def is_held(value: Any) -> bool:
            return isinstance(value[0] if isinstance(value, list) and value else value, self._dask.Future)

        task = _Call(function, {k: value for k, value in enumerate(call) if not is_held(value)})
        key = f"{function.__name__}-{self._client.id}-{next(self._serial)}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # the instances' keys, which every reader needs
            return self._client.submit(task, *filter(is_held, call), key=key)

    def share(self, value: Any) -> Any:
        # A task, unlike scattered data, can be made again when its worker dies.
        return self.hold(_itself, [(value,)])[0]

    def hold(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        self._check_new_workers()
        return [self._submit(function, call) for call in calls]

    derive = hold

    def map(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        futures = self.hold(function, calls)[::-1]
        while futures:
            yield self._result(futures.pop())
            self.progress.step(len(calls) - len(futures), len(calls))
        self._check_new_workers()

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_PATIENCE)
            except Exception as error:
                self._check_new_workers()
                if isinstance(error, self._dask.KilledWorker | self._dask.client.FutureCancelledError):
                    raise RunError(f"--scheduler: the cluster gave up on a task ({error}).") from None
                if not isinstance(error, TimeoutError):
                    raise
                if not self._client.nthreads():
                    raise RunError("--scheduler: every worker is gone. Start one and run again.") from None

    def close(self) -> None:
        self._client.close()
        super().close()


def _itself(value: T) -> T:
    return value
