"""Where the user is in a trace, and every way of moving. Each move says whether it could."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
from tracekit.report.stops import Breakpoint, nearest
from tracekit.rules.engine.rule import Finding
from tracekit.tui.model.query import Filter, searching
from tracekit.tui.model.rows import Rows
from tracekit.why.scan import ExplainedScan


class Cursor:
    def __init__(self, scan: ExplainedScan) -> None:
        self.scan = scan
        self.rows = Rows(scan.events, Filter(), scan.rules_at)
        self.breakpoints: set[Breakpoint] = set()
        self.index = 0
        self.t_ms = scan.timeline.times[0] if scan.events else 0.0  # between events while playing
        self._chosen: Finding | None = None
        self._matches: tuple[object, list[int]] = None, []  # a search, and an index for each row
        self._filtered_with = 0  # findings

    @property
    def event(self) -> Event | None:
        return self.scan.events[self.index] if self.scan.events else None

    @property
    def position(self) -> int:
        """`index`, or -1 while there are no events."""
        return self.index if self.scan.events else -1

    @property
    def state(self) -> State:
        return self.scan.state_after(self.position)

    @property
    def index_before(self) -> int:
        """Of the event before this step. A closed run is one step."""
        if not self.rows.shows(self.index) or self.rows.filter.text:
            return self.index - 1
        return self.rows[self.rows.number_of(self.index)].first - 1

    @property
    def finding(self) -> Finding | None:
        """The one at this step; else the last before it; else the first."""
        findings, event = self.scan.findings, self.event
        if not (findings and event):
            return None
        if here := self.scan.findings_between(self.index, self.index):
            return self._chosen if self._chosen in here else here[0]
        return findings[max(0, bisect_left(findings, event.seq, key=lambda one: one.seq) - 1)]

    def go(self, index: int | None) -> bool:
        if index is None or not self.scan.events:
            return False
        self.index = max(0, min(index, len(self.scan.events) - 1))
        self.t_ms, self._chosen = self.scan.timeline.times[self.index], None
        return True

    def step(self, count: int) -> bool:
        """By rows. A closed run is passed whole."""
        rows = self.rows
        number = rows.number_of(self.index)
        if count < 0 and not rows.shows(self.index):
            number += 1
        if not 0 <= number + (1 if count > 0 else -1) < len(rows):
            return bool(rows) and count > 0 and self.index < rows[number].last and self.step_to(-1)
        return self.step_to(max(0, min(number + count, len(rows) - 1)))

    def step_to(self, number: int) -> bool:
        return bool(self.rows) and self.go(self.rows[number % len(self.rows)].last)

    def step_frame(self, direction: int) -> bool:
        return self.go(nearest([self.rows.shown], self.index, direction))

    def seek(self, t_ms: float) -> bool:
        """To the event that is nearest in time."""
        times = self.scan.timeline.times
        after = bisect_right(times, t_ms)
        later = after < len(times) and (not after or times[after] - t_ms < t_ms - times[after - 1])
        return self.go(after if later else after - 1)

    def to_finding(self, finding: Finding) -> bool:
        self.go(self.scan.timeline.index_of(finding.seq))
        self._chosen = finding
        return True

    def to_first_fault(self) -> bool:
        """Where the user's own reducer first errs; else the likeliest cause."""
        scan = self.scan
        if scan.disagreements:
            return self.to_finding(scan.disagreements[0])
        found = scan.fault
        for suspect in scan.explanation.suspects[:1] if scan.caught_up else ():
            if not (found := scan.diagnosis_behind(suspect)) and suspect.seq:
                return self.go(scan.timeline.index_of(suspect.seq))
        return found is not None and self.to_finding(found.cause)

    def next_finding(self, direction: int) -> bool:
        findings, current, event = self.scan.findings, self.finding, self.event
        if not (current and event):
            return False
        number = findings.index(current)
        if (current.seq - event.seq) * direction <= 0:
            number += direction
        return 0 <= number < len(findings) and self.to_finding(findings[number])

    def next_of(self, kinds: Iterable[Breakpoint], direction: int) -> bool:
        places = (self.scan.stops.kinds.get(kind.name, ()) for kind in kinds)
        return self.go(nearest(places, self.index, direction))

    def armed(self) -> dict[Breakpoint, Sequence[int]]:
        every = self.scan.breakpoints() if self.breakpoints else {}
        return {one: places for one, places in every.items() if one in self.breakpoints}

    def run(self, direction: int) -> Breakpoint | None:
        armed = self.armed()
        if not self.go(nearest(armed.values(), self.index, direction)):
            return None
        return next(one for one, places in armed.items() if self.index in places)

    def play(self, ms: float, stop: int | None) -> bool:
        """Let `ms` pass, going no further than `stop`. False once there is no further to go."""
        times, until = self.scan.timeline.times, self.t_ms + ms
        last = len(times) - 1 if stop is None else stop
        self.go(min(last, max(self.index, bisect_right(times, until) - 1)))
        if self.index < last:
            self.t_ms = until
        return self.index < last

    def search(self, text: str, direction: int) -> tuple[int, int] | None:
        """To the next row that has it, going round the end. Gives which of how many that is."""
        scan, rows = self.scan, self.rows
        asked = text, rows, len(rows), len(rows.shown), len(scan.findings)
        if self._matches[0] != asked:
            matches = searching(text, scan.rules_at)
            hits = (index for index in reversed(rows.shown) if matches(scan.events[index]))
            self._matches = asked, sorted({rows.number_of(one): one for one in hits}.values())
        found = self._matches[1]
        if not found:
            return None
        index = nearest([found], self.index, direction)
        self.go(found[0 if direction > 0 else -1] if index is None else index)
        return found.index(self.index) + 1, len(found)

    def catch_up(self) -> None:
        """With the scan. A filter also looks in findings, which come after their events."""
        if self.rows.filter.text and self._filtered_with != len(self.scan.findings):
            self.filter(self.rows.filter.text)
        self.rows.catch_up()

    def filter(self, text: str) -> None:
        self._filtered_with = len(self.scan.findings)
        self.rows = Rows(self.scan.events, Filter(text), self.scan.rules_at)
