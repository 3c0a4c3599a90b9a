"""The connection of a trace that the service refused, in a form that can be sent again."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from tracekit.bisect.placeholders import Placeholders
from tracekit.bisect.refusal import Refusal
from tracekit.bisect.request import Request
from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.shape import fields
from tracekit.trace.source import Source

_EACH_END = 16  # how many frames are kept from the start of a connection, and from its end
_ORDINARY = (1000, 1001)
_ABOUT_THE_REQUEST = (400, 1007, 1008)


class RefusedCall(NamedTuple):
    model: str
    vertex: bool
    request: Request
    refusal: Refusal
    delay: float  # seconds from the last frame that was sent to the refusal
    left_out: list[str]  # what was sent then, and cannot be sent again


@dataclass
class _Connection:
    setup: Event
    part: p.Setup
    first: list[Event] = field(default_factory=list)
    last: deque[Event] = field(default_factory=lambda: deque(maxlen=_EACH_END))
    latest: Event | None = None
    ready: bool = False
    answered_a_call: bool = False

    def sent(self, event: Event) -> None:
        """A stream of audio or video counts as its first frame."""
        before, self.latest = self.latest, event
        if any(isinstance(part, p.ToolResponse) for part in event.parts):
            self.answered_a_call = True
        elif not (before and before.kind == event.kind and _is_media(event)):
            (self.first if len(self.first) < _EACH_END else self.last).append(event)

    def refused_call(self, refusal: Refusal, event: Event) -> RefusedCall:
        placeholders = Placeholders()
        setup = fields(placeholders.frame(self.setup.body).get("setup"))
        setup.pop("model", None)
        left_out = ["its tool results, which a new session did not ask for"] * self.answered_a_call
        if self.part.handle:
            setup["sessionResumption"].pop("handle")
            left_out.append("its resumption handle, which would open the caller's session")
        frames = [placeholders.frame(one.body) for one in (*self.first, *self.last)]
        delay = (elapsed(self.latest or self.setup, event) or 0) / 1000
        model = self.part.model or ""
        return RefusedCall(
            model, self.part.vertex, Request(setup, frames), refusal, delay, left_out
        )


def refused_call(source: Source) -> RefusedCall:
    """The first connection that was refused for what it sent, or else the first that failed."""
    connections: dict[int, _Connection] = {}
    failed = None
    for event in source.events():
        connection = connections.get(event.conn)
        if setup := next((part for part in event.parts if isinstance(part, p.Setup)), None):
            if setup.model:
                connections[event.conn] = _Connection(event, setup)
        elif connection is None:
            continue
        elif event.dir == "client" and event.is_frame:
            connection.sent(event)
        elif refusal := next(filter(None, map(Refusal.of, event.parts)), None):
            del connections[event.conn]
            if refusal.code in _ABOUT_THE_REQUEST:
                return connection.refused_call(refusal, event)
            if not (failed or (connection.ready and refusal.code in _ORDINARY)):
                failed = connection.refused_call(refusal, event)
        elif event.kind == p.Close.kind:
            del connections[event.conn]
        elif event.kind == p.SetupComplete.kind:
            connection.ready = True
    if failed is None:
        raise TracekitError(
            f"{source.path}: there is nothing to bisect, since it has no setup that the service "
            "went on to refuse. Try `tracekit why`"
        )
    return failed


def _is_media(event: Event) -> bool:
    return event.kind in (p.MicAudio.kind, p.Video.kind)
