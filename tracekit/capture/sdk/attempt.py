"""One call of `connect`: which trace it joins, and how it ended."""

import sys
from dataclasses import replace
from typing import NamedTuple

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from tracekit.capture.caller import line, room
from tracekit.capture.caller.sound_card import card
from tracekit.capture.places import stack
from tracekit.capture.places.listeners import listen
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.tap import Tap
from tracekit.capture.recorder.warn_once import harmless, warn

OTEL_TAG = "otel_trace_id"


def cannot_tap(why: str) -> None:
    message = f"cannot tap this google-genai client ({why}), so its calls are not recorded"
    warn(f"{message}; upgrade tracekit, or use `tracekit record --proxy`", "tap")


class Request(NamedTuple):
    """What a connection asks for, as far as that decides its trace."""

    library: str  # with its version
    model: str | None = None
    handle: str | None = None


class Attempt:
    """It gets a trace only once it has reached for the network. Make it in the app's task."""

    def __init__(self, options: Options, request: Request, handle: recording.Connection) -> None:
        self.tap: Tap | None = None
        self.has_socket = self._has_ended = False
        self.request, self.handle = request, handle
        self.raised_at = stack.EMPTY  # the exception that is leaving the app's block
        inside = recording.current_conversation.get()
        # An adapter's conversation may be left behind in the context of a task that outlives it.
        left_behind = inside and inside.has_adapter and not inside.holders
        callers = recording.callers_conversation()
        self._conversation = callers if left_behind else inside or callers
        self._line = line.current() if callers else None
        self._is_only_the_callers = left_behind or not inside
        self._options = options
        self._otel_trace_id = _otel_trace_id()

    @harmless
    def start(self, fileno: int = -1) -> Tap:
        if self.tap is None:
            self._leave_a_doubtful_caller()
            buffer, inside = self._buffer(), self._conversation
            if self._otel_trace_id and OTEL_TAG not in buffer.header.tags:
                buffer.tag(OTEL_TAG, self._otel_trace_id)
            if self._line is None:
                if not room.joins(buffer):
                    card.joins(buffer)
            elif inside and buffer is inside.buffer:
                self._line.joins(inside)
            buffer.bind(self._options, "tap", self.request.model, self.request.library)
            self.tap = tap = Tap(buffer)
            listen(tap, fileno, self.handle.connected(tap), inside)
            if inside and buffer is inside.buffer:
                inside.joined_by(tap)
        return self.tap

    def _leave_a_doubtful_caller(self) -> None:
        resumes = TraceBuffer.resumed_by(self.request.handle, self._options)
        if (
            self._line
            and self._is_only_the_callers
            and not resumes
            and self._line.may_serve_another()
        ):
            self._line.stop_listening()
            self._conversation = self._line = None

    def _buffer(self) -> TraceBuffer:
        resumed = TraceBuffer.resumed_by(self.request.handle, self._options)
        if self._conversation is None:
            return resumed or TraceBuffer()
        buffer = self._conversation.buffer
        if buffer.options is None and resumed and buffer.header.parent is None:
            buffer.header = replace(buffer.header, parent=resumed.header.trace_id)
        if buffer.options in (None, self._options):
            return buffer
        # This client was promised another folder or content level.
        return resumed or TraceBuffer(buffer.header.tags, buffer.header.trace_id)

    @harmless
    def failed(self, error: Exception) -> None:
        """No session was opened."""
        if self.tap is None and isinstance(error, OSError | WebSocketException):
            reason = type(error).__name__
            if isinstance(error, InvalidStatus):
                reason = f"HTTP {error.response.status_code}"
            if tap := self.start():
                tap.close("server", None, reason, stack.here(), handshake_failed=True)

    @harmless
    def opened(self, session: object) -> None:
        if self.tap is None:
            cannot_tap("its socket was opened some other way")
            return
        recording.current.set(self.handle)
        setattr(session, recording.SESSION_ATTRIBUTE, self.handle)

    @harmless
    def raised(self, error: Exception) -> None:
        """It leaves the app's block. The SDK's report of a close is in the trace already."""
        if self.tap and not (self.tap.closed and _reports_a_close(stack.first_of(error))):
            self.raised_at = stack.raised(error)
            self.tap.raised(error)

    @harmless
    def end(self) -> None:
        if self.tap and not self._has_ended:
            self._has_ended = True
            self.tap.leaving()
            self.tap.gone(held_up=False)
            self.tap.buffer.release()


def _reports_a_close(error: BaseException) -> bool:
    return isinstance(error, ConnectionClosed) or type(error).__module__ == "google.genai.errors"


@harmless
def _otel_trace_id() -> str | None:
    """That of the current OpenTelemetry span, if the app uses OpenTelemetry."""
    trace = sys.modules.get("opentelemetry.trace")
    span = trace and trace.get_current_span().get_span_context()
    return format(span.trace_id, "032x") if span and span.is_valid else None
