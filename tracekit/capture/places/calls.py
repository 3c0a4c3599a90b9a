"""Open tool calls, and which of them some values refer to.

None of the app's code is run to find out.
"""

import gc
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import CellType, FunctionType
from typing import Any, NamedTuple

from tracekit.capture.places.stack import Stack
from tracekit.capture.places.task_state import Followed, State
from tracekit.protocol.shape import Json

_MOST_VALUES = 200
_DEPTH = 4


class Failure(NamedTuple):
    identity: int  # the exception's id(); keeping the exception would keep its frames alive
    body: Json
    where: Stack
    others: set[tuple[Followed, State]]  # where the call's other tasks were at the time


@dataclass(eq=False)
class OpenCall:
    """A call that the app has read and not yet answered."""

    id: str | None
    tool: str
    read_ms: float
    due_ms: float  # when next to say what its task is doing
    tasks: list[Followed] = field(default_factory=list)  # known to work on it, oldest first
    guessed: list[Followed] = field(default_factory=list)
    failure: Failure | None = None
    reported: State | Failure | None = None
    reported_ms: float = 0

    @property
    def working(self) -> list[Followed]:
        return self.tasks or self.guessed


def held_by(coroutine: object) -> list[object]:
    """A paused coroutine's variables and its function's name, without copying its `locals()`."""
    return gc.get_referents(coroutine)


def referred_to(values: Iterable[object], calls: Collection[OpenCall]) -> list[OpenCall]:
    """The calls whose id is nearest to hand, such as `call` before `message` or `pending`."""
    for words in _words_by_depth(values):
        if found := [call for call in calls if call.id in words]:
            return found
    return []


def of_tools_named(values: Iterable[object], calls: Collection[OpenCall]) -> list[OpenCall]:
    words = {word for level in _words_by_depth(values, 1) for word in level}
    return [call for call in calls if call.tool in words]


def _words_by_depth(values: Iterable[object], depth: int = _DEPTH) -> Iterator[set[str]]:
    for _ in range(depth):
        level = [_simplified(value) for value in [*values][:_MOST_VALUES]]
        yield {value for value in level if type(value) is str and len(value) < 256}
        values = [inner for value in level for inner in _inside(value)]


def _simplified(value: Any) -> object:
    kind = type(value)
    if kind is CellType:
        return next(map(_simplified, gc.get_referents(value)), None)
    if kind is partial:
        return (value.func, *value.args, *value.keywords.values())
    if kind is FunctionType:
        return value.__name__
    if kind.__module__ == "google.genai.types":
        fields = getattr(value, "__dict__", {})
        inner = fields.get("tool_call") or fields.get("function_calls")
        return _simplified(inner) if inner else fields.get("id")
    return value


def _inside(value: Any) -> Iterable[object]:
    if type(value) in (list, tuple, dict) and len(value) <= _MOST_VALUES:
        return [*(value.values() if type(value) is dict else value)]
    return ()
