"""A scenario's verdict. It judges the client's reaction, not what the scenario injected."""

from dataclasses import dataclass, field
from enum import StrEnum

from tracekit.diagnostics import render
from tracekit.replay.outcome import Outcome, failing
from tracekit.replay.scenario import Scenario
from tracekit.rules.needs import Need
from tracekit.rules.rule import Finding, Severity
from tracekit.settings import Settings
from tracekit.text import plain

_SIGNALS = {"busy": Need.BUSY, "playback_ms": Need.PLAYBACK}
_BY_THE_CLOCK = ("receiver-stalled", "stale-playback", "response-after-cancel")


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

    @property
    def may_be_load(self) -> bool:
        """Whether a busy machine could have caused it, so that it should be seen twice."""
        timed = all(finding.rule in _BY_THE_CLOCK for finding in self.findings)
        return self.result is Result.FAIL and timed and not self.outcome.problem

    def details(self, colour: bool = False) -> str:
        return explain(self.outcome, [*self.findings, *self.warnings], colour)


def judge(scenario: Scenario, outcome: Outcome, settings: Settings) -> Verdict:
    report = outcome.report(settings)
    own = [one for one in failing(report, "warning") if one.rule not in scenario.injects]
    faults = [one for one in own if one.severity is Severity.ERROR or one.rule in scenario.fails_on]
    missing = [
        need.value
        for need in filter(None, map(_SIGNALS.get, scenario.needs))
        if len({one.path for one in report.not_checked if one.reason.endswith(need.value)})
        == len(outcome.traces)
    ]
    if faults:
        result, reason = Result.FAIL, f"{faults[0].rule}: {faults[0].message}"
    elif outcome.problem:
        result, reason = Result.FAIL, outcome.problem
    elif outcome.unchecked:
        result, reason = Result.NOT_CHECKED, outcome.unchecked
    elif missing:
        result, reason = Result.NOT_CHECKED, missing[0][0].upper() + missing[0][1:]
    else:
        result, reason = Result.PASS, ""
    others = tuple(finding for finding in own if finding not in faults)
    return Verdict(scenario.name, result, reason, outcome, tuple(faults), others)


def explain(outcome: Outcome, findings: list[Finding], colour: bool = False) -> str:
    """All that there is to say about a failure."""
    blocks = [plain(outcome.problem)] if outcome.problem else []
    if outcome.problem and outcome.output:
        printed = (f"  | {plain(line, 200)}" for line in outcome.output.splitlines())
        blocks[0] += "\n".join([" Its last output:", *printed])
    blocks += (render(finding, colour) for finding in findings)
    if outcome.traces:
        blocks.append("\n".join(f"Trace: {plain(str(path))}" for path in outcome.traces))
    return "\n\n".join(blocks)
