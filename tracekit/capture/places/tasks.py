"""What became of the task that works on each tool call of one connection.

A task works on a call if its arguments refer to the call, if it is the tool's own function, or if
a task that works on the call created it. Failing those, it is guessed to if the receiving task
created it before coming back for the next frame. A framework's adapter says which task it is.
"""

import asyncio
import weakref
from collections.abc import Callable, Iterable
from contextvars import Context
from traceback import walk_tb
from typing import Any

from tracekit.capture.places import calls, stack
from tracekit.capture.places.calls import OpenCall
from tracekit.capture.places.stack import Stack
from tracekit.capture.recorder.warn_once import harmless, text_of
from tracekit.protocol.shape import Json

Task = asyncio.Task[Any]

_FIRST_REPORT_MS = 900  # sooner than any rule gives up on a call; then at twice the age each time
_MOST_OPEN = 256


class Followed:
    """One task. The reference is weak, so that the task is collected, and logged, as usual."""

    __slots__ = ("calls", "ended", "frame", "function", "guessed", "started_ms", "task")

    def __init__(self, task: Task, started_ms: float) -> None:
        self.task = weakref.ref(task)
        self.started_ms = started_ms
        self.calls: list[OpenCall] = []
        self.guessed = False
        self.function = stack.EMPTY  # the tool, if an adapter named it
        self.frame = getattr(task.get_coro(), "cr_frame", None)  # will show where it returned
        self.ended: tuple[str, Stack, float] | None = None  # how, where and when

    def state(self) -> tuple[str, Stack]:
        """Whether it is "waiting", or has "returned", "failed" or been "cancelled", and where."""
        if self.ended:
            return self.ended[:2]
        task = self.task()
        if task is None or not task.done():
            return "waiting", (stack.waiting(task) if task else stack.EMPTY) + self.function
        error = stack.ending(task)
        how = "cancelled" if task.cancelled() else "failed" if error else "returned"
        where = stack.raised(error) if error else stack.EMPTY
        if not where and self.frame:
            where = stack.of_frames([(self.frame, None)])
        return how, where + self.function


