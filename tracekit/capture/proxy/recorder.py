"""One connection's messages, as a trace. No method raises."""

from collections import deque
from collections.abc import Callable, Sequence

from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.payloads import note_handle, parts_of
from tracekit.capture.recorder.warn_once import harmless, warn
from tracekit.protocol import parts as p
from tracekit.protocol.frameworks import named_in
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.trace.format.envelope import places_of
from tracekit.trace.handshake import credentials, from_a_page
from tracekit.trace.importers.signal_frames import is_signal, parse_signal

_MOST_EARLY = 100
_MOST_UNREAD = 4096
_SENT_BY = "sent_by"  # a signal that is not stored, but says what sends the next frame or close


class Recorder:
    """Its trace is chosen at the first frame, because a setup may resume an earlier one."""

    def __init__(self, options: Options, target: str, headers: Sequence[tuple[str, str]]) -> None:
        self.buffer: TraceBuffer | None = None
        self.told_to_stop: Callable[[], bool] = lambda: False
        self._options = options
        self._conn = 0
        self._closed = False
        self._credential, self._secrets = credentials(target, headers)
        self._open = {"credential": self._credential, "browser": from_a_page(headers)} | named_in(
            headers
        )
        self._early: list[tuple[str, str, Json]] = []
        self._next_at: tuple[Place, ...] = ()
        self._server_frames = 0
        self._steps: deque[int] = deque([0], maxlen=_MOST_UNREAD)  # of the latest server frames

    def opened(self) -> None:
        self._early.append(("client", "open", self._open))

    def client(self, payload: bytes) -> bool:
        """False for a signal, which the server must not get."""
        if is_signal(payload):
            self._signal(payload)
            return False
        self._sent(payload)
        return True

    @harmless
    def server(self, payload: bytes) -> None:
        buffer = self._started()
        self._server_frames += 1
        self._steps.append(buffer.frame(self._conn, "server", payload))
        note_handle(buffer, payload)

    @harmless
    def oversized(self, side: str) -> None:
        buffer = self._started()
        step = buffer.oversized(self._conn, side)
        if side == "server":
            self._server_frames += 1
            self._steps.append(step)

    @harmless
    def closed(self, side: str, code: int | None, reason: str, **more: bool) -> None:
        """Only the first counts: the other end's close is its echo."""
        if not self._closed:
            self._closed = True
            buffer = self._started()
            body = {"code": code, "reason": reason, **more}
            buffer.signal(
                self._conn, side, "close", body, at=self._next_at if side == "client" else ()
            )

    def hung_up(self, side: str) -> None:
        """This end's socket is gone. It is no fault of a client that the user has told to stop."""
        if side == "client" and self.told_to_stop():
            self.closed(side, None, "stopped by a signal")
        else:
            self.closed(side, 1006, "")

    @harmless
    def process_gone(self) -> None:
        """The client's process has ended without a word, as it does when it is killed."""
        if self.told_to_stop():
            self.hung_up("client")
        elif not self._closed:
            self._started().signal(self._conn, "app", "process_ended", {"by": "crash"})

    @harmless
    def lost(self, reason: str) -> None:
        """Nothing more will be known of this connection."""
        self._closed = True
        self._started().signal(self._conn, "recorder", "gap", {"reason": reason})

    def refused(self, reason: str) -> None:
        self.closed("server", None, reason, handshake_failed=True)

    @harmless
    def end(self) -> None:
        if self.buffer:
            self.buffer.release()

    @harmless
    def _sent(self, payload: bytes) -> None:
        buffer = self._started(payload)
        at, self._next_at = self._next_at, ()
        buffer.frame(self._conn, "client", payload, at)

    @harmless
    def _signal(self, payload: bytes) -> None:
        if not (signal := parse_signal(payload)):
            warn('a signal was dropped: it must look like {"tracekit": {"event": "NAME"}}')
            return
        name, body = signal
        read = self._step_of(body.pop("read", None))
        if (at := places_of(body.get("at"))) or body.get("at") == []:
            del body["at"]
        if name == _SENT_BY:
            self._next_at = at
            self._open.update({"framework": body["framework"]} if "framework" in body else {})
        elif self.buffer is None and not at and len(self._early) < _MOST_EARLY:
            self._early.append(("app", name, body))
        else:
            buffer = self._started()
            buffer.signal(self._conn, "app", name, body, read, at)
            if name == "task_failed" and body.get("fatal") is True:
                buffer.signal(self._conn, "app", "process_ended", {"by": "crash"}, at=at)

    def _step_of(self, frames_read: object) -> int | None:
        if type(frames_read) is not int:
            return None
        unread = self._server_frames - frames_read
        return self._steps[-1 - unread] if 0 <= unread < len(self._steps) else None

    def _started(self, first_sent: bytes = b"") -> TraceBuffer:
        if self.buffer is None:
            setups = (part for part in parts_of("client", first_sent) if isinstance(part, p.Setup))
            setup = next(setups, None)
            buffer = (
                TraceBuffer.resumed_by(setup.handle if setup else None, self._options)
                or TraceBuffer()
            )
            for secret in self._secrets:
                buffer.hide(secret)
            buffer.bind(self._options, "proxy", setup.model if setup else None, None)
            self.buffer, self._conn = buffer, buffer.connect()
            for side, name, body in self._early:
                buffer.signal(self._conn, side, name, body)
        return self.buffer
