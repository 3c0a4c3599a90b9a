"""A scenario's verdict. It judges the client's reaction, not what the scenario injected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from tracekit.analysis.run import Report
from tracekit.protocol import parts as p
from tracekit.replay.harness.outcome import Outcome, failing
from tracekit.replay.scenario import Scenario
from tracekit.replay.scenarios.evidence import SIGNALS, completed, how_to_report, observed_in
from tracekit.replay.scenarios.observed import Observed
from tracekit.replay.scenarios.problems import Problem
from tracekit.report import code
from tracekit.report.diagnostics import MOST_PLACES, render_all
from tracekit.rules import catalogue
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.rules.engine.symptoms import Symptom
from tracekit.settings import Settings
from tracekit.text import plain


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_CHECKED = "not checked"


@dataclass(frozen=True)
class Verdict:
    scenario: str
    result: Result
    reason: str = ""
    outcome: Outcome = field(default_factory=Outcome)
    findings: tuple[Finding, ...] = ()  # those that fail it
    warnings: tuple[Finding, ...] = ()  # the client's other ones
    caught: frozenset[str] = frozenset()  # the rules that it is about, and failed on
    unreported: tuple[str, ...] = ()  # of `busy` and `playback_ms`, which the client lacks

    @property
    def observed(self) -> Observed:
        return observed_in(self.outcome)

    @property
    def may_be_load(self) -> bool:
        """Whether a busy machine could have caused it, so that it should be seen twice."""
        timed = all(_rests_on_timing(finding.rule) for finding in self.findings)
        return self.result is Result.FAIL and timed and not self.outcome.problem

    def details(self, colour: bool = False) -> str:
        """One finding for each rule: three calls that went wrong alike need no three reports."""
        first = {one.rule: one for one in reversed((*self.findings, *self.warnings))}
        return explain(self.outcome, list(first.values()), colour)


def judge(
    scenario: Scenario,
    outcome: Outcome,
    settings: Settings,
    caught: Mapping[str, str] | None = None,
) -> Verdict:
    """`caught` has, by rule, a scenario that is about that rule and has failed on it.

    One bug then fails the scenarios that are about it, and does not hide how the others went.
    """
    elsewhere = {rule: by for rule, by in (caught or {}).items() if rule not in scenario.fails_on}
    report = outcome.report(_as_patient_as_the_player(settings, outcome))
    outcome = completed(outcome)
    own = [
        finding
        for finding in failing(report, "warning")
        if finding.rule not in scenario.injects and not _unavoidable(finding, observed_in(outcome))
    ]
    faults = [one for one in own if one.rule not in elsewhere and _fails(one, scenario)]
    faults.sort(key=lambda fault: fault.rule not in scenario.fails_on)
    left_early = outcome.kind == Problem.LEFT_AT_TURN_COMPLETE
    described_by = catalogue.showing(Symptom.READY_EARLY) if left_early else frozenset()
    unreported = tuple(name for name in SIGNALS if _lacks(name, outcome, report))
    missing = (how_to_report(name, outcome) for name in scenario.needs if name in unreported)
    if faults:
        result, reason = Result.FAIL, f"{faults[0].rule}: {faults[0].message}"
    elif same := next((by for rule, by in elsewhere.items() if rule in described_by), None):
        result, reason = Result.NOT_CHECKED, f"It hung up early, as in {same}."
    elif outcome.problem:
        result, reason = Result.FAIL, outcome.problem
    elif unchecked := outcome.unchecked or next(missing, None):
        result, reason = Result.NOT_CHECKED, unchecked
    else:
        result, reason = Result.PASS, ""
    others = tuple(finding for finding in own if finding not in faults)
    about = scenario.fails_on & {*described_by, *(fault.rule for fault in faults)}
    # A second run may take back a finding that rests on timing.
    about = frozenset(rule for rule in about if not _rests_on_timing(rule))
    return Verdict(scenario.name, result, reason, outcome, tuple(faults), others, about, unreported)


def explain(outcome: Outcome, findings: Sequence[Finding], colour: bool = False) -> str:
    """All that there is to say about a failure."""
    blocks = [plain(outcome.problem)] if outcome.problem else []
    if outcome.problem and outcome.output:
        printed = (f"  | {plain(line, 200)}" for line in outcome.output.splitlines())
        blocks[0] += "\n".join([" Its last output:", *printed])
    for found in map(code.excerpt, outcome.at[:MOST_PLACES] if outcome.problem else ()):
        lines = (f"{number:>5} | {text}" for number, text in found.lines)
        blocks[0] += "\n".join([f"\n  --> {code.label(found.place)}", *lines])
    if outcome.help:
        blocks[0] += f"\n  help: {outcome.help}"
    if findings:
        blocks.append(render_all(findings, colour))
    if outcome.traces:
        blocks.append("\n".join(f"Trace: {plain(str(path))}" for path in outcome.traces))
    return "\n\n".join(blocks)


def _rests_on_timing(rule: str) -> bool:
    return catalogue.named(rule).rests_on_timing


def _fails(finding: Finding, scenario: Scenario) -> bool:
    about_it = finding.rule in scenario.fails_on and not finding.inferred
    return about_it or finding.severity is Severity.ERROR


def _unavoidable(finding: Finding, observed: Observed) -> bool:
    """Whether it only says that a connection closed on a call that no client could have saved."""
    parts = [part for event in finding.evidence for part in event.parts]
    closes = [event for event in finding.evidence if p.Close in map(type, event.parts)]
    lost = any(type(part) is p.ToolCall and part.id in observed.unavoidably_lost for part in parts)
    reported_at_close = any(event.seq == finding.seq for event in closes)
    return lost and reported_at_close and finding.severity is not Severity.ERROR


def _as_patient_as_the_player(settings: Settings, outcome: Outcome) -> Settings:
    """Where the player gave up on a response, so do the rules, which know about its task."""
    if outcome.kind != Problem.NO_RESPONSE:
        return settings
    waited_ms = 0.95 * 1000 * observed_in(outcome).timeout
    rules = map(catalogue.named, catalogue.showing(Symptom.NO_ANSWER))
    lowered = {rule.name: waited_ms for rule in rules if rule.threshold_ms > waited_ms}
    return replace(settings, thresholds={**settings.thresholds, **lowered})


def _lacks(signal: str, outcome: Outcome, report: Report) -> bool:
    without = {one.path for one in report.not_checked if one.need == SIGNALS[signal].key}
    return len(without) == len(outcome.traces)
