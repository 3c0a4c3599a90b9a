"""The one thread that redacts and writes, five times a second, for every trace of the process."""

import asyncio
import math
import os
import queue
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from time import monotonic  # bound now, so that a test's virtual clock does not pace this thread
from typing import Protocol

from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.trace import writers

PERIOD = 0.2  # seconds; what a kill can lose. Each wake costs as much as many frames
_STALLED = 1.0  # seconds spent on one buffer
_MOST_BUFFERS = 10_000
_ALL_AT_ONCE = 20  # buffers
_MOST_WAKES = 32  # in one period
_FAULTS = {signal.SIGSEGV, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}

# Called when the first trace opens, when the last is signed, and on each wake between.
watchers: list[Callable[[], object]] = []


class Drainable(Protocol):
    waiting: list[Callable[[], object]]

    def drain(self, exiting: bool, hurry: bool) -> None: ...


class Writer:
    def __init__(self) -> None:
        self.pid = os.getpid()
        # Re-entrant, because a signal handler or a finaliser may mark while the lock is held.
        self.lock = threading.RLock()
        self.drained = threading.Condition(self.lock)
        self.queued = 0  # bytes
        self.buffers: dict[Drainable, None] = {}
        self.probes: set[Callable[[], object]] = set()
        self.exiting = False
        self.ended_by: str | None = None  # what is ending the process, unless it chose to
        # Wakes the thread, for a buffer that is wanted now. Unlike an Event, safe in a handler.
        self._requests: queue.SimpleQueue[Drainable | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._busy_since: float | None = None
        self._working = threading.RLock()

    def add(self, buffer: Drainable) -> None:
        """Call with the lock held."""
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="tracekit-writer", daemon=True)
            thread.start()
            self._thread = thread
        if len(self.buffers) < _MOST_BUFFERS:
            asleep = not self.buffers
            self.buffers[buffer] = None
            if asleep:  # only now, or it could wake, find no buffer and wait for good
                self._requests.put(None)
                _tell_watchers()

    def when_written(self, buffer: Drainable, callback: Callable[[], object]) -> bool:
        """Have a buffer written now. False if there is nothing to wait for."""
        with self.lock:
            if buffer not in self.buffers:
                return False
            buffer.waiting.append(callback)
        self._requests.put(buffer)
        return True

    def is_stalled(self) -> bool:
        since = self._busy_since
        return since is not None and monotonic() - since > _STALLED

    def pause(self) -> None:
        """Wait for the write in progress, and start no other until `resume`."""
        if not self.is_stalled():
            self._working.acquire(timeout=_STALLED)

    def resume(self) -> None:
        with suppress(RuntimeError):  # it did not pause
            self._working.release()

    def _run(self) -> None:
        if hasattr(signal, "pthread_sigmask"):  # signals are for the app's own threads
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
        due = 0.0
        while True:
            left = due - monotonic() if self.buffers else None
            if left is None or left > 0:
                try:
                    wanted = self._requests.get(timeout=left)
                except queue.Empty:
                    pass
                else:
                    self._drain_if_wanted(wanted)
                    continue
            wakes = _wakes(len(self.buffers))
            due = monotonic() + PERIOD / wakes
            _tell_watchers()
            for probe in self.probes.copy():
                _guarded(probe)
            for buffer in self._next_share(wakes):
                self._drain(buffer)
            while not self._requests.empty():  # or they would starve when the thread is behind
                self._drain_if_wanted(self._requests.get())

    def _next_share(self, wakes: int) -> list[Drainable]:
        with self.lock:
            share = list(islice(self.buffers, math.ceil(len(self.buffers) / wakes)))
            for buffer in share:
                self.buffers[buffer] = self.buffers.pop(buffer)
        return share

    def _drain_if_wanted(self, buffer: Drainable | None) -> None:
        if buffer and buffer.waiting:
            self._drain(buffer)

    def _drain(self, buffer: Drainable) -> None:
        asked = len(buffer.waiting)  # later requests may be for later events
        with self._working:
            self._busy_since = monotonic()
            _guarded(buffer.drain, self.exiting, asked > 0)
            self._busy_since = None
        if not self.buffers:
            _tell_watchers()
        if asked:
            with self.drained:
                for callback in buffer.waiting[:asked]:
                    with suppress(RuntimeError):  # its event loop has closed
                        callback()
                del buffer.waiting[:asked]
                self.drained.notify_all()


current = Writer()


def _wakes(buffers: int) -> int:
    """Over how many wakes a period's work is spread.

    One long wake is cheapest, since its code stays in the processor's cache. But it holds up the
    event loop, and the more calls the loop has, the shorter the pause that it can make up for.
    """
    return min(_MOST_WAKES, math.ceil((buffers / _ALL_AT_ONCE) ** 2)) or 1


def _tell_watchers() -> None:
    for watcher in watchers:
        watcher()


def _guarded(function: Callable[..., object], *arguments: object) -> None:
    """Nothing may end this thread, which every call shares. No Ctrl-C is ever raised on it."""
    try:
        function(*arguments)
    except BaseException as error:
        with suppress(BaseException):  # the app's own log handlers run in there
            warn(f"the writer thread met an error ({cause(error)}); calls are not affected")


def _answering() -> bool:
    if stalled := current.is_stalled():
        warn("the disk is not answering; events wait in memory, and the call goes on")
    return not stalled


def flush(*buffers: Drainable, seconds: float = 2.0) -> None:
    """Wait until these buffers, or all of them, are on disk.

    It works in a signal handler that interrupted the lock's holder: waiting gives the lock up.
    """
    shared, pending = current, set[Drainable]()
    if _answering():
        with shared.drained:
            for buffer in buffers or list(shared.buffers):
                if shared.when_written(buffer, partial(pending.discard, buffer)):
                    pending.add(buffer)
            shared.drained.wait_for(lambda: not pending, seconds)


async def written(buffer: Drainable, seconds: float = 0.25) -> None:
    """`flush` for the event loop, so that a trace is whole once its connection has closed."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    if _answering() and current.when_written(buffer, lambda: loop.call_soon_threadsafe(done.set)):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await done.wait()


def _in_child() -> None:
    global current
    current = Writer()
    writers.forget_in_child()


if hasattr(os, "register_at_fork"):
    # A child would wait for ever on any lock that the thread held when it was forked, such as that
    # of a module which it was importing.
    os.register_at_fork(
        before=lambda: current.pause(),
        after_in_parent=lambda: current.resume(),
        after_in_child=_in_child,
    )
