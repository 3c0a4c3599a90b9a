"""The event list: the events that pass the filter, with each run of stream frames as one row."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tracekit.protocol.event import Event
from tracekit.report.events import is_folded, run_line
from tracekit.tui.model.query import Filter, Rules, filtering


class Row(NamedTuple):
    first: int  # indexes of events
    last: int
    summary: str | None  # of a closed run
    opened: bool  # it is one frame of an opened run


class Rows:
    def __init__(self, events: Sequence[Event], chosen: Filter, rules: Rules) -> None:
        self.filter = chosen
        self.shown = array("I")  # indexes of events; a *place* is a position in this
        self._events = events
        self._passes = filtering(chosen, rules) if chosen.text else None
        self._seen = 0
        self._starts = array("I")  # the place at which each row starts
        self._runs = array("I")  # the same, were every run closed
        self._opened: set[int] = set()
        self._streaming = False
        self._summary = lru_cache(maxsize=512)(self._summarise)
        self.catch_up()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, number: int) -> Row:
        start, end = self._extent(self._starts, number)
        summary = self._summary(start, end) if end - start > 1 else None
        opened = self._runs[bisect_right(self._runs, start) - 1] in self._opened
        return Row(self.shown[start], self.shown[end - 1], summary, opened)

    def catch_up(self) -> None:
        for index in range(self._seen, len(self._events)):
            event = self._events[index]
            if self._passes is None or self._passes(event):
                streaming, place = is_folded(event), len(self.shown)
                if not (streaming and self._streaming):
                    self._runs.append(place)
                    self._starts.append(place)
                elif self._runs[-1] in self._opened:
                    self._starts.append(place)
                self._streaming = streaming
                self.shown.append(index)
        self._seen = len(self._events)

    def number_of(self, index: int) -> int:
        """The row of that event or, if it is filtered out, the last row before it; else -1."""
        return bisect_right(self._starts, self._place(index)) - 1

    def shows(self, index: int) -> bool:
        place = self._place(index)
        return place >= 0 and self.shown[place] == index

    def toggle(self, index: int) -> bool:
        """Open or close the run that holds this event, if there is one."""
        if not self.shows(index):
            return False
        start, end = self._extent(self._runs, bisect_right(self._runs, self._place(index)) - 1)
        if end - start == 1:
            return False
        after = bisect_right(self._starts, start)
        if start in self._opened:
            del self._starts[after : after + end - start - 1]
        else:
            self._starts[after:after] = array("I", range(start + 1, end))
        self._opened ^= {start}
        return True

    def _place(self, index: int) -> int:
        return bisect_right(self.shown, index) - 1

    def _extent(self, starts: Sequence[int], number: int) -> tuple[int, int]:
        return starts[number], starts[number + 1] if number + 1 < len(starts) else len(self.shown)

    def _summarise(self, start: int, end: int) -> str:
        return run_line(map(self._events.__getitem__, self.shown[start:end]))
