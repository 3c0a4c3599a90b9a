"""A recorded conversation as a script.

What the recorded client did at a proper moment is required of the new one. What it did out of turn,
such as answering twice, is optional: a fixed client will not do it.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tracekit.errors import TracekitError
from tracekit.lifecycle import actions
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection, Server, State, initial
from tracekit.protocol import parts as p
from tracekit.protocol import player
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.event import Event, elapsed
from tracekit.replay.deadlines import GRACE
from tracekit.replay.script import steps as s
from tracekit.replay.script.callers_moves import callers_moves
from tracekit.replay.script.schemas import declared_schemas
from tracekit.replay.script.steps import For
from tracekit.rules import catalogue
from tracekit.rules.engine.checker import Checker
from tracekit.trace.source import Source

_MARGIN = 1.0  # seconds
_T = TypeVar("_T")


@dataclass(frozen=True)
class Recording:
    script: s.Script
    model: str | None
    calls: Mapping[str, Call]  # by the label that the script has for each
    sent: list[Event]  # the server's frames and closes that the script has

    @property
    def tools(self) -> list[str]:
        return sorted({call.name for call in self.calls.values()})

    def in_turn(self, choices: Mapping[str, Sequence[_T]]) -> dict[str, _T]:
        """By label. A tool's choices go to its distinct calls, so those that were equal stay so."""
        distinct: defaultdict[str, dict[str | None, int]] = defaultdict(dict)
        chosen = {}
        for label, call in self.calls.items():
            number = distinct[call.name].setdefault(call.args, len(distinct[call.name]))
            if own := choices.get(call.name):
                chosen[label] = own[number % len(own)]
        return chosen


def read_recording(source: Source, models: Mapping[str, str] = {}) -> Recording:
    """`models` are those that the settings declare."""
    reader = _Reader(source, models)
    moves: deque[tuple[Event, s.Step]] = deque()
    if caller := callers_moves(source):
        reader.answer(caller.dialect, caller.opened)
        moves += caller.moves
    for event in source.events():
        while moves and (moves[0][0].t_ms or 0) < (event.t_ms or 0):
            reader.caller(*moves.popleft())
        if not reader.read(event):
            break
    for move in moves:
        reader.caller(*move)
    if not (reader.sent or reader.met):
        raise TracekitError(f"{source.path}: it holds nothing from the server to replay")
    return reader.finished(source.trace_id)


def _label(call: Call) -> str:
    return s.label(call.number - 1)


def _seconds(start: Event | None, end: Event) -> float:
    return max(0, elapsed(start, end) or 0) / 1000


