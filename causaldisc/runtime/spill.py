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
    padding: int = 0  # the bytes after it that no other array has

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
        offset = kept.offset + int(start) * kept.dtype.itemsize
        return Spilled(kept.file, offset, kept.dtype, int(stop - start), kept.padding if stop == kept.size else 0)
    return kept[start:stop]


class _File:
    """A temporary file whose free stretches are used again, which costs a fraction of new pages."""

    def __init__(self) -> None:
        self.handle = tempfile.TemporaryFile()  # noqa: SIM115
        self._writing, self._booking = threading.Lock(), threading.Lock()
        self._end = 0
        self._free: dict[int, int] = {}  # the end of each free stretch, by its start

    def reuse(self, size: int) -> int | None:
        """Takes so many bytes from a free stretch, and gives their offset; None if none is that long."""
        with self._booking:
            for start, end in self._free.items():
                if (offset := start + -start % _ALIGNMENT) + size <= end:
                    del self._free[start]
                    self._free[offset + size] = end
                    return offset
        return None

    def extend(self, size: int) -> int:
        """Takes so many bytes at the end, and gives their offset."""
        with self._booking:
            self._end += size
            return self._end - size

    def free(self, start: int, end: int) -> None:
        with self._booking:
            start = next((first for first, last in self._free.items() if last == start), start)
            self._free[start] = self._free.pop(end, end)

    def write(self, offset: int, array: Array) -> None:
        with self._writing:
            self.handle.seek(offset)
            self.handle.write(np.ascontiguousarray(array).data)
            self.handle.flush()


class SpillStore:
    """Keeps arrays in memory, or in files that have no name and so die with the process."""

    def __init__(self, on_disk: bool) -> None:
        self.on_disk = on_disk
        self._files: dict[int, _File] = {}  # by the thread that extends it

    def _room(self, size: int) -> tuple[_File, int]:
        for file in list(self._files.values()):
            if (offset := file.reuse(size)) is not None:
                return file, offset
        if (thread := threading.get_ident()) not in self._files:
            self._files[thread] = _File()
        return self._files[thread], self._files[thread].extend(size)

    def keep(self, array: Array) -> Kept:
        if not self.on_disk or array.nbytes < _SMALLEST_SPILLED:
            return array
        padding = -array.nbytes % _ALIGNMENT
        try:
            file, offset = self._room(array.nbytes + padding)
            file.write(offset, array)
        except OSError as error:
            raise RunError(
                f"{tempfile.gettempdir()}: cannot hold the sorted events ({error.strerror}). "
                "Free some space, or set TMPDIR to a larger disk."
            ) from None
        return Spilled(file.handle, offset, array.dtype, array.size, padding)

    def release(self, kept: Kept) -> None:
        """Lets later arrays overwrite one that nothing reads any more, if it lies in this store's files."""
        for file in list(self._files.values()):
            if isinstance(kept, Spilled) and kept.file is file.handle and kept.size:
                file.free(kept.offset, kept.offset + kept.size * kept.dtype.itemsize + kept.padding)

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].handle.close()
