"""The findings of a run: which are the client's, and which the clock may have caused."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tracekit.analysis.run import Analysis, Report
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.replay.harness.outcome import Outcome
from tracekit.report.diagnostics import render_all
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.rules.engine.symptoms import Symptom
from tracekit.settings import Settings
from tracekit.text import plain
from tracekit.trace.source import open_source

_OF_TESTS = frozenset(rule.name for rule in catalogue.GROUPS["Testing"])


@dataclass(frozen=True)
class Checked:
    report: Report
    watched: frozenset[str]  # the values that the app reports of itself


def check(outcome: Outcome, settings: Settings) -> Checked:
    reports, watched = [], set()
    for source in map(open_source, outcome.traces):
        items = list(source.events_and_runs())
        reports.append(Analysis(source, for_a_rerun(settings)).check_only(items))
        watched |= watched_in(item for item in items if isinstance(item, Event))
    return Checked(Report.joined(reports), frozenset(watched))


def watched_in(events: Iterable[Event]) -> set[str]:
    reports = (part for event in events for part in event.parts if isinstance(part, p.AppState))
    return {name for one in reports for name in one.given if getattr(one, name) is not None}


def for_a_rerun(settings: Settings) -> Settings:
    """A browser has the dummy key because we gave it that."""
    return replace(settings, ignore=(*settings.ignore, *catalogue.showing(Symptom.EXPOSED_KEY)))


def is_clients(finding: Finding) -> bool:
    """False for what the server or the script did, which no client can help."""
    return finding.blames in ("client", "framework")


def failing(report: Report, fail_on: str) -> list[Finding]:
    """The client's findings of that severity or above."""
    if fail_on == "never":
        return []
    own = filter(is_clients, report.findings)
    return [finding for finding in own if finding.severity.at_least(Severity(fail_on))]


def stopping(findings: Iterable[Finding]) -> Finding | None:
    """The first of those that only a test can find. Most of them end its script."""
    return next((one for one in findings if one.rule in _OF_TESTS), None)


def in_doubt(outcome: Outcome, findings: Iterable[Finding]) -> str | None:
    """Why the run should be played again, alone and on the real clock, before it is believed."""
    rules = [(catalogue.named(one.rule), one) for one in findings]
    if not outcome.virtual and rules and all(rule.rests_on_timing for rule, _ in rules):
        return "a busy machine may have made it fail"
    for rule, finding in rules if outcome.disturbed else ():
        waits = rule.threshold_ms or rule.rests_on_timing
        if waits or any(one.kind == "close" or one.dir == "player" for one in finding.evidence):
            return f"the virtual clock may have overtaken it, as {outcome.disturbed}"
    return None


def explain(outcome: Outcome, findings: Sequence[Finding], colour: bool = False) -> str:
    """All that there is to say about a failure."""
    blocks = [render_all(findings, colour), *map(plain, outcome.observed.remarks)]
    if outcome.output and stopping(findings):
        printed = (f"  | {plain(line, 200)}" for line in outcome.output.splitlines())
        blocks.append("\n".join(["The client's last output:", *printed]))
    blocks.append("\n".join(f"Trace: {plain(str(path))}" for path in outcome.traces))
    return "\n\n".join(filter(None, blocks))
