"""The line that changed a watched value.

The getters are read after every line of the app's code. That is too slow for production, so only
`test`, `replay`, `explore` and the pytest fixture turn it on. Even there, a long computation is not
followed to its end, and the time that tracing takes is never held against the app. It is
skipped under a debugger or coverage.py, and for a getter that uses `with` or a lock.
"""

import dis
import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from time import perf_counter  # bound now, so that it is never a test's virtual clock
from types import CodeType, FrameType
from typing import Any

from tracekit.capture.places import files, stack
from tracekit.capture.places.stack import Stack
from tracekit.capture.recorder import watch
from tracekit.capture.recorder.warn_once import from_outside

_DRIFT_MS = 15  # a playback queue drains between any two lines, by less than a frame
_ENTERS_WITH = ("BEFORE_WITH", "LOAD_SPECIAL")
_UNKNOWN = object()
_MOST_LINES = 1000  # between two samples of the tap
_STRETCH = 0.01  # seconds

_spent: deque[list[float]] = deque(maxlen=10_000)  # when a stretch began, and the tracing in it

enabled = False


def follow(on: bool = True) -> None:
    """Turn it on or off for connections that open from now on."""
    global enabled
    enabled = on


def without_tracing(ms: float) -> float:
    """How much of the last `ms` was not spent here."""
    since = perf_counter() - ms / 1000
    spent = sum(seconds for began, seconds in [*_spent] if began + max(seconds, _STRETCH) > since)
    return max(0.0, ms - spent * 1000)


def is_tracing(innermost: FrameType | None) -> bool:
    """Whether this stack is reading getters for us, and not running the app."""
    return any(frame.f_code is _compare.__code__ for frame in stack.callers(innermost))


class Changes:
    """For one connection."""

    def __init__(self, getters: Callable[[], watch.Getters]) -> None:
        self._getters = getters
        self._values: dict[str, object] = {}
        self._changed_at: dict[str, Stack] = {}
        self._thread = threading.get_ident()

    def start(self) -> None:
        """Does nothing on another thread, or under a debugger or coverage.py."""
        if self._thread == threading.get_ident() and sys.gettrace() in (None, _on_call):
            _tracer.followed.add(self)
            sys.settrace(_on_call)
            for frame in stack.callers(sys._getframe()):
                if files.origin(frame) is files.Origin.APP:
                    frame.f_trace = _on_line

    def stop(self) -> None:
        _tracer.followed.discard(self)
        if not _tracer.followed and sys.gettrace() is _on_call:
            sys.settrace(None)
            _tracer.last = None

    def explain(self, read: Callable[[], dict[str, Any]]) -> tuple[dict[str, Any], Stack]:
        """The values that `read` finds changed, and the lines that changed them."""
        if not self._getters():
            return read(), stack.EMPTY
        _compare()  # the line that called the SDK may not be over
        _tracer.lines = 0
        if self not in _tracer.followed or sys.gettrace() is None:
            self.start()
            _compare()
        _tracer.reading = True
        try:
            news = read()
        finally:
            _tracer.reading = False
        stacks = [self._changed_at.pop(name, stack.EMPTY) for name in news]
        innermost = Stack(tuple(line for one in stacks for line in one.lines[:1]))
        return news, sum(stacks, innermost)

    def compare(self, last: tuple[FrameType, int] | None) -> None:
        for name, getter in self._getters().items():
            old, new = self._values.get(name, _UNKNOWN), _read_without_locks(name, getter)
            self._values[name] = new
            if new != old and not _drifted(old, new):
                known = last and _UNKNOWN not in (old, new)
                self._changed_at[name] = _stack(*last) if last and known else stack.EMPTY


class _Tracer(threading.local):
    def __init__(self) -> None:
        self.followed: set[Changes] = set()
        self.last: tuple[FrameType, int] | None = None  # the app's line that is running
        self.reading = False
        self.lines = 0


_tracer = _Tracer()


def _on_call(frame: FrameType, event: str, arg: object) -> Any:
    if files.origin(frame) is not files.Origin.APP or _tracer.reading:
        return None
    return _on_line(frame, event, arg)


def _on_line(frame: FrameType, event: str, arg: object) -> Any:
    _compare()
    _tracer.lines += 1
    if _tracer.lines > _MOST_LINES:
        sys.settrace(None)
        _tracer.last = None
        return None
    next_up = stack.callers(frame.f_back if event == "return" else frame)
    running = next((one for one in next_up if files.origin(one) is files.Origin.APP), None)
    _tracer.last = (running, running.f_lineno) if running else None
    return _on_line


def _compare() -> None:
    _tracer.reading, began = True, perf_counter()
    try:
        for changes in [*_tracer.followed]:
            changes.compare(_tracer.last)
    finally:
        _tracer.reading = False
        if not _spent or began - _spent[-1][0] > _STRETCH:
            _spent.append([began, 0.0])
        _spent[-1][1] += perf_counter() - began


def _stack(frame: FrameType, line: int) -> Stack:
    return stack.of_frames([(frame, line)]) + stack.running(frame.f_back)


def _drifted(old: object, new: object) -> bool:
    return type(old) is int and type(new) is int and 0 < old - new < _DRIFT_MS


class _MayLock(BaseException):
    """The line that just ran may hold the lock that the getter wants."""


def _read_without_locks(name: str, getter: Callable[[], object]) -> object:
    def guarded() -> object:
        sys.settrace(_refuse_locks)
        return watch.clean(name, getter())

    tracing = sys.gettrace()
    try:
        return sys.call_tracing(guarded, ())
    except BaseException as error:
        if not isinstance(error, _MayLock) and from_outside(error):
            raise
        return _UNKNOWN
    finally:
        sys.settrace(tracing)


def _refuse_locks(frame: FrameType, event: str, arg: object) -> None:
    if _may_lock(frame.f_code):
        raise _MayLock


@lru_cache(1024)
def _may_lock(code: CodeType) -> bool:
    has_with = any(step.opname in _ENTERS_WITH for step in dis.get_instructions(code))
    return has_with or "acquire" in code.co_names
