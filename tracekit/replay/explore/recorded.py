"""A recording's script in the search's own steps. They keep its order and timing, and no values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from tracekit.analysis.run import check_source
from tracekit.errors import TracekitError
from tracekit.protocol import parts as p
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.messages import server_parts
from tracekit.replay.explore.grammar import FOR_GOOD, RECONNECT, RESULTS, START
from tracekit.replay.explore.moves import CALLER, WORDS
from tracekit.replay.judge.findings import failing
from tracekit.replay.model import messages
from tracekit.replay.script import steps as s
from tracekit.replay.script.from_trace import Recording, read_recording
from tracekit.replay.script.steps import For
from tracekit.replay.script.tools import Tool
from tracekit.settings import Settings
from tracekit.trace.source import Source

_MOST_STEPS = 900  # a scenario file may have 1,000
_MOST_EXCERPTS = 20
_SHORTEST_PAUSE, _LONGEST_PAUSE, _LONGEST_SPEECH = 0.05, 5.5, 3.0  # seconds


@dataclass(frozen=True)
class RecordedCall:
    whole: s.Steps
    excerpts: tuple[s.Steps, ...]  # around each of its faults; with none, around each request
    rules: tuple[str, ...]  # of the client's findings in it
    left_out: tuple[str, ...]  # tools that it called and the user did not name
    dialect: Dialect | None = None  # of its caller


def read_call(source: Source, tools: Sequence[Tool], settings: Settings) -> RecordedCall:
    recording = read_recording(source, settings.models)
    named = {tool.name: [one for one in tools if one.name == tool.name] for tool in tools}
    left_out = tuple(name for name in recording.tools if name not in named)
    if left_out and not tools:
        flags = " ".join(f"--tool {name}" for name in left_out)
        raise TracekitError(
            f"the client would really run this call's tools; allow them with {flags}"
        )
    steps = list(_joined(_Generaliser(recording, recording.in_turn(named)).steps()))
    findings = failing(check_source(source, settings), "warning")
    requests = [step.seq for step in steps if isinstance(step, s.Ask)]

    def between(start: float, end: float) -> s.Steps:
        own = (replace(step, seq=0) for step in steps if start <= step.seq < end)
        return (*(() if start else _while_connecting(recording.script)), START, *own)[:_MOST_STEPS]

    points = [finding.seq for finding in findings] or [0, *requests]
    spans = list(dict.fromkeys(_around(seq, requests) for seq in points))[:_MOST_EXCERPTS]
    rules = tuple(dict.fromkeys(finding.rule for finding in findings))
    excerpts = tuple(between(*span) for span in spans)
    return RecordedCall(
        between(0, float("inf")), excerpts, rules, left_out, recording.script.dialect
    )


def _while_connecting(script: s.Script) -> s.Steps:
    """What the caller did before the first setup was answered."""
    early = next(iter(script.steps))
    if not isinstance(early, s.Speak | s.HangUp):
        return ()
    delay = script.openings.get(1, s.Opening()).delay
    return s.DelaySetup(round(min(delay, _LONGEST_PAUSE), 2)), replace(early, gap=0, seq=0)


def _around(seq: int, requests: Sequence[int]) -> tuple[float, float]:
    """From the request before this one to the start of the next."""
    earlier = [0, *(one for one in requests if one <= seq)]
    return earlier[-2:][0], next((one for one in requests if one > seq), float("inf"))


def _joined(steps: Iterator[s.Step]) -> Iterator[s.Step]:
    """With each stretch of speech as one step, and each gap as a pause."""
    for is_speech, stretch in groupby(steps, lambda step: isinstance(step, s.Say)):
        own = list(stretch)
        if is_speech:
            seconds = sum(step.seconds for step in own if isinstance(step, s.Say))
            at_once = sum(step.gap for step in own[1:]) < seconds / 2
            seconds = round(min(seconds, _LONGEST_SPEECH), 2)
            own = [s.Say(WORDS, seconds, at_once, gap=own[0].gap, seq=own[0].seq)]
        for step in own:
            if step.gap >= _SHORTEST_PAUSE:
                yield s.Pause(round(min(step.gap, _LONGEST_PAUSE), 2), seq=step.seq)
            yield replace(step, gap=0)


class _Generaliser:
    def __init__(self, recording: Recording, tools: Mapping[str, Tool]) -> None:
        """`tools` has, by label, the one to call in place of each allowed call."""
        self._recording, self._tools = recording, tools
        self._requests = self._connections = self._handles = 0
        self._interrupted = self._speaking = False

    def steps(self) -> Iterator[s.Step]:
        gap = 0.0
        for recorded in self._recording.script.steps:
            gap += recorded.gap
            for step in self._general(recorded):
                self._speaking = isinstance(step, s.Say)
                yield replace(step, gap=0 if isinstance(step, s.Await) else gap, seq=recorded.seq)
                gap = 0

    def _general(self, step: s.Step) -> Iterator[s.Step]:
        match step:
            case s.Await(For.TURN | For.SOUND):  # the client will not say it, so the server does
                self._requests += 1
                yield from [CALLER] * (self._requests > 1)
            case s.Await(For.RESULTS, optional=False) if not self._open_at(step.seq):
                yield RESULTS
            case s.Await(For.CONNECTION | For.RECONNECT):
                self._connections, self._handles = self._connections + 1, 0
                yield from [RECONNECT] * (self._connections > 1)
            case s.Close(1006 | 1011):
                later = self._recording.script.openings.get(self._connections + 1, s.Opening())
                yield from [s.Refuse(FOR_GOOD if self._never_came_back else 1)] * bool(later.close)
                yield s.Close(step.code)
            case s.HangUp() | s.SecondCaller() | s.ReadSlowly() | s.Say() | s.EndTurn():
                yield step
            case s.Send():
                yield from self._of_frame(step)

    @property
    def _never_came_back(self) -> bool:
        openings = self._recording.script.openings.items()
        return all(one.close for attempt, one in openings if attempt > self._connections)

    def _open_at(self, seq: int) -> bool:
        calls = (call for call in self._recording.calls.values() if call.issued.seq <= seq)
        return any(not (end := one.response or one.abandoned) or end.seq > seq for one in calls)

    def _of_frame(self, step: s.Send) -> Iterator[s.Step]:
        parts, calls = list(server_parts(step.message)), self._recording.calls
        kinds = set(map(type, parts))
        if allowed := [(one.label, self._tools.get(one.label)) for one in step.requests]:
            requests = tuple(s.Request(label, one.name, one.args) for label, one in allowed if one)
            again = any(calls[one.label].issued.seq < step.seq for one in requests)
            as_part = again and any(type(one) is p.ToolCall and one.in_model_turn for one in parts)
            yield from [s.CallTools(requests, as_part)] * bool(requests)
        if p.Cancellation in kinds:
            ended = ((label, call.cancelled) for label, call in calls.items())
            labels = tuple(label for label, by in ended if by and by.seq == step.seq)
            yield s.Cancel(labels, may_cross=True)
        if not (parts or self._speaking):
            yield s.Send(messages.content() if step.message else {})
        for part in parts:
            match part:
                case p.ModelAudio():
                    self._interrupted = False
                    yield s.Say(WORDS, part.audio.ms / 1000)
                case p.Interrupted():
                    self._interrupted = True
                    yield s.EndTurn("interrupted", one_frame=p.TurnEnd in kinds)
                case p.TurnEnd(complete=True) if self._interrupted:
                    self._interrupted = False
                case p.TurnEnd(complete=True):
                    waits = part.status is None and self._open_at(step.seq)
                    goes_on = waits or part.status is p.Status.IN_PROGRESS
                    extras = ("usage",) * (p.Usage in kinds)
                    yield s.EndTurn("continues" if goes_on else "ends", extras=extras)
                case p.NewHandle():
                    self._handles += 1  # the player sends a connection's first by itself
                    yield from [s.Handle("new")] * (self._handles > 1)
                case p.NotResumable():
                    yield s.Handle("unresumable")
                case p.GoAway():
                    yield s.GoAway(min((part.time_left_ms or 5000) / 1000, 30))
