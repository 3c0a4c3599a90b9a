"""Arithmetic on stretches of audio, or of time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

_TOUCHING_MS = 2  # ends are rounded


class Intervals:
    """A set of them, in which any that touch are one."""

    def __init__(self, intervals: Iterable[tuple[float, float]] = ()) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in intervals:
            self.add(start, end)

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return zip(self._starts, self._ends, strict=True)

    @property
    def end(self) -> float:
        return self._ends[-1] if self._ends else float("-inf")

    def add(self, start: float, end: float) -> None:
        first = bisect_left(self._ends, start - _TOUCHING_MS)
        last = bisect_right(self._starts, end + _TOUCHING_MS)
        if first < last:
            start, end = min(start, self._starts[first]), max(end, self._ends[last - 1])
        self._starts[first:last], self._ends[first:last] = [start], [end]

    def within(self, start: float, end: float) -> float:
        """How much of that stretch they cover."""
        near = range(bisect_right(self._ends, start), bisect_left(self._starts, end))
        return sum(max(0, min(end, self._ends[at]) - max(start, self._starts[at])) for at in near)

    def missing(self, start: float, end: float) -> float:
        return max(0, end - start - self.within(start, end))

    def cut(self, end: float) -> None:
        """Drop what lies beyond a point."""
        kept = bisect_left(self._starts, end)
        del self._starts[kept:], self._ends[kept:]
        if self._ends:
            self._ends[-1] = min(self._ends[-1], end)
