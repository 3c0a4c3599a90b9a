"""One trace, replayed and judged."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from tracekit.analysis.run import Report, check_source
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.judge import findings
from tracekit.replay.judge.recurrence import Attempt, Recurrence, Status, recurrences
from tracekit.replay.script import steps as s
from tracekit.replay.script.from_trace import Recording, read_recording
from tracekit.replay.script.pacing import calls_involved, paced, to_send_early
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import Settings
from tracekit.text import plain
from tracekit.trace.redaction.redactor import TOKEN
from tracekit.trace.source import Source

Plays: TypeAlias = Callable[[s.Script, bool], Awaitable[Outcome]]  # True for the real clock


@dataclass(frozen=True)
class Rerun:
    outcome: Outcome
    report: Report
    originals: list[Recurrence]

    @property
    def stopped(self) -> str | None:
        """Why the recording could not be played to its end."""
        fault, observed = findings.stopping(self.report.findings), self.outcome.observed
        cut_short = observed.stopped and not findings.failing(self.report, "error")
        unnamed = "The client did not do what the recording waits for." if cut_short else None
        return fault.message if fault else observed.unplayable or unnamed

    @property
    def unsettled(self) -> list[Recurrence]:
        """The client's faults in the original that are not shown to be gone."""
        left = (one for one in self.originals if one.status is not Status.GONE)
        return [one for one in left if _is_a_fault(one.finding)]

    def fails(self, fail_on: str, strict: bool) -> bool:
        """A fault that is still there fails even if it is a warning: the replay is its test."""
        stopped = self.stopped or self.outcome.observed.stopped
        again = [one for one in self.unsettled if one.status is Status.STILL_THERE]
        found = findings.failing(self.report, fail_on) or (fail_on != "never" and again)
        return bool(stopped or found or (strict and self.unsettled))

    def is_more_telling_than(self, other: "Rerun") -> bool:
        new, old = (Counter(one.status for one in rerun.originals) for rerun in (self, other))
        no_loss = new[Status.STILL_THERE] >= old[Status.STILL_THERE]
        return no_loss and new[Status.NOT_REPRODUCED] < old[Status.NOT_REPRODUCED]


class Replay:
    def __init__(
        self, source: Source, settings: Settings, speed: float, args: Mapping[str, Sequence[Json]]
    ) -> None:
        """`args` has sets of real arguments, by tool."""
        self.recording = read_recording(source, settings.models)
        self._settings, self._speed = settings, speed
        self._real = _real_arguments(self.recording, args)
        self._made_up = frozenset(
            label
            for label, call in self.recording.calls.items()
            if label not in self._real and TOKEN.search(call.args or "")
        )
        self._original = check_source(source, findings.for_a_rerun(settings))

    def only_attempt(self) -> Attempt:
        """Where there can be no second try, it expects a tool to fail at once on placeholders."""
        involved = (
            (call, finding.seq)
            for finding in filter(_is_a_fault, self._original.findings)
            for label, call in calls_involved(self.recording, finding)
            if label in self._made_up
        )
        return self.attempt(to_send_early(self.recording, involved, boldly=False))

    async def run(self, play: Plays, progress: Callable[[str], object] = str) -> Rerun:
        """Play it, and again if that could tell more. Only the rerun that counts is kept."""

        async def confirmed(attempt: Attempt) -> Rerun:
            rerun = self.judge(attempt, await play(attempt.script, False))
            faults = findings.failing(rerun.report, "warning")
            if rerun.outcome.disturbed and (doubt := findings.in_doubt(rerun.outcome, faults)):
                progress(f"Playing it again on the real clock: {doubt}.")
                rerun.outcome.delete_traces()
                return self.judge(attempt, await play(attempt.script, True))
            return rerun

        first = await confirmed(self.attempt())
        departures = ((one.departure, one.finding.seq) for one in first.unsettled)
        overtaken = [(one.overtaken, seq) for one, seq in departures if one and one.overtaken]
        if not (early := to_send_early(self.recording, overtaken, boldly=True)):
            return first
        progress("A tool answered sooner than in the recording. Trying again, to keep the order.")
        second = await confirmed(self.attempt(early))
        kept, other = (second, first) if second.is_more_telling_than(first) else (first, second)
        other.outcome.delete_traces()
        return kept

    def judge(self, attempt: Attempt, outcome: Outcome) -> Rerun:
        checked = findings.check(outcome, self._settings)
        originals = recurrences(self._original, attempt, outcome.observed, checked)
        return Rerun(outcome, checked.report, originals)

    def attempt(self, early: frozenset[int] = frozenset()) -> Attempt:
        def with_arguments(step: s.Step) -> s.Step:
            if not (isinstance(step, s.Send) and step.requests):
                return step
            real = (replace(one, args=self._real.get(one.label)) for one in step.requests)
            return replace(step, requests=tuple(real))

        script = paced(self.recording.script, self._speed, early)
        script = replace(script, steps=tuple(map(with_arguments, script.steps)))
        return Attempt(self.recording, script, self._speed, early, self._made_up)


def _real_arguments(recording: Recording, given: Mapping[str, Sequence[Json]]) -> dict[str, Json]:
    if unknown := sorted(set(given) - set(recording.tools)):
        called = ", ".join(recording.tools) or "no tool"
        raise TracekitError(f"the trace never calls {unknown[0]}; it calls {called}")
    return recording.in_turn(given)


def _is_a_fault(finding: Finding) -> bool:
    return findings.is_clients(finding) and finding.severity.at_least(Severity.WARNING)


def recurrence_lines(originals: Iterable[Recurrence]) -> list[tuple[Status | None, str]]:
    """Each with its status, or None for a line that continues the one before."""
    lines: list[tuple[Status | None, str]] = []
    for one in originals:
        whose = "" if findings.is_clients(one.finding) else ", not the client's doing"
        lines.append((one.status, f"{one.finding.rule} (step {one.finding.seq}{whose})"))
        if one.departure:
            lines += (
                (None, plain(one.departure.how)),
                (None, f"help: {plain(one.departure.remedy)}"),
            )
    return lines
