"""One task of the app: whether it waits or how it ended, and where."""

import asyncio
import weakref
from typing import Any, Literal, NamedTuple

from tracekit.capture.places import stack
from tracekit.capture.places.stack import Stack
from tracekit.capture.recorder.warn_once import text_of
from tracekit.protocol.shape import Json

Task = asyncio.Task[Any]


class State(NamedTuple):
    how: Literal["waiting", "returned", "failed", "cancelled"]
    where: Stack


class Followed:
    """The reference to the task is weak, so that it is collected, and logged, as usual."""

    __slots__ = ("_ended", "_frame", "ended_ms", "function", "started_ms", "task")

    def __init__(self, task: Task, started_ms: float) -> None:
        self.task = weakref.ref(task)
        self.started_ms = started_ms
        self.ended_ms: float | None = None
        self.function = stack.EMPTY  # the tool, if an adapter named it
        self._frame = getattr(stack.coroutine_of(task), "cr_frame", None)  # shows where it returns
        self._ended: State | None = None

    def end(self, now_ms: float) -> None:
        """Keep the last state, and let go of the frame and its variables."""
        self._ended, self.ended_ms, self._frame = self.state(), now_ms, None

    def state(self) -> State:
        if self._ended:
            return self._ended
        task = self.task()
        if task is None or not task.done():
            return State("waiting", (stack.waiting(task) if task else stack.EMPTY) + self.function)
        error = stack.ending(task)
        where = stack.raised(error) if error else stack.EMPTY
        if not where and self._frame:
            where = stack.of_frames([(self._frame, None)])
        where += self.function
        return State("cancelled" if task.cancelled() else "failed" if error else "returned", where)


def exception_fields(error: BaseException) -> Json:
    error = stack.first_of(error)
    return {"exception_type": type(error).__name__, "text": text_of(error)}
