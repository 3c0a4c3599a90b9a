"""The one thread that redacts and writes, six times a second, for every trace of the process."""

import asyncio
import atexit
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from tracekit.capture.recorder.warn_once import harmless, warn

PERIOD = 0.17  # seconds; what a kill can lose. Each wake costs as much as many frames
_STALLED = 1.0  # seconds in one trace's turn
_MOST_BUFFERS = 10_000
_BUFFERS_PER_SHIFT = 4
_MOST_SHIFTS = 32


class Drainable(Protocol):
    waiting: list[Callable[[], object]]

    def drain(self, exiting: bool) -> None: ...


class Writer:
    def __init__(self) -> None:
        self.pid = os.getpid()
        # Re-entrant, because a signal handler or a finaliser may mark while the lock is held.
        self.lock = threading.RLock()
        self.queued = 0  # bytes
        self.buffers: dict[Drainable, None] = {}
        self.probes: set[Callable[[], object]] = set()
        self.exiting = False
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._busy_since: float | None = None
        self._working = threading.RLock()

    def add(self, buffer: Drainable) -> None:
        """Call with the lock held."""
        if len(self.buffers) < _MOST_BUFFERS:
            if not self.buffers:
                self._wake.set()
            self.buffers[buffer] = None
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="tracekit-writer", daemon=True)
            thread.start()
            self._thread = thread

    def when_written(self, buffer: Drainable, callback: Callable[[], object]) -> bool:
        """Have a buffer written now. False if there is nothing to wait for, or no point."""
        if self._stalled():
            warn("the disk is not answering; events wait in memory, and the call goes on")
            return False
        with self.lock:
            if buffer not in self.buffers:
                return False
            buffer.waiting.append(callback)
        self._wake.set()
        return True

    def pause(self) -> None:
        """Before a fork: a child would wait for ever on any lock that the thread held in mid-turn,
        such as that of a module which it was importing."""
        if not self._stalled():
            self._working.acquire(timeout=_STALLED)

    def resume(self) -> None:
        with suppress(RuntimeError):  # it did not pause
            self._working.release()

    def _stalled(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > _STALLED

    def _run(self) -> None:
        due = 0.0
        while True:
            self._wake.wait(max(0.0, due - time.monotonic()) if self.buffers else None)
            self._wake.clear()
            buffers: list[Drainable] = []
            if time.monotonic() >= due:
                shifts = min(_MOST_SHIFTS, len(self.buffers) // _BUFFERS_PER_SHIFT + 1)
                due = time.monotonic() + PERIOD / shifts
                buffers = self._next_shift(shifts)
                for probe in self.probes.copy():
                    probe()
            with self.lock:
                buffers += [
                    buffer for buffer in self.buffers if buffer.waiting and buffer not in buffers
                ]
            for buffer in buffers:
                self._turn(buffer)

    def _next_shift(self, shifts: int) -> list[Drainable]:
        """Spread many buffers over the period: all at once, they would hold up the loop."""
        with self.lock:
            buffers = list(self.buffers)[: math.ceil(len(self.buffers) / shifts)]
            for buffer in buffers:
                self.buffers[buffer] = self.buffers.pop(buffer)
        return buffers

    def _turn(self, buffer: Drainable) -> None:
        with self.lock:
            waiting, buffer.waiting = buffer.waiting, []
        with self._working:
            self._busy_since = time.monotonic()
            _drain(buffer, self.exiting)
            self._busy_since = None
        with self.lock:
            if buffer not in self.buffers:
                waiting, buffer.waiting = waiting + buffer.waiting, []
        for callback in waiting:
            with suppress(RuntimeError):  # its event loop has closed
                callback()


current = Writer()


@harmless
def _drain(buffer: Drainable, exiting: bool) -> None:
    buffer.drain(exiting)


def flush(*buffers: Drainable, seconds: float = 2.0) -> None:
    """Wait until these buffers, or all of them, are on disk."""
    deadline = time.monotonic() + seconds
    with current.lock:
        pending = [(buffer, threading.Event()) for buffer in buffers or current.buffers]
    for written in [done for buffer, done in pending if current.when_written(buffer, done.set)]:
        written.wait(max(0.0, deadline - time.monotonic()))


async def written(buffer: Drainable, seconds: float = 0.25) -> None:
    """`flush` for the event loop, so that a trace is whole once its connection has closed."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    if current.when_written(buffer, lambda: loop.call_soon_threadsafe(done.set)):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await done.wait()


@atexit.register
def _at_exit() -> None:
    current.exiting = True
    flush(seconds=5.0)


def _in_child() -> None:
    global current
    current = Writer()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: current.pause(),
        after_in_parent=lambda: current.resume(),
        after_in_child=_in_child,
    )
