"""Routine frames, which are nine in ten of a call's, and runs of them held as columns."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from tracekit.protocol import audio
from tracekit.protocol import parts as p
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.shape import Json

MIC, MODEL, EMPTY = "m", "s", "e"  # the microphone, the model's speech, an empty frame
NO_LEVEL = -90  # an empty frame's: that of digital silence


def is_routine(event: Event) -> bool:
    """Whether it is a frame with one chunk of audio and nothing else, or with nothing at all."""
    if len(event.parts) == 1:
        return isinstance(event.parts[0], p.MicAudio | p.ModelAudio)
    return event.is_frame and event.kind == "empty"


class Template:
    """What the frames of one kind in a run share: their message, with null for its audio data.

    Get one from `template`, so that equal templates are nearly always the same object.
    """

    def __init__(self, kind: str, text: bytes) -> None:
        self.kind, self.text = kind, text
        self.dir = "client" if kind == MIC else "server"
        self.rate = 0  # samples a second
        self._fields: dict[tuple[int, int], tuple[Any, ...]] = {}
        self._before, _, self._after = text.partition(b'"data":null')
        event = self._parse(audio.summary((2, 0, None), 1))
        match event.parts:
            case [p.MicAudio(chunk) | p.ModelAudio(chunk)] if kind in (MIC, MODEL):
                self.rate = (chunk.size == 2 and chunk.rate) or 0
        if not (self.rate or (kind == EMPTY and event.kind == "empty" and not self._after)):
            raise ValueError("a run's message is not that of a routine frame")

    def fields(self, size: int, level: int, data: str | None = None) -> tuple[Any, ...]:
        """The fields of a frame's event from `dir` on. Equal frames share them."""
        if data:
            return self._parse(data)[3:]
        found = self._fields.get((size, level))
        if found is None:
            if len(self._fields) >= 2048:
                self._fields.clear()
            found = self._parse(audio.summary((size, level, None), self.rate))[3:]
            self._fields[size, level] = found
        return found

    def _parse(self, data: Json | str) -> Event:
        filled = self._after and b'"data":' + orjson.dumps(data) + self._after
        message = orjson.loads(self._before + filled)
        if not isinstance(message, dict):
            raise ValueError("a run's message is not a JSON object")
        return parse(0, Entry(None, 0, self.dir, None, message))


template = lru_cache(maxsize=64)(Template)


class Run(NamedTuple):
    """Consecutive routine frames of one connection. Each column has one value for each frame.

    A run is never empty, and its times never go back. Its audio is PCM with no container, and at
    least one sample long. No frame in it has a place in code. Any other frame is an `Event`.
    """

    seq: int  # of the first frame
    conn: int
    kinds: str  # MIC, MODEL or EMPTY
    times: list[float]
    sizes: list[int]  # bytes of audio; 0 for an empty frame
    levels: list[int]  # dBFS
    templates: dict[str, Template]  # by kind; it may have kinds that no frame here has
    data: list[str] | None = None  # the base64, at `full` or when unsealed

    def event(self, index: int) -> Event:
        """One frame. A negative index counts from the end."""
        seq, conn, kinds, times, sizes, levels, templates, data = self
        fields = templates[kinds[index]].fields(sizes[index], levels[index], data and data[index])  # type: ignore[arg-type]
        return _new(Event, (seq + index % len(kinds), times[index], conn, *fields))

    def events(self) -> Iterator[Event]:
        return map(self.event, range(len(self.kinds)))

    def cut(self, start: int, stop: int | None = None) -> "Run":
        """The frames from `start` up to `stop`, of which there must be at least one."""
        seq, conn, kinds, times, sizes, levels, templates, data = self
        at = slice(start, stop)
        columns = kinds[at], times[at], sizes[at], levels[at], templates, data and data[at]
        return _new(Run, (seq + start, conn, *columns))


def expand(items: Iterable[Event | Run]) -> Iterator[Event]:
    for item in items:
        if isinstance(item, Run):
            yield from item.events()
        else:
            yield item


_new = tuple.__new__