class _Reader:
    def __init__(self, source: Source, models: Mapping[str, str]) -> None:
        self.sent: list[Event] = []
        self.met = False  # the server answered a setup, one way or the other
        self._script = s.Script("", (), verbatim=True)
        self._steps: list[s.Step] = []
        self._openings: dict[int, s.Opening] = {}
        self._checker = Checker(initial(source.header.model, models), catalogue.REFUSABLE, {})
        self._began: dict[int, Event] = {}
        self._underway: set[int] = set()
        self._responses: Counter[int] = Counter()
        self._previous: Event | None = None  # that of the latest step
        self._last: Event | None = None
        self._hung_up = False
        self._alone: Event | None = None  # with no session: its close, or the caller's last move
        self._connecting: tuple[s.Await, Event] | None = None
        self._two_sided = self._any_input = self._voice = self._asked = self._refused = False

    @property
    def _state(self) -> State:
        return self._checker.state

    def read(self, event: Event) -> bool:
        """False once the caller has hung up, or at the end of a test."""
        if self._hung_up:
            return False
        before = self._state
        self._checker.feed(event)
        self._last = self._last if event.dir == "recorder" else event
        if event.dir == "player":
            self._player(event, event.parts[0])
        elif event.dir in ("client", "server", "app"):
            self._on_the_models_leg(event, before)
        return event.kind != player.ScriptEnd.kind

    def answer(self, dialect: Dialect | None, opened: Event) -> None:
        self._script, self._previous = replace(self._script, dialect=dialect), opened

    def caller(self, moment: Event, step: s.Step) -> None:
        """The caller does not wait for the app to connect."""
        if self._hung_up:
            return
        self._hung_up, self._last = isinstance(step, s.HangUp), moment
        connecting, self._connecting = self._connecting, None
        if self._alone:  # the app's attempts may fail sooner now, and the caller still waits
            self._previous, self._alone = self._alone, moment
        self._add(step, moment, keeps_gap=True)
        if not self._hung_up:
            self._connecting = connecting
        elif connecting:
            delay = _seconds(connecting[1], moment) + _MARGIN
            self._openings[self._state.connection.generation] = s.Opening(delay)
        self.met = True

    def finished(self, name: str) -> Recording:
        assert self._last
        quiet, state = _seconds(self._previous, self._last), self._state
        self._add(s.Await(For.CLOSE, optional=True), self._last, keeps_gap=True)
        self._time_to_answer(state.unanswered(), self._last, GRACE)
        # When the client hangs up can itself be the finding, so let it go first.
        self._add(s.Await(For.CLOSE, min(quiet, GRACE) + _MARGIN / 2, optional=True), self._last)
        # A real model went idle on these for want of an answer, which a fixed client will give.
        never = () if self._checker.played.started else list(map(_label, state.unanswered()))
        steps = (
            replace(step, patience=max(step.patience, GRACE))
            if isinstance(step, s.Await) and step.label in never
            else step
            for step in self._steps
        )
        script = replace(self._script, name=name, steps=tuple(steps), openings=self._openings)
        model = next((one.model for one in state.connections if one.model), None)
        return Recording(script, model, {_label(call): call for call in state.calls}, self.sent)

    def _add(self, step: s.Step, event: Event, keeps_gap: bool = False) -> None:
        """A step `keeps_gap` unless it is the client that decides when it comes."""
        self._connected()
        gap = _seconds(self._previous, event) if keeps_gap else 0
        self._steps.append(replace(step, gap=gap, seq=event.seq))
        self._previous = event

    def _connected(self) -> None:
        """Add the wait for the connection being made, after the caller's moves meanwhile."""
        connecting, self._connecting = self._connecting, None
        if connecting:
            self._await(*connecting)

    def _await(self, step: s.Await, event: Event, since: Event | None = None) -> None:
        took = _seconds(since or self._previous, event)
        patience = max(GRACE, took + _MARGIN) if step.optional else took
        self._add(replace(step, patience=patience), event)

    def _time_to_answer(self, calls: list[Call], event: Event, at_least: float = 0) -> None:
        """Speed shortens the server's gaps and not the client's tools, which get their old time."""
        for call in calls:
            had = max(_seconds(call.issued, event), at_least)
            self._add(s.Await(For.RESULTS, had, True, _label(call)), event, keeps_gap=True)

    def _player(self, event: Event, part: p.Part) -> None:
        """What a test's client failed to do is required of this one."""
        match part:
            case player.ScriptStart():
                self._script = replace(self._script, injects=part.injects)
            case player.Timeout(awaited="response"):
                for call in self._state.unanswered():
                    if call.id == part.call_id:
                        self._add(s.Await(For.RESULTS, label=_label(call)), event)
            case player.Timeout(awaited="reconnect"):
                self._add(s.Await(For.RECONNECT), event)
            case player.Timeout(awaited="error_response"):
                self._add(s.Await(For.LOST_CALLS), event)
            case player.Timeout(awaited="reading"):
                self._add(s.Pause(0), event)
            case player.ClientLeft():
                self._await(s.Await(For.CLOSE, optional=True), event)
                self._add(s.Pause(0), event)
            case player.Refused():
                self._refused = True

    def _on_the_models_leg(self, event: Event, before: State) -> None:
        now = self._state.connection
        was = next((one for one in before.connections if one.generation == now.generation), now)
        if event.dir != "app" and now.generation not in self._began:
            self._connection(event, before)
        if event.kind == "close":
            if was is now or not was.closed:
                self._close(event)
        elif event.dir == "server" and event.is_frame:
            self._server(event, before, was)
        else:
            self._client(event, before, was)

    def _connection(self, event: Event, before: State) -> None:
        last = next(
            (one for one in before.connections[::-1] if one.generation in self._began), None
        )
        cut = last and last.close and last.close.by != "client" and not self._was_refused(last)
        # A client that has been turned away may give up.
        forced = last is None or last.go_away or (cut and last.generation in self._underway)
        self._connected()
        self._connecting = s.Await(For.CONNECTION, optional=not forced), event
        self._began[self._state.connection.generation] = event

    def _was_refused(self, connection: Connection) -> bool:
        """Whether the client brought its close upon itself. If it does so again, so will we."""
        began = self._began.get(connection.generation)
        if not (began and connection.close):
            return False
        own = (finding for finding in self._checker.findings() if finding.seq >= began.seq)
        return self._refused or any(
            finding.refusal == connection.close.code for finding in own if finding.refusal
        )

    def _close(self, event: Event) -> None:
        now = self._state.connection
        if now.close is None or now.close.by == "client":
            return
        self.met = True
        if self._was_refused(now):
            return
        if now.generation not in self._underway:
            self._open(event, now.close)
            return
        notice = _seconds(now.go_away, event) or GRACE
        step = s.Close(s.close_code(now.close), now.close.reason, now.generation, notice)
        self._add(step, event, keeps_gap=True)
        self.sent.append(event)
        self._alone = event

    def _open(self, event: Event, close: p.Close | None) -> None:
        generation = self._state.connection.generation
        self._connected()
        self._openings[generation] = s.Opening(_seconds(self._began[generation], event), close)
        self._previous = event

    def _server(self, event: Event, before: State, was: Connection) -> None:
        now = self._state.connection
        self._underway.add(now.generation)
        self._alone = self._alone if now.closed else None
        if event.kind == p.SetupComplete.kind:
            self.met = True
            return self._open(event, None)
        if now.closed:
            return None  # it crossed the close
        starts = now.turn.phase is Server.IN_PROGRESS and was.turn.phase is not Server.IN_PROGRESS
        if starts and not (was.calls.open or was.calls.unspoken):
            if (self._voice or not self._two_sided) and not self._asked:
                self._add(s.Await(For.SOUND, GRACE, optional=True), event, keeps_gap=True)
            self._voice = self._asked = False
        if not self._two_sided and event.kind == p.ModelAudio.kind:
            for number in set(was.calls.open) - set(self._responses):
                self._answered(self._state.calls[number], event, due=False)
        if event.turn_end and event.turn_end.status is p.Status.IDLE:
            self._time_to_answer(self._state.open_calls, event)
        self.sent.append(event)
        step = s.Send(event.body, now.generation, self._requests(event, before))
        return self._add(step, event, keeps_gap=True)

    def _requests(self, event: Event, before: State) -> tuple[s.Request, ...]:
        issued, requests = len(before.calls), []
        for part in event.parts:
            if isinstance(part, p.ToolCall):
                twin = actions.redelivered(before, part)
                issued += twin is None
                requests.append(s.Request(_label(twin) if twin else s.label(issued - 1), part.name))
        return tuple(requests)

    def _client(self, event: Event, before: State, was: Connection) -> None:
        now = self._state.connection
        self._two_sided |= event.is_frame
        for part in event.parts:
            if isinstance(part, p.Setup | p.ContextUpdate):
                schemas = {**self._script.schemas, **declared_schemas(event.body)}
                self._script = replace(self._script, schemas=schemas)
            elif isinstance(part, p.ToolResponse) and (call := actions.answered_by(before, part)):
                due = call.is_open and not part.interim and call.issued.conn == event.conn
                self._answered(call, event, due)
            elif isinstance(part, p.MicAudio | p.UserSpeechEnd):
                self._voice = True
                if not self._any_input:
                    self._await(s.Await(For.FIRST_WORDS), event)
                self._any_input = True
        if event.is_frame and now.turn.asked is event:
            at_rest = was.turn.phase is not Server.IN_PROGRESS and was.turn.queued is None
            quiet = at_rest and not (was.calls.open or was.calls.unspoken or self._asked)
            # After a reconnect, a client may or may not prompt the model to carry on.
            prompt = now.generation > 1 and now.turn.progress is None
            self._await(s.Await(For.TURN, optional=prompt or not quiet), event)
            self._asked = self._any_input = True

    def _answered(self, call: Call, event: Event, due: bool) -> None:
        self._responses[call.number] += 1
        step = s.Await(For.RESULTS, 0, not due, _label(call), self._responses[call.number])
        self._await(step, event, since=call.issued)
