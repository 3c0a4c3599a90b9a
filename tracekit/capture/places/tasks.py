"""What became of the task that works on each tool call of one connection.

A task works on a call if its arguments refer to the call, if it is the tool's own function, or if
a task that works on the call created it. Failing those, it is guessed to if the receiving task
created it before coming back for the next frame. A framework's adapter says which task it is.
"""

import weakref
from collections.abc import Callable, Iterable
from contextvars import Context
from traceback import walk_tb

from tracekit.capture.places import calls, stack
from tracekit.capture.places.calls import Failure, OpenCall
from tracekit.capture.places.stack import Stack
from tracekit.capture.places.task_state import Followed, Task, exception_fields
from tracekit.capture.recorder.warn_once import harmless
from tracekit.protocol.shape import Json

_FIRST_REPORT_MS = 900  # sooner than any rule gives up on a call; then at twice the age each time
_SAME_WAIT_MS = 200
_MOST_OPEN = 256
_MOST_TASKS = 16  # for one call


class ToolTasks:
    def __init__(self, signal: Callable[[str, Json, Stack], None], now_ms: Callable[[], float]):
        self.open: list[OpenCall] = []
        self.in_hand: list[OpenCall] = []  # read by the app, which has not yet come back for more
        self.receiver: Followed | None = None
        self.guessing = True
        self._signal, self._now_ms = signal, now_ms
        self._followed: weakref.WeakKeyDictionary[Task, Followed] = weakref.WeakKeyDictionary()
        self._context = Context()

    @property
    def wants_new_tasks(self) -> bool:
        """A framework may start a task for each audio frame, and only a tool's own matter there."""
        return self.guessing or bool(self.open)

    # Calls

    def read(self, issued: Iterable[tuple[str | None, str]]) -> None:
        now, known = self._now_ms(), {call.id for call in self.open if call.id}
        due = now + _FIRST_REPORT_MS
        self.in_hand = [OpenCall(id, tool, now, due) for id, tool in issued if id not in known]
        self.open = [*self.open, *self.in_hand][-_MOST_OPEN:]

    def came_back(self) -> None:
        """With as many unidentified tasks as calls, they were started in the calls' order."""
        unclaimed = [call for call in self.in_hand if not call.tasks]
        if unclaimed and len(guessed := unclaimed[-1].guessed) == len(unclaimed):
            for call, one in zip(unclaimed, guessed, strict=True):
                call.guessed = [one]
        self.in_hand = []

    def settle(self, settled: Iterable[OpenCall]) -> None:
        """These were answered, or cancelled by the server."""
        gone = set(settled)
        self.open = [call for call in self.open if call not in gone]
        self.in_hand = [call for call in self.in_hand if call not in gone]

    # Tasks

    def follow(self, task: Task) -> Followed:
        followed = self._followed.get(task)
        if followed is None:
            followed = self._followed[task] = Followed(task, self._now_ms())
            task.add_done_callback(self._done, context=self._context)
        return followed

    def receives(self, task: Task) -> None:
        self.receiver = receiver = self.follow(task)
        for call in self.open:
            call.guessed = [one for one in call.guessed if one is not receiver]

    def assign(self, task: Task, assigned: list[OpenCall], is_guess: bool = False) -> Followed:
        followed = self.follow(task)
        for call in assigned:
            tasks = call.guessed if is_guess else call.tasks
            tasks += [] if followed in tasks else [followed]
            del tasks[_MOST_TASKS // 2 : -_MOST_TASKS // 2]  # a polling tool starts many
        return followed

    def identify(self, coroutine: object, creator: Task | None) -> tuple[list[OpenCall], bool]:
        """The calls that a new task will work on, and whether that is a guess."""
        parent = self._followed.get(creator) if creator else None
        values = calls.held_by(coroutine) if self.guessing else []
        found = calls.referred_to(values, self.open)
        found = found or [call for call in self.open if parent in call.tasks]
        found = found or calls.of_tools_named(values, self._unclaimed(self.open))[:1]
        if found or not self.guessing:
            return found, False
        if parent and parent is self.receiver:
            return self._unclaimed(self.in_hand), True
        return [call for call in self.open if parent in call.guessed], True

    def stop(self) -> None:
        """The connection is over. The app's longest-lived tasks must not gather callbacks."""
        for task in [*self._followed]:
            task.remove_done_callback(self._done)
        self._followed.clear()
        self.open, self.in_hand, self.receiver = [], [], None

    @harmless
    def _done(self, task: Task) -> None:
        followed = self._followed.get(task)
        if followed is None or followed.ended_ms is not None:
            return
        followed.end(self._now_ms())
        if task.cancelled():
            self.report([call for call in self.open if followed in call.working])
        elif (error := stack.ending(task)) and not self.raised(error, task):
            where = followed.state().where
            if where.in_app:
                self._signal("task_failed", self._age(followed) | exception_fields(error), where)

    # Reports

    def raised(self, error: BaseException, task: Task | None, caught_by: str | None = None) -> bool:
        """An exception ended this task, left `connect`, or was logged. Was it in a call's work?"""
        followed = self._followed.get(task) if task else None
        affected = self._affected_by(stack.first_of(error), followed, caught_by is None)
        for call in affected:
            self.failed(call, error, followed, caught_by)
        return bool(affected)

    def failed(
        self, call: OpenCall, error: BaseException, by: Followed | None, caught_by: str | None
    ) -> None:
        identity = id(stack.first_of(error))
        same = call.failure if call.failure and call.failure.identity == identity else None
        if same and same.body.get("caught_by") in (caught_by, "framework"):
            return  # it has only moved on, to the task that awaited this one
        body = self._about(call, by) | exception_fields(error)
        body |= {"caught_by": caught_by} if caught_by else {}
        others = {(one, one.state()) for one in call.tasks if one is not by}
        call.reported = call.failure = Failure(identity, body, stack.raised(error), others)
        self._signal("task_failed", body, call.failure.where)

    def tick(self) -> None:
        now = self._now_ms()
        due = [call for call in self.open if call.due_ms <= now]
        for call in due:
            call.due_ms = now + (now - call.read_ms)
        self.report(due)

    def report(self, about: list[OpenCall]) -> None:
        """Say where each call's task waits, or how it ended."""
        for call in about:
            for one in call.working:
                if (task := one.task()) and task.done():
                    self._done(task)
            failure = call.failure
            if followed := _retrying(call, failure) if failure else self._most_telling(call):
                self._report_state(call, followed)
            elif failure and call.reported is not failure:
                call.reported = failure
                self._signal("task_failed", failure.body, failure.where)

    def _report_state(self, call: OpenCall, followed: Followed) -> None:
        state, now = followed.state(), self._now_ms()
        still_waiting = state.how == "waiting" and now - call.reported_ms > _SAME_WAIT_MS
        if state.how != "failed" and (still_waiting or state != call.reported):
            call.reported, call.reported_ms = state, now
            self._signal(f"task_{state.how}", self._about(call, followed), state.where)

    def _most_telling(self, call: OpenCall) -> Followed | None:
        if call.tasks:
            return max(reversed(call.tasks), key=_telling)
        inline = [self.receiver] if self.receiver and call in self.in_hand else []
        others = [*inline, *call.guessed] or [*self._holding(call)]
        in_app = [one for one in others if one.state().where.in_app]
        return max(reversed(in_app), key=_telling, default=None)

    def _holding(self, call: OpenCall) -> Iterable[Followed]:
        """Tasks that were running before the call, such as a worker that took it from a queue."""
        for task, followed in [*self._followed.items()] if self.guessing else ():
            values = (one for step, _ in stack.awaiting(task) for one in calls.held_by(step))
            if followed is not self.receiver and calls.referred_to(values, self.open) == [call]:
                yield followed

    def _affected_by(
        self, error: BaseException, by: Followed | None, fatal: bool
    ) -> list[OpenCall]:
        """A fatal exception leaves all of a task's calls unanswered. Any other concerns one."""
        unclaimed = [call for call in self.open if not call.working] if self.guessing else []
        own = [call for call in self.open if by in call.working]
        if not own and by and by is self.receiver:
            own = [call for call in self.in_hand if call in unclaimed]
        certain = fatal and not any(by in call.guessed for call in own)
        if len(own) == 1 or (own and certain) or not (own or unclaimed):
            return own
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]
        for frame in reversed(frames):
            if found := calls.referred_to(calls.held_by(frame), self.open):
                return [call for call in found if call in (own or unclaimed)]
        return calls.of_tools_named([frame.f_code.co_name for frame in frames], own) or own

    def _unclaimed(self, among: list[OpenCall]) -> list[OpenCall]:
        return [call for call in among if not call.tasks]

    def _about(self, call: OpenCall, by: Followed | None) -> Json:
        return {"call_id": call.id, "tool_name": call.tool} | self._age(by, call.read_ms)

    def _age(self, by: Followed | None, since_ms: float = 0) -> Json:
        until = by.ended_ms if by and by.ended_ms else self._now_ms()
        return {"ran_ms": max(0, round(until - max(since_ms, by.started_ms if by else 0)))}


def _telling(followed: Followed) -> tuple[bool, bool, bool]:
    how, where = followed.state()
    return how == "waiting", how == "cancelled", where.in_app


def _retrying(call: OpenCall, failure: Failure) -> Followed | None:
    """A task of the call that has gone on since the failure, and so has dealt with it."""
    if failure.body.get("caught_by") == "framework":
        return None
    states = [(one, one.state()) for one in reversed(call.tasks)]
    moved = (
        one for one, now in states if now.how == "waiting" and (one, now) not in failure.others
    )
    return next(moved, None)
