"""Listens to a tap for tool calls and their responses, and keeps its `ToolTasks` up to date."""

import json
import re
import threading
from collections.abc import Iterable

from tracekit.capture.places.calls import OpenCall
from tracekit.capture.places.stack import Stack
from tracekit.capture.places.tasks import ToolTasks
from tracekit.capture.recorder import payloads
from tracekit.capture.recorder.tap import Arrival, Tap
from tracekit.protocol import parts as p
from tracekit.protocol.shape import Json

_RESPONSE = re.compile(r'\{\s*"tool_?[rR]esponse"')
_INTERIM = re.compile(r'"will_?[cC]ontinue":\s*true')


def tasks_of(tap: Tap) -> ToolTasks:
    return tap.listener(ToolCalls).tasks


class ToolCalls:
    """`following` holds the taps of this loop that want to hear of new tasks."""

    def __init__(self, tap: Tap, following: set[Tap], guessing: bool) -> None:
        self.tasks = ToolTasks(self._mark, tap.buffer.now_ms)
        self.tasks.guessing = guessing
        self._tap, self._following, self._thread = tap, following, threading.get_ident()
        tap.listeners[ToolCalls] = self
        self._follow()

    def sending(self, payload: bytes | str) -> None:
        if self.tasks.open:
            self.tasks.settle(_answered_by(payload, self.tasks.open))

    def arrived(self, frame: Arrival) -> None:
        for part in payloads.parts_of("server", frame[2]) if self.tasks.open else ():
            if type(part) is p.TurnEnd and part.status is p.Status.IDLE:
                self.report()

    def reading(self) -> None:
        if self.tasks.in_hand:
            self.tasks.came_back()

    def read(self, frame: Arrival) -> None:
        if not (parts := frame[3]):
            return
        if issued := [(part.id, part.name) for part in parts if type(part) is p.ToolCall]:
            self.tasks.read(issued)
            self._follow()
        if cancelled := {part.id for part in parts if type(part) is p.Cancellation}:
            self.tasks.settle(call for call in self.tasks.open if call.id in cancelled)

    def tick(self) -> None:
        if self.tasks.open:
            self.tasks.tick()
        elif not self.tasks.guessing:
            self._follow()

    def report(self) -> None:
        self.tasks.report(self.tasks.open)

    def dropped(self, pending: list[str]) -> None:
        """If a call left the app's `pending` because its task ended, the trace says so first."""
        if threading.get_ident() == self._thread:
            self.tasks.report([call for call in self.tasks.open if call.id not in pending])

    def stop(self) -> None:
        self._follow()
        self.tasks.stop()

    def _follow(self) -> None:
        if self.tasks.wants_new_tasks and not self._tap.left:
            self._following.add(self._tap)
        else:
            self._following.discard(self._tap)

    def _mark(self, name: str, body: Json, at: Stack) -> None:
        if not self._tap.closed:  # from then on, tasks fail and are cancelled as a matter of course
            self._tap.mark(name, body, at)


def _answered_by(payload: bytes | str, calls: Iterable[OpenCall]) -> list[OpenCall]:
    """The calls that a client frame gives a final response to."""
    text = payload if isinstance(payload, str) else payload.decode(errors="replace")
    if not _RESPONSE.match(text):
        return []
    if len(text) > payloads.SMALL_FRAME:  # searching it is far quicker than parsing it
        found = [call for call in calls if json.dumps(call.id or call.tool) in text]
        return [] if _INTERIM.search(text) else found
    waiting, answered = [*calls], []
    for part in payloads.parts_of("client", text):
        if isinstance(part, p.ToolResponse) and not part.interim:
            same = (one for one in waiting if (one.id or one.tool) in (part.id, part.name))
            if call := next(same, None):
                waiting.remove(call)
                answered.append(call)
    return answered
