"""One slow tick for each event loop.

It samples watches while nothing else happens. When it is overdue the loop is blocked, usually by
a tool, and frames are piling up in the kernel where the tap cannot see them arrive; the writer
thread then notes when each socket became readable.
"""

import asyncio
import time
from contextvars import Context
from typing import Protocol

from tracekit.capture.recorder import writer

_PERIOD = 0.1


class Ticked(Protocol):
    def tick(self) -> None: ...

    def probe(self) -> None: ...


class Ticker:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.taps: set[Ticked] = set()
        self._loop = loop
        self._ticked = time.monotonic()
        writer.current.probes.add(self._probe)
        loop.call_later(_PERIOD, self._tick, context=Context())

    def _tick(self) -> None:
        self._ticked = time.monotonic()
        for tap in self.taps.copy():
            tap.tick()
        if self.taps:
            self._loop.call_later(_PERIOD, self._tick)
        else:
            self._stop()

    def _probe(self) -> None:
        if self._loop.is_closed():
            self._stop()
        elif time.monotonic() - self._ticked > 2 * _PERIOD:
            for tap in self.taps.copy():
                tap.probe()

    def _stop(self) -> None:
        writer.current.probes.discard(self._probe)
        _tickers.pop(self._loop, None)


_tickers: dict[asyncio.AbstractEventLoop, Ticker] = {}


def for_this_loop() -> Ticker:
    loop = asyncio.get_running_loop()
    if loop not in _tickers:
        _tickers[loop] = Ticker(loop)
    return _tickers[loop]
