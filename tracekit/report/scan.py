"""One pass over a trace, which can be taken a little at a time so that a screen never waits."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, islice
from typing import Self

from tracekit.analysis.run import Analysis, Assumed
from tracekit.analysis.user_reducer import Belief, Comparison, UserReducer
from tracekit.errors import TracekitError
from tracekit.lifecycle.measures import Measures
from tracekit.lifecycle.reducer import reduce
from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
from tracekit.report.causes import Diagnosis, diagnose
from tracekit.report.feed import Feed
from tracekit.report.stops import Breakpoint, Stops
from tracekit.report.timeline import Timeline
from tracekit.rules.engine.causes import linked
from tracekit.rules.engine.rule import Finding, NotChecked, Severity
from tracekit.settings import Settings

FIRST_SCREEN = 400  # events that are read at once, before anything is drawn
_CHECKPOINT = 64  # a state is kept for every this many events; the rest are worked out again
_SLICE = 100_000


class Scan:
    """An *index* is a position in `events`. It differs from `seq` where steps are missing."""

    def __init__(self, feed: Feed, settings: Settings, reducer: UserReducer | None = None) -> None:
        self.feed, self.source, self.reducer = feed, feed.source, reducer
        self.follow = feed.follow
        self.analysis = Analysis(self.source, settings)
        self.events: list[Event] = []
        self.stops = Stops()
        self.findings: list[Finding] = []  # in step order
        self.diagnoses: list[Diagnosis] = []
        self.not_checked: list[NotChecked] = []
        self.assumed: list[Assumed] = []
        self.measures: list[Measures] = []
        self.caught_up = False
        self.problem: str | None = None
        self._comparison = reducer and Comparison(reducer, self.source)
        self._rules: dict[int, list[str]] = {}  # by step
        self._certain: list[Finding] = []
        self._beliefs: list[Belief] = []
        self._checkpoints: list[State] = []
        self._block = lru_cache(maxsize=8)(self._states_of_block)
        self._concluded = 0
        stream = feed.events()
        opening = list(islice(stream, FIRST_SCREEN))
        times = (event.t_ms for event in opening if event.t_ms is not None)
        self.timeline = Timeline(next(times, None) if opening else 0.0)
        self._stream: Iterator[Event] | None = chain(opening, stream)
        self._read(FIRST_SCREEN + 1)

    def finished(self) -> Self:
        """Read all the rest."""
        while not self.caught_up:
            self._read(_SLICE)
        return self

    def advance(self, count: int) -> None:
        """Take in up to `count` events. A problem ends the scan, and what was read stays."""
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
        """That of the user's own reducer."""
        return self._beliefs[index] if 0 <= index < len(self._beliefs) else Belief()

    def findings_between(self, first: int, last: int) -> list[Finding]:
        """Those at these indexes, both included."""
        start = bisect_left(self.findings, self.events[first].seq, key=_seq)
        return self.findings[start : bisect_right(self.findings, self.events[last].seq, key=_seq)]

    def rules_at(self, event: Event) -> str:
        """The names of its findings, which a list shows beside it."""
        return " ".join(self._rules.get(event.seq, ()))

    @property
    def fault(self) -> Diagnosis | None:
        """The one to lead with. Notes alone are no fault."""
        return next((one for one in self.diagnoses[:1] if one.severity is not Severity.INFO), None)

    def diagnosis_of(self, finding: Finding) -> Diagnosis:
        return next(one for one in self.diagnoses if finding in one.findings)

    def no_such_step(self, seq: int) -> str:
        steps = f"it has steps 1 to {self.events[-1].seq}" if self.events else "it has no events"
        return f"{self.source.path}: there is no step {seq}; {steps}"

    @property
    def disagreements(self) -> list[Finding]:
        """The findings against the user's own reducer."""
        return self._comparison.findings if self._comparison else []

    def breakpoints(self) -> dict[Breakpoint, Sequence[int]]:
        return self.stops.offered(self.findings, self.analysis.state.calls, self.timeline.index_of)

    def _read(self, count: int) -> None:
        if self._stream is None and self.follow:
            self._stream = self.feed.events()
        wanted = len(self.events) + count
        for event in islice(self._stream or (), count):
            self.take(event)
        if len(self.events) < wanted:
            self._stream = None
            self._conclude()
        else:
            self.caught_up = False

    def take(self, whole: Event) -> None:
        """The next event of the feed."""
        before, event = self.analysis.state, self.feed.without_media(whole)
        if len(self.events) % _CHECKPOINT == 0:
            self._checkpoints.append(before)
        after = self.analysis.feed(event)
        self.stops.observe(len(self.events), before, event, after)
        self.timeline.observe(before, event, after)
        self.events.append(event)
        if self._comparison:
            self._beliefs.append(self._comparison.feed(whole, after))
            self.timeline.observe_belief(self._beliefs[-1])

    def _conclude(self) -> None:
        self.caught_up = True
        if self._concluded == len(self.events):
            return
        self._concluded, analysis = len(self.events), self.analysis
        self._certain += analysis.take_findings()
        self.findings = linked(self._certain + analysis.provisional_findings() + self.disagreements)
        self.diagnoses = diagnose(self.findings)
        self._rules = {seq: [one.rule for one in at] for seq, at in groupby(self.findings, _seq)}
        self.not_checked, self.assumed = analysis.not_checked(), analysis.assumed()
        self.measures = analysis.measures()
        self.timeline.show_findings(self.findings)
        self.timeline.conclude(analysis.state.calls, self.measures)
        self.timeline.caller.conclude(analysis, self.findings)

    def _states_of_block(self, block: int, end: int) -> list[State]:
        events = self.events[block * _CHECKPOINT : end]
        return list(accumulate(events, reduce, initial=self._checkpoints[block]))[1:]


def _seq(finding: Finding) -> int:
    return finding.seq
