"""One SDK connection: its frames, when the app read each, what the app believed, and the close.

`arrived`, `reading` and `read` run for every frame, so they do the least that they can, and their
caller guards them.
"""

import asyncio
import selectors
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from tracekit.capture.places import changes, stack
from tracekit.capture.places.receiver import Receiver
from tracekit.capture.places.task_state import exception_fields
from tracekit.capture.places.tasks import ToolTasks
from tracekit.capture.recorder import recording, ticker, watch
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.warn_once import harmless
from tracekit.capture.sdk import payloads
from tracekit.capture.sdk.payloads import AUDIO_KEY, AUDIO_KEY_WITHIN
from tracekit.protocol import parts as p
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json

_LATE_MS = 200  # the rule has its own, higher threshold
_GONE_MS = 1000
_MOST_UNREAD = 10_000

_Unread = tuple[int, float, bytes, tuple[p.Part, ...]]  # step, arrival, frame, its notable parts


class Tap:
    """Every method is called on the connection's event loop, except `mark` and `probe`."""

    def __init__(self, buffer: TraceBuffer, conversation: recording.Conversation | None) -> None:
        self.buffer = buffer
        self.loop = asyncio.get_running_loop()
        self.watch = watch.Watch()
        self.tasks = ToolTasks(self._mark_task, buffer.now_ms)
        self.closed = False
        self.left = False  # the app has closed it, or left its `connect` block
        self.fileno = -1
        self.tasks.guessing = not (conversation and conversation.has_adapter)
        self._conversation, self._thread = conversation, threading.get_ident()
        self._receiver = Receiver(self.tasks)
        self._reader: Callable[[], object] = lambda: None  # weakly, the task that last read
        self._changes = changes.Changes(self._own_getters) if changes.enabled else None
        self._reported: dict[str, Any] = {}
        self._unread: deque[_Unread] = deque(maxlen=_MOST_UNREAD)
        self._read = 0
        self._handling = b""  # the frame that the app has taken and not come back from
        self._giving_up = False  # a read was cancelled, or the socket is gone
        self._close_seq = 0
        self._raised = stack.EMPTY
        self._reported_wait = 0.0
        self._readable_since: float | None = None
        self._ticker = ticker.of(self.loop)
        self._ticker.taps.add(self)
        self._follow_tasks()
        self.conn = buffer.connect()
        recording.open_taps[buffer] = (*recording.open_taps.get(buffer, ()), self)

    def sent(self, payload: bytes | str) -> None:
        """Anything but audio and video."""
        self.sample()
        self.buffer.frame(self.conn, "client", payload, stack.here() or ())
        if self.tasks.open:
            self.tasks.settle(payloads.answered_by(payload, self.tasks.open))

    def arrived(self, payload: bytes) -> None:
        parts: tuple[p.Part, ...] = ()
        if len(payload) > 2 and payload.find(AUDIO_KEY, 0, AUDIO_KEY_WITHIN) < 0:
            parts = payloads.notable_parts(payload, bool(self.tasks.open))
            for part in parts:
                if type(part) is p.NewHandle:
                    self.buffer.issued(part.handle)
                elif type(part) is p.TurnEnd and part.status is p.Status.IDLE:
                    self._report_tasks()
        buffer = self.buffer
        seq = buffer.frame(self.conn, "server", payload)
        self._unread.append((seq, self._readable_since or buffer.now_ms(), payload, parts))

    def reading(self) -> None:
        """The app is back for more, so whatever changed, the last frame changed it."""
        self._giving_up, self._handling = False, b""
        task = asyncio.current_task(self.loop)
        if task is not self._reader() and task and not self.left:
            self._reader = weakref.ref(task)
            recording.serves(self._receiver.reads_in(task), self)
        if self.tasks.in_hand:
            self.tasks.came_back()
        if self.watch.getters or self._conversation:
            self.sample()

    def read(self) -> None:
        seq, arrived, self._handling, parts = self._unread.popleft()
        waited = self.buffer.now_ms() - arrived
        if waited >= _LATE_MS:
            self._read_late(waited, self._handling)
        elif self._reported_wait or self._receiver.seen:
            self._reported_wait = 0.0
            self._receiver.seen.clear()
        self._read = seq
        if parts:
            self._took(parts)

    def _took(self, parts: tuple[p.Part, ...]) -> None:
        tasks = self.tasks
        if issued := [(part.id, part.name) for part in parts if type(part) is p.ToolCall]:
            tasks.read(issued)
            self._follow_tasks()
        if cancelled := {part.id for part in parts if type(part) is p.Cancellation}:
            tasks.settle(call for call in tasks.open if call.id in cancelled)
        if any(type(part) is p.TurnEnd for part in parts):
            self._receiver.last_read = stack.here()

    def _follow_tasks(self) -> None:
        if self.tasks.wants_new_tasks and not self.left:
            self._ticker.following_tasks.add(self)
        else:
            self._ticker.following_tasks.discard(self)

    def _read_late(self, waited: float, payload: bytes) -> None:
        self._ticker.running_again()
        # A backlog is one signal, and another each time that it has grown.
        grown = waited > self._reported_wait + _LATE_MS
        if b"interrupted" in payload or (grown and payloads.is_urgent(payload)):
            self._reported_wait = max(waited, self._reported_wait)
            self._mark_wait("read_late", waited)

    def _mark_wait(self, name: str, waited: float) -> None:
        how, where = self._receiver.explain()
        self.mark(name, {"waited_ms": round(waited)} | ({"receiver": how} if how else {}), where)

    @harmless
    def failed(self) -> None:
        """A read or a send raised. What the app does next is teardown, not a reaction."""
        self._giving_up = True
        if not self._unread:
            self._read = self._close_seq or self._read

    @harmless
    def raised(self, error: Exception) -> None:
        """An exception is leaving the `connect` block."""
        self._ticker.running_again()
        self._raised = stack.raised(error)
        self.tasks.raised(error, asyncio.current_task(self.loop))
        self.mark("app_exception", exception_fields(error), self._raised)

    @harmless
    def leaving(self) -> None:
        """The app closes, or leaves its `async with`."""
        if self.left:
            return
        self.left = True
        try:
            self._last_look()
        finally:
            others = tuple(tap for tap in recording.open_taps.pop(self.buffer) if tap is not self)
            recording.open_taps.update({self.buffer: others} if others else {})
            self._ticker.remove(self)
            self.tasks.stop()
            self.watch.clear()  # getters would keep the app's objects alive
            if self._changes:
                self._changes.stop()
                self._changes = None

    def _last_look(self) -> None:
        self._ticker.running_again()
        left_on_turn = any(
            type(part) is p.TurnEnd for part in payloads.parts_of("server", self._handling)
        )
        self._giving_up = self._giving_up or not left_on_turn
        self.sample()
        self._report_tasks()
        for _, arrived, payload, _ in self._unread:
            if payloads.is_urgent(payload):
                waited = self.buffer.now_ms() - arrived
                if waited >= _GONE_MS or not self._giving_up:
                    self._mark_wait("reading_stopped", waited)
                break

    @harmless
    def close(
        self, side: str, code: int | None, reason: str, by_app: bool = False, **more: bool
    ) -> None:
        """`by_app`: the app's code is on the stack."""
        if not self.closed:
            self._report_tasks()
            self.closed = True
            body = {"code": code, "reason": reason, **more}
            where = (self._raised or stack.here()) if by_app else stack.EMPTY
            self._close_seq = self.buffer.signal(self.conn, side, "close", body, None, where or ())

    def mark(self, name: str, body: Json, at: Iterable[Place] = ()) -> None:
        self.buffer.signal(self.conn, "app", name, body, self._read, at or ())

    def _mark_task(self, name: str, body: Json, at: Iterable[Place]) -> None:
        if not self.closed:  # from then on, tasks fail and are cancelled as a matter of course
            self.mark(name, body, at)

    def sample(self) -> None:
        if self._changes:
            news, where = self._changes.explain(
                lambda: watch.changes(self._getters(), self._reported)
            )
        else:
            news, where = watch.changes(self._getters(), self._reported), stack.EMPTY
        if news:
            if self.tasks.open and news.get("pending") is not None:
                self._report_dropped(news["pending"])
            self.mark("state", news | {"closing": True} if self._giving_up else news, where)

    def _report_dropped(self, pending: list[str]) -> None:
        """If a call left `pending` because its task ended, the trace says so first."""
        if threading.get_ident() == self._thread:
            self.tasks.report([call for call in self.tasks.open if call.id not in pending])

    def _getters(self) -> watch.Getters:
        shared = self._conversation and self._conversation.watch_for(self)
        return shared.getters | self.watch.getters if shared else self.watch.getters

    def _own_getters(self) -> watch.Getters:
        shared = self._conversation and self._conversation.watch_for(self)
        return shared.own | self.watch.own if shared else self.watch.own

    @harmless
    def _report_tasks(self) -> None:
        self.tasks.report(self.tasks.open)

    @harmless
    def tick(self) -> None:
        self._readable_since = None
        self.sample()
        if self.tasks.open:
            self.tasks.tick()
        elif not self.tasks.guessing:
            self._follow_tasks()
        if self._unread and self.buffer.now_ms() - self._unread[0][1] >= _LATE_MS / 2:
            self._receiver.look()

    def probe(self) -> None:
        """From the writer thread, while the event loop is blocked."""
        if self._readable_since is None and not self.closed:
            with suppress(OSError, ValueError), selectors.DefaultSelector() as selector:
                selector.register(self.fileno, selectors.EVENT_READ)
                if selector.select(0):
                    self._readable_since = self.buffer.now_ms()
