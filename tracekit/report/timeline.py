"""Who was doing what, and when. An event with no time happens with the one before it."""

import heapq
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from tracekit.analysis.user_reducer import Belief
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.measures import Measures
from tracekit.lifecycle.state import Connection, Server, State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.places import AppLog
from tracekit.report.hearing.lanes import CallerLanes
from tracekit.report.tracks import FOREVER, Lane, Meaning, Span, Track, level
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import plain

UNTIMED_STEP_MS = 100.0  # an untimed trace is laid out, and played, one step to this

_MOST_CALL_LANES = 16
_MARKS: dict[type[p.Part], tuple[str, str, str]] = {
    p.ClientContent: ("caller", "typed", "text"),
    p.RealtimeText: ("caller", "typed", "text"),
    p.ModelText: ("model", "text", ""),
    p.Interrupted: ("model", "interrupted", "interrupted"),
    p.GoAway: ("connection", "go_away", "goAway"),
}
_SERVER = {phase: None if phase is Server.IDLE else Meaning(phase, phase) for phase in Server}
_BUSY = {None: None, True: Meaning("busy", "busy"), False: Meaning("ready", "ready")}
_EARLY = Meaning("wrong", "ready, but the work goes on")
_STUCK = Meaning("wrong", "busy, but the work is done")
_DROPPED = Meaning("wrong", "dropped an open call")
_ABOUT = {
    "model sent": "The model's audio as it reached your app, which is faster than it plays",
    "server": "What the server was doing. It is blank while IDLE",
    "call": "A tool call, until its result, or its error, cancellation or loss",
    "your app": "Whether your app said that it was busy. Striped where a rule found that wrong",
    "--reducer": "The same, from your own reducer",
    "app log": "Warnings and errors that your app logged",
    "findings": "Errors, warnings and notes",
}


