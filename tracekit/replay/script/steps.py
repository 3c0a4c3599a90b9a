"""The steps of a script. `scenario.schema.json` says what each one does.

In a file, `key` names the step and gives its first field, and the other fields are its options.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Literal, TypeAlias

from tracekit.protocol import parts as p
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.shape import Json

SAY_SECONDS = 0.4
UNDECLARED = "no_such_tool"  # a script may call this unasked, since no client has it


@dataclass(frozen=True, kw_only=True)
class Step:
    key: ClassVar[str]
    only: str | None = None  # the kind of model that it is for
    gap: float = 0  # seconds after the step before it, in a recording
    seq: int = 0  # the step of that recording


Steps: TypeAlias = tuple[Step, ...]


class For(StrEnum):
    """What a script can wait for. A file can name the first four."""

    USER = "user"  # a turn, after a greeting if need be; it goes on without one
    RESULTS = "results"
    ERROR = "error"  # the results, of which the last should be an error
    RECONNECT = "reconnect"
    CONNECTION = "connection"  # the next attempt, whether or not it is accepted
    FIRST_WORDS = "first words"
    TURN = "turn"  # typed, marked, or speech followed by a pause
    SOUND = "sound"  # speech that the server detected, so that nothing on the wire ends it
    LOST_CALLS = "lost calls"  # an error response for each
    CLOSE = "close"


@dataclass(frozen=True)
class Await(Step):
    """It waits for `patience` seconds and then, unless it is optional, for the timeout."""

    key = "await"
    what: For
    patience: float = 0  # for a result, counted from its call
    optional: bool = False
    label: str | None = None  # the one call that it is about
    responses: int = 0  # how many that call should have had, if any will do


@dataclass(frozen=True)
class Ask(Step):
    key = "caller"
    words: str


@dataclass(frozen=True)
class Say(Step):
    key = "say"
    words: str
    seconds: float = SAY_SECONDS
    at_once: bool = False
    parts: int = 1  # of audio in each frame
    extras: tuple[str, ...] = ()  # `with` in a file


@dataclass(frozen=True)
class Request:
    """One call of a `CallTools` step."""

    label: str
    tool: str | int = 1
    args: Json | str | None = None


@dataclass(frozen=True)
class CallTools(Step):
    key = "call"
    requests: tuple[Request, ...]
    as_part: bool = False
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cancel(Step):
    key = "cancel"
    labels: tuple[str, ...]
    may_cross: bool = False
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class EndTurn(Step):
    key = "turn"
    how: Literal["continues", "ends", "interrupted"]
    one_frame: bool = False
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pause(Step):
    key = "pause"
    seconds: float


@dataclass(frozen=True)
class Finish(Step):
    key = "finish"
    seconds: float


@dataclass(frozen=True)
class Handle(Step):
    key = "handle"
    kind: Literal["new", "unresumable"]


@dataclass(frozen=True)
class GoAway(Step):
    key = "go_away"
    seconds: float


@dataclass(frozen=True)
class Close(Step):
    key = "close"
    code: int
    reason: str = ""
    connection: int | None = None  # of a recording, from 1
    notice: float = 0  # the seconds that it must leave a client that has had goAway


@dataclass(frozen=True)
class Send(Step):
    key = "send"
    message: Json
    connection: int | None = None  # of a recording, whose redacted values need stand-ins
    requests: tuple[Request, ...] = ()  # one for each call in it


@dataclass(frozen=True)
class Expect(Step):
    key = "expect"
    that: Json
    seconds: float | None = None


@dataclass(frozen=True)
class Refuse(Step):
    key = "refuse"
    attempts: int


@dataclass(frozen=True)
class DelaySetup(Step):
    key = "delay_setup"
    seconds: float


@dataclass(frozen=True)
class Speak(Step):
    key = "speak"
    seconds: float


@dataclass(frozen=True)
class HangUp(Step):
    key = "hang_up"
    how: Literal["politely", "abruptly"]


@dataclass(frozen=True)
class SecondCaller(Step):
    key = "second_caller"
    seconds: float


@dataclass(frozen=True)
class ReadSlowly(Step):
    key = "read_slowly"
    seconds: float


@dataclass(frozen=True)
class Opening:
    """How an attempt to connect is met."""

    delay: float = 0.0
    close: p.Close | None = None  # in place of setupComplete
    handshake: float = 0.0  # seconds before the socket opens; `delay` is from the setup


@dataclass(frozen=True)
class Script:
    name: str
    steps: Steps
    description: str = ""
    needs: tuple[str, ...] = ()
    fails_on: frozenset[str] = frozenset()
    injects: frozenset[str] = frozenset()
    tools_optional: bool = False  # with no tool to call, it is played without its calls
    source: str = ""  # a built-in name or a path, as `find_scenarios` takes it
    # For a recording, which has all that the server said. The player adds nothing to it.
    verbatim: bool = False
    openings: Mapping[int, Opening] = field(default_factory=dict)  # by attempt, from 1
    schemas: Mapping[str, Json] = field(default_factory=dict)  # of its tools, as it has them
    dialect: Dialect | None = None  # of its caller


def requests_in(steps: Iterable[Step]) -> Iterator[Request]:
    return (one for step in steps if isinstance(step, CallTools | Send) for one in step.requests)


def label(number: int) -> str:
    """For the call of that number, from 0: a, b, ... z, a2, b2, ..."""
    lap, letter = divmod(number, 26)
    return chr(ord("a") + letter) + (str(lap + 1) if lap else "")


def close_code(close: p.Close) -> int:
    """The nearest code that a server can end a connection with."""
    code = close.code or 1000
    if close.by == "network":
        return 1006
    if code in (1004, 1005):
        return 1000
    return code if 1000 <= code <= 1014 or 3000 <= code < 5000 else 1011
