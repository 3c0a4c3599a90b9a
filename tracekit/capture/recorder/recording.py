"""What the app holds: `conversation()`, `recording()` and the `Recording` that they give."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.warn_once import harmless
from tracekit.capture.recorder.watch import Watch
from tracekit.capture.sdk.tap import Tap
from tracekit.protocol.shape import Json

SESSION_ATTRIBUTE = "_tracekit_recording"


class Recording:
    """A handle on one connection or one conversation. No method ever raises.

    When nothing is being recorded it is inert, and `trace_id` and `path` are None.
    """

    def __init__(self, buffer: TraceBuffer | None = None, tap: Tap | None = None) -> None:
        self._buffer = buffer
        self._tap = tap  # for a conversation: its newest connection
        self._watch = tap.watch if tap else Watch()

    @property
    def trace_id(self) -> str | None:
        return self._buffer.header.trace_id if self._buffer else None

    @property
    def path(self) -> Path | None:
        """The trace's file. A conversation has none until its first connection."""
        return self._buffer.path if self._buffer else None

    def watch(
        self,
        *,
        busy: Callable[[], object] | None = None,
        pending: Callable[[], Iterable[object]] | None = None,
        playback_ms: Callable[[], float] | None = None,
        mic: Callable[[], object] | None = None,
        **unknown: object,
    ) -> None:
        """Record the app's own state whenever it changes. Getters must be quick."""
        getters = {"busy": busy, "pending": pending, "playback_ms": playback_ms, "mic": mic}
        if self._buffer:
            _watch(self._watch, self._tap, getters | unknown)

    def mark(self, event: str, /, **fields: object) -> None:
        """Record a signal, such as `tool_started`, or a note. Safe from any thread."""
        if self._buffer:
            _mark(self._buffer, self._tap, event, fields)


@harmless
def _watch(watch: Watch, tap: Tap | None, getters: dict[str, object]) -> None:
    watch.add(getters)
    if tap and not tap.closed:
        tap.sample()


@harmless
def _mark(buffer: TraceBuffer, tap: Tap | None, event: str, fields: Json) -> None:
    name = str(event) or "note"
    if tap and (not tap.closed or tap.conn == buffer.connections):
        tap.mark(name, fields)
    else:
        buffer.signal(buffer.connections or 1, "app", name, fields)


class Conversation(Recording):
    """The inside of `conversation()`. Its watches follow the newest connection."""

    def __init__(self, buffer: TraceBuffer) -> None:
        super().__init__(buffer)
        self.buffer = buffer

    def joined_by(self, tap: Tap) -> None:
        self._tap = tap

    def watch_for(self, tap: Tap) -> Watch | None:
        return self._watch if tap is self._tap and self._watch.getters else None


INERT = Recording()
current: ContextVar[Recording] = ContextVar("tracekit_recording", default=INERT)
current_conversation: ContextVar[Conversation | None] = ContextVar("tracekit", default=None)


def recording(session: object = None) -> Recording:
    """The recording of a Live session or, with no argument, the one that this code runs in."""
    found = current.get() if session is None else getattr(session, SESSION_ATTRIBUTE, INERT)
    return found if isinstance(found, Recording) else INERT


@contextmanager
def conversation(
    tags: Mapping[str, object] | None = None, parent: str | None = None
) -> Iterator[Recording]:
    """Put every connection opened inside into one trace.

    Tags are stored in clear. `parent` is the id of the trace that this one takes over from.
    """
    inside = Conversation(TraceBuffer(tags, parent))
    outer = current.get(), current_conversation.get()
    inside.buffer.hold()
    current.set(inside)
    current_conversation.set(inside)
    try:
        yield inside
    finally:
        # Not reset(): that raises if a framework leaves the block in another task.
        current.set(outer[0])
        current_conversation.set(outer[1])
        _finish(inside.buffer)


@harmless
def _finish(buffer: TraceBuffer) -> None:
    buffer.release()
    # Only the footer is left to write. Other calls may share this loop, so barely wait for it.
    writer.flush(buffer, seconds=0.02 if asyncio._get_running_loop() else 1.0)
