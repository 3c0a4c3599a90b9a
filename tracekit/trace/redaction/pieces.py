"""Speech is transcribed a word or a syllable at a time, so one address spans several frames.

At the `masked` level each piece is therefore masked with its neighbours in view. A piece, and all
that follows it, waits in a `Lookahead` until the next words have come.
"""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json, fields, items
from tracekit.trace import limits

WAIT_MS = 3000  # after this long with no more words, a piece is written as it stands

_T = TypeVar("_T")
_CONTEXT = 128  # characters: more than an address or a card number takes
_MOST_HELD = 5000
_ORDINARY_WORD = re.compile(r"\s[^\W\d]{2,}[,.!?]?\s+[^\s@]")


class Stream:
    """The pieces of the caller's transcript, of the model's, or of the model's text."""

    def __init__(self) -> None:
        self.ahead: deque[str] = deque()  # seen, and not yet redacted
        self.latest_ms = math.inf
        self._behind = ""

    def around(self, piece: str) -> tuple[str, str]:
        """The text before and after the next piece. Ask once for each, in order."""
        if piece in self.ahead:
            while self.ahead.popleft() != piece:
                pass
        before, self._behind = self._behind, (self._behind + piece)[-_CONTEXT:]
        return before, "".join(self.ahead)[:_CONTEXT]


class Streams:
    def __init__(self) -> None:
        self._by_field = {
            name: Stream() for name in ("inputTranscription", "outputTranscription", "modelTurn")
        }

    def pieces_of(self, message: Json) -> Iterator[tuple[Stream, str]]:
        content = fields(fields(message).get("serverContent"))
        for name, stream in self._by_field.items():
            holder = fields(content.get(name))
            for part in items(holder.get("parts")) if name == "modelTurn" else [holder]:
                if isinstance(text := fields(part).get("text"), str) and text:
                    yield stream, text


class _Wait(NamedTuple):
    stream: Stream
    following: list[str]


class Lookahead(Generic[_T]):
    """Gives items back in order, each once it can be masked. Redact what `take` gives at once."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._held: deque[tuple[_T, list[_Wait]]] = deque()
        self._waits: list[_Wait] = []

    def __len__(self) -> int:
        return len(self._held)

    def add(self, item: _T, t_ms: float | None, frame: Json | bytes | str | None) -> None:
        """`frame` is the item's message, parsed or not, if it is a server frame."""
        own = []
        for stream, text in self._streams.pieces_of(_parsed(frame)):
            stream.ahead.append(text)
            stream.latest_ms = math.inf if t_ms is None else t_ms
            for wait in self._waits:
                if wait.stream is stream:
                    wait.following.append(text)
            own.append(_Wait(stream, []))
            self._waits = [*(wait for wait in self._waits if not _is_over(wait)), own[-1]]
        self._held.append((item, own))

    def take(self, now_ms: float | None) -> list[_T]:
        """With `math.inf`, everything: the trace has ended."""
        ready = []
        while self._held and (len(self._held) > _MOST_HELD or self._first_is_ready(now_ms)):
            ready.append(self._held.popleft()[0])
        return ready

    def _first_is_ready(self, now_ms: float | None) -> bool:
        return all(
            _is_over(wait) or (now_ms or 0) >= wait.stream.latest_ms + WAIT_MS
            for wait in self._held[0][1]
        )


def looked_ahead(entries: Iterable[Entry], streams: Streams) -> Iterator[Entry]:
    """For a log that is already whole, so that no pause is too long to wait out."""
    waiting: Lookahead[Entry] = Lookahead(streams)
    for entry in entries:
        waiting.add(entry, None, entry.body if entry.name is None else None)
        yield from waiting.take(None)
    yield from waiting.take(math.inf)


def _is_over(wait: _Wait) -> bool:
    following = "".join(wait.following)
    return len(following) >= _CONTEXT or _ORDINARY_WORD.search(following) is not None


def _parsed(frame: Json | bytes | str | None) -> Json:
    if isinstance(frame, dict):
        return frame
    if frame and (b'"text"' in frame if isinstance(frame, bytes) else '"text"' in frame):
        with suppress(ValueError):
            return fields(limits.loads(frame))
    return {}
