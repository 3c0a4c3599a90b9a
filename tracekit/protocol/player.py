"""What the player of a test saw, beyond the frames. These events have the direction `player`."""

from collections.abc import Callable
from typing import Any

from tracekit.protocol.parts.base import Part, part
from tracekit.protocol.shape import Json, Leaf, Shape, items
from tracekit.protocol.values import count, enum, number, string
from tracekit.text import duration


@part
class ScriptStart(Part):
    kind = "script_start"
    injects: frozenset[str]  # the rules that the script sets off by itself


@part
class Timeout(Part):
    """The player stopped waiting for the client."""

    kind = "timeout"
    awaited: str  # setup, response, reconnect, error_response or reading
    waited_ms: float | None
    call_id: str | None = None


@part
class ClientLeft(Part):
    """The script had more to play, and the client had no connection."""

    kind = "client_left"


@part
class Refused(Part):
    """The server closes the connection over the frame that it has just got."""

    kind = "refused"


@part
class Flood(Part):
    """The client has sent more than one run takes."""

    kind = "flood"
    of: str  # frames or connections
    count: int


@part
class Mismatch(Part):
    """What an `expect` step found was not what it names. The values may be private."""

    kind = "mismatch"
    step: int
    expected: str  # response, own_result, no_response or handle
    call_id: str | None = None


@part
class ExpectedState(Part):
    """What an `expect` step says that the app should be reporting now."""

    kind = "expected_state"
    step: int
    values: tuple[tuple[str, Any], ...]  # by the name that `watch` has for each


@part
class Exit(Part):
    """The client's process or function ended by itself."""

    kind = "exit"
    code: int
    exception_type: str | None = None

    @property
    def how(self) -> str:
        if not self.code:
            return "exited with code 0"
        return f"crashed with {self.exception_type or f'exit code {self.code}'}"


@part
class ScriptEnd(Part):
    """What follows is the test being taken down."""

    kind = "script_end"


def _word(line: Json, key: str) -> str:
    return (enum(line.get(key)) or "").lower()


def _timeout(line: Json) -> Part:
    waited_ms, call_id = number(line.get("waited_ms")), string(line.get("call_id"))
    return Timeout(_word(line, "awaited"), waited_ms, call_id)


def _mismatch(line: Json) -> Part:
    step, call_id = count(line.get("step")) or 0, string(line.get("call_id"))
    return Mismatch(step, _word(line, "expected"), call_id)


def _expected_state(line: Json) -> Part:
    values: Json = {name: line[name] for name in ("busy", "playback_ms") if name in line}
    if "mic" in line:
        values["mic"] = _word(line, "mic")
    if "pending" in line:
        values["pending"] = frozenset(filter(string, items(line["pending"])))
    return ExpectedState(count(line.get("step")) or 0, tuple(values.items()))


_NAME, _NUMBER, _ENUM = Leaf.NAME, Leaf.NUMBER, Leaf.ENUM

# Each event: the fields that are not private, and how it is read.
PLAYER_SIGNALS: dict[str, tuple[dict[str, Shape], Callable[[Json], Part]]] = {
    ScriptStart.kind: (
        {"injects": _NAME},
        lambda line: ScriptStart(frozenset(filter(string, items(line.get("injects"))))),
    ),
    Timeout.kind: ({"awaited": _ENUM, "waited_ms": _NUMBER, "call_id": _NAME}, _timeout),
    ClientLeft.kind: ({}, lambda _: ClientLeft()),
    Refused.kind: ({}, lambda _: Refused()),
    Flood.kind: (
        {"of": _ENUM, "count": _NUMBER},
        lambda line: Flood(_word(line, "of"), count(line.get("count")) or 0),
    ),
    Mismatch.kind: ({"step": _NUMBER, "expected": _ENUM, "call_id": _NAME}, _mismatch),
    ExpectedState.kind: (
        {"step": _NUMBER, "pending": _NAME, "playback_ms": _NUMBER, "mic": _ENUM},
        _expected_state,
    ),
    Exit.kind: (
        {"code": _NUMBER, "exception_type": Leaf.CODE},
        lambda line: Exit(int(number(line.get("code")) or 0), string(line.get("exception_type"))),
    ),
    ScriptEnd.kind: ({}, lambda _: ScriptEnd()),
}


def describe(part: Part) -> str | None:
    """A line for the timeline, if the part is one of these."""
    match part:
        case ScriptStart():
            return "the test starts"
        case Timeout():
            awaited = " ".join(filter(None, (part.awaited.replace("_", " "), part.call_id)))
            return f"waited {duration(part.waited_ms)} for: {awaited}"
        case ClientLeft():
            return "the client has left, with steps still to play"
        case Refused():
            return "the server refuses the last frame"
        case Flood():
            return f"stopped after {part.count:,} {part.of}"
        case Mismatch():
            return f"step {part.step} of the scenario is not met"
        case ExpectedState():
            return f"step {part.step} of the scenario checks the app's state"
        case Exit():
            return f"the client {part.how}"
        case ScriptEnd():
            return "the test ends"
    return None
