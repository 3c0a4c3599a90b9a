"""One pass over a trace, taken a little at a time so that the screen never waits for it."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, chain, islice

from tracekit.analysis.run import Analysis
from tracekit.analysis.user_reducer import Belief, Comparison, UserReducer
from tracekit.errors import TracekitError
from tracekit.lifecycle.measures import Measures
from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import Finding, NotChecked
from tracekit.settings import Settings
from tracekit.trace.source import Source
from tracekit.tui.model.feed import Feed
from tracekit.tui.model.lanes import UNTIMED_STEP_MS, Lanes
from tracekit.tui.model.stops import Stops

FIRST_SCREEN = 400  # events that are read before anything is drawn
_CHECKPOINT = 64


class Scan:
    """An *index* is a position in `events`. It differs from `seq` where steps are missing."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        reducer: UserReducer | None = None,
        follow: bool = False,
    ) -> None:
        self.source, self.reducer, self.follow = source, reducer, follow
        self.feed = Feed(source, follow)
        self.analysis = Analysis(source, settings)
        self.events: list[Event] = []
        self.times = array("d")  # never falling, so that it can be searched
        self.stops, self.lanes = Stops(), Lanes()
        self.findings: list[Finding] = []
        self.not_checked: list[NotChecked] = []
        self.measures: list[Measures] = []
        self.caught_up = False
        self.problem: str | None = None
        self._comparison = reducer and Comparison(reducer, source)
        self._beliefs: list[Belief] = []
        self._checkpoints: list[State] = []
        self._block = lru_cache(maxsize=8)(self._states_of_block)
        self._concluded = 0
        stream = self.feed.events()
        opening = list(islice(stream, FIRST_SCREEN))
        self.timed = not opening or any(event.t_ms is not None for event in opening)
        self._stream: Iterator[Event] | None = chain(opening, stream)
        self._read(FIRST_SCREEN + 1)

    def advance(self, count: int) -> None:
        """Take in up to `count` events. What was read before a problem stays on the screen."""
        try:
            self._read(count)
        except TracekitError as error:
            self.problem, self.follow, self._stream = str(error), False, None
            self._conclude()

    def state_after(self, index: int) -> State:
        """Index -1 is before the first event."""
        if index < 0:
            return self._checkpoints[0] if self.events else self.analysis.state
        block, offset = divmod(index, _CHECKPOINT)
        return self._block(block, min(len(self.events), (block + 1) * _CHECKPOINT))[offset]

    def belief_after(self, index: int) -> Belief:
        return self._beliefs[index] if 0 <= index < len(self._beliefs) else Belief()

    def index_of(self, seq: int) -> int:
        """Of that step or, if it is missing, of the last one before it."""
        return max(0, bisect_right(self.events, seq, key=lambda event: event.seq) - 1)

    def findings_between(self, first: int, last: int) -> list[Finding]:
        """Those at these indexes, both included."""
        start = bisect_left(self.findings, self.events[first].seq, key=_seq)
        return self.findings[start : bisect_right(self.findings, self.events[last].seq, key=_seq)]

    def _read(self, count: int) -> None:
        if self._stream is None and self.follow:
            self._stream = self.feed.events()
        wanted = len(self.events) + count
        for event in islice(self._stream or (), count):
            self._take(event)
        if len(self.events) < wanted:
            self._stream = None
            self._conclude()
        else:
            self.caught_up = False

    def _take(self, whole: Event) -> None:
        index, before, event = len(self.events), self.analysis.state, self.feed.light(whole)
        if index % _CHECKPOINT == 0:
            self._checkpoints.append(before)
        after = self.analysis.feed(event)
        t_ms = (event.t_ms or 0.0) if self.timed else index * UNTIMED_STEP_MS
        if index and t_ms < self.times[-1]:
            t_ms = self.times[-1]
        self.events.append(event)
        self.times.append(t_ms)
        self.stops.observe(index, before, event, after)
        self.lanes.observe(t_ms, event, after, after is not before, self.timed)
        if self._comparison:
            self._beliefs.append(self._comparison.feed(whole, after))
            self.lanes.observe_belief(t_ms, self._beliefs[-1])

    def _conclude(self) -> None:
        self.caught_up = True
        if self._concluded == len(self.events):
            return
        self._concluded = len(self.events)
        report = self.analysis.report()
        theirs = self._comparison.findings if self._comparison else []
        self.findings = sorted(report.findings + theirs, key=_seq)
        self.not_checked, self.measures = report.not_checked, self.analysis.measures()
        self.lanes.conclude(self.analysis.state, self.findings, self._time_of)

    def _time_of(self, seq: int) -> float:
        return self.times[self.index_of(seq)]

    def _states_of_block(self, block: int, end: int) -> list[State]:
        events = self.events[block * _CHECKPOINT : end]
        return list(accumulate(events, reduce, initial=self._checkpoints[block]))[1:]


def _seq(finding: Finding) -> int:
    return finding.seq
