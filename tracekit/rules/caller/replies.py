"""Each reply of the model's, with what the caller's player did with it."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tracekit.lifecycle.caller import Played
from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.event import Event
from tracekit.rules.caller.intervals import Intervals

_KEPT = 16  # an app is never so many replies behind
_ROUNDING_MS = 2


@dataclass(slots=True, eq=False)
class Reply:
    """Positions are milliseconds of all its connection's audio."""

    first: Event
    from_ms: float
    ends: list[float] = field(default_factory=list)  # the position at the end of each chunk
    arrivals: list[float] = field(default_factory=list)  # and when that reached the app
    sound: Intervals = field(default_factory=Intervals)  # the positions that are not quiet
    growing: bool = True
    ended_ms: float | None = None  # when its turn did
    played: list[tuple[Played, Event]] = field(default_factory=list)

    @property
    def to_ms(self) -> float:
        return self.ends[-1]

    def arrival(self, position: float) -> float:
        """When the audio just after this position reached the app."""
        chunk = bisect_right(self.ends, position + _ROUNDING_MS)
        return self.arrivals[min(chunk, len(self.ends) - 1)]


class Replies:
    def __init__(self) -> None:
        self.kept: deque[Reply] = deque()
        self._latest: dict[int, Reply] = {}  # by connection

    def said(self, event: Event, chunks: Iterable[tuple[float, float, int | None]]) -> None:
        """Each chunk is a time, a length and a level."""
        reply = self._latest.get(event.conn)
        position = reply.to_ms if reply else 0.0
        if reply is None or not reply.growing:
            self.kept.append(reply := Reply(event, position))
            self._latest[event.conn] = reply
        for t_ms, ms, db in chunks:
            if db is not None and db > SPEECH_DB:
                reply.sound.add(position, position + ms)
            position += ms
            reply.ends.append(position)
            reply.arrivals.append(t_ms)

    def paused(self, event: Event, turn_over: bool) -> None:
        """The connection's next audio, if there is any, is another reply."""
        for reply in self.kept:
            if reply.first.conn == event.conn:
                reply.growing = False
                if turn_over and reply.ended_ms is None:
                    reply.ended_ms = event.t_ms

    def old(self) -> Iterator[Reply]:
        """Those that are no longer kept. Each is given once."""
        while len(self.kept) > _KEPT:
            yield self.kept.popleft()

    def position(self, conn: int) -> float:
        return self._latest[conn].to_ms if conn in self._latest else 0.0

    def played(self, piece: Played, event: Event) -> bool:
        """False if it is not the speech of any of these replies."""
        span, found = piece.span, False
        if span is None or span.foreign:
            return False
        for reply in self.kept:
            overlap = min(span.to_ms, reply.to_ms) - max(span.from_ms, reply.from_ms)
            if reply.first.conn == span.conn and overlap > 0:
                found = True
                if overlap > _ROUNDING_MS:
                    reply.played.append((piece, event))
        return found

    def flushed(self, t_ms: float) -> None:
        for reply in self.kept:
            played = reply.played
            while played and played[-1][0].starts_ms >= t_ms:
                played.pop()
            if played:
                played[-1] = played[-1][0].until(t_ms), played[-1][1]
