"""One trace, replayed and judged."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tracekit.analysis.run import Report, check_source
from tracekit.lifecycle.calls import Call
from tracekit.protocol.shape import Json
from tracekit.replay.harness.outcome import Outcome, failing, for_a_rerun, is_clients
from tracekit.replay.recorded.arguments import RealArguments
from tracekit.replay.recorded.order import calls_involved, to_send_early
from tracekit.replay.recorded.player import Played, RecordingPlayer
from tracekit.replay.recorded.recurrence import Recurrence, Status, recurrences
from tracekit.replay.recorded.steps import read_plan
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import Settings
from tracekit.text import plain
from tracekit.trace.source import Source


@dataclass(frozen=True)
class Rerun:
    outcome: Outcome
    report: Report
    originals: list[Recurrence]
    notes: list[str]

    @property
    def unsettled(self) -> list[Recurrence]:
        """The client's faults in the original that are not shown to be gone."""
        left = (one for one in self.originals if one.status is not Status.GONE)
        return [one for one in left if _is_a_fault(one.finding)]

    def fails(self, fail_on: str, strict: bool) -> bool:
        return bool(
            self.outcome.problem or failing(self.report, fail_on) or (strict and self.unsettled)
        )

    def is_more_telling_than(self, other: "Rerun") -> bool:
        new, old = (Counter(one.status for one in rerun.originals) for rerun in (self, other))
        no_loss = new[Status.STILL_THERE] >= old[Status.STILL_THERE]
        return no_loss and new[Status.NOT_REPRODUCED] < old[Status.NOT_REPRODUCED]


class Replay:
    def __init__(
        self, source: Source, settings: Settings, speed: float, args: Mapping[str, Sequence[Json]]
    ) -> None:
        self.plan = read_plan(source, settings.models)
        self._settings, self._speed = settings, speed
        self._arguments = RealArguments(self.plan.calls, args)
        self._original = check_source(source, for_a_rerun(settings))

    def player(self, early: frozenset[int] = frozenset()) -> RecordingPlayer:
        return RecordingPlayer(self.plan, self._speed, self._arguments, early)

    def player_for_one_try(self) -> RecordingPlayer:
        """Where there can be no second try, it expects a tool to fail at once on placeholders."""
        involved = (
            (call, finding.seq)
            for finding in filter(_is_a_fault, self._original.findings)
            for call in calls_involved(self.plan, finding)
            if self._arguments.are_placeholders(call)
        )
        return self.player(to_send_early(self.plan, involved, boldly=False))

    def player_for_a_second_try(self, first: Rerun) -> RecordingPlayer | None:
        """None unless a response overtook frames that can be sent sooner."""
        overtaken: list[tuple[Call, int]] = [
            (one.departure.overtaken, one.finding.seq)
            for one in first.unsettled
            if one.departure and one.departure.overtaken
        ]
        early = to_send_early(self.plan, overtaken, boldly=True)
        return self.player(early) if early else None

    def judge(self, player: RecordingPlayer, outcome: Outcome) -> Rerun:
        report, played = outcome.report(self._settings), outcome.observed or Played()
        originals = recurrences(self._original, player, played, report, outcome.traces)
        return Rerun(replace(outcome, observed=None), report, originals, played.notes)


def _is_a_fault(finding: Finding) -> bool:
    return is_clients(finding) and finding.severity.at_least(Severity.WARNING)


def recurrence_lines(originals: Iterable[Recurrence]) -> list[tuple[Status | None, str]]:
    """Each with its status, or None for a line that continues the one before."""
    lines: list[tuple[Status | None, str]] = []
    for one in originals:
        whose = "" if is_clients(one.finding) else ", not the client's doing"
        lines.append((one.status, f"{one.finding.rule} (step {one.finding.seq}{whose})"))
        if one.departure:
            lines += (
                (None, plain(one.departure.how)),
                (None, f"help: {plain(one.departure.remedy)}"),
            )
    return lines
