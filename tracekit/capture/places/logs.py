"""The app's warnings and errors, on the timeline of the call that logged them.

No handler is added to `logging`: one would silence its fallback to stderr, and make a later
`basicConfig` do nothing.
"""

import asyncio
import logging
import sys
import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any

from tracekit.capture.places import files, stack, tasks
from tracekit.capture.places.stack import Stack
from tracekit.capture.recorder import recording
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.warn_once import harmless, text_of
from tracekit.protocol.shape import Json

MOST_LINES = 1000  # in one trace
# asyncio logs a lost exception when the task is collected, which may be during any other call.
_IGNORED = ("tracekit", "asyncio")

_counts: "weakref.WeakKeyDictionary[TraceBuffer, int]" = weakref.WeakKeyDictionary()
_installed: set[str] = set()


class _Thread(threading.local):
    busy = False  # recording a line, or inside logging's handlers
    from_loguru: str | None = None  # the last text, in case a sink passes it on to logging


_thread = _Thread()


@harmless
def install() -> None:
    """Called for each connection, because the app may import or reset loguru at any time."""
    if "logging" not in _installed:
        _installed.add("logging")
        handle = logging.Logger.callHandlers
        logging.Logger.callHandlers = _after(handle)  # type: ignore[method-assign]
    if "loguru" in sys.modules and "loguru" not in _installed:
        _installed.add("loguru")
        sys.modules["loguru"].logger.add(_LoguruSink(), level="WARNING", filter=_from_loguru)


def _after(call_handlers: Callable[..., None]) -> Callable[..., None]:
    @wraps(call_handlers)
    def and_record(logger: logging.Logger, record: logging.LogRecord) -> None:
        if not isinstance(record.levelno, int) or record.levelno < logging.WARNING or _thread.busy:
            return call_handlers(logger, record)
        _thread.busy = True  # a handler may pass it on to loguru
        try:
            call_handlers(logger, record)  # first, so that filters which redact it have run
            _from_logging(record)
        finally:
            _thread.busy = False
        return None

    return and_record


@harmless
def _from_logging(record: logging.LogRecord) -> None:
    passed_on, _thread.from_loguru = _thread.from_loguru, None
    if record.name not in _IGNORED and recording.buffer_of(_task()):
        text = vars(record).get("message") or text_of(record, logging.LogRecord.getMessage)
        if not (passed_on and passed_on in text and _called_by_loguru()):
            _record(record.levelno, record.name, text, record.exc_info)


def _called_by_loguru() -> bool:
    callers = stack.callers(sys._getframe())
    return any(frame.f_globals.get("__package__") == "loguru" for frame in callers)


class _LoguruSink:
    """Never written to: its filter does the work, which spares loguru formatting each line."""

    def write(self, message: str) -> None:
        pass

    def stop(self) -> None:
        _installed.discard("loguru")


@harmless
def _from_loguru(record: dict[str, Any]) -> None:
    if not _thread.busy:
        _thread.from_loguru = record["message"]
        _record(record["level"].no, record["name"], record["message"], record["exception"])


def _task() -> tasks.Task | None:
    loop = asyncio._get_running_loop()
    return asyncio.current_task(loop) if loop else None


def _record(level: int, logger: str | None, text: str, exc_info: Any) -> None:
    task = _task()
    buffer, tap = recording.buffer_of(task), recording.tap_of(task)
    if buffer is None:
        return
    error = (exc_info[1] if isinstance(exc_info, tuple) else None) or sys.exception()
    if task and tap and tap.loop is task.get_loop() and isinstance(error, Exception):
        tap.tasks.raised(error, task, caught_by="app" if _caught_in_app(error) else "framework")
    _counts[buffer] = count = _counts.get(buffer, 0) + 1
    if count <= MOST_LINES:
        body: Json = {"level": _level(level), "logger_name": logger, "text": text}
        where = stack.here()
        if error:
            error = tasks.first_of(error)
            body["exception_type"] = type(error).__name__
            where = Stack(where.lines[:1]) + stack.raised(error)
        recording.signal(buffer, tap, "app_log", body, where)


def _caught_in_app(error: BaseException) -> bool:
    catcher = error.__traceback__
    return catcher is None or files.origin(catcher.tb_frame) is not files.Origin.FRAMEWORK


def _level(number: int) -> str:
    return (
        "warning"
        if number < logging.ERROR
        else "error"
        if number < logging.CRITICAL
        else "critical"
    )
