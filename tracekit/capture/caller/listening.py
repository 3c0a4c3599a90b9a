"""On the writer thread: the frames of both legs of each call, as the events of the caller's."""

import os
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic  # bound now, so that it is never a test's virtual clock
from typing import Any

from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.tap import open_taps
from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.caller.leg import Leg, Switchboard
from tracekit.trace import limits

# What a line reports, beside the model's frames, whose directions are "client" and "server".
FROM_CALLER, TO_CALLER, DIALECT, CLOSED = "from_caller", "to_caller", "dialect", "closed"
UNWATCHED = "test"  # as who closed: nobody did, and the rest is not known

_MOST_BYTES = 16 * limits.MIB  # of one caller's frames, waiting for the writer
_IDLE_MS = 60_000  # with no connection to the model
_LINGERS_MS = 6000  # later than the rules allow one leg to outlive the other
_FRESH = 0.1  # seconds


class Listening:
    """One caller in one trace. `ended` is called when it takes no more frames."""

    def __init__(
        self,
        buffer: TraceBuffer,
        since_ms: float,
        dialect: Dialect | None,
        ended: "Callable[[Listening], None]",
    ) -> None:
        self.buffer = buffer
        # The time, connection, direction and body of each. The buffer adds the model's frames.
        self.frames: deque[tuple[float, int, str, Any]] = deque()
        self.bytes_put = self._bytes_taken = 0
        self.is_over = self._lingers = False
        self.has_caller = True  # a sound card has none until a stream is opened
        self._since_ms, self._dialect, self._ended = since_ms, dialect, ended
        self._leg: Leg | None = None
        self._model_ms = buffer.now_ms()  # when the model was last connected

    def start(self) -> None:
        self.buffer.copies, self.buffer.before_drain = self.frames, self._write

    def is_behind(self) -> bool:
        return self.bytes_put - self._bytes_taken > _MOST_BYTES or self.buffer.is_dropping

    def close(self, by: str, code: int | None = None, t_ms: float | None = None) -> None:
        """From any thread."""
        if not self.is_over:
            self.is_over, self.buffer.copies = True, None
            t_ms = self.buffer.now_ms() if t_ms is None else t_ms
            self.frames.append((t_ms, 0, CLOSED, (by, code)))
            self._ended(self)

    def _write(self, ending: bool) -> None:
        """`ending`: the trace is about to be signed."""
        buffer, now_ms = self.buffer, self.buffer.now_ms()
        if buffer in open_taps:
            self._model_ms, self._lingers = now_ms, False
        elif now_ms - self._model_ms > _IDLE_MS:
            self.close(UNWATCHED)
        elif now_ms - self._model_ms > _LINGERS_MS and not (self._lingers or self.is_over):
            self._lingers = True
            _still_open(buffer)
        try:
            _board.feed_all()
            leg = self.feed()
            final = ending or leg.is_closed
            observed = leg.take(buffer.now_ms(), final) if self.has_caller else []
        except Exception as error:
            warn(f"the caller's leg could not be followed ({cause(error)}); the call goes on")
            self.is_over = True
            self._stop()
            buffer.signal(0, "caller", "caller_close", {"by": UNWATCHED})
            return
        for name, fields in observed:
            buffer.signal(0, "caller", name, fields)
        if final:
            self._stop()
            if not ending:
                buffer.before_drain = partial(_note_lingering, buffer, now_ms + _LINGERS_MS)

    def feed(self) -> Leg:
        if self._leg is None:
            privacy = self.buffer.options.privacy if self.buffer.options else None
            keeps_audio = bool(privacy and (privacy.content == "full" or privacy.seal_to))
            self._leg = _board.legs.leg(self._since_ms, self._dialect, keeps_audio)
            _board.listenings[self] = self._leg
        leg, frames = self._leg, self.frames
        self._bytes_taken = self.bytes_put
        while frames and not leg.is_closed:
            t_ms, conn, direction, body = frames.popleft()
            if direction is FROM_CALLER:
                leg.from_caller(t_ms, body)
            elif direction is TO_CALLER:
                leg.to_caller(t_ms, body)
            elif direction is CLOSED:
                leg.closed(t_ms, *body)
            elif direction is DIALECT:
                self.has_caller, leg.dialect = True, body
            elif self.has_caller or direction == "server":
                _model_frame(leg, t_ms, conn, direction, body)
        return leg

    def _stop(self) -> None:
        with writer.current.lock:
            self.buffer.copies = self.buffer.before_drain = None
            self.frames.clear()
            self._ended(self)
        _board.forget(self)


def _note_lingering(buffer: TraceBuffer, due_ms: float, _ending: bool) -> None:
    if buffer.now_ms() > due_ms:
        buffer.before_drain = None
        if buffer in open_taps:
            _still_open(buffer)


def _still_open(buffer: TraceBuffer) -> None:
    buffer.signal(buffer.connections, "app", "still_open", {})


def _model_frame(leg: Leg, t_ms: float, conn: int, direction: str, payload: str | bytes) -> None:
    try:
        message = limits.loads(payload)
    except ValueError:
        return
    if isinstance(message, dict):
        leg.model_frame(t_ms, conn, direction, message)


class _Board:
    """Every call of the process, so that one caller's audio can be found in another's call."""

    def __init__(self) -> None:
        self.legs = Switchboard()
        self.listenings: dict[Listening, Leg] = {}
        self._fed = 0.0

    def feed_all(self) -> None:
        if monotonic() - self._fed > _FRESH:
            for listening in [*self.listenings]:
                listening.feed()
            self._fed = monotonic()

    def forget(self, listening: Listening) -> None:
        if leg := self.listenings.pop(listening, None):
            self.legs.drop(leg)


_board = _Board()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_board.__init__)  # type: ignore[misc]
