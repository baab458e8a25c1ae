"""What only a process of its own can do about memory: tune its allocators, stop at a limit, and outlive an abort."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from causaldisc.cli import console
from causaldisc.runtime.memory import GB, MB, MemoryLimit, call_libc, release_freed_memory, resident_bytes, size_text
from causaldisc.runtime.progress import Listener

_TIGHT = 2 * GB  # below which freed memory goes back to the system at once, though that takes time
_GARBAGE_OBJECTS = 10_000  # between collections; compiling a loop leaves many
_GRACE_SECONDS = 10  # for a child to heed a signal, which it cannot while it spins for want of memory
_LOOK_SECONDS = 0.005
_CROWDED = 0.8  # of the limit, from which freed memory goes back; and again whenever the room left falls to that share
_HEADROOM = 10 * MB  # about what a run can take between two looks
_M_MMAP_THRESHOLD, _PR_SET_PDEATHSIG = -3, 1  # from Linux's malloc.h and prctl.h
_MATERIAL_CHANGE = 65  # a child's exit code in the place of 1, with which OpenBLAS gives up


@dataclass
class Process:
    is_ours: bool = False  # false where another program, such as a test, runs a command line


process = Process()


def _economise(limit: MemoryLimit) -> None:
    """Polars reads these settings once, at import."""
    threads = min(limit.threads, int(os.environ.get("POLARS_MAX_THREADS") or os.cpu_count() or 1))
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    os.environ.setdefault("POLARS_NO_FAST_FILE_COUNT", "1")  # the fast count maps a whole CSV file into memory
    os.environ.setdefault("POLARS_CSV_CHUNK_SIZE", str(MB))
    for ahead in ("POLARS_CSV_CHUNK_PREFETCH_LIMIT", "POLARS_ROW_GROUP_PREFETCH_SIZE"):
        os.environ.setdefault(ahead, str(2 * threads))
    if limit.size < _TIGHT:
        os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
        call_libc("mallopt", _M_MMAP_THRESHOLD, MB)
        gc.set_threshold(_GARBAGE_OBJECTS)


@contextmanager
def held_to(given: str | None, listener: Listener | None) -> Iterator[Listener | None]:
    """Ends the process if it reaches the limit inside the block. Gives the listener to use there."""
    if given is None or not process.is_ours:
        yield listener
        return
    limit, stage, is_over = MemoryLimit(given), "Starting", threading.Event()
    _economise(limit)

    def note(name: str, done: int, total: int) -> None:
        nonlocal stage
        if name != stage and limit.size < _TIGHT:
            gc.collect()
            release_freed_memory()
        stage = name
        if listener:
            listener(name, done, total)

    def watch() -> None:
        crowded = _CROWDED * limit.size
        while not is_over.wait(_LOOK_SECONDS):
            if (held := resident_bytes()) > crowded:
                release_freed_memory()
                held = resident_bytes()
                crowded = max(_CROWDED * limit.size, limit.size - _CROWDED * (limit.size - held))
            # Once files are being replaced, stopping would save nothing and might mix two runs.
            if held > limit.size - _HEADROOM and stage not in ("Writing", "Done"):
                console.log(
                    f'error: --memory-limit: the stage "{stage}" needs more than {size_text(limit.size)}. Try '
                    f"{size_text(2 * limit.size)}, or fewer rows or columns. Earlier results are as they were."
                )
                os._exit(3)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield note
    finally:
        is_over.set()


def system_limit() -> str | None:
    """The limit that Linux sets on this process's allocations, in words; None if there is none."""
    if sys.platform != "linux":
        return None
    import resource

    for flag, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if (size := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            return f"ulimit {flag} allows {size_text(size)}"
    return None


def continue_in_child() -> int:
    """Returns in a child process only, with the exit code by which that tells of a material change.

    When an allocation fails, Polars and LLVM abort the process and OpenBLAS exits with 1, and Python can catch neither.
    The parent waits, and turns such an end into exit 3.
    """
    child = os.fork()
    if not child:
        call_libc("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)  # or it would keep the results folder locked
        return _MATERIAL_CHANGE

    def pass_on(caught: int, _: object) -> None:
        os.kill(child, caught)
        signal.alarm(_GRACE_SECONDS)

    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, pass_on)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code not in (0, 2, 3, _MATERIAL_CHANGE):
        how = signal.strsignal(-code) if code < 0 else f"exit {code}"
        console.log(f"error: out of memory, it seems: {system_limit()}, and a library ended the run ({how}). Raise it.")
        code = 3
    os._exit(1 if code == _MATERIAL_CHANGE else code)
