"""One caller's socket, and the trace that it belongs to.

A line belongs to the call that its handler, or a task that the handler started, connects to the
model. It is that call's conversation, so every reconnection joins the same trace. Until then its
latest frames wait in memory, and if no call comes of it they are never written.
"""

import asyncio
import time
from contextvars import Context
from typing import Literal
from weakref import WeakSet, ref

from tracekit.capture.caller.early_frames import OPENING_FRAMES, EarlyFrames
from tracekit.capture.caller.feeding import DIALECT, FROM_CALLER, TO_CALLER
from tracekit.capture.caller.listening import UNWATCHED, Listening
from tracekit.capture.caller.senders import Senders
from tracekit.capture.recorder import options, recording, writer
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.recording import Conversation
from tracekit.capture.recorder.tap import open_taps
from tracekit.capture.recorder.warn_once import harmless, survive
from tracekit.protocol.caller.dialects import Dialect

Side = Literal["caller", "app", "network"]

_CLOSED_BY: dict[int | None, Side] = {1006: "network", 1011: "network", 1012: "app"}


class Line:
    """No method raises. Frames may be reported from any thread."""

    def __init__(self, is_socket: bool = True) -> None:
        self.dialect: Dialect | None = None  # a socket's own frames say which
        self._is_socket = is_socket
        self.closed_by: Side | None = None
        self._code: int | None = None
        self._closed = 0.0  # when
        self._is_answered = True  # its handler is still running
        self._in_a_test = options.imposed is not None  # whose own caller records the leg
        self._senders = Senders()
        self._early, self._received = EarlyFrames(), 0
        self._conversation: Conversation | None = None
        self._held: Conversation | None = None
        self._listening: Listening | None = None
        self._paused: Listening | None = None  # its trace was signed, and may be resumed

    @harmless
    def answer(self) -> None:
        """The current task is its handler."""
        recording.caller.set(self)
        if task := asyncio.current_task():
            task.add_done_callback(self._handler_ended, context=Context())

    # What the library's hooks report

    @harmless
    def accepted(self) -> None:
        _waiting.add(self)

    def received(self, frame: object) -> None:
        try:
            if type(frame) is not str and type(frame) is not bytes:
                return
            self._received += 1
            if self._received <= OPENING_FRAMES:
                self._early.opening(frame)
                self._senders.opening(frame, self._received in (1, OPENING_FRAMES))
            self._put(FROM_CALLER, frame)
        except BaseException as error:
            survive(error, "recording the caller's frame")

    def sending(self, frame: object) -> None:
        try:
            if type(frame) is not str and type(frame) is not bytes:
                if not isinstance(frame, str | bytes | bytearray | memoryview):
                    return
                frame = str.__str__(frame) if isinstance(frame, str) else bytes(frame)
            self._senders.sending(frame)
            self._put(TO_CALLER, frame)
        except BaseException as error:
            survive(error, "recording a frame to the caller")

    def flushed(self) -> None:
        """For a line whose frames are bare audio: what it had not yet played is thrown away."""
        self.sending("flush")  # to such a dialect, any frame that is not bytes

    def speaks(self, dialect: Dialect) -> None:
        """For a line whose frames are bare audio: how those that follow are coded."""
        with writer.current.lock:
            self.dialect = self._senders.wire.dialect = dialect
            if listening := self._listening:
                listening.frames.append((listening.buffer.now_ms(), 0, DIALECT, dialect))

    @harmless
    def hung_up(self, code: int | None, thrown: bool = False) -> None:
        """The app is being told, perhaps by an exception, that the socket has closed."""
        if self.closed_by != "app":
            self._senders.hung_up(thrown)
        self.closed(_CLOSED_BY.get(code, "caller"), code)

    @harmless
    def closed(self, by: Side, code: int | None = None) -> None:
        """Only the first counts."""
        with writer.current.lock:
            if self.closed_by is None:
                _waiting.discard(self)
                self.closed_by, self._code, self._closed = by, code, time.monotonic()
                if by == "app":
                    self._senders.here("close")
                if self._listening:
                    self._listening.close(by, code)
                self._let_go()

    # The call

    def conversation(self) -> Conversation | None:
        """The one that a connection made for this caller joins, unless the app has its own."""
        with writer.current.lock:
            if not self._is_answered:
                return None  # a task that outlives its handler may work for anyone
            if self._conversation is None:
                self._conversation = Conversation(TraceBuffer())
            return self._conversation

    def may_serve_another(self) -> bool:
        """Whether a new session may be for someone else: this caller has one, and another has none.

        A worker that serves every caller looks like a task of the handler that started it.
        """
        buffer = self._conversation.buffer if self._conversation else None
        return buffer in open_taps and bool(_waiting)

    @harmless
    def joins(self, conversation: Conversation) -> None:
        """A connection for this caller is about to open in that conversation."""
        buffer = conversation.buffer
        with writer.current.lock:
            _waiting.discard(self)
            other = buffer.caller() if buffer.caller else None
            if other is self:
                return
            self.stop_listening()
            self._let_go()
            if buffer.caller:  # one trace cannot follow two callers
                if isinstance(other, Line):
                    other.stop_listening()
                return
            if self.closed_by is None:
                self._held = conversation
                conversation.hold()
            self.listen(buffer)

    def listen(self, buffer: TraceBuffer) -> None:
        """Record into this trace. Call with the lock held."""
        if self._listening and self._listening.buffer is buffer:
            return
        self.stop_listening()
        buffer.caller = ref(self)
        if not self._in_a_test:
            listening = self._paused if self._paused and self._paused.buffer is buffer else None
            if listening and listening.is_over:
                return
            if not (listening or self._is_socket):
                self._early.clear()  # such as a wake word, which was not meant for the model
            since, early = self._early.take()
            if listening is None:
                buffer.backdate(since)
                since_ms = buffer.ms_at(since)
                listening = Listening(buffer, since_ms, self._is_socket, self._unwatched)
            listening.frames.extend((buffer.ms_at(t), 0, way, frame) for t, way, frame in early)
            self._listening = listening
            listening.start()
            if self.dialect:
                self.speaks(self.dialect)
            if self.closed_by:
                listening.close(self.closed_by, self._code, t_ms=buffer.ms_at(self._closed))
        self._senders.write_to(buffer)

    def stop_listening(self) -> None:
        if self._listening:
            self._listening.close(UNWATCHED)

    def _put(self, direction: str, frame: str | bytes) -> None:
        listening = self._listening
        if listening is None:
            if not (self._in_a_test or self.closed_by):
                self._put_early(direction, frame)
            return
        buffer = listening.buffer
        listening.frames.append(((time.monotonic() - buffer.started) * 1000, 0, direction, frame))
        listening.room -= len(frame)
        if listening.room < 0 or buffer.lost:
            listening.close(UNWATCHED)

    def _put_early(self, direction: str, frame: str | bytes) -> None:
        with writer.current.lock:
            if self._listening:
                self._put(direction, frame)
            else:
                self._early.add(direction, frame)

    def _unwatched(self, listening: Listening) -> None:
        with writer.current.lock:
            if listening is not self._listening:
                return
            self._listening, self._paused = None, listening
            self._early.clear()
            if self.closed_by is None:
                self._senders.write_to(None)
                if listening.buffer not in open_taps:  # a later call on it is another trace
                    self._conversation = None
            self._let_go()

    def _let_go(self) -> None:
        held, self._held = self._held, None
        if held:
            held.let_go()

    def _handler_ended(self, _: object) -> None:
        self._is_answered = False
        self.closed("app")


_waiting: WeakSet[Line] = WeakSet()  # open, and in no call so far


def current() -> Line | None:
    """The line that this task, or one that started it, answered."""
    line = recording.caller.get()
    return line if isinstance(line, Line) else None


def closed_by() -> Side | None:
    """Who closed the current line. None while it is open, or if there is none."""
    line = current()
    return line.closed_by if line else None
