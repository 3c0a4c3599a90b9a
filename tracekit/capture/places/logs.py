"""The app's warnings and errors, on the timeline of the call that logged them.

`Logger.filter` is wrapped, because the other ways in can be noticed. A handler of ours would
silence the fallback to stderr and make a later `basicConfig` do nothing. A wrapper around the
handlers would be taken for the caller by those that pass lines on to loguru.
"""

import asyncio
import logging
import sys
import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

from tracekit.capture.places import files, stack
from tracekit.capture.places.stack import Stack
from tracekit.capture.places.task_state import Task
from tracekit.capture.places.tool_calls import tasks_of
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.warn_once import harmless, text_of
from tracekit.protocol.shape import Json

MOST_LINES = 1000  # in one trace
# asyncio logs a lost exception when the task is collected, which may be during any other call.
_IGNORED = ("tracekit", "asyncio")

_counts: "weakref.WeakKeyDictionary[TraceBuffer, int]" = weakref.WeakKeyDictionary()
_installed: set[str] = set()
_last = threading.local()  # `line`: the library and the text of this thread's last line


@harmless
def install() -> None:
    """Called for each connection, because the app may import or reset loguru at any time."""
    if "logging" not in _installed:
        _installed.add("logging")
        logging.Logger.filter = _and_record(logging.Logger.filter)  # type: ignore[method-assign]
    if "loguru" in sys.modules and "loguru" not in _installed:
        _installed.add("loguru")
        sys.modules["loguru"].logger.add(_LoguruSink(), level="WARNING", filter=_from_loguru)


def _and_record(apply_filters: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(apply_filters)
    def filter(logger: logging.Logger, record: logging.LogRecord) -> Any:
        kept = apply_filters(logger, record)
        if kept:
            _from_logging(kept if isinstance(kept, logging.LogRecord) else record)
        return kept

    return filter


@harmless
def _from_logging(record: logging.LogRecord) -> None:
    if record.levelno >= logging.WARNING and record.name not in _IGNORED and _recording():
        text = text_of(record, type(record).getMessage)
        _record("logging", record.levelno, record.name, text, record.exc_info)


class _LoguruSink:
    """Never written to: its filter does the work, which spares loguru formatting each line."""

    def write(self, message: str) -> None:
        pass

    def stop(self) -> None:
        _installed.discard("loguru")


@harmless
def _from_loguru(record: dict[str, Any]) -> None:
    _record("loguru", record["level"].no, record["name"], record["message"], record["exception"])


def _task() -> Task | None:
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


def _recording() -> TraceBuffer | None:
    return recording.buffer_of(_task())


def _record(library: str, level: int, logger: str | None, text: str, exc_info: Any) -> None:
    task, buffer = _task(), _recording()
    if buffer is None or _passed_on(library, text):
        return
    tap = recording.tap_of(task)
    error = (exc_info[1] if isinstance(exc_info, tuple) else None) or sys.exception()
    if task and tap and tap.loop is task.get_loop() and isinstance(error, Exception):
        tasks_of(tap).raised(error, task, _catcher(error))
    _counts[buffer] = count = _counts.get(buffer, 0) + 1
    if count <= MOST_LINES:
        body: Json = {"level": _level(level), "logger_name": logger, "text": text}
        where = stack.here()
        if error:
            body["exception_type"] = type(stack.first_of(error)).__name__
            where = Stack(where.lines[:1]) + stack.raised(error)
        recording.signal(buffer, tap, "app_log", body, where)


def _passed_on(library: str, text: str) -> bool:
    """Apps send `logging` to loguru, or the reverse, and then both report the line."""
    other, earlier = vars(_last).pop("line", (library, ""))
    if other != library and (earlier in text or text in earlier):
        callers = stack.callers(sys._getframe())
        if any(frame.f_globals.get("__package__") == other for frame in callers):
            return True
    _last.line = library, text
    return False


def _catcher(error: BaseException) -> str:
    """A traceback begins in the frame that caught the exception."""
    origin = error.__traceback__ and files.origin(error.__traceback__.tb_frame)
    return "framework" if origin is files.Origin.FRAMEWORK else "app"


def _level(number: int) -> str:
    if number < logging.ERROR:
        return "warning"
    return "error" if number < logging.CRITICAL else "critical"