class ToolTasks:
    def __init__(self, signal: Callable[[str, Json, Stack], None], now_ms: Callable[[], float]):
        self.open: list[OpenCall] = []
        self.in_hand: list[OpenCall] = []  # read by the app, which has not yet come back for more
        self.receiver: Followed | None = None
        self.guessing = True
        self.connected = True
        self._signal, self._now_ms = signal, now_ms
        self._followed: weakref.WeakKeyDictionary[Task, Followed] = weakref.WeakKeyDictionary()
        self._working: list[Followed] = []  # those with an open call, oldest first
        self._context = Context()

    # Calls

    def read(self, issued: Iterable[tuple[str | None, str]]) -> None:
        now, known = self._now_ms(), {call.id for call in self.open if call.id}
        self.in_hand = [
            OpenCall(id, tool, now, now + _FIRST_REPORT_MS)
            for id, tool in issued
            if id not in known
        ]
        self.open = [*self.open, *self.in_hand][-_MOST_OPEN:]

    def came_back(self) -> None:
        """As many unidentified tasks as calls: they were started in the calls' order."""
        guessed = [one for one in self._working if one.guessed and one.calls == self.in_hand]
        if len(guessed) == len(self.in_hand):
            for one, call in zip(guessed, self.in_hand, strict=True):
                one.calls = [call]
        self.in_hand = []

    def settle(self, settled: Iterable[OpenCall]) -> None:
        """These were answered, or cancelled by the server."""
        gone = set(settled)
        self.open = [call for call in self.open if call not in gone]
        self._working = [one for one in self._working if self._open_of(one)]

    # Tasks

    def follow(self, task: Task) -> Followed:
        followed = self._followed.get(task)
        if followed is None:
            followed = self._followed[task] = Followed(task, self._now_ms())
            task.add_done_callback(self._done, context=self._context)
        return followed

    def assign(self, task: Task, assigned: list[OpenCall], guessed: bool = False) -> Followed:
        followed = self.follow(task)
        followed.calls, followed.guessed = assigned, guessed
        if followed not in self._working:
            self._working.append(followed)
        return followed

    def identify(self, coroutine: object, creator: Task | None) -> tuple[list[OpenCall], bool]:
        """The calls that a new task will work on, and whether that is a guess."""
        parent = self._followed.get(creator) if creator else None
        if self.guessing:
            values = calls.held_by(coroutine)
            if found := calls.referred_to(values, self.open):
                return found, False
        if parent and (found := self._open_of(parent)):
            return found, parent.guessed
        if not self.guessing:
            return [], False
        unclaimed = [call for call in self.open if not self._tasks_of(call, guessed=False)]
        if found := calls.of_tools_named(values, unclaimed):
            return found[:1], False
        if parent and parent is self.receiver:
            return [call for call in self.in_hand if call in unclaimed], True
        return [], False

    def stop(self) -> None:
        """The connection is over. The app's longest-lived tasks must not gather callbacks."""
        for task in [*self._followed]:
            task.remove_done_callback(self._done)
        self._followed.clear()
        self.open, self.in_hand, self._working, self.receiver = [], [], [], None

    @harmless
    def _done(self, task: Task) -> None:
        followed = self._followed.get(task)
        if followed is None or followed.ended:
            return
        failure = None if task.cancelled() else stack.ending(task)
        if failure or followed.calls or followed is self.receiver:
            followed.ended = (*followed.state(), self._now_ms())
        followed.frame = None
        if failure:
            self.raised(failure, task)
        elif task.cancelled():
            self.report(self._open_of(followed))

    # Reports

    def raised(self, error: BaseException, task: Task | None, caught_by: str | None = None) -> None:
        """An exception ended this task, left its `connect` block, or was caught and logged."""
        followed = self._followed.get(task) if task else None
        affected = self._affected_by(error, followed)
        for call in affected:
            self.failed(call, error, followed, caught_by)
        ended = task is not None and task.done()
        if ended and not affected and self.connected and stack.raised(error).in_app:
            body = self._about(None, followed) | exception_fields(error)
            self._signal("task_failed", body, stack.raised(first_of(error)))

    def failed(
        self, call: OpenCall, error: BaseException, by: Followed | None, caught_by: str | None
    ) -> None:
        error = first_of(error)
        if call.failure != id(error):
            call.failure = id(error)
            body = self._about(call, by) | exception_fields(error)
            body |= {"caught_by": caught_by} if caught_by else {}
            self._signal("task_failed", body, stack.raised(error))

    def tick(self) -> None:
        now = self._now_ms()
        due = [call for call in self.open if call.report_ms <= now]
        for call in due:
            call.report_ms = now + (now - call.read_ms)
        self.report(due)

    def report(self, about: list[OpenCall]) -> None:
        """Say where each call's task waits, or how it ended, if that is news."""
        for call in about:
            for one in self._tasks_of(call):
                if (task := one.task()) and task.done():
                    self._done(task)
            followed = None if call.failure else self._most_telling(call)
            state = followed and followed.state()
            if followed and state and state != call.reported and state[0] != "failed":
                call.reported = state
                self._signal(f"task_{state[0]}", self._about(call, followed), state[1])

    def _most_telling(self, call: OpenCall) -> Followed | None:
        if known := self._tasks_of(call, guessed=False):
            return max(reversed(known), key=_telling)
        inline = [self.receiver] if self.receiver and call in self.in_hand else []
        others = [*self._tasks_of(call), *inline] or [*self._holding(call)]
        in_app = [one for one in others if one.state()[1].in_app]
        return max(reversed(in_app), key=_telling, default=None)

    def _holding(self, call: OpenCall) -> Iterable[Followed]:
        """Tasks that were running before the call, such as a worker that took it from a queue."""
        for task, followed in [*self._followed.items()] if self.guessing else ():
            if followed is not self.receiver and not followed.calls:
                values = (one for step, _ in stack.awaiting(task) for one in calls.held_by(step))
                if calls.referred_to(values, self.open) == [call]:
                    yield followed

    def _affected_by(self, error: BaseException, followed: Followed | None) -> list[OpenCall]:
        if not self.open:
            return []
        own = [call for call in self.open if followed in self._tasks_of(call)]
        if len(own) == 1 or not self.guessing:
            return own
        frames = [frame for frame, _ in walk_tb(first_of(error).__traceback__)]
        for frame in reversed(frames):
            if found := calls.referred_to(calls.held_by(frame), own or self.open):
                return found
        if not own and followed and followed is self.receiver:
            own = [call for call in self.in_hand if call in self.open]
        names = [frame.f_code.co_name for frame in frames]
        return calls.of_tools_named(names, own) or own

    def _tasks_of(self, call: OpenCall, guessed: bool = True) -> list[Followed]:
        """Guesses count only when no task is known to work on the call."""
        working = [one for one in self._working if call in one.calls]
        return [one for one in working if not one.guessed] or (working if guessed else [])

    def _open_of(self, followed: Followed) -> list[OpenCall]:
        return [call for call in followed.calls if call in self.open]

    def _about(self, call: OpenCall | None, by: Followed | None) -> Json:
        started = max(call.read_ms if call else 0, by.started_ms if by else 0)
        until = by.ended[2] if by and by.ended else self._now_ms()
        named = {"call_id": call.id, "tool_name": call.tool} if call else {}
        return named | {"ran_ms": round(until - started)}


def _telling(followed: Followed) -> tuple[bool, bool, bool]:
    how, where = followed.state()
    return how == "waiting", how == "cancelled", where.in_app


def first_of(error: BaseException) -> BaseException:
    """A task group's exception is only a wrapper."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def exception_fields(error: BaseException) -> Json:
    error = first_of(error)
    return {"exception_type": type(error).__name__, "text": text_of(error)}
