"""One SDK connection: its frames, when the app read each, what the app believed, and the close."""

import selectors
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tracekit.capture.recorder import ticker, watch
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.warn_once import harmless
from tracekit.protocol import parts as p
from tracekit.protocol.event import parse
from tracekit.protocol.shape import Json
from tracekit.trace.importers.frames import frame_entry

_LATE = 0.2  # seconds; the rule has its own, higher threshold
_GONE = 1.0
_SMALL_FRAME = 8192
_MOST_UNREAD = 10_000
_MIC_FRAME = '{"realtime_input": {"audio"'  # fifty a second, and no reaction to anything

# Frames that an app needs promptly. Between turns, handles and empty frames may rightly wait.
_URGENT = (p.ModelAudio, p.ModelText, p.ToolCall, p.Cancellation, p.Interrupted, p.TurnEnd)


def parts_of(direction: str, payload: bytes | str) -> tuple[p.Part, ...]:
    try:
        return parse(0, frame_entry(None, 0, direction, payload)).parts
    except ValueError:
        return ()


def note_handle(buffer: TraceBuffer, payload: bytes) -> None:
    if len(payload) < _SMALL_FRAME and (b"newHandle" in payload or b"new_handle" in payload):
        for part in parts_of("server", payload):
            if isinstance(part, p.NewHandle):
                buffer.issued(part.handle)


class Tap:
    """Every method is called on the connection's event loop, except `mark` and `probe`."""

    def __init__(
        self, buffer: TraceBuffer, shared_watch: Callable[["Tap"], watch.Watch | None]
    ) -> None:
        self.buffer = buffer
        self.conn = buffer.connect()
        self.watch = watch.Watch()
        self.closed = False
        self.fileno = -1
        self._shared_watch = shared_watch
        self._reported: dict[str, Any] = {}
        self._unread: deque[tuple[int, float, bytes]] = deque(maxlen=_MOST_UNREAD)
        self._read = 0
        self._handling = b""  # the frame that the app has taken and not come back from
        self._giving_up = False  # a read was cancelled, or the socket is gone
        self._close_seq = 0
        self._reported_wait = 0.0
        self._readable_since: float | None = None
        self._ticker = ticker.for_this_loop()
        self._ticker.taps.add(self)

    @harmless
    def sent(self, payload: bytes | str) -> None:
        if payload[: len(_MIC_FRAME)] != _MIC_FRAME:
            self.sample()
        self.buffer.frame(self.conn, "client", payload)

    @harmless
    def arrived(self, payload: bytes) -> None:
        seq = self.buffer.frame(self.conn, "server", payload)
        self._unread.append((seq, self._readable_since or time.monotonic(), payload))
        note_handle(self.buffer, payload)

    @harmless
    def reading(self) -> None:
        """The app is back for more, so whatever changed, the last frame changed it."""
        self._giving_up, self._handling = False, b""
        self.sample()

    @harmless
    def read(self) -> None:
        seq, arrived, self._handling = self._unread.popleft()
        waited = time.monotonic() - arrived
        if waited < _LATE:
            self._reported_wait = 0.0
        else:
            self._read_late(waited, self._handling)
        self._read = seq

    def failed(self) -> None:
        """A read or a send raised. What the app does next is teardown, not a reaction."""
        self._giving_up = True
        if not self._unread:
            self._read = self._close_seq or self._read

    @harmless
    def leaving(self) -> None:
        """The app closes, or leaves its `async with`."""
        if self not in self._ticker.taps:
            return
        self._ticker.taps.discard(self)
        left_on_turn = any(type(part) is p.TurnEnd for part in parts_of("server", self._handling))
        self._giving_up = self._giving_up or not left_on_turn
        self.sample()
        for _, arrived, payload in self._unread:
            if _urgent(payload):
                waited = time.monotonic() - arrived
                if waited >= _GONE or not self._giving_up:
                    self.mark("reading_stopped", {"waited_ms": round(waited * 1000)})
                break

    @harmless
    def close(self, side: str, code: int | None, reason: str, **more: bool) -> None:
        if not self.closed:
            self.closed = True
            body = {"code": code, "reason": reason, **more}
            self._close_seq = self.buffer.signal(self.conn, side, "close", body)

    def mark(self, name: str, body: Json) -> None:
        self.buffer.signal(self.conn, "app", name, body, self._read)

    def sample(self) -> None:
        getters = self.watch.getters
        if shared := self._shared_watch(self):
            getters = shared.getters | getters
        if getters and (news := watch.changes(getters, self._reported)):
            self.mark("state", news | {"closing": True} if self._giving_up else news)

    @harmless
    def tick(self) -> None:
        self._readable_since = None
        self.sample()

    def probe(self) -> None:
        """From the writer thread, while the event loop is blocked."""
        if self._readable_since is None and not self.closed:
            with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
                selector.register(self.fileno, selectors.EVENT_READ)
                if selector.select(0):
                    self._readable_since = time.monotonic()

    def _read_late(self, waited: float, payload: bytes) -> None:
        # A backlog is one signal, and another each time that it has grown.
        grown = waited > self._reported_wait + _LATE
        if b"interrupted" in payload or (grown and _urgent(payload)):
            self._reported_wait = max(waited, self._reported_wait)
            self.mark("read_late", {"waited_ms": round(waited * 1000)})


def _urgent(payload: bytes) -> bool:
    """A status by itself is not: IDLE may repeat while the app waits for the user."""
    return any(
        isinstance(part, _URGENT) and getattr(part, "complete", True)
        for part in parts_of("server", payload)
    )
