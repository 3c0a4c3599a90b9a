"""Jobs on every core of this machine.

It uses loky because `concurrent.futures` either forks, which is unsafe beside DuckDB's threads, or
runs the user's script again in each worker when `tracekit.connect` is at its top level.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from tracekit.errors import TracekitError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine's."""
    import loky  # type: ignore[import-untyped]

    return int(loky.cpu_count())


def run(work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> Generator[_Result, None, None]:
    """The result of each job, in order. Close the generator to stop the workers early."""
    if len(jobs) < 2 or cores() < 2:
        yield from map(work, jobs)
        return
    import loky

    count = min(cores(), len(jobs))
    pool = loky.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(os.getpid(),))
    try:
        for future in [pool.submit(work, job) for job in jobs]:
            yield future.result()
    except BrokenExecutor:
        raise TracekitError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(kill_workers=True)


def _follow_parent(parent: int) -> None:
    """Ctrl-C is the parent's to handle, and a worker must not outlive a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # on Windows, a virtual environment's launcher is the parent
        threading.Thread(target=watch, daemon=True).start()
