"""What went wrong in a call, for `triage` to group: its warnings and errors, and a bad outcome."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracekit.analysis.run import Analysis
from tracekit.index.particulars import Particulars
from tracekit.lifecycle.outcome import Outcome
from tracekit.protocol import parts as p
from tracekit.protocol.endings import ProcessEnded
from tracekit.protocol.places import Place
from tracekit.protocol.values import TOKEN
from tracekit.rules.engine.finding import Finding, Severity

# Digests, ids and counts, which differ between two closes with one cause.
_PARTICULARS = re.compile(r"[\w-]*[\d…](?:[\w…-]|[.:]\d| …)*")
_ENDINGS = {
    Outcome.REFUSED: "The service refused the connection.",
    Outcome.CUT_OFF: "The call is unfinished: its process, or its recording, ended in the middle.",
    Outcome.DROPPED: "The call was dropped before anyone had hung up.",
    Outcome.GAVE_UP: "The caller left while waiting for an answer.",
}


class Fault(NamedTuple):
    rule: str  # or an outcome
    severity: str
    message: str
    seq: int
    is_consequence: bool
    connection_ms: float | None
    at: tuple[Place, ...] = ()
    tool: str | None = None
    close_reason: str | None = None


def faults_of(
    analysis: Analysis, findings: Sequence[Finding], outcome: Outcome | None, seen: Particulars
) -> list[Fault]:
    serious = [one for one in findings if one.severity != Severity.INFO]
    known = {(one.rule, one.seq) for one in serious}
    faults = [
        Fault(
            *(one.rule, one.severity, one.message, one.seq),
            one.caused_by in known or (outcome is Outcome.CUT_OFF and _is_about_the_cut(one)),
            seen.connection_ms(max(one.evidence, key=lambda event: event.seq, default=None)),
            *(one.at, _tool(one, analysis), _close_reason(one)),
        )
        for one in serious
    ]
    errors = [one for one in faults if one.severity == Severity.ERROR]
    return [*faults, *_of_outcome(analysis, outcome, errors, seen)] if outcome else faults


def _of_outcome(
    analysis: Analysis, outcome: Outcome, errors: list[Fault], seen: Particulars
) -> Iterator[Fault]:
    """An error that a rule found is taken to explain it, except for a process that ended."""
    for call in analysis.failed_calls():
        event = call.response or call.issued
        how = "returned an error" if call.response else "gave no result"
        explained = any(one.tool == call.name for one in errors)
        yield Fault(
            *(Outcome.TOOL_FAILED, Severity.ERROR, f"The last call of {call.name} {how}."),
            *(event.seq, explained, seen.connection_ms(event)),
            tool=call.name,
        )
    if outcome in _ENDINGS:
        yield Fault(
            *(outcome, Severity.ERROR, _ENDINGS[outcome], seen.last.seq if seen.last else 1),
            bool(errors) and outcome is not Outcome.CUT_OFF,
            seen.connection_ms(seen.last),
        )


def _is_about_the_cut(finding: Finding) -> bool:
    at_its_step = (event for event in finding.evidence if event.seq == finding.seq)
    parts = (part for event in at_its_step for part in event.parts)
    is_last = any(isinstance(part, p.NoFooter | ProcessEnded) for part in parts)
    return is_last and finding.severity == Severity.WARNING


def _tool(finding: Finding, analysis: Analysis) -> str | None:
    """That of the call that the finding is about. A response may name a call that never was."""
    if finding.links.call:
        return analysis.state.calls[finding.links.call].name
    parts = (part for event in finding.evidence for part in event.parts)
    names = {part.name for part in parts if isinstance(part, p.ToolCall | p.ToolResponse)}
    return names.pop() if len(names) == 1 else None


def _close_reason(finding: Finding) -> str | None:
    for event in finding.evidence:
        for part in event.parts if event.seq == finding.seq else ():
            if isinstance(part, p.Close) and part.by != "client":
                reason = _PARTICULARS.sub("…", TOKEN.sub("0", part.reason))
                return f"{part.code or ''} {reason}".strip() or None
    return None
