"""One line of a trace."""

from typing import NamedTuple

from tracekit.protocol import parts as p
from tracekit.protocol.messages import client_parts, server_parts
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.protocol.signals import signal_part

# A frame with several parts is named after the first of these that it has.
_HEADLINES = (p.ToolCall, p.Cancellation, p.Interrupted, p.TurnEnd, p.ModelAudio, p.MicAudio)


class Entry(NamedTuple):
    """Something that happened, before it is parsed or given a place in a trace."""

    t_ms: float | None
    conn: int
    dir: str  # client, server, app, or recorder for what is said of the file itself
    name: str | None  # None for a wire frame
    body: Json  # the frame's message, or the fields of anything else
    read: int | None = None  # for a signal: seq of the last frame that the app had read
    at: tuple[Place, ...] = ()  # the code that sent or caused it, the most telling place first


class Event(NamedTuple):
    seq: int
    t_ms: float | None
    conn: int
    dir: str
    kind: str
    parts: tuple[p.Part, ...]
    name: str | None
    body: Json  # for showing and replaying only; shared between events, so never change it
    read: int | None
    at: tuple[Place, ...] = ()  # the code that sent or caused it, the most telling place first

    @property
    def is_frame(self) -> bool:
        return self.name is None

    @property
    def turn_end(self) -> p.TurnEnd | None:
        last = self.parts[-1] if self.parts else None
        return last if isinstance(last, p.TurnEnd) else None


def parse(seq: int, entry: Entry) -> Event:
    t_ms, conn, direction, name, body, read, at = entry
    if name is None:
        parts = tuple(client_parts(body) if direction == "client" else server_parts(body))
        kind = _kind(parts, body)
    else:
        parts = (signal_part(direction, name, body),)
        kind = parts[0].kind
    return Event(seq, t_ms, conn, direction, kind, parts, name, body, read, at)


def elapsed(start: Event | None, end: Event | None) -> float | None:
    """Milliseconds from one event to another, if both exist and have times."""
    if start is None or end is None or start.t_ms is None or end.t_ms is None:
        return None
    return end.t_ms - start.t_ms


def _kind(parts: tuple[p.Part, ...], body: Json) -> str:
    if not parts:
        return "other" if any(body.values()) else "empty"
    lead = next((part for kind in _HEADLINES for part in parts if type(part) is kind), parts[0])
    return "status" if isinstance(lead, p.TurnEnd) and not lead.complete else lead.kind
