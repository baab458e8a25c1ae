"""--cache: what was decoded from local files, kept under the hash of their content.

A fault in the cache costs the time to decode again, and never the run. Runs share it without a lock: a file appears
under its name only when it is whole, and is read at once and checked.
"""

import errno
import hashlib
import math
import os
import re
import secrets
import shutil
import stat
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from causaldisc.data.entries import Fields, packed, size_of, unpacked
from causaldisc.runtime.errors import InputError
from causaldisc.runtime.memory import GB, MB, MemoryLimit

FOLDER = ".causaldisc-cache"  # within the one that the user names; hidden, so that no source takes in its files
_IGNORE = ".gitignore"
# An entry is named by its file's content and its key, and an origin by the path of the file that it describes.
_OURS = re.compile(r"(?P<content>[0-9a-f]{32})-[0-9a-f]{32}\.entry|[0-9a-f]{32}\.(origin|partial)")
_DECODING = ("__init__", "data/*", "config/units", "runtime/arrays", "runtime/randomness")  # the modules that decode
_UNUSED_SECONDS = 35 * 86_400  # so that a monthly job still finds its entries
_ABANDONED_SECONDS = 3600  # after which no run is still writing a partial file
_TICK_NANOSECONDS = 2 * 10**9  # the coarsest step in which a file system records times
_HASHED_AT_ONCE = 4 * MB  # bytes; after each step the thread must wait for the GIL, which an import holds for long
_LARGEST_SHARE = 0.02  # of a memory limit, for one entry: reading or writing it takes a few copies
_SPARE_SHARE, _SPARE_BYTES = 0.1, 5 * GB  # the smaller of these stays free, for temporary files and results
Outcome = Literal["read", "written", "unwritten"]


class Stamp(NamedTuple):
    """What shows that a file has changed during a run."""

    size: int
    modified: int
    changed: int  # which, unlike the time of modification, no program can set back


def stamp_of(path: str) -> Stamp | None:
    with suppress(OSError):
        facts = Path(path).stat()
        return Stamp(facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return None


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _decoding_version() -> str:
    """Changes with the code that decodes, with its libraries, and with how this machine's Polars hashes."""
    here = Path(__file__)
    patterns = (f"{module}{here.suffix}" for module in _DECODING)
    modules = sorted(path for pattern in patterns for path in here.parent.parent.glob(pattern))
    versions = pl.__version__, np.__version__, pl.Series(["a"]).hash().item()
    return _name(b"".join([repr(versions).encode(), *map(Path.read_bytes, modules)]))


class Cache:
    """A folder that only its owner can read.

    counts: the entries that this run has read, written, and could not write.
    """

    def __init__(self, given: str | os.PathLike[str], memory: MemoryLimit | None = None) -> None:
        self._largest = memory.size * _LARGEST_SHARE if memory else math.inf
        self._folder = Path(given).expanduser().absolute() / FOLDER
        self.counts: dict[Outcome, int] = {"read": 0, "written": 0, "unwritten": 0}
        self._counting = threading.Lock()
        self._files: dict[tuple[str, Stamp], Entries] = {}
        try:
            self._make_folder()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise InputError(
                    f'--cache: "{given}" cannot hold a cache ({error.strerror}). Name a folder that you may write to.'
                ) from None
        ignore = self._folder / _IGNORE
        self._is_ignored = os.path.isfile(ignore) or self._write(_IGNORE, [b"*\n"])  # noqa: PTH113 (it never raises)

    def _make_folder(self) -> None:
        for folder in (self._folder.parent, self._folder):
            with suppress(FileExistsError):
                folder.mkdir(stat.S_IRWXU, parents=True)
                folder.chmod(stat.S_IRWXU)  # whatever the umask
        facts = self._folder.lstat()
        if not stat.S_ISDIR(facts.st_mode) or (hasattr(os, "geteuid") and facts.st_uid != os.geteuid()):
            raise InputError(f"--cache: {self._folder} is not a folder of your own. Name another, or remove it.")
        if facts.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            self._folder.chmod(stat.S_IRWXU)

    def entries(self, path: str, stamp: Stamp) -> "Entries":
        """Those of a local file, as it was when it had this stamp."""
        return self._files.setdefault((path, stamp), _FileEntries(self, path, stamp)) if stamp.size else UNCACHED

    def count(self, outcome: Outcome) -> None:
        with self._counting:
            self.counts[outcome] += 1

    def load(self, name: str, is_use: bool = True) -> Fields | None:
        """None if there is no such file, or it is damaged or too large."""
        path = self._folder / name
        with suppress(OSError, pl.exceptions.PolarsError):
            if path.stat().st_size <= self._largest:
                if is_use:
                    with suppress(OSError):  # a cache that cannot be written still serves
                        os.utime(path)
                return unpacked(name, np.fromfile(path, np.uint8))
        return None

    def save(self, name: str, fields: Fields) -> bool:
        """Whether it could be written."""
        fields = [field.collect() if isinstance(field, pl.LazyFrame) else field for field in fields]
        if not self._is_ignored or size_of(fields) > self._largest:
            return False
        with suppress(OSError, pl.exceptions.PolarsError):
            disk = shutil.disk_usage(self._folder)
            return disk.free >= min(_SPARE_SHARE * disk.total, _SPARE_BYTES) and self._write(name, packed(name, fields))
        return False

    def _write(self, name: str, pieces: Iterable[bytes | memoryview]) -> bool:
        partial, private = self._folder / f"{secrets.token_hex(16)}.partial", stat.S_IRUSR | stat.S_IWUSR
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, private)) as file:
                partial.chmod(private)  # whatever the umask
                file.writelines(pieces)
            partial.replace(self._folder / name)
        except OSError:
            with suppress(OSError):
                partial.unlink()
            return False
        return True

    def note_origin(self, path: str, size: int, content: str) -> None:
        """Records which content a path now has."""
        spelt = os.fsencode(Path(path).parent.resolve() / Path(path).name)
        name = f"{_name(spelt)}.origin"
        if not (known := self.load(name)) or known[-1] != content:
            self.save(name, [np.frombuffer(spelt, np.uint8), size, content])

    def sweep(self) -> None:
        """Deletes the entries of files that are gone or rewritten, those long unused, and what killed runs left.

        An origin says which content a path had when a run last read it. Each content that one still names is kept, so
        a run leaves the entries of another config alone.
        """
        files: list[re.Match[str]] = []
        with suppress(OSError):
            files = [match for path in self._folder.iterdir() if (match := _OURS.fullmatch(path.name))]
        current = set()
        for file in sorted(files, key=lambda file: bool(file["content"])):  # entries last
            name, path = file.string, self._folder / file.string
            with suppress(OSError):
                patience = _ABANDONED_SECONDS if name.endswith(".partial") else _UNUSED_SECONDS
                is_kept = time.time() - path.lstat().st_mtime < patience
                if file["content"]:
                    is_kept &= file["content"] in current
                elif is_kept and name.endswith(".origin"):
                    content = self._content_of(name)
                    is_kept = content is not None
                    current.add(content)
                if not is_kept:
                    path.unlink()

    def _content_of(self, origin: str) -> str | None:
        """The content that an origin names; None if its file is gone or has another size."""
        if fields := self.load(origin, is_use=False):
            path, size, content = fields
            if (stamp := stamp_of(os.fsdecode(path.tobytes()))) and stamp.size == size:
                return str(content)
        return None


