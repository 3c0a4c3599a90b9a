"""One slow tick for each event loop that has a recorded connection.

It samples watches and tasks while nothing else happens. When it is overdue the loop is blocked,
usually by a tool, and frames are piling up in the kernel where the tap cannot see them arrive. The
writer thread then notes the blocking line, and when each socket became readable.
"""

import asyncio
import selectors
from contextlib import suppress
from contextvars import Context
from time import monotonic

from tracekit.capture.places import new_tasks
from tracekit.capture.places.blocking import BlockedLoop
from tracekit.capture.places.starvation import Starvation
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.tap import Tap
from tracekit.capture.recorder.warn_once import harmless

_PERIOD = 0.1


class Ticker:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.taps: dict[Tap, int] = {}  # each with its socket's descriptor
        self.following_tasks: set[Tap] = set()  # those that want to hear of new tasks
        self._loop, self._ticks = loop, 0
        self._ticked = monotonic()
        self.starvation = Starvation()
        self._blocked = BlockedLoop(loop, self.starvation)
        self._timer = loop.call_later(_PERIOD, self._tick, context=Context())
        self._unwatch_tasks = new_tasks.watch(loop, self.following_tasks)
        writer.current.probes.add(self._probe)

    def add(self, tap: Tap, fileno: int) -> None:
        self.taps[tap] = fileno

    def remove(self, tap: Tap) -> None:
        self.taps.pop(tap, None)
        if not self.taps:
            self._timer.cancel()
            self._stop()

    def running_again(self) -> None:
        """Tell every connection what held the loop up, before they report its effects."""
        if self._blocked.blocks:
            self._ticked = monotonic()
            self._blocked.report(self.taps)

    @harmless
    def _tick(self) -> None:
        self._timer = self._loop.call_later(_PERIOD, self._tick)
        self._ticked = monotonic()
        self.running_again()
        self._ticks += 1
        for tap in self.taps.copy():
            if tap.unread or tap.readable_since or self._ticks % 2:  # else every other time will do
                tap.tick()

    def _probe(self) -> None:
        if self._loop.is_closed():
            self._stop()
        elif monotonic() - self._ticked < 2 * _PERIOD or not self._loop.is_running():
            self._blocked.idle()
        else:
            taps = self.taps.copy()
            self._blocked.sample(self._ticked, taps)
            for tap, fileno in taps.items():
                if tap.readable_since is None and not tap.closed and _is_readable(fileno):
                    tap.readable_since = tap.buffer.now_ms()

    def _stop(self) -> None:
        writer.current.probes.discard(self._probe)
        self._unwatch_tasks()
        _tickers.pop(self._loop, None)


def _is_readable(fileno: int) -> bool:
    with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
        selector.register(fileno, selectors.EVENT_READ)
        return bool(selector.select(0))
    return False


_tickers: dict[asyncio.AbstractEventLoop, Ticker] = {}


def of(loop: asyncio.AbstractEventLoop) -> Ticker:
    if loop not in _tickers:
        _tickers[loop] = Ticker(loop)
    return _tickers[loop]
