"""The lines of the app's code that send to the caller, read from them, and take their hang-up.

A stack is taken only for a kind of frame that this socket has not carried before.
"""

from tracekit.capture.places import stack
from tracekit.capture.places.stack import Stack
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.protocol.caller.wire import Wire

_SHORT = 256  # frames of this length or more are told apart only by how they begin
_MOST_KINDS = 200
_MOST_PLACES = 32


class Senders:
    def __init__(self) -> None:
        self.wire = Wire(None)
        self._kinds: set[object] = set()
        self._places: dict[tuple[str, Stack], None] = {}
        self._has_hung_up = False
        self._buffer: TraceBuffer | None = None

    def opening(self, frame: str | bytes, with_place: bool) -> None:
        """One of the caller's first frames, which say what the app's frames mean."""
        self.wire.from_caller(frame)
        if with_place:
            self.here("read")

    def sending(self, frame: str | bytes) -> None:
        size = len(frame)
        kind = size if size < _SHORT else 0, frame[:20] if type(frame) is str else None
        if kind not in self._kinds and len(self._kinds) < _MOST_KINDS:
            self._kinds.add(kind)
            meant = self.wire.from_app(frame).kind
            self.here(meant if meant in ("audio", "flush") else "other")

    def hung_up(self, thrown: bool) -> None:
        """Python shows only part of the stack to code that an exception was thrown into."""
        if not self._has_hung_up:
            self._has_hung_up = True
            reads = [where for what, where in self._places if what == "read"]
            self.here("hang_up", reads[-1] if thrown and reads else None)

    def here(self, what: str, where: Stack | None = None) -> None:
        place = what, where or stack.here()
        has_room = len(self._places) < _MOST_PLACES or what != "other"
        if place[1] and has_room and place not in self._places:
            self._places[place] = None
            self._write(*place)

    def write_to(self, buffer: TraceBuffer | None) -> None:
        """What is known already, and from now on."""
        self._buffer = buffer
        for place in [*self._places]:
            self._write(*place)

    def _write(self, what: str, where: Stack) -> None:
        if (buffer := self._buffer) and buffer.is_held:  # a place is not worth another file
            conn = buffer.connections or 1
            buffer.signal(conn, "app", "caller_place", {"what": what}, None, where)