class Entries:
    """What the cache holds of one file, by key. This one holds nothing."""

    def identify(self) -> None:
        """Hashes the file now, and not at the first use."""

    def get(self, key: str) -> Fields | None:
        return None

    def put(self, key: str, fields: Fields) -> None:
        """`fields` must have been read from the file since it was listed."""


UNCACHED = Entries()


class _FileEntries(Entries):
    def __init__(self, cache: Cache, path: str, stamp: Stamp) -> None:
        self._cache, self._path, self._stamp = cache, path, stamp
        self._hashing = threading.Lock()
        self._content: str | None = None  # its hash; None if it is no longer the file that was listed
        self._hashed_at: int | None = None

    def _hash(self) -> str | None:
        self._hashed_at = time.time_ns()
        with suppress(OSError), open(self._path, "rb", buffering=0) as file:  # noqa: PTH123
            digest, buffer = hashlib.sha256(), np.empty(min(self._stamp.size, _HASHED_AT_ONCE), np.uint8).data
            while size := file.readinto(buffer):
                digest.update(buffer[:size])
            return digest.hexdigest()[:32] if stamp_of(self._path) == self._stamp else None
        return None

    def identify(self) -> None:
        with self._hashing:
            if self._hashed_at is None and (content := self._hash()):
                self._content = content
                self._cache.note_origin(self._path, self._stamp.size, content)

    def _entry(self, key: str) -> str | None:
        """The name of a key's entry."""
        self.identify()
        return self._content and f"{self._content}-{_name(ascii((_decoding_version(), key)).encode())}.entry"

    def _is_unchanged(self) -> bool:
        """A second write within one tick of the file system's clock leaves no stamp, so then the bytes must tell."""
        with self._hashing:
            is_recent = abs((self._hashed_at or 0) - self._stamp.changed) < _TICK_NANOSECONDS
            if stamp_of(self._path) != self._stamp or (is_recent and self._hash() != self._content):
                self._content = None
            return self._content is not None

    def get(self, key: str) -> Fields | None:
        fields = self._cache.load(name) if (name := self._entry(key)) else None
        if fields is not None:
            self._cache.count("read")
        return fields

    def put(self, key: str, fields: Fields) -> None:
        name = self._entry(key)
        is_written = name and self._is_unchanged() and self._cache.save(name, fields)
        self._cache.count("written" if is_written else "unwritten")
