"""A scenario's verdict. It judges the client's reaction, not what the scenario injected."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from tracekit.analysis.run import Report
from tracekit.replay.harness.outcome import Outcome, failing
from tracekit.replay.scenario import Scenario
from tracekit.report.diagnostics import render
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import Settings
from tracekit.text import plain

_SIGNALS = {"busy": Need.BUSY, "playback_ms": Need.PLAYBACK}
_AS_A_FRAME = (
    'The client does not report {0}: send {{"tracekit": {{"event": "state", "{0}": ...}}}}'
)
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
    caught: frozenset[str] = frozenset()  # the rules that it is about, and failed on

    @property
    def may_be_load(self) -> bool:
        """Whether a busy machine could have caused it, so that it should be seen twice."""
        timed = all(finding.rule in _BY_THE_CLOCK for finding in self.findings)
        return self.result is Result.FAIL and timed and not self.outcome.problem

    def details(self, colour: bool = False) -> str:
        return explain(self.outcome, [*self.findings, *self.warnings], colour)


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
    report = outcome.report(settings)
    own = [one for one in failing(report, "warning") if one.rule not in scenario.injects]
    faults = [one for one in own if one.rule not in elsewhere and _fails(one, scenario)]
    faults.sort(key=lambda fault: fault.rule not in scenario.fails_on)
    if faults:
        result, reason = Result.FAIL, f"{faults[0].rule}: {faults[0].message}"
    elif outcome.rule in elsewhere:
        result, reason = Result.NOT_CHECKED, f"It hung up early, as in {elsewhere[outcome.rule]}."
    elif outcome.problem:
        result, reason = Result.FAIL, outcome.problem
    elif unchecked := outcome.unchecked or _missing_signal(scenario, outcome, report):
        result, reason = Result.NOT_CHECKED, unchecked
    else:
        result, reason = Result.PASS, ""
    others = tuple(finding for finding in own if finding not in faults)
    about = scenario.fails_on & {outcome.rule, *(fault.rule for fault in faults)}
    about -= set(_BY_THE_CLOCK)  # a second run may take those back
    return Verdict(scenario.name, result, reason, outcome, tuple(faults), others, about)


def _fails(finding: Finding, scenario: Scenario) -> bool:
    about_it = finding.rule in scenario.fails_on and not finding.inferred
    return about_it or finding.severity is Severity.ERROR


def _missing_signal(scenario: Scenario, outcome: Outcome, report: Report) -> str | None:
    for signal in filter(_SIGNALS.__contains__, scenario.needs):
        advice = _SIGNALS[signal].value
        without = {one.path for one in report.not_checked if one.reason.endswith(advice)}
        if len(without) == len(outcome.traces):
            return advice[0].upper() + advice[1:] if outcome.tapped else _AS_A_FRAME.format(signal)
    return None


def explain(outcome: Outcome, findings: list[Finding], colour: bool = False) -> str:
    """All that there is to say about a failure."""
    blocks = [plain(outcome.problem)] if outcome.problem else []
    if outcome.problem and outcome.output:
        printed = (f"  | {plain(line, 200)}" for line in outcome.output.splitlines())
        blocks[0] += "\n".join([" Its last output:", *printed])
    if outcome.help:
        blocks[0] += f"\n  help: {outcome.help}"
    blocks += (render(finding, colour) for finding in findings)
    if outcome.traces:
        blocks.append("\n".join(f"Trace: {plain(str(path))}" for path in outcome.traces))
    return "\n\n".join(blocks)
