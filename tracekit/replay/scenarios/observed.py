"""What the player saw. It may have run in another process, so these are plain values."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracekit.lifecycle.state import Connection, State
from tracekit.protocol.shape import Json


class Moment(NamedTuple):
    """A point in a conversation that can be found again in either side's trace."""

    connection: int  # among those that got setupComplete, from 1
    frames: int  # that the server had sent on it since then
    ms: float  # since the last of them


class Watched(NamedTuple):
    """An `expect` step about the app's state, which only the finished trace can settle."""

    step: int
    moment: Moment
    values: Json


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


@dataclass
class Observed:
    id_suffix: str = ""  # that makes this run's call ids unique
    mute: bool = False  # the client said nothing, even when greeted
    extended_thinking: bool = False
    blocking: frozenset[str] = frozenset()  # the allowed tools that the model waits for
    situations: list[Situation] = field(default_factory=list)  # after each step that was played
    responses: dict[str, Any] = field(default_factory=dict)  # the last to each call, by label
    unavoidably_lost: frozenset[str | None] = frozenset()  # call ids
    timeout: float = 0  # how long it waited for each response
    wrong_response: str | None = None  # the id of a call whose response failed an `expect`
    watched: list[Watched] = field(default_factory=list)
