"""The state of a conversation: separate axes, never one boolean.

Connections can overlap (a client opens the next before `goAway` ends the last), so everything
that the server or the app says about one connection lives in its own `Connection`.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from rpds import HashTrieMap

from tracekit.lifecycle.caller import Caller
from tracekit.lifecycle.calls import Call, CallTable, Tally
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.profiles import Profile, model_name, profile_of

_ROUND_TRIP_MS = 1500


class Server(StrEnum):
    IDLE = "IDLE"
    AWAITING_SERVER = "AWAITING_SERVER"
    IN_PROGRESS = "IN_PROGRESS"
    TOOL_RUNNING = "TOOL_RUNNING"


class Reply(Enum):
    """How far the model is with the turn that it is taking."""

    NONE = auto()  # between turns
    STREAMING = auto()  # from its first output
    GENERATED = auto()  # it has sent generationComplete, and turnComplete waits for the playback
    CUT_OFF = auto()  # it was interrupted, and turnComplete is still to come


class Mic(NamedTuple):
    streaming: bool = False
    in_activity: bool = False
    answered: bool = False  # the model has spoken since the microphone last heard anything


class Playback(NamedTuple):
    epoch: int = 0
    ends_at_ms: float | None = None  # estimated from the audio's length
    reported_ms: float | None = None
    received_ms: float = 0.0  # the audio of the latest reply

    @property
    def estimated(self) -> bool:
        return self.reported_ms is None

    def queued_ms(self, t_ms: float | None) -> float | None:
        if self.reported_ms is not None or t_ms is None:
            return self.reported_ms
        return max(0.0, (self.ends_at_ms or 0.0) - t_ms)


class App(NamedTuple):
    """What the app reports about itself. None is "not reported"."""

    busy: bool | None = None
    pending: frozenset[str] | None = None
    mic: str | None = None
    gave_up: bool = False  # it signalled a fallback


class Turn(NamedTuple):
    """Where the model stands in its work."""

    phase: Server = Server.IDLE  # never TOOL_RUNNING: that is derived from the open calls
    interaction: int = 0
    reply: Reply = Reply.NONE
    first_audio: Event | None = None  # of the reply that it is generating
    status: p.Status | None = None
    ended: Event | None = None  # the last turnComplete, or a status that says something else
    progress: Event | None = None
    interrupted: Event | None = None  # until the model's next output
    asked: Event | None = None  # a committed user turn with no progress since
    queued: Event | None = None  # a user turn committed while the model was working
    user_spoke: bool = False  # since the model's work ended
    text: Event | None = None  # the client's latest clientContent or realtime text

    @property
    def generating(self) -> bool:
        """From the model's first output until turnComplete."""
        return self.reply is not Reply.NONE

    @property
    def flowing(self) -> bool:
        """Whether more output would only continue the reply, and answer nothing new."""
        return self.reply is Reply.STREAMING and self.asked is None

    @property
    def user_has_floor(self) -> bool:
        """Whether the user has spoken since the model's work ended, or has cut it short."""
        return self.user_spoke or self.interrupted is not None

    @property
    def interrupted_by_client(self) -> bool:
        """Whether text from the app caused the interruption, and not the caller's voice."""
        text, interrupted = self.text, self.interrupted
        if text is None or interrupted is None or text.seq > interrupted.seq:
            return False
        return (elapsed(text, interrupted) or 0) <= _ROUND_TRIP_MS

    @property
    def completed(self) -> Event | None:
        """`ended`, if that was a turnComplete."""
        part = self.ended and self.ended.turn_end
        return self.ended if part and part.complete else None


class Outstanding(NamedTuple):
    """Call numbers, by what each waits for."""

    open: tuple[int, ...] = ()
    before_idle: tuple[int, ...] = ()
    unspoken: tuple[int, ...] = ()  # answered, and the model has not spoken since
    speaking: tuple[int, ...] = ()
    just_told: tuple[int, ...] = ()  # confirmed by inference, which a late barge-in undoes


