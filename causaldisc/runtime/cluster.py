"""The engine that runs the same functions on Dask workers."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from causaldisc.runtime.engine import Engine
from causaldisc.runtime.errors import InputError, RunError
from causaldisc.runtime.memory import MemoryLimit
from causaldisc.runtime.progress import Progress
from causaldisc.runtime.spill import SpillStore

T = TypeVar("T")
_PATIENCE = 30  # seconds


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
        return self._submit(_itself, (value,))

    def hold(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        return [self._submit(function, call) for call in calls]

    derive = hold

    def map(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> Iterator[T]:
        futures = self.hold(function, calls)[::-1]
        while futures:
            yield self._result(futures.pop())
            self.progress.step(len(calls) - len(futures), len(calls))

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=_PATIENCE)
            except TimeoutError:
                if not self._client.nthreads():
                    raise RunError("--scheduler: every worker is gone. Start one and run again.") from None
            except (self._dask.KilledWorker, self._dask.client.FutureCancelledError) as error:
                raise RunError(f"--scheduler: the cluster gave up on a task ({error}).") from None

    def close(self) -> None:
        self._client.close()
        super().close()


def _itself(value: T) -> T:
    return value
