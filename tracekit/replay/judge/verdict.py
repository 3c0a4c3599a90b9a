"""A scenario's verdict: the findings that are the client's doing, and what could not be checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.judge.findings import check, explain, failing, stopping
from tracekit.replay.player.observed import Observed
from tracekit.replay.script import steps as s
from tracekit.report.causes import diagnose
from tracekit.rules import catalogue
from tracekit.rules.engine.needs import Need
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import Settings

_SIGNALS = {"busy": Need.BUSY, "playback_ms": Need.PLAYBACK}  # that a scenario can need
_WATCH = "the app does not report {0}: rec.watch({0}=lambda: ...)"
_AS_A_FRAME = (
    'The client does not report {0}: send {{"tracekit": {{"event": "state", "{0}": ...}}}}'
)
_AT_ONCE_MS = 250


class Result(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NOT_CHECKED = "not checked"
    NOT_APPLICABLE = "does not apply"  # the like can never happen to this client


@dataclass(frozen=True)
class Verdict:
    scenario: str
    result: Result
    reason: str = ""
    outcome: Outcome = field(default_factory=Outcome)
    findings: tuple[Finding, ...] = ()  # those that fail it, the most telling first
    warnings: tuple[Finding, ...] = ()  # the client's other ones
    caught: frozenset[str] = frozenset()  # the rules that it is about, and failed on
    unreported: tuple[str, ...] = ()  # of `busy` and `playback_ms`, which the client lacks
    unfollowed: str | None = None  # why the caller's audio could not be followed

    @property
    def observed(self) -> Observed:
        return self.outcome.observed

    def details(self, colour: bool = False) -> str:
        """One finding for each rule: three calls that went wrong alike need no three reports."""
        first = {one.rule: one for one in reversed((*self.findings, *self.warnings))}
        return explain(self.outcome, list(first.values()), colour)


def judge(
    script: s.Script, outcome: Outcome, settings: Settings, caught: Mapping[str, str] = {}
) -> Verdict:
    """`caught` has, by rule, a scenario that is about that rule and has failed on it.

    One bug then fails the scenarios that are about it, and does not hide how the others went.
    """
    checked, observed = check(outcome, settings), outcome.observed
    own = [one for each in diagnose(failing(checked.report, "warning")) for one in each.findings]
    failed = [one for one in own if _fails(one, script)]
    faults = [one for one in failed if one.rule in script.fails_on or one.rule not in caught]
    faults.sort(key=lambda fault: fault.rule not in script.fails_on)
    # A caller hears for themselves what those signals would tell.
    signals = (*(() if observed.has_caller else _SIGNALS), *_expected(script))
    unreported = [name for name in signals if name not in checked.watched]
    unfollowed = next((one for one in checked.report.not_checked if one.need == "followed"), None)
    wanted = (name for name in (*script.needs, *_expected(script)) if name in unreported)
    gaps = (*_untried(script, observed), *(_how_to_report(name, outcome) for name in wanted))
    if unfollowed and {"caller", "playback_ms"} & {*script.needs}:
        gaps += (_sentence(unfollowed.advice) + ".",)
    if faults:
        result, reason = Result.FAIL, f"{faults[0].rule}: {faults[0].message}"
    elif not observed.applies:
        result, reason = Result.NOT_APPLICABLE, observed.unplayable or ""
    elif failed and (observed.stopped or stopping(failed)):
        result, reason = Result.NOT_CHECKED, f"It ended early, as in {caught[failed[0].rule]}."
    elif observed.stopped:
        result, reason = Result.NOT_CHECKED, "It ended early, for a reason that is being ignored."
    elif gaps:
        result, reason = Result.NOT_CHECKED, gaps[0]
    else:
        result, reason = Result.PASS, ""
    others = tuple(one for one in own if all(one is not fault for fault in faults))
    # A second run may take back a finding that rests on timing.
    about = (one.rule for one in faults if not catalogue.named(one.rule).rests_on_timing)
    lacking = tuple(name for name in _SIGNALS if name in unreported)
    return Verdict(
        script.name,
        result,
        reason,
        outcome,
        (*faults,),
        others,
        script.fails_on & {*about},
        lacking,
        unfollowed.advice if unfollowed else None,
    )


def _fails(finding: Finding, script: s.Script) -> bool:
    about_it = finding.rule in script.fails_on and not finding.inferred
    return about_it or finding.severity is Severity.ERROR


def _expected(script: s.Script) -> list[str]:
    expects = (step for step in script.steps if isinstance(step, s.Expect))
    return [name for step in expects for name in step.that.get("watched", ())]


def _how_to_report(signal: str, outcome: Outcome) -> str:
    if not outcome.tapped:
        return _AS_A_FRAME.format(signal)
    return _sentence(_SIGNALS[signal].value if signal in _SIGNALS else _WATCH.format(signal))


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _untried(script: s.Script, observed: Observed) -> Iterator[str]:
    """Why a run with no fault does not show what the script is for."""
    if observed.unplayable:
        yield observed.unplayable
    answers, last = observed.answers, ""
    to_work = {label: one for label, one in answers.items() if label in observed.meant_to_work}
    for step in script.steps:
        last = next(s.requests_in([step]), s.Request(last)).label
        if isinstance(step, s.Await) and step.what is s.For.ERROR and last in answers:
            to_work.pop(last, None)
            if not answers[last].failed:
                yield f'{answers[last].tool} did not fail: its response has no "error" key.'
        elif isinstance(step, s.Expect):
            to_work.pop(step.that.get("call", ""), None)
    for tool in dict.fromkeys(one.tool for one in to_work.values()):
        if all(one.failed and one.ms < _AT_ONCE_MS for one in to_work.values() if one.tool == tool):
            yield f"Every call to {tool} failed at once, so it never ran. Give it other --args."
    for step in script.steps:
        for label in step.labels if isinstance(step, s.Cancel) and not step.may_cross else ():
            if label in answers and answers[label].cancelled:
                yield (
                    f"{answers[label].tool} answered before a cancellation could count. "
                    "It needs a tool that takes over a second."
                )
