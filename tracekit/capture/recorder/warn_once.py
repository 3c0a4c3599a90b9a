"""Keeps the recorder's troubles from the app: each becomes one warning, and the call goes on.

The warning goes through `logging`, not `warnings`, which an app may have told to raise.
"""

import logging
from collections.abc import Callable
from functools import wraps
from inspect import CO_VARARGS
from traceback import walk_tb
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from tracekit.errors import TracekitError

_P = ParamSpec("_P")
_T = TypeVar("_T")
_log = logging.getLogger("tracekit")
_said: set[str] = set()


def warn(message: str, topic: str | None = None) -> None:
    topic = topic or message
    if topic not in _said and len(_said) < 1000:
        _said.add(topic)
        try:
            _log.warning("tracekit: %s", message)
        except BaseException as error:  # from one of the app's handlers or filters
            if from_outside(error):
                raise


def cause(error: BaseException) -> str:
    """An error without its message, which could quote the call."""
    if isinstance(error, TracekitError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return type(error).__name__


def from_outside(error: BaseException) -> bool:
    """Whether it is Ctrl-C, or was raised by a signal handler that happened to interrupt us.

    Nothing else is meant for the app. Real cancellation arrives only at an `await`, and none of
    the guarded code has one.
    """
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return isinstance(error, KeyboardInterrupt) or any(map(_handles_a_signal, frames[1:]))


def _handles_a_signal(frame: FrameType) -> bool:
    """Python calls a handler with the signal's number and the frame that it interrupted."""
    code, values = frame.f_code, frame.f_locals
    arguments = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & CO_VARARGS:
        rest = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        arguments += rest if type(rest) is tuple else ()
    return frame.f_back is not None and any(one is frame.f_back for one in arguments)


def survive(error: BaseException, what: str) -> None:
    """For an `except BaseException` block, where `harmless` would cost too much."""
    if from_outside(error):
        raise error
    warn(f"{what} failed ({cause(error)}); the call is not affected")


def harmless(function: Callable[_P, _T]) -> Callable[_P, _T | None]:
    """Whatever goes wrong in `function`, the call goes on."""

    @wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            survive(error, function.__qualname__)
            return None

    return guarded


def text_of(value: Any, convert: Callable[[Any], str] = str) -> str:
    """One of the app's objects as text, or nothing if it refuses."""
    try:
        return convert(value)
    except BaseException as error:
        if from_outside(error):
            raise
        return ""
