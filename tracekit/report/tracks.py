"""Spans of time, kept sorted so that drawing costs the same at any length and zoom."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracekit.protocol.audio import SILENCE_DB

FOREVER = float("inf")


class Meaning(NamedTuple):
    """What a span or a mark stands for. Each view chooses its own glyphs and colours by `kind`."""

    kind: str
    label: str = ""
    seq: int | None = None  # the step to show for it, where its time does not settle that


LEVELS = [Meaning(f"level {level}") for level in range(5)]  # of audio, from silence up


def level(db: int | None) -> Meaning:
    return LEVELS[2 if db is None else 0 if db <= SILENCE_DB else max(1, min(4, (db + 54) // 12))]


class Span(NamedTuple):
    start_ms: float
    end_ms: float


class Lane(NamedTuple):
    """One row. Later tracks are drawn over earlier ones, and marks over spans."""

    name: str
    about: str  # what it shows, for someone who has never seen it
    spans: Sequence["Track"] = ()
    marks: Sequence["Track"] = ()
    voice: str = ""  # caller or model, if its first track is the level of their audio


class Track:
    """Spans that do not overlap. A mark is a span with no length."""

    def __init__(self) -> None:
        self.starts, self.ends = array("d"), array("d")
        self.meanings: list[Meaning] = []

    def __len__(self) -> int:
        return len(self.meanings)

    def add(self, start: float, end: float, meaning: Meaning) -> None:
        if self.meanings and start <= self.ends[-1] and meaning == self.meanings[-1]:
            self.ends[-1] = max(end, self.ends[-1])
            return
        if self.meanings:
            start = max(start, self.starts[-1])
            self.ends[-1] = min(start, self.ends[-1])
        self.starts.append(start)
        self.ends.append(max(start, end))
        self.meanings.append(meaning)

    def mark(self, t_ms: float, meaning: Meaning) -> None:
        self.add(t_ms, t_ms, meaning)

    def hold(self, t_ms: float, meaning: Meaning | None) -> None:
        """From now on it is `meaning`, or nothing."""
        if meaning:
            self.add(t_ms, FOREVER, meaning)
        else:
            self.cut(t_ms)

    def cut(self, t_ms: float) -> None:
        if self.meanings:
            self.ends[-1] = min(self.ends[-1], t_ms)

    def between(self, start: float, end: float) -> Iterator[tuple[Span, Meaning]]:
        """What lies in this stretch of time, cut to fit."""
        for at in range(bisect_right(self.ends, start), bisect_left(self.starts, end)):
            yield Span(max(start, self.starts[at]), min(end, self.ends[at])), self.meanings[at]

    def within(self, start: float, end: float) -> int | None:
        """The last span that touches this stretch of time."""
        at = bisect_left(self.starts, end) - 1
        return at if at >= 0 and (self.ends[at] > start or self.starts[at] >= start) else None

    def spans(self, end_ms: float) -> Iterator[tuple[Span, Meaning]]:
        """A span that is still open ends at `end_ms`."""
        for start, end, meaning in zip(self.starts, self.ends, self.meanings, strict=True):
            yield Span(start, end_ms if end == FOREVER else end), meaning