class Timeline:
    def __init__(self, start_ms: float | None) -> None:
        """`start_ms` is the first time in the trace, or None if it has none."""
        self.timed = start_ms is not None
        self.start_ms = self.end_ms = start_ms or 0.0
        self.times = array("d")  # of each event; never falling, so that it can be searched
        self.marks: defaultdict[str, Track] = defaultdict(Track)
        # Connections can overlap, so these are by name and then by connection.
        self.states: defaultdict[str, defaultdict[int, Track]] = defaultdict(
            partial(defaultdict, Track)
        )
        self.wrong = Track()  # where a finding shows that the app's `busy` was wrong
        self.calls: list[Lane] = []
        self.caller = CallerLanes(self.timed)
        self.interactions: dict[int, Span] = {}
        self._spans: defaultdict[str, Track] = defaultdict(Track)
        self._seqs = array("q")
        self._differences = Track()  # between the app and the reducer, which may be only a lag

    def observe(self, before: State, event: Event, after: State) -> None:
        if not self.timed:
            self.end_ms = len(self.times) * UNTIMED_STEP_MS
        elif event.t_ms is not None and event.t_ms > self.end_ms:
            self.end_ms = event.t_ms
        now = self.end_ms
        self.times.append(now)
        self._seqs.append(event.seq)
        for part in event.parts:
            self.caller.observe(part, event, now, before, after)
            if isinstance(part, p.MicAudio | p.ModelAudio):
                track = self._spans["caller" if isinstance(part, p.MicAudio) else "model"]
                length = part.audio.ms if self.timed else UNTIMED_STEP_MS
                track.add(now, now + length, level(part.audio.db))
            elif mark := _mark(part):
                self.marks[mark[0]].mark(now, Meaning(*mark[1:], event.seq))
                if isinstance(part, p.Interrupted):
                    self._spans["model"].cut(now)
        if after is not before:
            self._observe_state(after.connection)
            self._observe_interaction(before.connection, after.connection)
            if after.generations > max(1, before.generations):
                self.marks["connection"].mark(now, Meaning("reconnect", "reconnect", event.seq))

    def observe_belief(self, belief: Belief) -> None:
        """That of the user's own reducer, after the last event."""
        wrong = (_STUCK if belief.busy else _EARLY) if belief.wrong_busy else None
        self._spans["reducer"].hold(self.end_ms, _BUSY[belief.busy])
        self._spans["reducer wrong"].hold(
            self.end_ms, wrong or (_DROPPED if belief.missing else None)
        )

    def show_findings(self, findings: Sequence[Finding]) -> None:
        marks = self.marks["findings"] = Track()
        self.wrong, differences = Track(), self._differences
        proves = dict.fromkeys(catalogue.showing(Symptom.READY_EARLY), _EARLY)
        proves |= dict.fromkeys(catalogue.showing(Symptom.STUCK_BUSY), _STUCK)
        for finding in findings:
            t_ms = self.time_of(finding.seq)
            marks.mark(t_ms, Meaning(finding.severity.value, finding.rule, finding.seq))
            at = bisect_right(differences.starts, t_ms) - 1
            meaning = differences.meanings[at] if at >= 0 and differences.ends[at] > t_ms else None
            if meaning and meaning == proves.get(finding.rule):
                self.wrong.add(differences.starts[at], differences.ends[at], meaning)

    def conclude(self, calls: Iterable[Call], measures: Iterable[Measures]) -> None:
        """Lay out what depends on how things turned out."""
        self.calls = self.call_lanes("call", calls)
        for one in measures:
            span = self.interactions.get(one.interaction, Span(self.start_ms, self.start_ms))
            asked_ms = span.start_ms if one.speech_end_ms is None else one.speech_end_ms
            start_ms = max(self.start_ms, min(span.start_ms, asked_ms))
            self.interactions[one.interaction] = Span(start_ms, span.end_ms)

    def lanes(self, calls: Sequence[Lane]) -> list[Lane]:
        """From top to bottom. Those of the two speakers and the server are always there."""
        spans, marks = self._spans, self.marks
        server, app = ([*self.states[one].values()] for one in ("server", "app"))
        optional = [
            *calls,
            _lane("your app", [*app, self.wrong]),
            _lane("--reducer", [spans["reducer"], spans["reducer wrong"]]),
            _lane("app log", marks=[marks["log"]]),
            _lane("findings", marks=[marks["findings"]]),
        ]
        return [
            *self.caller.lanes(spans["caller"], marks["caller"]),
            _lane("model sent", [spans["model"]], [marks["model"]])._replace(voice="model"),
            _lane("server", server),
            *(lane for lane in optional if any(lane.spans) or any(lane.marks)),
        ]

    @property
    def drawn_until_ms(self) -> float:
        """A little past the end, if speech was cut off there."""
        most_ms = self.end_ms + (self.end_ms - self.start_ms) / 6
        return max(self.end_ms, min(self.caller.end_ms, most_ms))

    def call_lanes(self, name: str, calls: Iterable[Call]) -> list[Lane]:
        """Each call goes on the first lane that is free."""
        lanes: list[Lane] = []
        free: list[int] = []
        taken: list[tuple[float, int]] = []
        for call in calls:
            start, (ended, outcome) = self.time_of(call.issued.seq), _ending(call)
            end = self.time_of(ended.seq) if ended else FOREVER
            while taken and taken[0][0] < start:
                heapq.heappush(free, heapq.heappop(taken)[1])
            if not free and len(lanes) == _MOST_CALL_LANES:
                continue
            if not free:
                free.append(len(lanes))
                lanes.append(Lane(name, _ABOUT["call"], [Track()], [Track()]))
            number = heapq.heappop(free)
            heapq.heappush(taken, (end, number))
            lanes[number].spans[0].add(start, end, Meaning("call", call.label, call.issued.seq))
            if ended:
                kind = "answered" if outcome == "ok" else "failed"
                lanes[number].marks[0].mark(end, Meaning(kind, outcome, ended.seq))
        return lanes

    def index_of(self, seq: int) -> int:
        """The position of that step among the events or, if it is missing, of the one before."""
        return max(0, bisect_right(self._seqs, seq) - 1)

    def time_of(self, seq: int) -> float:
        return self.times[self.index_of(seq)]

    def span_of(self, call: Call) -> Span:
        """Until it was answered or given up, or else until the trace ends."""
        ended, _ = _ending(call)
        end_ms = self.time_of(ended.seq) if ended else self.end_ms
        return Span(self.time_of(call.issued.seq), end_ms)

    def _observe_state(self, connection: Connection) -> None:
        now, number, playback = self.end_ms, connection.number, connection.playback
        busy = None if connection.closed else connection.app.busy
        self.states["server"][number].hold(now, _SERVER[connection.server])
        self.states["app"][number].hold(now, _BUSY[busy])
        agrees = busy in (None, is_working(connection))
        self._differences.hold(now, None if agrees else _STUCK if busy else _EARLY)
        track = self.states["playback"][number]
        if not playback.estimated:
            track.hold(now, Meaning("reported") if playback.reported_ms else None)
        elif playback.ends_at_ms is not None and playback.ends_at_ms > now:
            track.add(now, playback.ends_at_ms, Meaning("estimated", "~estimated"))
        elif playback.ends_at_ms is not None:
            track.cut(now)

    def _observe_interaction(self, was: Connection, connection: Connection) -> None:
        if number := connection.turn.interaction:
            span = self.interactions.setdefault(number, Span(self.end_ms, self.end_ms))
            just_ended = was.turn.interaction == number and was.server is not Server.IDLE
            if connection.server is not Server.IDLE or just_ended:
                self.interactions[number] = Span(span.start_ms, self.end_ms)


def is_working(connection: Connection) -> bool:
    """Whether an app should call itself busy."""
    return connection.server is not Server.IDLE or bool(connection.calls.open)


def _lane(name: str, spans: Sequence[Track] = (), marks: Sequence[Track] = ()) -> Lane:
    return Lane(name, _ABOUT[name], spans, marks)


def _mark(part: p.Part) -> tuple[str, str, str] | None:
    """Its lane, kind and label."""
    if isinstance(part, p.TurnEnd) and part.complete:
        return "model", "turn", "turnComplete"
    if isinstance(part, p.Close) and part.ends_script:
        return "connection", "close", "test ended"
    if isinstance(part, p.Close):
        code = None if part.is_ordinary_exit else part.code
        return "connection", "close", f"closed {code or ''}".strip()
    if isinstance(part, p.CallerClose) and part.by != "test":
        return "connection", "close", "line lost" if part.by == "network" else f"{part.by} hung up"
    if isinstance(part, AppLog):
        label = " ".join(filter(None, (part.level, part.logger, part.exception_type)))
        return "log", "log warning" if part.level == "warning" else "log error", plain(label, 80)
    return _MARKS.get(type(part))


def _ending(call: Call) -> tuple[Event | None, str]:
    endings = (
        (call.response, "ok" if call.outcome == "success" else "error"),
        (call.cancelled, "cancelled"),
        (call.timed_out, "timed out"),
        (call.lost, "lost"),
    )
    known = [(event, word) for event, word in endings if event]
    return min(known, key=lambda ending: ending[0].seq) if known else (None, "")
