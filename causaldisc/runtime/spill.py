"""Where the arrays of a shard wait between passes: in memory, or in temporary files."""

import mmap
import tempfile
import threading
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from causaldisc.runtime.arrays import Array
from causaldisc.runtime.errors import RunError

_SMALLEST_SPILLED = 65_536  # bytes
_ALIGNMENT = 64  # bytes, as in a line of the processor's cache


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


Kept = Array | Spilled  # `kept[:]` is an array either way


def section(kept: Kept, start: int, stop: int) -> Kept:
    """A slice that stays on disk if the array is there."""
    if isinstance(kept, Spilled):
        return Spilled(kept.file, kept.offset + int(start) * kept.dtype.itemsize, kept.dtype, int(stop - start))
    return kept[start:stop]


class SpillStore:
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
            file.write(bytes(-file.tell() % _ALIGNMENT))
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
