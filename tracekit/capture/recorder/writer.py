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
_MOST_TAPES = 10_000
_TAPES_PER_SHIFT = 4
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
        self.tapes: dict[Drainable, None] = {}
        self.probes: set[Callable[[], object]] = set()
        self.exiting = False
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None
        self._busy_since: float | None = None
        self._working = threading.RLock()

    def add(self, tape: Drainable) -> None:
        """Call with the lock held."""
        if len(self.tapes) < _MOST_TAPES:
            if not self.tapes:
                self._wake.set()
            self.tapes[tape] = None
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="tracekit-writer", daemon=True)
            thread.start()
            self._thread = thread

    def when_written(self, tape: Drainable, callback: Callable[[], object]) -> bool:
        """Ask for a tape to be written now. False if there is nothing to wait for, or no point."""
        if self._stalled():
            warn("the disk is not answering; events wait in memory, and the call goes on")
            return False
        with self.lock:
            if tape not in self.tapes:
                return False
            tape.waiting.append(callback)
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
            self._wake.wait(max(0.0, due - time.monotonic()) if self.tapes else None)
            self._wake.clear()
            tapes: list[Drainable] = []
            if time.monotonic() >= due:
                shifts = min(_MOST_SHIFTS, len(self.tapes) // _TAPES_PER_SHIFT + 1)
                due = time.monotonic() + PERIOD / shifts
                tapes = self._next_shift(shifts)
                for probe in self.probes.copy():
                    probe()
            with self.lock:
                tapes += [tape for tape in self.tapes if tape.waiting and tape not in tapes]
            for tape in tapes:
                self._turn(tape)

    def _next_shift(self, shifts: int) -> list[Drainable]:
        """Many tapes are spread over the period. All at once, they would hold up the event loop."""
        with self.lock:
            tapes = list(self.tapes)[: math.ceil(len(self.tapes) / shifts)]
            for tape in tapes:
                self.tapes[tape] = self.tapes.pop(tape)
        return tapes

    def _turn(self, tape: Drainable) -> None:
        with self.lock:
            waiting, tape.waiting = tape.waiting, []
        with self._working:
            self._busy_since = time.monotonic()
            _drain(tape, self.exiting)
            self._busy_since = None
        with self.lock:
            if tape not in self.tapes:
                waiting, tape.waiting = waiting + tape.waiting, []
        for callback in waiting:
            with suppress(RuntimeError):  # its event loop has closed
                callback()


current = Writer()


@harmless
def _drain(tape: Drainable, exiting: bool) -> None:
    tape.drain(exiting)


def flush(*tapes: Drainable, seconds: float = 2.0) -> None:
    """Wait until these tapes, or all of them, are on disk."""
    deadline = time.monotonic() + seconds
    with current.lock:
        pending = [(tape, threading.Event()) for tape in tapes or current.tapes]
    for written in [done for tape, done in pending if current.when_written(tape, done.set)]:
        written.wait(max(0.0, deadline - time.monotonic()))


async def written(tape: Drainable, seconds: float = 0.25) -> None:
    """`flush` for the event loop, so that a trace is whole once its connection has closed."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    if current.when_written(tape, lambda: loop.call_soon_threadsafe(done.set)):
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
