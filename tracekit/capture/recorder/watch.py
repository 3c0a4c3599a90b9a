"""The app's getters, and which of their values have changed."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextvars import copy_context
from functools import partial
from typing import Any

from tracekit.capture.recorder.warn_once import cause, from_outside, warn
from tracekit.protocol.shape import Json

Getters = dict[str, Callable[[], object]]

_PLAYBACK_STEP_MS = 250  # a queue drains all the time; smaller changes would fill the trace
_UNSEEN = object()


def _busy(value: object) -> bool:
    if callable(value) or hasattr(value, "__await__"):
        raise TypeError
    return bool(value)


def _pending(calls: Iterable[Any]) -> list[str]:
    ids = [*calls]
    return sorted(str(getattr(call, "id", call)) for call in ids) if ids else ids


def _mic(value: object) -> bool | str:
    return str(getattr(value, "name", value)) if not isinstance(value, bool | int) else bool(value)


_CLEAN: dict[str, Callable[[Any], object]] = {
    "busy": _busy,
    "pending": _pending,
    "playback_ms": lambda ms: max(0, math.ceil(ms)),
    "mic": _mic,
}


def clean(name: str, value: object) -> object:
    """A getter's value as the trace holds it."""
    return None if value is None else _CLEAN[name](value)


class Watch:
    """Getters by field name. Adding one replaces the dictionary, so other threads can read it."""

    def __init__(self) -> None:
        self.getters: Getters = {}
        self.own: Getters = {}  # those that the app gave, and not a framework's adapter

    def add(self, getters: Mapping[str, object], by_default: bool) -> None:
        usable: Getters = {}
        for name, getter in getters.items():
            if name not in _CLEAN:
                warn(f"watch() has no field {name}; it has {', '.join(_CLEAN)}")
            elif callable(getter):
                # It is also read outside the app's task, and may use a context variable.
                usable[name] = partial(copy_context().run, getter)
            elif getter is not None:
                warn(f"watch({name}=...) needs a function, such as {name}=lambda: ...")
        self.own = self.own if by_default else self.own | usable
        self.getters = self.getters | usable | self.own

    def clear(self) -> None:
        self.getters, self.own = {}, {}


def changes(getters: Getters, reported: dict[str, Any]) -> Json:
    """Read the getters. What differs from `reported` is returned, and noted there."""
    news: Json = {}
    for name, getter in getters.items():
        old = reported.get(name, _UNSEEN)
        try:
            value = getter()
            if value is old:  # most of the time, for a flag
                continue
            value = None if value is None else _CLEAN[name](value)
        except BaseException as error:
            if from_outside(error):
                raise
            message = f"the {name} getter failed ({cause(error)}); it is recorded as unknown"
            warn(message, f"getter {name}")
            value = None
        if value != old and not (name == "playback_ms" and _still_playing(old, value)):
            news[name] = reported[name] = value
    return news


def _still_playing(old: object, new: object) -> bool:
    if not (isinstance(old, int) and isinstance(new, int)):
        return False
    return old > 0 and new > 0 and abs(old - new) < _PLAYBACK_STEP_MS
