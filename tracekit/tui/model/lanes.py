"""The timeline as spans, kept sorted so that drawing costs the same at any length and zoom."""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tracekit.analysis.user_reducer import Belief
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Connection, Server, State
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SILENCE_DB
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import Finding
from tracekit.rules.lifecycle import StuckBusy
from tracekit.rules.reset import ResetOnTurnComplete

FOREVER = float("inf")
UNTIMED_STEP_MS = 100.0  # an untimed trace is laid out, and played, one step to this
_CALL_TRACKS = 16


class Look(NamedTuple):
    """What a span or a mark stands for. The widget chooses the glyphs."""

    kind: str
    label: str = ""


_MARKS: dict[type[p.Part], tuple[str, Look]] = {
    p.ClientContent: ("user", Look("typed", "text")),
    p.RealtimeText: ("user", Look("typed", "text")),
    p.ModelText: ("model", Look("text")),
    p.Interrupted: ("model", Look("interrupted", "interrupted")),
    p.GoAway: ("link", Look("go_away", "goAway")),
}
_LEVELS = [Look(f"level {level}") for level in range(5)]
_SERVER = {phase: None if phase is Server.IDLE else Look(phase, phase) for phase in Server}
_BUSY = {None: None, True: Look("busy", "busy"), False: Look("ready", "ready")}
_EARLY = Look("wrong", "ready, but the work goes on")
_STUCK = Look("wrong", "busy, but the work is done")
_DROPPED = Look("wrong", "dropped an open call")


class Track:
    """Spans that do not overlap. A mark is a span with no length."""

    def __init__(self) -> None:
        self.starts, self.ends = array("d"), array("d")
        self.looks: list[Look] = []

    def __len__(self) -> int:
        return len(self.looks)

    def add(self, start: float, end: float, look: Look) -> None:
        if self.looks and start <= self.ends[-1] and look == self.looks[-1]:
            self.ends[-1] = max(end, self.ends[-1])
            return
        if self.looks:
            start = max(start, self.starts[-1])
            self.ends[-1] = min(start, self.ends[-1])
        self.starts.append(start)
        self.ends.append(max(start, end))
        self.looks.append(look)

    def hold(self, t_ms: float, look: Look | None) -> None:
        """From now on it is `look`, or nothing."""
        if look:
            self.add(t_ms, FOREVER, look)
        else:
            self.cut(t_ms)

    def cut(self, t_ms: float) -> None:
        if self.looks:
            self.ends[-1] = min(self.ends[-1], t_ms)

    def within(self, start: float, end: float) -> int | None:
        """The last span that touches this stretch of time."""
        at = bisect_left(self.starts, end) - 1
        return at if at >= 0 and (self.ends[at] > start or self.starts[at] >= start) else None


class Lanes:
    def __init__(self) -> None:
        self.spans: defaultdict[str, Track] = defaultdict(Track)
        self.marks: defaultdict[str, Track] = defaultdict(Track)
        self.calls: list[tuple[Track, Track]] = []  # spans, and the marks that end them
        self._doubts = Track()  # the app and the reducer differ, which may be only a lag
        self._generations = 0

    def observe(self, t_ms: float, event: Event, state: State, changed: bool, timed: bool) -> None:
        for part in event.parts:
            if isinstance(part, p.MicAudio | p.ModelAudio):
                lane = "user" if isinstance(part, p.MicAudio) else "model"
                self.spans[lane].add(
                    t_ms,
                    t_ms + (part.audio.ms if timed else UNTIMED_STEP_MS),
                    _level(part.audio.db),
                )
            elif mark := _mark(part):
                self.marks[mark[0]].add(t_ms, t_ms, mark[1])
                if isinstance(part, p.Interrupted):
                    self.spans["model"].cut(t_ms)
        if changed:
            self._observe_state(t_ms, state.connection)
            if state.generations > max(1, self._generations):
                self.marks["link"].add(t_ms, t_ms, Look("reconnect", "reconnect"))
            self._generations = state.generations

    def observe_belief(self, t_ms: float, belief: Belief) -> None:
        wrong = (_STUCK if belief.busy else _EARLY) if belief.wrong_busy else None
        self.spans["yours"].hold(t_ms, _BUSY[belief.busy])
        self.spans["yours wrong"].hold(t_ms, wrong or (_DROPPED if belief.missing else None))

    def conclude(
        self, state: State, findings: Sequence[Finding], time_of: Callable[[int], float]
    ) -> None:
        """Draw what depends on how things turned out."""
        self._pack_calls(state, time_of)
        marks = self.marks["findings"] = Track()
        wrong = self.spans["app wrong"] = Track()
        for finding in findings:
            t_ms = time_of(finding.seq)
            marks.add(t_ms, t_ms, Look(finding.severity.value, finding.rule))
            # A difference is called wrong only when a rule has convicted the app of it.
            look = {ResetOnTurnComplete.name: _EARLY, StuckBusy.name: _STUCK}.get(finding.rule)
            doubts = self._doubts
            at = bisect_right(doubts.starts, t_ms) - 1
            if at >= 0 and doubts.looks[at] == look and doubts.ends[at] > t_ms:
                wrong.add(doubts.starts[at], doubts.ends[at], doubts.looks[at])

    def _observe_state(self, t_ms: float, now: Connection) -> None:
        spans, playback, busy = self.spans, now.playback, None if now.closed else now.app.busy
        spans["server"].hold(t_ms, _SERVER[now.server])
        spans["app"].hold(t_ms, _BUSY[busy])
        working = now.server is not Server.IDLE or bool(now.calls.open)
        self._doubts.hold(t_ms, None if busy in (None, working) else _STUCK if busy else _EARLY)
        if not playback.estimated:
            spans["playback"].hold(t_ms, Look("reported") if playback.reported_ms else None)
        elif playback.ends_at_ms is not None:
            track = spans["playback"]
            if playback.ends_at_ms > t_ms:
                track.add(t_ms, playback.ends_at_ms, Look("estimated", "~estimated"))
            else:
                track.cut(t_ms)

    def _pack_calls(self, state: State, time_of: Callable[[int], float]) -> None:
        """Each call goes on the first track that is free."""
        self.calls = []
        free: list[int] = []
        taken: list[tuple[float, int]] = []
        for call in state.calls:
            start, (ended, outcome) = time_of(call.issued.seq), _ending(call)
            end = time_of(ended.seq) if ended else FOREVER
            while taken and taken[0][0] < start:
                heapq.heappush(free, heapq.heappop(taken)[1])
            if not free and len(self.calls) == _CALL_TRACKS:
                continue
            if not free:
                free.append(len(self.calls))
                self.calls.append((Track(), Track()))
            number = heapq.heappop(free)
            heapq.heappush(taken, (end, number))
            spans, marks = self.calls[number]
            spans.add(start, end, Look("call", call.label))
            if ended:
                marks.add(end, end, Look("answered" if outcome == "ok" else "failed", outcome))


def _level(db: int | None) -> Look:
    return _LEVELS[2 if db is None else 0 if db <= SILENCE_DB else max(1, min(4, (db + 54) // 12))]


def _mark(part: p.Part) -> tuple[str, Look] | None:
    if isinstance(part, p.TurnEnd) and part.complete:
        return "model", Look("turn", "turnComplete")
    if isinstance(part, p.Close):
        return "link", Look("close", f"closed {part.code or ''}".strip())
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
