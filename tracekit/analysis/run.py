"""One pass over a trace, in memory that follows its calls and turns but not its events."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tracekit.errors import TracekitError
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.cost import total_usd
from tracekit.lifecycle.measures import Measures
from tracekit.lifecycle.meter import Meter
from tracekit.lifecycle.outcome import Outcome, failed_calls, outcome_of
from tracekit.lifecycle.silences import Silence
from tracekit.lifecycle.state import State, initial
from tracekit.lifecycle.steady import Steady
from tracekit.lifecycle.sweep import silences_of
from tracekit.protocol.event import Event, elapsed
from tracekit.protocol.profiles import assumed, profile_of
from tracekit.protocol.runs import Run
from tracekit.rules import catalogue
from tracekit.rules.engine.checker import Checker
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, NotChecked, Rule, Severity
from tracekit.settings import Settings
from tracekit.text import plain
from tracekit.trace.importers.registry import evidence_of
from tracekit.trace.source import Source

# What each kind of file shows by its nature, even when no event of that sort occurred.
_BOTH_SIDES = (Need.CLIENT, Need.SERVER, Need.SPEECH)
_GIVEN = {
    "tap": (*_BOTH_SIDES, Need.READS),
    "proxy": (*_BOTH_SIDES, Need.ORIGIN),
}


@dataclass(frozen=True)
class Assumed:
    """What was taken for granted about a model that tracekit does not know."""

    path: str
    model: str
    text: str


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    not_checked: list[NotChecked]
    assumed: list[Assumed] = field(default_factory=list)

    @classmethod
    def joined(cls, reports: Sequence["Report"]) -> "Report":
        return cls(
            [finding for report in reports for finding in report.findings],
            [skipped for report in reports for skipped in report.not_checked],
            [one for report in reports for one in report.assumed],
        )


@dataclass(frozen=True)
class Summary:
    """A trace in one row."""

    trace_id: str
    path: str
    parent: str | None
    started_at: str | None
    model: str | None
    tags: dict[str, str]
    duration_ms: float | None
    events: int
    interactions: int
    calls: int
    reconnects_tried: int
    reconnects_succeeded: int
    tokens: int | None
    unpriced_tokens: int | None
    cost_usd: float | None
    errors: int
    warnings: int
    outcome: Outcome | None  # `ls` gives None for a call that goes on
    estimated_tokens: int | None


def chosen_rules(settings: Settings) -> list[type[Rule]]:
    selected = set(map(catalogue.named, settings.select))
    selected = selected or {rule for rule in catalogue.RULES.values() if not rule.on_request}
    selected -= set(map(catalogue.named, settings.ignore))
    return [rule for rule in catalogue.RULES.values() if rule in selected]


def thresholds(settings: Settings) -> dict[str, float]:
    found = {}
    for name, ms in settings.thresholds.items():
        rule = catalogue.named(name)
        if not rule.threshold_ms:
            raise TracekitError(f"{rule.name} has no threshold")
        if not ms > 0:
            raise TracekitError(f"the threshold of {rule.name} must be above 0")
        found[rule.name] = ms
    for rule in catalogue.RULES.values():
        if rule.threshold_follows and rule.threshold_follows.name in found:
            found.setdefault(rule.name, found[rule.threshold_follows.name])
    return found


def validate(settings: Settings) -> None:
    """Call it first, so that a wrong rule name is one error, and not one for each file."""
    chosen_rules(settings)
    thresholds(settings)
    for model, like in settings.models.items():
        if not profile_of(like).known:
            raise TracekitError(
                f"[tool.tracekit.models] says that {model} is like {like}, which tracekit does "
                "not know either; name a model such as gemini-3.8-live"
            )


class Analysis:
    """Feed it a source's events in order. Its results can be read at any point."""

    def __init__(self, source: Source, settings: Settings, priced: bool = True) -> None:
        """Loading the prices takes as long as checking a call, so `priced` can leave that out."""
        self.source = source
        self.events = 0
        header = source.header
        given = _GIVEN.get(header.source) or [Need[e.upper()] for e in evidence_of(header.source)]
        self._shows_speech = Need.SPEECH in given
        self._checker = Checker(
            initial(header.model, settings.models),
            chosen_rules(settings),
            thresholds(settings),
            given,
        )
        self.meter = Meter(
            self._checker.waits, settings.prices if priced else None, header.started_at
        )
        self._first: Event | None = None
        self._last: Event | None = None
        self._silences: tuple[int, list[Silence]] = (0, [])  # after so many events

    @property
    def state(self) -> State:
        return self._checker.state

    @property
    def duration_ms(self) -> float | None:
        return elapsed(self._first, self._last)

    def feed(self, event: Event) -> State:
        before = self._checker.state
        after = self._checker.feed(event)
        self.meter.observe(before, event, after)
        self.events += 1
        if event.t_ms is not None:
            self._first = self._first or event
            self._last = event
        return after

    def steps(self, items: Iterable[Event | Run]) -> Iterator[tuple[Event | Run, State]]:
        """Feed the items, and give each with the state after it.

        A run comes back in pieces: any frame that matters by itself is an `Event`, and a `Run`
        changes nothing in the state but the playback queue and the turn's `progress`.
        """
        for item in items:
            for piece in self._checker.split(item) if isinstance(item, Run) else (item,):
                if isinstance(piece, Steady):
                    yield piece.run, self._feed_steady(piece)
                else:
                    yield piece, self.feed(piece)

    def _feed_steady(self, frames: Steady) -> State:
        before = self._checker.state
        after = self._checker.feed_steady(frames)
        self.meter.observe_steady(before, frames, after)
        self.events += len(frames.run.kinds)
        self._first = self._first or frames.run.event(0)
        self._last = frames.run.event(-1)
        return after

    def run(self) -> "Analysis":
        deque(self.steps(self.source.events_and_runs()), maxlen=0)
        return self

    def check_only(self, items: Iterable[Event | Run]) -> Report:
        """Faster than `run`, for when no measure is wanted."""
        checker = self._checker
        for item in items:
            if not isinstance(item, Run):
                checker.feed(item)
                continue
            for piece in checker.split(item):
                checker.feed_steady(piece) if isinstance(piece, Steady) else checker.feed(piece)
        return self.report()

    def take_findings(self) -> list[Finding]:
        """The findings that have become certain since the last call. Each is given once."""
        return self._located(self._checker.take_findings())

    def provisional_findings(self) -> list[Finding]:
        """The further findings that stand if the trace ends here."""
        return self._located(self._checker.provisional_findings())

    def not_checked(self) -> list[NotChecked]:
        return self._checker.not_checked(str(self.source.path))

    def report(self) -> Report:
        """Every finding, in step order and linked to its cause."""
        return Report(self._located(self._checker.findings()), self.not_checked(), self.assumed())

    def assumed(self) -> list[Assumed]:
        unknown = {
            plain(one.model, 200): one.profile
            for one in self.state.connections
            if one.model and not one.profile.known
        }
        path = str(self.source.path)
        return [Assumed(path, model, assumed(model, profile)) for model, profile in unknown.items()]

    def _located(self, findings: list[Finding]) -> list[Finding]:
        path, trace_id = str(self.source.path), self.source.header.trace_id
        return [replace(one, path=path, trace_id=trace_id) for one in findings]

    def measures(self) -> list[Measures]:
        return self.meter.measures(self.state)

    def silences(self) -> list[Silence]:
        """None in a log that lacks times or the model's speech, or if the model takes no turns."""
        moments = self.meter.moments
        answers = self.state.connection.profile.takes_turns
        shown = self._shows_speech or moments.player.replies
        if self._silences[0] != self.events and answers and shown:
            self._silences = self.events, silences_of(moments, self._last)
        return self._silences[1]

    def outcome(self) -> Outcome:
        return outcome_of(self.state, self.meter.moments, self.silences(), self._last)

    def failed_calls(self) -> list[Call]:
        return failed_calls(self.state, self._last)

    def summary(self) -> Summary:
        header, state, charges = self.source.header, self.state, self.meter.charges
        severities = [finding.severity for finding in self._checker.findings()]
        unpriced = sum(charge.tokens for charge in charges if charge.usd is None)
        estimated = sum(charge.tokens for charge in charges if charge.estimated)
        return Summary(
            trace_id=header.trace_id,
            path=str(self.source.path),
            parent=header.parent,
            started_at=header.started_at,
            model=next((one.model for one in state.connections if one.model), None),
            tags=dict(header.tags),
            duration_ms=self.duration_ms,
            events=self.events,
            interactions=max(state.tally.new_turns, self.meter.interactions),
            calls=len(state.calls),
            reconnects_tried=max(0, state.generations - 1),
            reconnects_succeeded=state.reconnected,
            tokens=sum(charge.tokens for charge in charges) if charges else None,
            unpriced_tokens=unpriced if charges else None,
            cost_usd=total_usd(charges),
            errors=severities.count(Severity.ERROR),
            warnings=severities.count(Severity.WARNING),
            outcome=self.outcome(),
            estimated_tokens=estimated if charges else None,
        )


def check_source(source: Source, settings: Settings) -> Report:
    return Analysis(source, settings).check_only(source.events_and_runs())
