"""Frames of audio as the columns of an event."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.parts import Span
from tracekit.protocol.shape import Json

_STRETCH_MS = 100  # a level is taken over so much
_JITTER_MS, _LIVE_JITTER_MS = 15, 100


class Batch(NamedTuple):
    times: list[float]
    frames: list[bytes]


def columns(batch: Batch, coding: Coding, before: int, live: bool = False) -> Json:
    """Frames share a column's value if they have one level, and play with no gap between them.

    `before` is how many bytes of the stream came before the batch. `live` audio is from a
    microphone: it keeps pace with the clock, whenever its frames arrive.
    """
    after: list[int] = []
    sizes: list[int] = []
    levels: list[int] = []
    data, at, per_ms = b"".join(batch.frames), 0, coding.byte_rate / 1000
    step = int(_STRETCH_MS * per_ms)
    for t_ms, size in _unbroken(batch, per_ms, _LIVE_JITTER_MS if live else _JITTER_MS):
        first = len(sizes)
        for start in range(at, at + size, step):
            piece = data[start : min(start + step, at + size)]
            level = coding.level(piece, before + start)
            if len(sizes) > first and levels[-1] == level:
                sizes[-1] += len(piece)
            else:
                into = (start - at) / per_ms if live else 0
                after.append(round(min(t_ms + into, batch.times[-1]) - batch.times[0]))
                sizes.append(len(piece))
                levels.append(level)
        at += size
    return {"byte_rate": coding.byte_rate, "after": after, "bytes": sizes, "db": levels}


def span_fields(spans: Sequence[Span]) -> list[Json]:
    """Whole milliseconds, and nothing that is zero or false."""
    return [
        {
            name: value if isinstance(value, bool) else round(value)
            for name, value in span._asdict().items()
            if round(value)
        }
        for span in spans
    ]


def _unbroken(batch: Batch, per_ms: float, jitter_ms: float) -> Iterator[tuple[float, int]]:
    """The time and size of each row of frames in which none comes after the last has played."""
    began, size = batch.times[0], 0
    for t_ms, frame in zip(batch.times, batch.frames, strict=True):
        if t_ms > began + size / per_ms + jitter_ms:
            yield began, size
            began, size = t_ms, 0
        size += len(frame)
    yield began, size
