"""Plays a trace against the clock, as far as its end or the next breakpoint."""

import time
from collections.abc import Callable

from textual.timer import Timer
from textual.widget import Widget

from tracekit.report.stops import nearest
from tracekit.tui.model.cursor import Cursor

_SPEEDS = (1, 2, 4, 8, 16, 64)
_TICK_S = 1 / 15


class Player:
    def __init__(self, owner: Widget, cursor: Cursor, moved: Callable[[], None]) -> None:
        self.speed = 1
        self._owner, self._cursor, self._moved = owner, cursor, moved
        self._timer: Timer | None = None
        self._stop: int | None = None
        self._ticked = 0.0

    @property
    def playing(self) -> bool:
        return self._timer is not None

    def play(self) -> None:
        """At the end, it starts again."""
        cursor = self._cursor
        if cursor.index == len(cursor.scan.events) - 1:
            cursor.go(0)
        if cursor.event:
            self._stop = nearest(cursor.armed().values(), cursor.index, 1)
            self._ticked = time.monotonic()
            self._timer = self._owner.set_interval(_TICK_S, self._tick)

    def pause(self) -> None:
        if self._timer:
            self._timer.stop()
        self._timer = None

    def change_speed(self, direction: int) -> None:
        self.speed = _SPEEDS[max(0, min(_SPEEDS.index(self.speed) + direction, len(_SPEEDS) - 1))]

    def _tick(self) -> None:
        if not self.playing:  # it was already queued
            return
        then, self._ticked = self._ticked, time.monotonic()
        if not self._cursor.play((self._ticked - then) * 1000 * self.speed, self._stop):
            self.pause()
        self._moved()
