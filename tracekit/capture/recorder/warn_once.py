"""One warning for each thing that goes wrong.

It goes through `logging`, not `warnings`, which an app may have told to raise.
"""

import logging
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from tracekit.errors import TracekitError

_P = ParamSpec("_P")
_T = TypeVar("_T")
_log = logging.getLogger("tracekit")
_said: set[str] = set()


def warn(message: str, topic: str | None = None) -> None:
    topic = topic or message
    if topic not in _said and len(_said) < 1000:
        _said.add(topic)
        _log.warning("tracekit: %s", message)


def cause(error: BaseException) -> str:
    """An error without its message, which could quote the call."""
    if isinstance(error, TracekitError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return type(error).__name__


def harmless(function: Callable[_P, _T]) -> Callable[_P, _T | None]:
    """Whatever goes wrong in `function`, the call goes on."""

    @wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            warn(f"{function.__qualname__} failed ({cause(error)}); the call is not affected")
            return None

    return guarded
