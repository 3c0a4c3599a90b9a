"""Makes sure that a signal stops tracekit and every process that it started."""

import asyncio
import os
import signal
import threading
from collections.abc import Coroutine, Iterable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import psutil

from tracekit.capture.launch.runner import GRACE

_T = TypeVar("_T")
_ENDING = ("SIGINT", "SIGTERM", "SIGHUP")
_PATIENCE = GRACE + 1  # seconds


def run(job: Coroutine[Any, Any, _T]) -> _T:
    """`asyncio.run`, where a signal cancels the job, and then ends everything by force."""
    received: list[int] = []
    started: list[psutil.Process] = []  # some will have lost their parent by the end

    def by_force() -> None:
        kill([*started, *below(os.getpid())])
        os._exit(128 + received[0])

    last_resort = threading.Timer(_PATIENCE, by_force)

    async def main() -> _T:
        task = asyncio.ensure_future(job)

        def stop(number: int, _: object) -> None:  # it runs even while the loop is kept busy
            received.append(number)
            if len(received) == 1:
                started.extend(below(os.getpid()))
                last_resort.start()
                with suppress(RuntimeError):  # the loop has closed
                    task.get_loop().call_soon_threadsafe(task.cancel)

        for name in _ENDING:
            with suppress(ValueError, AttributeError):  # not the main thread, or Windows
                if signal.getsignal(number := getattr(signal, name)) is not signal.SIG_IGN:
                    handlers.callback(signal.signal, number, before[number])
                    signal.signal(number, stop)
        return await task

    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        with ExitStack() as handlers:
            return asyncio.run(main())
    finally:
        if received:
            last_resort.cancel()
            kill(started)
            raise (
                KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
            )


def below(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
