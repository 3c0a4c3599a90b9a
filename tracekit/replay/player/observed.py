"""What the player is told, and what it learns. These values pass between processes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracekit.lifecycle.state import Connection, State
from tracekit.protocol.caller.dialects import Dialect
from tracekit.replay.script.tools import Tool


@dataclass(frozen=True)
class Directions:
    tools: Sequence[Tool] = ()
    call: str | None = None  # the path or URL to dial; None to find it
    caller: Dialect | None = None
    first_wait: float = 0  # seconds for the client to connect, beyond the timeout
    greets: bool = True  # False for a client that is known to say nothing, even when greeted
    understands: bool = False  # True for an app that is known to take the caller's frames


class Unplayable(Exception):
    """The script cannot go on, through no fault of the client's. The message says why."""

    def __init__(self, reason: str, *, applies: bool = True) -> None:
        """It `applies` unless the like can never happen to this client."""
        super().__init__(reason)
        self.applies = applies


class Situation(NamedTuple):
    """The reducer's state without its times and ids, so that two runs can reach the same one."""

    server: str
    speaking: bool
    interrupted: bool
    open_calls: int  # up to 3
    unspoken_result: bool
    last_call: str | None  # its stage
    go_away: bool
    connections: int  # up to 3

    @classmethod
    def of(cls, state: State, connection: Connection) -> "Situation":
        return cls(
            str(connection.server),
            connection.turn.generating,
            connection.turn.interrupted is not None,
            min(len(connection.calls.open), 3),
            bool(connection.calls.unspoken),
            str(state.calls[len(state.calls)].stage) if len(state.calls) else None,
            connection.go_away is not None,
            min(state.generations, 3),
        )


class Answer(NamedTuple):
    """A call's first final response."""

    tool: str
    response: Any
    ms: float  # since the call
    failed: bool
    cancelled: bool
    after: int  # in a replay, the last step of the recording that had been played by then


@dataclass
class Observed:
    started: bool = False  # the client got past its setup
    model: str | None = None
    extended_thinking: bool = False
    declared: tuple[str, ...] = ()  # its tools
    blocking: frozenset[str] = frozenset()  # those that the model waits for
    has_caller: bool = False  # one who dialled it, or who sat at its sound card
    dialled: str | None = None  # the URL
    mute: bool = False  # it said nothing, even when greeted
    had_audio: bool = False
    unheard: str | None = None  # what went over the line, if none of its audio reached the model
    id_suffix: str = ""  # that makes this run's call ids unique
    situations: list[Situation] = field(default_factory=list)  # after each step that was played
    reached: int = 0  # in a replay, the last step of the recording that was played
    answers: dict[str, Answer] = field(default_factory=dict)  # by label
    meant_to_work: set[str] = field(default_factory=set)  # calls with the arguments of --args
    stopped: bool = False  # an event in the trace says why
    unplayable: str | None = None  # why the rest could not be played, or would show nothing
    applies: bool = True
    remarks: list[str] = field(default_factory=list)  # for the user, and not for the trace
