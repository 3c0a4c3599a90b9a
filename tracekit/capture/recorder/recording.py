"""What the app holds, `conversation()` and `recording()`, and which one running code is inside."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, ContextVar
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakKeyDictionary, ref

from tracekit.capture.recorder import writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.tap import Tap, open_taps
from tracekit.capture.recorder.warn_once import harmless
from tracekit.capture.recorder.watch import Watch
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json

SESSION_ATTRIBUTE = "_tracekit_recording"


class Recording:
    """A handle on one connection or one conversation. No method ever raises.

    When nothing is being recorded it is inert, and `trace_id` and `path` are None.
    """

    def __init__(self, buffer: TraceBuffer | None = None) -> None:
        self._buffer = buffer
        self._tap: Tap | None = None  # for a conversation: its newest connection
        self._watch = Watch()

    @property
    def trace_id(self) -> str | None:
        """The id that commands take. None if nothing is being recorded."""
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
        """Record the app's own state whenever it changes. Getters must be quick.

        They are read when the app comes back for a frame, when it sends anything but audio, at
        close, and five times a second. One that raises is recorded as unknown.
        """
        getters = {"busy": busy, "pending": pending, "playback_ms": playback_ms, "mic": mic}
        add_getters(self, getters | unknown)

    def mark(self, event: str, /, **fields: object) -> None:
        """Record a signal, such as `tool_started`, or a note. Safe from any thread."""
        if self._buffer:
            signal(self._buffer, self._tap, event, fields)


@harmless
def add_getters(handle: Recording, getters: Mapping[str, object], by_default: bool = False) -> None:
    """Getters that are given by default give way to the app's own."""
    if handle is not INERT:
        handle._watch.add(getters, by_default)
        if handle._tap and not handle._tap.closed:
            handle._tap.asked()


@harmless
def signal(
    buffer: TraceBuffer, tap: Tap | None, event: str, fields: Json, at: Iterable[Place] = ()
) -> None:
    """Record it on this connection or, if that has been replaced, on the newest."""
    name = str(event) or "note"
    if tap and (not tap.closed or tap.conn == buffer.connections):
        tap.mark(name, fields, at)
    else:
        buffer.signal(buffer.connections or 1, "app", name, fields, None, at)


class Connection(Recording):
    """The inside of one `connect`."""

    def connected(self, tap: Tap) -> Watch:
        self._buffer, self._tap = tap.buffer, tap
        tap.listeners[Connection] = self
        return self._watch


class Conversation(Recording):
    """The inside of `conversation()`. Its watches follow the newest connection."""

    def __init__(self, buffer: TraceBuffer) -> None:
        super().__init__(buffer)
        self.buffer = buffer
        self.holders = 0
        self.has_adapter = False  # a framework's adapter says which task runs each tool

    def joined_by(self, tap: Tap) -> None:
        self._tap = tap

    def watch_for(self, tap: Tap) -> Watch | None:
        return self._watch if tap is self._tap else None

    def hold(self) -> None:
        self.holders += 1
        self.buffer.hold()

    def let_go(self) -> None:
        self.holders -= 1
        self.buffer.release()

    @harmless
    def release(self) -> None:
        self.let_go()
        # Only the footer is left to write. Other calls may share this loop, so barely wait for it.
        writer.flush(self.buffer, seconds=0.02 if asyncio._get_running_loop() else 1.0)


class Caller(Protocol):
    def conversation(self) -> Conversation | None: ...


INERT = Recording()
caller: ContextVar[Caller | None] = ContextVar("tracekit_caller", default=None)  # in its handler
current: ContextVar[Recording] = ContextVar("tracekit_recording", default=INERT)
current_conversation: ContextVar[Conversation | None] = ContextVar("tracekit", default=None)
# Set where `connect` is called. A framework may enter it in a task of its own, to set a time limit.
dialled: ContextVar[Recording] = ContextVar("tracekit_dialled", default=INERT)
# Set by an adapter in a task that sends for a call which another task runs.
sending_for: ContextVar[Conversation | None] = ContextVar("tracekit_sending", default=None)


def recording(session: object = None) -> Recording:
    """The recording of a Live session or, with no argument, the one that this code runs in.

    It does nothing if that is not being recorded. `session` may be a raw `websockets` connection.
    Anywhere in the handler of a caller's socket, it is the recording of that caller's trace.
    """
    if session is not None:
        found = getattr(session, SESSION_ATTRIBUTE, INERT)
        return found if isinstance(found, Recording) else INERT
    if (inside := current.get()) is not INERT:
        return inside
    if (served := sending_for.get()) and served.holders:
        return served
    loop = asyncio._get_running_loop()
    tap = tap_of(asyncio.current_task(loop) if loop else None)
    return tap.listener(Connection) if tap else callers_conversation() or INERT


@harmless
def callers_conversation() -> Conversation | None:
    """That of the caller whose socket this task, or one that started it, answered."""
    line = caller.get()
    return line.conversation() if line else None


@harmless
def new_conversation(tags: Mapping[str, object] | None, parent: str | None) -> Conversation:
    made = Conversation(TraceBuffer(tags, parent))
    made.hold()
    return made


@contextmanager
def conversation(
    tags: Mapping[str, object] | None = None, parent: str | None = None
) -> Iterator[Recording]:
    """Put every connection opened inside into one trace.

    Tags are stored in clear. `parent` is the id of the trace that this one takes over from. Even
    without this, a connection that resumes a session of the same process continues its trace,
    unless it is for a new caller's socket.
    """
    inside = new_conversation(tags, parent)
    if inside is None:
        yield INERT
        return
    outer = current.get(), current_conversation.get()
    current.set(inside)
    current_conversation.set(inside)
    try:
        yield inside
    finally:
        # Not reset(): that raises if a framework leaves the block in another task.
        current.set(outer[0])
        current_conversation.set(outer[1])
        inside.release()


# Tasks that read from a connection or run its tools, whatever context they were created in.
# A tap is held weakly too, because its getters may lead back to the task.
_serving: "WeakKeyDictionary[asyncio.Task[Any], ref[Tap]]" = WeakKeyDictionary()


def serves(task: "asyncio.Task[Any]", tap: Tap) -> None:
    _serving[task] = ref(tap)


def buffer_and_tap(handle: Recording) -> tuple[TraceBuffer | None, Tap | None]:
    return handle._buffer, handle._tap


def tap_of(task: "asyncio.Task[Any] | None", context: Context | None = None) -> Tap | None:
    """The open connection that a task, running in this or the given context, works for."""
    served = _serving.get(task) if task else None
    tap = served() if served else None
    if tap is None or tap.left:
        tap = _inside(current, context)._tap or _inside(dialled, context)._tap
    if tap is None or not tap.left:
        return tap
    successors = open_taps.get(tap.buffer)
    return successors[-1] if successors else None


def _inside(variable: ContextVar[Recording], context: Context | None) -> Recording:
    return variable.get() if context is None else context.get(variable, INERT)


def buffer_of(
    task: "asyncio.Task[Any] | None", context: Context | None = None
) -> TraceBuffer | None:
    """Its trace, unless that is over: a task may outlive the call that created it."""
    if tap := tap_of(task, context):
        return tap.buffer
    inside = current_conversation.get() if context is None else context.get(current_conversation)
    return inside.buffer if inside and inside.holders else None
