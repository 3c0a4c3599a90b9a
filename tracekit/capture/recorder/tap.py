"""One connection to the model: it stores the frames and the close, and reports them to listeners.

`arrived`, `reading` and `read` run for every frame, so they do the least that they can, and their
caller guards them.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from tracekit.capture.recorder import payloads
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.payloads import AUDIO_KEY, AUDIO_KEY_WITHIN
from tracekit.capture.recorder.warn_once import harmless, survive
from tracekit.protocol import parts as p
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json

_MOST_UNREAD = 10_000
_T = TypeVar("_T")

# A server frame: its step, when it arrived, its bytes, and its parts about calls, turns or handles.
Arrival = tuple[int, float, bytes, tuple[p.Part, ...]]


class Listeners(NamedTuple):
    """Who hears of each thing that happens, in order."""

    sending: tuple[Callable[[bytes | str], object], ...] = ()  # anything but audio and video
    arrived: tuple[Callable[[Arrival], object], ...] = ()  # only frames that have such parts
    reading: tuple[Callable[[], object], ...] = ()  # the app is back for another frame
    read: tuple[Callable[[Arrival], object], ...] = ()
    asked: tuple[Callable[[], object], ...] = ()  # the app has given new getters
    tick: tuple[Callable[[], object], ...] = ()
    raised: tuple[Callable[[Exception], object], ...] = ()  # it is leaving the `connect` block
    replaced: tuple[Callable[[], object], ...] = ()  # a newer connection joins the trace
    leaving: tuple[Callable[[], object], ...] = ()  # the app closes, or leaves its `async with`
    closing: tuple[Callable[[], object], ...] = ()  # the close is about to be stored
    gone: tuple[Callable[[bool], object], ...] = ()  # the app's close has ended; was it held up?


open_taps: dict[TraceBuffer, tuple["Tap", ...]] = {}  # those that the app has not left, by trace


class Tap:
    """Every method is called on the connection's event loop, except `mark`."""

    def __init__(self, buffer: TraceBuffer) -> None:
        self.buffer = buffer
        self.loop = asyncio.get_running_loop()
        self.on = Listeners()
        self.listeners: dict[type, object] = {}
        self.unread: deque[Arrival] = deque(maxlen=_MOST_UNREAD)
        self.closed = False
        self.left = False
        self.giving_up = False  # what the app does now is teardown, and not a reaction
        self.readable_since: float | None = None  # if frames wait in the kernel for a blocked loop
        self._read = self._close_seq = 0
        self._handling = b""  # the frame that the app has taken and not come back from
        for older in open_taps.get(buffer, ()):
            _tell(older.on.replaced)
        self.conn = buffer.connect()
        open_taps[buffer] = (*open_taps.get(buffer, ()), self)

    def listener(self, kind: type[_T]) -> _T:
        found = self.listeners[kind]
        assert isinstance(found, kind)
        return found

    def sent(self, payload: bytes | str, at: Iterable[Place]) -> None:
        _tell(self.on.sending, payload)
        self.buffer.frame(self.conn, "client", payload, at or ())

    def arrived(self, payload: bytes) -> None:
        buffer, parts = self.buffer, _NO_PARTS
        if len(payload) > 2 and payload.find(AUDIO_KEY, 0, AUDIO_KEY_WITHIN) < 0:
            parts = payloads.notable_parts(payload)
        arrived_ms = self.readable_since or buffer.now_ms()
        if parts:
            for part in parts:
                if type(part) is p.NewHandle:
                    buffer.issued(part.handle)
            _tell(self.on.arrived, (0, arrived_ms, payload, parts))
        self.unread.append((buffer.frame(self.conn, "server", payload), arrived_ms, payload, parts))

    def reading(self) -> None:
        self.giving_up, self._handling = False, b""
        for listener in self.on.reading:
            listener()

    def read(self) -> None:
        frame = self.unread.popleft()
        try:
            for listener in self.on.read:
                listener(frame)
        finally:
            self._read, _, self._handling, _ = frame

    def asked(self) -> None:
        _tell(self.on.asked)

    def tick(self) -> None:
        self.readable_since = None
        _tell(self.on.tick)

    def failed(self) -> None:
        """A read or a send raised."""
        self.giving_up = True
        if not self.unread:
            self._read = self._close_seq or self._read

    def raised(self, error: Exception) -> None:
        _tell(self.on.raised, error)

    @harmless
    def leaving(self) -> None:
        if not self.left:
            self.left = True
            others = tuple(tap for tap in open_taps.pop(self.buffer) if tap is not self)
            open_taps.update({self.buffer: others} if others else {})
            self.giving_up = self.giving_up or not payloads.ends_a_turn(self._handling)
            _tell(self.on.leaving)

    @harmless
    def close(
        self, side: str, code: int | None, reason: str, at: Iterable[Place] = (), **more: bool
    ) -> None:
        if not self.closed:
            _tell(self.on.closing)
            self.closed = True
            body = {"code": code, "reason": reason, **more}
            self._close_seq = self.buffer.signal(self.conn, side, "close", body, None, at or ())

    def gone(self, held_up: bool) -> None:
        """`held_up`: the socket had stopped reading, because too many frames were unread."""
        _tell(self.on.gone, held_up)

    def mark(self, name: str, body: Json, at: Iterable[Place] = ()) -> None:
        self.buffer.signal(self.conn, "app", name, body, self._read, at or ())


_NO_PARTS: tuple[p.Part, ...] = ()


def _tell(listeners: Iterable[Callable[..., object]], *arguments: object) -> None:
    """One that fails keeps nothing from the others."""
    for listener in listeners:
        try:
            listener(*arguments)
        except BaseException as error:
            survive(error, getattr(listener, "__qualname__", "a listener"))
