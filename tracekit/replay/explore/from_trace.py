"""A recorded call as orders. They keep its shape and timing, and none of its words or values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracekit.analysis.run import check_source
from tracekit.errors import TracekitError
from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import State, initial
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.replay.explore.grammar import RECONNECT, RESULTS, START, Order, label
from tracekit.replay.explore.moves import QUESTION, WORDS
from tracekit.replay.harness.outcome import failing
from tracekit.replay.model import messages
from tracekit.replay.scenarios.allowed_tools import Tool
from tracekit.replay.scenarios.steps import Request, Step
from tracekit.settings import Settings
from tracekit.trace.source import Source

_MOST_STEPS = 900  # a scenario file may have 1,000
_MOST_EXCERPTS = 20
_SHORTEST_PAUSE, _LONGEST_PAUSE, _LONGEST_SPEECH = 0.05, 5.5, 3.0  # seconds
_CALLER = Step("caller", QUESTION)


@dataclass(frozen=True)
class RecordedCall:
    whole: Order
    excerpts: tuple[Order, ...]  # around each of its faults; with none, around each request
    rules: tuple[str, ...]  # of the client's findings in it
    left_out: tuple[str, ...]  # tools that it called and the user did not name


def read_call(source: Source, tools: Sequence[Tool], settings: Settings) -> RecordedCall:
    reader, state = _Reader(tools), initial(source.header.model, settings.models)
    for event in source.events():
        before, state = state, reduce(state, event)
        reader.feed(before, event, state)
    if not reader.steps:
        raise TracekitError(f"{source.path}: the server does nothing in it that could be played")
    if reader.left_out and not tools:
        flags = " ".join(f"--tool {name}" for name in reader.left_out)
        raise TracekitError(
            f"the client would really run this call's tools; allow them with {flags}"
        )
    findings = failing(check_source(source, settings), "warning")
    requests = [seq for seq, step in reader.steps if step == _CALLER]
    points = [finding.seq for finding in findings] or [0, *requests]
    spans = dict.fromkeys(_around(seq, requests) for seq in points)
    return RecordedCall(
        reader.order(0, float("inf")),
        tuple(reader.order(*span) for span in list(spans)[:_MOST_EXCERPTS]),
        tuple(dict.fromkeys(finding.rule for finding in findings)),
        tuple(reader.left_out),
    )


def _around(seq: int, requests: Sequence[int]) -> tuple[float, float]:
    """From the request before this one to the start of the next."""
    earlier = [0, *(one for one in requests if one <= seq)]
    return earlier[-2:][0], next((one for one in requests if one > seq), float("inf"))


class _Reader:
    def __init__(self, tools: Sequence[Tool]) -> None:
        self.steps: list[tuple[int, Step]] = []  # each with its event's seq
        self.left_out: dict[str, None] = {}
        self._tools = tools
        self._labels: dict[int, str] = {}  # by call number
        self._arguments: dict[str, list[str | None]] = {}  # each tool's, as they first came
        self._ms: float | None = None  # how far the steps have come
        self._interaction = 0
        self._speech = (0.0, 0.0)  # when the current speech began, and how long it is

    def order(self, start: float, end: float) -> Order:
        return (START, *(step for seq, step in self.steps if start <= seq < end))[:_MOST_STEPS]

    def feed(self, before: State, event: Event, after: State) -> None:
        if event.dir == "client" and before.open_calls and not after.open_calls and event.is_frame:
            self._add(event, RESULTS, waits=True)
        for part in event.parts:
            if isinstance(part, p.Close) and part.by != "client" and before.connection.ready:
                self._closed(part, before, event)
        if event.dir != "server" or not event.is_frame:
            return
        calls = [part for part in event.parts if isinstance(part, p.ToolCall)]
        cancelled = [part.id for part in event.parts if isinstance(part, p.Cancellation)]
        if calls or any(isinstance(part, p.ModelAudio) for part in event.parts):
            self._request(event, after)
        if calls:
            self._calls(calls, event, after)
        if cancelled:
            found = (after.calls.with_id(one, after.connection.generation) for one in cancelled)
            labels = tuple(self._labels.get(call.number, "") for call in found if call)
            self._add(event, Step("cancel", labels, may_cross=True))
        for part in event.parts:
            self._part(part, before, event)
        if event.kind == "empty" and not self._last_is("send", "say"):
            self._add(event, Step("send", messages.content() if event.body else {}))

    def _part(self, part: p.Part, before: State, event: Event) -> None:
        extras = ("usage",) if any(isinstance(one, p.Usage) for one in event.parts) else ()
        match part:
            case p.ModelAudio():
                self._speak(part, event)
            case p.Interrupted():
                self._add(event, Step("turn", "interrupted", one_frame=bool(event.turn_end)))
            case p.TurnEnd(complete=True) if not before.connection.turn.interrupted:
                waits = part.status is None and before.open_calls
                how = "continues" if waits or part.status is p.Status.IN_PROGRESS else "ends"
                self._add(event, Step("turn", how, extras=extras))
            case p.NewHandle() if before.connection.has_handle:
                self._add(event, Step("handle", "new"))
            case p.NotResumable():
                self._add(event, Step("handle", "unresumable"))
            case p.GoAway():
                self._add(event, Step("go_away", min((part.time_left_ms or 5000) / 1000, 30)))
            case p.SetupComplete() if before.generations > 1:
                self._add(event, RECONNECT, waits=True)

    def _closed(self, close: p.Close, before: State, event: Event) -> None:
        if close.by == "network" or (close.code == 1011 and not before.connection.go_away):
            self._add(event, Step("close", 1006 if close.by == "network" else 1011))

    def _request(self, event: Event, after: State) -> None:
        """The client will not send the recorded turns, so the server plays the caller."""
        interaction = after.connection.turn.interaction
        if self._interaction and interaction > self._interaction:
            self._add(event, _CALLER, takes=0.5)
        self._interaction = max(interaction, self._interaction)

    def _calls(self, parts: Sequence[p.ToolCall], event: Event, after: State) -> None:
        requests, again = [], False
        newest = list(after.calls)[-len(parts) :]
        for part, fallback in zip(parts, newest * len(parts), strict=False):
            call = after.calls.with_id(part.id, after.connection.generation) or fallback
            named = [tool for tool in self._tools if tool.name == part.name]
            if not named:
                self.left_out[part.name] = None
                continue
            seen = self._arguments.setdefault(part.name, [])
            seen += [] if part.args in seen else [part.args]
            again |= call.number in self._labels
            name = self._labels.setdefault(call.number, label(len(self._labels)))
            requests.append(
                Request(name, part.name, named[seen.index(part.args) % len(named)].args)
            )
        if requests:
            as_part = again and parts[0].in_model_turn
            self._add(event, Step("call", tuple(requests), as_part=as_part), waits=again)

    def _speak(self, part: p.ModelAudio, event: Event) -> None:
        now = event.t_ms or 0
        if not self._last_is("say"):
            self._add(event, Step("say", WORDS))
            self._speech = now, 0.0
        began, ms = self._speech = self._speech[0], self._speech[1] + part.audio.ms
        seconds = round(min(ms / 1000, _LONGEST_SPEECH), 2)
        seq, step = self.steps[-1]
        self.steps[-1] = seq, replace(step, seconds=seconds, at_once=now - began < ms / 2)
        self._ms = event.t_ms

    def _last_is(self, *actions: str) -> bool:
        return bool(self.steps) and self.steps[-1][1].action in actions

    def _add(self, event: Event, step: Step, waits: bool = False, takes: float = 0) -> None:
        """`waits` if the client decides when it comes, so that no pause should come first."""
        if not (waits or event.t_ms is None or self._ms is None):
            gap = (event.t_ms - self._ms) / 1000 - takes
            if gap >= _SHORTEST_PAUSE:
                self.steps.append((event.seq, Step("pause", round(min(gap, _LONGEST_PAUSE), 2))))
        self.steps.append((event.seq, step))
        self._ms = event.t_ms
