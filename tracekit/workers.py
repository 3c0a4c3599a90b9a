"""Jobs on every core of this machine.

It uses loky because `concurrent.futures` either forks, which is unsafe beside DuckDB's threads, or
runs the user's script again in each worker when `tracekit.connect` is at its top level.
"""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from tracekit.errors import TracekitError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine's."""
    import loky  # type: ignore[import-untyped]

    return int(loky.cpu_count())


def run(work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> Generator[_Result, None, None]:
    """The result of each job, in order. Close the generator to stop the workers early."""
    pool = _pool(min(cores(), len(jobs))) if len(jobs) > 1 else None
    if pool is None:
        yield from map(work, jobs)
        return
    try:
        with _ctrl_c_held_back():
            futures = deque(pool.submit(work, job) for job in jobs)
        while futures:
            yield futures.popleft().result()
    except BrokenExecutor:
        raise TracekitError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(kill_workers=True)


def _pool(count: int) -> Any:
    import loky

    if count > 1:
        with suppress(OSError, NotImplementedError):  # a sandbox may have no semaphores
            return loky.ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),))
    return None


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Ctrl-C is the parent's to handle. A worker that starts inside this block never gets it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end_with(parent: int) -> None:
    """A worker must not outlive a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
