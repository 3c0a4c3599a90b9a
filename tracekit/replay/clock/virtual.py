"""Runs the local server's event loop in the gaps of the client's, and moves time when both wait.

The two take turns on one thread, so an order of events always comes out the same. A second thread
serves whenever the client's loop is not taking turns: it is blocked, on another thread, or uvloop.
"""

import asyncio
import math
import os
import socket
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from contextvars import Context
from time import process_time
from typing import Any, TypeVar

from tracekit.replay.clock import hooks, loops
from tracekit.replay.clock.memory import Network
from tracekit.replay.clock.real_work import RealWork, Work, wants_a_core
from tracekit.replay.clock.timeline import real, timeline

_T = TypeVar("_T")

# In real seconds. Anything quicker takes no virtual time, so its jitter cannot change an order.
_QUICK_WORK = 0.05  # of a thread or a socket
_QUICK_STEP = 0.25  # of the client's own code
_CHECK = 0.05
_POLL = 0.001  # a thread can end without waking the loop


class Clock:
    """Use `running()`. With `virtual` off, it only runs the server's loop on a thread."""

    def __init__(self, virtual: bool) -> None:
        self.virtual = virtual
        self.loop = asyncio.SelectorEventLoop()
        self.client_loop: asyncio.AbstractEventLoop | None = None
        self.work = RealWork()
        self.network = Network(self.work.own_sockets.add)
        self.open_calls: list[Callable[[], object]] = []  # of each local server
        self.skipped = 0.0  # seconds
        self.waited: Counter[Work] = Counter()  # real milliseconds, by cause
        self.users = 0
        self._client_thread = threading.get_ident()
        self._client_native_id = threading.get_native_id()
        self._serving = threading.RLock()
        # Real seconds since time last moved: in all, and while the client's loop was waiting.
        self._stalled = self._idled = 0.0
        self._closed = False
        self._wake = threading.Event()
        self._undo = ExitStack()
        serve = self._watch if virtual else self.loop.run_forever
        self._thread = threading.Thread(target=serve, name="tracekit-server", daemon=True)
        if virtual:
            hooks.install(self, self._undo)
            self.stand_still()
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.detach()
        self.loop.close()

    def detach(self) -> None:
        timeline.flow()
        self._undo.close()

    # For the server's owner

    @property
    def disturbed(self) -> str | None:
        """Why a jump in time may have overtaken real work. None if there can have been none."""
        work = self.work.ever() if self.skipped else None
        return work.value if work else None

    def start(self, job: Coroutine[Any, Any, _T]) -> Future[_T]:
        """Run `job` on the server's loop."""
        future = Context().run(asyncio.run_coroutine_threadsafe, job, self.loop)
        if self.virtual:
            self._serve()
        return future

    def finish(self, future: Future[_T]) -> _T:
        """Block until the server's loop has completed `future`."""
        if asyncio._get_running_loop() or not self.virtual:
            self.about_to_block()
        elif not future.done():
            waiter = asyncio.SelectorEventLoop()
            try:
                waiter.run_until_complete(asyncio.wait([asyncio.wrap_future(future, loop=waiter)]))
            finally:
                waiter.close()
        return future.result()

    def stand_still(self, at: float = -math.inf) -> None:
        if self.virtual:
            with self._serving:
                self._stalled = self._idled = 0.0
                timeline.stop(at)

    # For the hooks

    def before_iteration(self, loop: asyncio.BaseEventLoop) -> None:
        if self._is_the_clients(loop) and loops.about_to_wait(loop):
            self.client_loop = loop
            self._until_it_has_work(loop)
            loop.call_soon(int)  # or it would wait in real time for a timer that is in virtual time

    def takes_turns(self, loop: asyncio.AbstractEventLoop) -> bool:
        return loop is self.loop or self._is_the_clients(loop)

    def connect(
        self, loop: asyncio.AbstractEventLoop, host: object, port: Any, tls: bool
    ) -> socket.socket | None:
        """A connection in memory, if both of its ends take turns."""
        near_end = self.network.connect(host, port, tls) if self.takes_turns(loop) else None
        if near_end and self.network.connections[port] == 1:
            self.stand_still()  # time may have flowed while the client was starting
        return near_end

    def about_to_block(self) -> None:
        if threading.get_ident() == self._client_thread:
            self._flow(0.0)

    # Taking turns

    def _is_the_clients(self, loop: asyncio.AbstractEventLoop) -> bool:
        return loop is not self.loop and threading.get_ident() == self._client_thread

    def _until_it_has_work(self, loop: asyncio.AbstractEventLoop) -> None:
        while not loops.has_work(loop, timeline.now()):
            if self._serve():
                continue
            due = min(loops.next_timer(loop), loops.next_timer(self.loop))
            work = self.work.under_way((loop, self.loop)) or self._backend_at_work()
            if work or due == math.inf:
                self._wait(loop, due, work)
            elif loops.about_to_wait(loop) and loops.about_to_wait(
                self.loop
            ):  # or a thread has just woken one
                self.skipped += max(0.0, due - timeline.now())
                self.stand_still(due)

    def _backend_at_work(self) -> Work | None:
        """A tool may have started a job there, and be asleep between two requests about it."""
        work = self.work
        work.recent = work.recent and any(calls() for calls in self.open_calls.copy())
        return Work.IO if work.recent and Work.IO in work.seen else None

    def _wait(self, loop: asyncio.AbstractEventLoop, due: float, work: Work | None) -> None:
        if self._idled > _QUICK_WORK and not timeline.flowing:
            self._flow(self._idled)
        began, longest = real(), _CHECK / 5 if timeline.flowing else _POLL
        loops.wait_for_io((loop, self.loop), min(longest, due - timeline.now()))
        self._idled += real() - began
        if work:
            self.waited[work] += round((real() - began) * 1000)

    def _serve(self) -> bool:
        """Run the server until it has to wait. False if it had nothing to do."""
        served = False
        with self._serving:
            while not self.loop.is_running() and loops.has_work(self.loop, timeline.now()):
                loops.run_once(self.loop)
                served = True
        return served

    def _flow(self, catch_up: float) -> None:
        with self._serving:
            timeline.flow(catch_up)
        self._wake.set()

    def _watch(self) -> None:
        while not self._closed:
            if timeline.flowing:
                with self._serving:
                    if timeline.flowing:
                        self._serve()
                    due = loops.next_timer(self.loop)
                loops.wait_for_io([self.loop], min(_CHECK, due - timeline.now()))
                continue
            before = process_time()
            if self._wake.wait(_CHECK):
                self._wake.clear()
                continue
            # A process that got only part of the CPU was kept waiting by others, and is not slow.
            worked = process_time() - before
            blocked = worked < _CHECK / 100 and not wants_a_core(self._client_native_id)
            self._stalled += _CHECK if blocked else min(worked, _CHECK)
            if self._stalled > _QUICK_STEP:
                self._flow(self._stalled)


_current: Clock | None = None
_switching = threading.Lock()


@contextmanager
def running(virtual: bool, in_a_fork: bool = False) -> Iterator[Clock]:
    """The process's clock. Servers that overlap share it, as its first user set it."""
    global _current
    with _switching:
        clock = _current = _current or Clock(virtual and hooks.possible())
        clock.users += 1
        if clock.virtual and not in_a_fork:  # which inherits this, and would be slow to repeat it
            hooks.replace_clocks()
    try:
        yield clock
    finally:
        with _switching:
            clock.users -= 1
            if not clock.users and clock is _current:
                _current = None
                clock.close()


def _after_fork() -> None:
    """A client's own worker process has no server to take turns with."""
    global _current
    if _current:
        _current.detach()
    _current = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
