"""One call of `connect`: which trace it joins, and how it ended."""

import sys
from dataclasses import replace
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from tracekit.capture.places import logs
from tracekit.capture.places.stack import first_of
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.warn_once import harmless, warn
from tracekit.capture.sdk.tap import Tap
from tracekit.protocol.profiles import model_name

OTEL_TAG = "otel_trace_id"


def cannot_tap(why: str) -> None:
    message = f"cannot tap this google-genai client ({why}), so its calls are not recorded"
    warn(f"{message}; upgrade tracekit, or use `tracekit record --proxy`", "tap")


class Attempt:
    """It gets a trace only once it has reached for the network. Make it in the app's task."""

    def __init__(self, options: Options, kwargs: dict[str, Any]) -> None:
        self.tap: Tap | None = None
        self.has_socket = False
        inside = recording.current_conversation.get()
        # An adapter's conversation may be left behind in the context of a task that outlives it.
        self._conversation = (
            None if inside and inside.has_adapter and not inside.holders else inside
        )
        self._options, self._kwargs = options, kwargs
        self._otel_trace_id = _otel_trace_id()

    @harmless
    def start(self) -> Tap:
        if self.tap is None:
            buffer, inside = self._buffer(), self._conversation
            version = getattr(sys.modules.get("google.genai"), "__version__", "unknown")
            model = model_name(str(self._kwargs.get("model")))
            if self._otel_trace_id and OTEL_TAG not in buffer.header.tags:
                buffer.tag(OTEL_TAG, self._otel_trace_id)
            buffer.bind(self._options, "tap", model, f"google-genai {version}")
            self.tap = Tap(buffer, inside)
            if inside and buffer is inside.buffer:
                inside.joined_by(self.tap)
            logs.install()
        return self.tap

    def _buffer(self) -> TraceBuffer:
        resumed = TraceBuffer.resumed_by(self._handle(), self._options)
        if self._conversation is None:
            return resumed or TraceBuffer()
        buffer = self._conversation.buffer
        if buffer.options is None and resumed and buffer.header.parent is None:
            buffer.header = replace(buffer.header, parent=resumed.header.trace_id)
        if buffer.options in (None, self._options):
            return buffer
        # This client was promised another folder or content level.
        return resumed or TraceBuffer(buffer.header.tags, buffer.header.trace_id)

    def _handle(self) -> str | None:
        found: Any = self._kwargs.get("config")
        for names in (("session_resumption", "sessionResumption"), ("handle",)):
            if isinstance(found, dict):
                found = next((found[name] for name in names if name in found), None)
            else:
                found = getattr(found, names[0], None)
        return found if isinstance(found, str) else None

    @harmless
    def failed(self, error: Exception) -> None:
        """No session was opened."""
        if self.tap is None and isinstance(error, OSError | WebSocketException):
            reason = type(error).__name__
            if isinstance(error, InvalidStatus):
                reason = f"HTTP {error.response.status_code}"
            if tap := self.start():
                tap.close("server", None, reason, by_app=True, handshake_failed=True)

    @harmless
    def opened(self, session: object) -> None:
        if self.tap is None:
            cannot_tap("its socket was opened some other way")
            return
        handle = recording.Recording(self.tap.buffer, self.tap)
        recording.current.set(handle)
        setattr(session, recording.SESSION_ATTRIBUTE, handle)

    @harmless
    def raised(self, error: Exception) -> None:
        """It leaves the app's block. The SDK's report of a close is in the trace already."""
        if self.tap and not (self.tap.closed and _reports_a_close(first_of(error))):
            self.tap.raised(error)

    @harmless
    def end(self) -> None:
        if self.tap:
            self.tap.leaving()
            self.tap.buffer.release()


def _reports_a_close(error: BaseException) -> bool:
    return isinstance(error, ConnectionClosed) or type(error).__module__ == "google.genai.errors"


@harmless
def _otel_trace_id() -> str | None:
    """That of the current OpenTelemetry span, if the app uses OpenTelemetry."""
    trace = sys.modules.get("opentelemetry.trace")
    span = trace and trace.get_current_span().get_span_context()
    return format(span.trace_id, "032x") if span and span.is_valid else None
