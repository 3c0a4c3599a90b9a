"""Stacks, taken quickly on the event loop and turned into places on the writer thread."""

import asyncio
import gc
import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from traceback import walk_tb
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any

from tracekit.capture.places import files
from tracekit.capture.places.files import Origin
from tracekit.protocol.places import Place

_MOST_PLACES = 8
_MOST_FRAMES = 200
# Beyond these, a stack only shows how the event loop was started.
_EVENT_LOOP = frozenset(("asyncio.events", "asyncio.base_events", "asyncio.runners", "uvloop"))
_ASYNC_GENERATOR_STEPS = ("async_generator_asend", "async_generator_athrow", "anext_awaitable")


@dataclass(frozen=True, slots=True)
class Stack:
    """Lines of code, innermost first. It keeps no frame, and so no local variable, alive."""

    lines: tuple[tuple[Origin, str, int, str], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.lines)

    def __add__(self, other: "Stack") -> "Stack":
        return Stack(self.lines + other.lines)

    @property
    def in_app(self) -> bool:
        return any(line[0] is Origin.APP for line in self.lines)

    def __iter__(self) -> Iterator[Place]:
        """The app's lines or, if there are none, a library's. This reads files."""
        best = min((line[0] for line in self.lines), default=None)
        chosen = [line for line in dict.fromkeys(self.lines) if line[0] is best]
        for _, file, number, function in chosen[:_MOST_PLACES]:
            own = best is Origin.APP
            checksum = files.checksum_of(file) if own else None
            yield Place(files.relative(file, own), number, function, checksum)


EMPTY = Stack()


def of_frames(frames: Iterable[tuple[FrameType, int | None]]) -> Stack:
    return Stack(
        tuple(
            (origin, frame.f_code.co_filename, line, frame.f_code.co_name)
            for frame, known_line in frames
            if (origin := files.origin(frame)) is not Origin.HIDDEN
            and (line := known_line or frame.f_lineno)
        )
    )


def callers(frame: FrameType | None) -> Iterator[FrameType]:
    """This frame and those that called it, as far as the event loop."""
    for _ in range(_MOST_FRAMES):
        if frame is None or frame.f_globals.get("__name__") in _EVENT_LOOP:
            return
        yield frame
        frame = frame.f_back


def running(innermost: FrameType | None) -> Stack:
    return of_frames((frame, None) for frame in callers(innermost))


def here() -> Stack:
    return running(sys._getframe(1))


def first_of(error: BaseException) -> BaseException:
    """A task group's exception is only a wrapper."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def raised(error: BaseException) -> Stack:
    frames = [*walk_tb(first_of(error).__traceback__)]
    return of_frames(reversed(frames[-_MOST_FRAMES:]))


def defined(function: Any) -> Stack:
    """The first line of a function."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None)
    if code is None:
        return EMPTY
    origin = files.origin_of(code.co_filename, function.__module__)
    if origin is Origin.HIDDEN:
        return EMPTY
    return Stack(((origin, code.co_filename, code.co_firstlineno, code.co_name),))


def coroutine_of(task: "asyncio.Task[Any]") -> Any:
    """Before Python 3.12.5, asking an eager task that has ended crashes the process."""
    return None if task.done() else task.get_coro()


def awaiting(task: "asyncio.Task[Any]") -> Iterator[tuple[object, FrameType]]:
    """Each coroutine of a task that is not running, with its frame, outermost first."""
    step = coroutine_of(task)
    for _ in range(_MOST_FRAMES):
        if isinstance(step, CoroutineType):
            frame, inner = step.cr_frame, step.cr_await
        elif isinstance(step, AsyncGeneratorType):
            frame, inner = step.ag_frame, step.ag_await
        elif isinstance(step, GeneratorType):
            frame, inner = step.gi_frame, step.gi_yieldfrom
        elif type(step).__name__ in _ASYNC_GENERATOR_STEPS:
            frame, inner = None, gc.get_referents(step)[0]  # no attribute leads to the generator
        else:
            return
        if frame:
            yield step, frame
        step = inner


def waiting(task: "asyncio.Task[Any]") -> Stack:
    return of_frames((frame, None) for _, frame in reversed([*awaiting(task)]))


def ending(task: "asyncio.Task[Any]") -> BaseException | None:
    """What ended a task, if it did not return.

    `task.exception()` would silence asyncio's "never retrieved" log, and use up a cancellation's
    message.
    """
    if not task.cancelled():
        return getattr(task, "_exception", None)
    held = gc.get_referents(task)
    return next((one for one in held if type(one) is asyncio.CancelledError), None)
