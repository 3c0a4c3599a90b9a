"""A recorded conversation as things to send and things to wait for.

What the recorded client did at a proper moment is *required* of the new one. What it did out of
turn, such as answering twice, is only given time to happen: a fixed client will not do it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

from tracekit.errors import TracekitError
from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import CallTable
from tracekit.lifecycle.state import Connection, Server, State, initial
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.shape import Json
from tracekit.replay.model.deadlines import Opening
from tracekit.replay.recorded.placeholders import declared_schemas
from tracekit.rules import catalogue
from tracekit.rules.engine.checker import Checker
from tracekit.trace.source import Source


class Action(Enum):
    SEND = "send"
    CLOSE = "close"
    CONNECTION = "a connection with a setup"
    INPUT = "the user's first words"
    TURN = "a user turn"
    VOICE = "speech"  # which the server detected, so that nothing on the wire ends it
    RESPONSE = "a response"
    HANG_UP = "the end"


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    event: Event
    generation: int
    required: bool = False
    calls: tuple[int, ...] = ()  # the one that is answered, or those sent without an id
    count: int = 0  # how many responses that call has had by then


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    openings: dict[int, Opening] = field(default_factory=dict)
    calls: CallTable = field(default_factory=CallTable)
    model: str | None = None
    schemas: dict[str, Json] = field(default_factory=dict)

    @property
    def tools(self) -> list[str]:
        return sorted({call.name for call in self.calls})


def read_plan(source: Source, models: Mapping[str, str] = {}) -> Plan:
    """`models` are those that the settings declare."""
    reader = _Reader(source, models)
    for event in source.events():
        reader.read(event)
    if (
        not any(step.action in (Action.SEND, Action.CLOSE) for step in reader.plan.steps)
        and not reader.met
    ):
        raise TracekitError(f"{source.path}: it holds nothing from the server to replay")
    return reader.finished()


class _Reader:
    def __init__(self, source: Source, models: Mapping[str, str]) -> None:
        self.plan = Plan()
        self.met = False  # the server answered a setup, one way or the other
        self._checker = Checker(initial(source.header.model, models), catalogue.REFUSABLE, {})
        self._began: dict[int, Event] = {}
        self._underway: set[int] = set()
        self._responses: Counter[int] = Counter()
        self._last: Event | None = None
        self._two_sided = self._any_input = self._voice = self._asked = False

    @property
    def _state(self) -> State:
        return self._checker.state

    def read(self, event: Event) -> None:
        before = self._state
        self._checker.feed(event)
        if event.dir == "recorder":
            return
        self._last = event
        now = self._state.connection
        known = (before.connection, *before.others.values())
        was = next((one for one in known if one.generation == now.generation), now)
        if event.dir != "app" and now.generation not in self._began:
            self._connection(event, before)
        if event.kind == "close":
            if was is now or not was.closed:
                self._close(event)
        elif event.dir == "server" and event.is_frame:
            self._server(event, before, was)
        else:
            self._client(event, before, was)

    def finished(self) -> Plan:
        assert self._last
        self._add(Action.HANG_UP, self._last)
        self.plan.calls = self._state.calls
        return self.plan

    def _add(
        self, action: Action, event: Event, required: bool = False, *calls: int, count: int = 0
    ) -> None:
        generation = self._state.connection.generation
        self.plan.steps.append(Step(action, event, generation, required, calls, count))

    def _connection(self, event: Event, before: State) -> None:
        earlier = [one for one in (before.connection, *before.others.values()) if one.generation]
        last = max(earlier, key=lambda one: one.generation, default=None)
        forced = last is None or last.go_away or (last.close and last.close.by != "client")
        self._add(Action.CONNECTION, event, bool(forced and not (last and self._was_refused(last))))
        self._began[self._state.connection.generation] = event
        self.plan.model = self.plan.model or self._state.connection.model

    def _was_refused(self, connection: Connection) -> bool:
        """Whether the client brought its close upon itself. If it does so again, so will we."""
        began = self._began.get(connection.generation)
        if not (began and connection.close):
            return False
        own = (finding for finding in self._checker.findings() if finding.seq >= began.seq)
        return any(finding.refusal == connection.close.code for finding in own if finding.refusal)

    def _close(self, event: Event) -> None:
        now = self._state.connection
        if now.close is None or now.close.by == "client":
            return
        self.met = True
        if self._was_refused(now):
            return
        if now.generation in self._underway:
            self._add(Action.CLOSE, event)
        else:
            self._open(event, now.close)

    def _open(self, event: Event, close: p.Close | None) -> None:
        generation = self._state.connection.generation
        delay = (elapsed(self._began[generation], event) or 0) / 1000
        self.plan.openings[generation] = Opening(delay, close)

    def _server(self, event: Event, before: State, was: Connection) -> None:
        now = self._state.connection
        self._underway.add(now.generation)
        if event.kind == p.SetupComplete.kind:
            self.met = True
            return self._open(event, None)
        if now.closed:
            return None  # it crossed the close
        starts = now.turn.phase is Server.IN_PROGRESS and was.turn.phase is not Server.IN_PROGRESS
        if starts and not (was.calls.open or was.calls.unspoken):
            if (self._voice or not self._two_sided) and not self._asked:
                self._add(Action.VOICE, event)
            self._voice = self._asked = False
        if not self._two_sided and event.kind == p.ModelAudio.kind:
            for number in set(was.calls.open) - set(self._responses):
                self._responses[number] = 1
                self._add(Action.RESPONSE, event, False, number, count=1)
        return self._add(Action.SEND, event, False, *self._unnamed_calls(event, before))

    def _unnamed_calls(self, event: Event, before: State) -> list[int]:
        issued, numbers = len(before.calls), []
        for part in event.parts:
            if isinstance(part, p.ToolCall):
                twin = actions.redelivered(before, part)
                issued += twin is None
                if part.id is None:
                    numbers.append(twin.number if twin else issued)
        return numbers

    def _client(self, event: Event, before: State, was: Connection) -> None:
        now = self._state.connection
        self._two_sided |= event.is_frame
        self.plan.model = self.plan.model or now.model
        for part in event.parts:
            if isinstance(part, p.Setup | p.ContextUpdate):
                self.plan.schemas |= declared_schemas(event.body)
            elif isinstance(part, p.ToolResponse):
                self._response(event, part, before)
            elif isinstance(part, p.MicAudio | p.UserSpeechEnd):
                self._voice = True
                if not self._any_input:
                    self._add(Action.INPUT, event, True)
                self._any_input = True
        if event.is_frame and now.turn.asked is event:
            at_rest = was.turn.phase is not Server.IN_PROGRESS and was.turn.queued is None
            quiet = at_rest and not (was.calls.open or was.calls.unspoken or self._asked)
            # After a reconnect, a client may or may not prompt the model to carry on.
            prompt = now.generation > 1 and now.turn.progress is None
            self._add(Action.TURN, event, quiet and not prompt)
            self._asked = self._any_input = True

    def _response(self, event: Event, part: p.ToolResponse, before: State) -> None:
        if call := actions.answered_by(before, part):
            self._responses[call.number] += 1
            due = call.is_open and not part.interim and call.issued.conn == event.conn
            self._add(Action.RESPONSE, event, due, call.number, count=self._responses[call.number])
