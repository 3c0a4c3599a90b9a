"""Whether each finding of a trace came back when it was replayed.

A finding that is absent is *gone* only if the rerun met the same situation. Otherwise it was *not
reproduced*, and a green result says nothing about it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from tracekit.analysis.run import Report
from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.event import elapsed
from tracekit.protocol.places import TaskFailed
from tracekit.protocol.player import ExpectedState, Mismatch
from tracekit.protocol.runs import is_routine
from tracekit.replay.judge.findings import Checked, watched_in
from tracekit.replay.player.observed import Answer, Observed
from tracekit.replay.script.from_trace import Recording
from tracekit.replay.script.pacing import calls_involved, frames_while_open, stops_a_tool
from tracekit.replay.script.steps import Script
from tracekit.report.events import brief
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding
from tracekit.rules.engine.symptoms import Symptom
from tracekit.text import duration

_LONG_WAIT_MS = 2000  # a rule that waits this long needs the recorded gaps


class Status(StrEnum):
    STILL_THERE = "still there"
    GONE = "gone"
    NOT_REPRODUCED = "not reproduced"


@dataclass(frozen=True)
class Attempt:
    """One way to play a recording."""

    recording: Recording
    script: Script
    speed: float
    early: frozenset[int]  # the steps that are sent with no pause before them
    made_up: frozenset[str]  # the labels of the calls whose arguments are placeholders


class Departure(NamedTuple):
    """Where a rerun left the recording."""

    seq: int  # of the recording
    how: str
    remedy: str
    overtaken: Call | None = None  # by its own response, which sending frames early may prevent


@dataclass(frozen=True)
class Recurrence:
    finding: Finding  # of the original
    status: Status
    departure: Departure | None = None


def recurrences(
    original: Report, attempt: Attempt, seen: Observed, rerun: Checked
) -> list[Recurrence]:
    findings = [finding for finding in original.findings if finding.blames != "recorder"]
    comparison = _Comparison(original, attempt, seen, rerun)
    again = _came_back(findings, rerun.report.findings)
    departures = {(one.rule, one.seq): next(comparison.departures(one), None) for one in findings}
    results = []
    for at, finding in enumerate(findings):
        cause = finding.caused_by
        departure = departures.get(
            (cause.rule, cause.seq) if cause else (finding.rule, finding.seq)
        )
        if at in again:
            results.append(Recurrence(finding, Status.STILL_THERE))
        else:
            status = Status.NOT_REPRODUCED if departure else Status.GONE
            results.append(Recurrence(finding, status, departure))
    return results


def _came_back(original: Sequence[Finding], rerun: Sequence[Finding]) -> set[int]:
    """Positions in `original`. Findings of one rule pair up by their calls, and then in order."""
    unpaired, paired = list(rerun), set()
    for by_call in (True, False):
        for at, old in enumerate(original):
            alike = (one for one in unpaired if one.rule == old.rule and at not in paired)
            if new := next((one for one in alike if not by_call or _ids(one) & _ids(old)), None):
                unpaired.remove(new)
                paired.add(at)
    return paired


def _ids(finding: Finding) -> set[str]:
    return {part.id for part in _parts(finding) if isinstance(part, p.ToolCall) and part.id}


def _parts(finding: Finding) -> Iterator[p.Part]:
    return (part for event in finding.evidence for part in event.parts)


class _Comparison:
    def __init__(self, original: Report, attempt: Attempt, seen: Observed, rerun: Checked) -> None:
        self._attempt, self._recording, self._seen = attempt, attempt.recording, seen
        self._watched = rerun.watched
        self._unplayed = next((one for one in self._recording.sent if one.seq > seen.reached), None)
        as_before = {(one.rule, one.need) for one in original.not_checked}
        newly = (one for one in rerun.report.not_checked if (one.rule, one.need) not in as_before)
        self._advice = {one.rule: one.advice for one in newly}

    def departures(self, finding: Finding) -> Iterator[Departure]:
        """The most telling first."""
        played, rule, seq = self._seen, catalogue.named(finding.rule), finding.seq
        if not (played.started or played.model) or (self._unplayed and self._unplayed.seq <= seq):
            stopped = self._unplayed.seq if self._unplayed else 1
            how = f"The rerun ended before step {stopped}."
            yield Departure(
                stopped, how, "Have the client stay, and take each of the caller's turns."
            )
        if played.model and self._recording.model not in (None, played.model):
            how = f"The client asked for {played.model}."
            yield Departure(
                1, how, f"Have it ask for {self._recording.model}, as in the recording."
            )
        for label, call in calls_involved(self._recording, finding):
            if answer := played.answers.get(label):
                yield from self._of_call(finding, label, answer)
            for event in frames_while_open(self._recording, call, seq):
                if event.seq in self._attempt.early and stops_a_tool(event):
                    how = f"Step {event.seq} was sent early, before {call.label} could start."
                    yield Departure(event.seq, how, self._remedy(label))
        if any(isinstance(part, p.MicAudio) for part in _parts(finding)) and not played.had_audio:
            yield Departure(
                seq, "The client sent no audio.", "Have it stream audio, as it did then."
            )
        # An open call gets its recorded time at any speed.
        waits = rule.threshold_ms >= _LONG_WAIT_MS and Symptom.NO_ANSWER not in rule.shows
        if waits and self._attempt.speed > 1:
            yield Departure(seq, "The recorded waits were shortened.", "Replay with --speed 1.")
        lacking = "The rerun lacks the signals that showed it."
        for name in sorted(watched_in(finding.evidence) - self._watched):
            yield Departure(seq, lacking, f"Have the client report {name}: rec.watch({name}=...)")
        if advice := self._advice.get(finding.rule):
            yield Departure(seq, lacking, advice[0].upper() + advice[1:])
        if any(isinstance(part, Mismatch | ExpectedState) for part in _parts(finding)):
            how = "A trace does not hold what a scenario expects."
            yield Departure(seq, how, "Play the scenario itself: tracekit test --scenario FILE")

    def _of_call(self, finding: Finding, label: str, answer: Answer) -> Iterator[Departure]:
        call = self._recording.calls[label]
        rule, remedy = catalogue.named(finding.rule), self._remedy(label)
        made_up = label in self._attempt.made_up
        answered = f"{call.label} was answered{' with an error' * answer.failed}"
        # Then answering is the fix, unless the tool went another way.
        if Symptom.NO_ANSWER in rule.shows:
            raised = any(isinstance(part, TaskFailed) for part in _parts(finding))
            if made_up and answer.failed != raised:
                yield Departure(call.issued.seq, f"{answered}, but for placeholders.", remedy)
            return
        frames = frames_while_open(self._recording, call, finding.seq)
        overtaken = [event for event in frames if event.seq > answer.after]
        if event := next((one for one in overtaken if not is_routine(one)), None):
            how = f"{answered} before step {event.seq} ({brief(event)}), where it was still open."
            yield Departure(event.seq, how, remedy, call)
        took = elapsed(call.issued, call.response or (finding.evidence or (call.issued,))[-1]) or 0
        if rule.rests_on_timing and answer.ms < min(took / 2, rule.threshold_ms):
            how = (
                f"{answered} in {duration(answer.ms)}, and took {duration(took)} in the recording."
            )
            yield Departure(call.issued.seq, how, remedy)
        changed = answer.failed != (call.outcome == "failure")
        if changed and call.response and call.response.seq <= finding.seq:
            how = f"{answered}, and was a {call.outcome} in the recording."
            yield Departure(call.response.seq, how, remedy)

    def _remedy(self, label: str) -> str:
        call = self._recording.calls[label]
        if label in self._attempt.made_up:
            return (
                f"Its arguments were placeholders. Give real ones: --tool {call.name} --args JSON"
            )
        return f"Have {call.name} take as long as it did in the recording, and end the same way."
