"""A trace as spans of time. An event with no time counts as happening with the one before it."""

from collections import defaultdict
from dataclasses import dataclass

from tracekit.analysis.run import Analysis
from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.state import Server, State
from tracekit.protocol.event import Event
from tracekit.settings import Settings
from tracekit.trace.source import Source

_ROUTINE = {"mic_audio", "model_audio", "empty"}


@dataclass
class Span:
    start_ms: float
    end_ms: float
    name: str = ""


class Timeline:
    def __init__(self, source: Source, settings: Settings) -> None:
        self.header = source.header
        self.analysis = Analysis(source, settings)
        self.lanes: defaultdict[str, list[Span]] = defaultdict(list)  # none overlaps in its lane
        self.interactions: dict[int, Span] = {}
        self.moments: list[Event] = []  # all but audio and empty frames
        self._open: dict[str, Span] = {}
        self._times: dict[int, float] = {}
        whole: Span | None = None
        for event in source.events():
            before, after = self.analysis.state, self.analysis.feed(event)
            if event.t_ms is not None:
                whole = whole or Span(event.t_ms, event.t_ms)
                whole.end_ms = max(whole.end_ms, event.t_ms)
            if whole and after is not before:
                self._observe(before, event, after, whole.end_ms)
            if event.kind not in _ROUTINE:
                self.moments.append(event)
                if whole:
                    self._times[event.seq] = whole.end_ms
        if whole is None:
            raise TracekitError(f"{source.path}: its events have no times, so it has no timeline")
        self.whole = whole
        for span in self._open.values():
            span.end_ms = whole.end_ms
        self.measures = self.analysis.measures()
        for one in self.measures:
            untimed = Span(whole.start_ms, whole.start_ms)
            span = self.interactions.setdefault(one.interaction, untimed)
            if one.speech_end_ms is not None:
                span.start_ms = max(whole.start_ms, min(span.start_ms, one.speech_end_ms))

    def time_of(self, seq: int, t_ms: float | None) -> float:
        return self._times.get(seq, self.whole.start_ms) if t_ms is None else t_ms

    def span_of(self, call: Call) -> Span:
        """Until it was answered or given up, or else until the trace ends."""
        start = self.time_of(call.issued.seq, call.issued.t_ms)
        ends = [self.time_of(end.seq, end.t_ms) for end in (call.response, call.abandoned) if end]
        return Span(start, max(start, min(ends, default=self.whole.end_ms)), call.name)

    def _observe(self, before: State, event: Event, after: State, now: float) -> None:
        connection = after.connection
        suffix = f" {connection.number}" if connection.number != 1 else ""
        working = after.server is not Server.IDLE
        self._show(f"server{suffix}", after.server.value if working else None, now)
        self._show(
            f"app{suffix}", "busy" if connection.app.busy and not connection.closed else None, now
        )
        self._play(f"playback{suffix}", connection.playback.ends_at_ms, now)
        if number := connection.turn.interaction:
            span = self.interactions.setdefault(number, Span(now, now))
            was = before.connection
            if working or (was.turn.interaction == number and was.server is not Server.IDLE):
                span.end_ms = now

    def _show(self, lane: str, name: str | None, now: float) -> None:
        current = self._open.get(lane)
        if name == (current and current.name):
            return
        if current:
            self._open.pop(lane).end_ms = now
        if name:
            self._open[lane] = Span(now, now, name)
            self.lanes[lane].append(self._open[lane])

    def _play(self, lane: str, ends_at_ms: float | None, now: float) -> None:
        spans = self.lanes[lane]
        if spans and spans[-1].end_ms >= now:
            spans[-1].end_ms = max(now, ends_at_ms or now)
        elif ends_at_ms is not None and ends_at_ms > now:
            spans.append(Span(now, ends_at_ms, "model audio (estimated)"))