class Connection(NamedTuple):
    number: int  # `conn` in the trace
    generation: int  # 1 for the first connection, counting every attempt
    model: str | None
    profile: Profile
    turn: Turn = Turn()
    calls: Outstanding = Outstanding()
    mic: Mic = Mic()
    playback: Playback = Playback()
    app: App = App()
    opened: p.Open | None = None
    setup: p.Setup | None = None
    tools: Mapping[str, p.Declaration] = MappingProxyType({})
    seeding: bool = False  # the next committed turn is history and prompts no reply
    ready: bool = False
    has_handle: bool = False
    go_away: Event | None = None
    deadline_ms: float | None = None
    close: p.Close | None = None
    closed: Event | None = None

    @property
    def may_ignore_speech(self) -> bool:
        return self.profile.proactive or bool(self.setup and self.setup.proactive_audio)

    @property
    def reply_ms(self) -> float:
        """The length of the audio so far in the reply that the model is generating."""
        return self.playback.received_ms if self.turn.first_audio else 0.0

    @property
    def server(self) -> Server:
        working = self.turn.phase is Server.IN_PROGRESS
        return Server.TOOL_RUNNING if working and self.calls.open else self.turn.phase


class State(NamedTuple):
    connection: Connection  # the one that the latest event was on
    others: HashTrieMap[int, Connection]
    calls: CallTable
    tally: Tally
    generations: int
    default_model: str | None
    declared: Mapping[str, str]  # for each of the user's own models, the known one that it is like
    reconnected: int = 0  # connections after the first that got setupComplete
    caller: Caller = Caller()

    @property
    def server(self) -> Server:
        return self.connection.server

    @property
    def connections(self) -> list[Connection]:
        """Oldest first."""
        return sorted((self.connection, *self.others.values()), key=lambda one: one.generation)

    @property
    def open_calls(self) -> list[Call]:
        return [self.calls[number] for number in self.connection.calls.open]

    def blocks_on(self, call: Call) -> bool:
        """Whether the model waits for this call's result before it goes on."""
        declared = self.connection.tools.get(call.name)
        behavior = declared and declared.behavior
        return behavior == "BLOCKING" if behavior else self.connection.profile.blocking_default

    def unanswered(self) -> list[Call]:
        """Of the latest calls, those with no response and no cancellation, open or lost."""
        return [call for call in self.calls.latest() if not (call.response or call.cancelled)]

    def result_since(self, connection: Connection, moment: Event | None) -> bool:
        """Whether a result that was sent after `moment` is waiting to be spoken."""
        responses = (self.calls[number].response for number in connection.calls.unspoken)
        return any(sent and (moment is None or sent.seq > moment.seq) for sent in responses)

    def with_connection(self, **changes: Any) -> State:
        return self._replace(connection=self.connection._replace(**changes))

    def with_turn(self, **changes: Any) -> State:
        return self.with_connection(turn=self.connection.turn._replace(**changes))

    def with_audio(self, playback: Playback, last: Event) -> State:
        turn = self.connection.turn._replace(progress=last)
        return self.with_connection(playback=playback, turn=turn)

    def with_outstanding(self, **changes: tuple[int, ...]) -> State:
        return self.with_connection(calls=self.connection.calls._replace(**changes))

    def with_call(self, call: Call, **changes: Any) -> State:
        return self._replace(calls=self.calls.put(call._replace(**changes)))

    def counting(self, name: str) -> State:
        return self._replace(tally=self.tally._replace(**{name: getattr(self.tally, name) + 1}))


def initial(model: str | None = None, declared: Mapping[str, str] | None = None) -> State:
    """The state before any event. `model` stands in for a log that has no setup frame."""
    model = model and model_name(model)
    nothing = Connection(-1, 0, model, profile_of(model, None, declared))
    return State(nothing, HashTrieMap(), CallTable(), Tally(), 0, model, declared or {})
