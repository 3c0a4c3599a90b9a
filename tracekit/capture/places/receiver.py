"""Listens to a tap for frames that the app reads late or never, and says where its task was."""

import asyncio
import weakref
from collections import Counter
from collections.abc import Callable

from tracekit.capture.places import changes, new_tasks, stack
from tracekit.capture.places.task_state import State
from tracekit.capture.places.tasks import ToolTasks
from tracekit.capture.places.ticker import Ticker
from tracekit.capture.recorder import payloads, recording
from tracekit.capture.recorder.tap import Arrival, Tap
from tracekit.protocol import parts as p

_LATE_MS = 200  # the rules have their own, higher thresholds
_GONE_MS = 1000


class Receiver:
    def __init__(self, tap: Tap, tasks: ToolTasks, loop: Ticker) -> None:
        self._tap, self._tasks, self._loop = tap, tasks, loop
        self._reader: Callable[[], object] = lambda: None  # weakly, the task that last read
        self._last_read = stack.EMPTY  # the line that took the last turn end
        self._seen: Counter[State] = Counter()  # during the present wait
        self._reported_wait = 0.0
        self._left: tuple[float, stack.Stack] | None = None  # when and where its close began

    def reading(self) -> None:
        tap = self._tap
        task = asyncio.current_task(tap.loop)
        if task is not self._reader() and task and not tap.left:
            self._reader = weakref.ref(task)
            creator = new_tasks.creators.get(task)
            receiver = (creator and creator()) or task
            self._tasks.receives(receiver)
            recording.serves(receiver, tap)

    def read(self, frame: Arrival) -> None:
        _, arrived_ms, payload, parts = frame
        waited = self._tap.buffer.now_ms() - arrived_ms
        if waited >= _LATE_MS and (waited := self._waited(frame)) >= _LATE_MS:
            self._read_late(waited, payload)
        elif self._reported_wait or self._seen:
            self._reported_wait = 0.0
            self._seen.clear()
        if parts and any(type(part) is p.TurnEnd for part in parts):
            self._last_read = stack.here()

    def tick(self) -> None:
        unread, receiver = self._tap.unread, self._tasks.receiver
        if unread and receiver and self._waited(unread[0]) >= _LATE_MS / 2:
            self._seen[receiver.state()] += 1

    def leaving(self) -> None:
        tap = self._tap
        self._left = tap.buffer.now_ms(), stack.here()
        if oldest := next((one for one in tap.unread if payloads.is_urgent(one[2])), None):
            waited = self._waited(oldest)
            if waited >= _GONE_MS or not tap.giving_up:
                self._mark_wait("reading_stopped", waited)

    def replaced(self) -> None:
        if self._a_handle_is_unread():
            self._tap.mark("left_unread", {"frames": len(self._tap.unread)})

    def gone(self, held_up: bool) -> None:
        if self._left:
            (since, where), self._left = self._left, None
            took = self._tap.buffer.now_ms() - since
            slow = {"close_ms": round(took)} if held_up and took >= _LATE_MS else {}
            if slow or self._a_handle_is_unread():
                self._tap.mark("left_unread", {"frames": len(self._tap.unread), **slow}, where)

    def _a_handle_is_unread(self) -> bool:
        return any(type(part) is p.NewHandle for frame in self._tap.unread for part in frame[3])

    def _waited(self, frame: Arrival) -> float:
        """As far as that was the app's doing."""
        ms = self._tap.buffer.now_ms() - frame[1]
        return min(changes.without_tracing(ms), self._loop.starvation.without(ms))

    def _read_late(self, waited: float, payload: bytes) -> None:
        self._loop.running_again()  # what blocked it is recorded before its effects
        # A backlog is one signal, and another each time that it has grown.
        grown = waited > self._reported_wait + _LATE_MS
        if b"interrupted" in payload or (grown and payloads.is_urgent(payload)):
            self._reported_wait = max(waited, self._reported_wait)
            self._mark_wait("read_late", waited)

    def _mark_wait(self, name: str, waited: float) -> None:
        """With what the receiving task was doing for most of the wait, and where."""
        body: dict[str, object] = {"waited_ms": round(waited)}
        where = stack.EMPTY
        if self._seen:
            [((body["receiver"], where), _)] = self._seen.most_common(1)
            self._seen.clear()
        self._tap.mark(name, body, where + self._last_read)
