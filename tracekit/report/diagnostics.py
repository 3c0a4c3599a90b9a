"""A finding as a compiler would print it: what happened, where, what followed, and the fix."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator

from tracekit.analysis.records import place_records
from tracekit.protocol.shape import Json
from tracekit.report import code
from tracekit.report.causes import Diagnosis, diagnose
from tracekit.report.events import event_line
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.text import counted, plain

MOST_PLACES = 3
NOUNS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}

_BOLD, _CYAN = "1", "1;36"  # ANSI codes
_COLOURS = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.INFO: "1;34"}
_WIDTH = 100


def counts(findings: Iterable[Finding]) -> str:
    total = Counter(finding.severity for finding in findings)
    found = [counted(total[level], noun) for level, noun in NOUNS.items() if total[level]]
    return ", ".join(found) or "no findings"


def view_command(finding: Finding) -> str:
    path = f"./{finding.path}" if finding.path.startswith("-") else finding.path
    return f"tracekit view {plain(shlex.quote(path))} --at {finding.seq}"


def consequence(diagnosis: Diagnosis, finding: Finding) -> str:
    """Its severity is given only where the cause's would understate it."""
    graver = not diagnosis.cause.severity.at_least(finding.severity)
    return f"{finding.message} ({f'{finding.severity}: ' * graver}{finding.rule})"


def render_all(findings: Iterable[Finding], colour: bool = False, view_flags: str = "") -> str:
    """Each cause with its consequences nested, and a blank line between causes."""
    return "\n\n".join(
        "\n".join(_lines(diagnosis, colour, view_flags)) for diagnosis in diagnose(findings)
    )


def render(finding: Finding, colour: bool = False) -> str:
    return render_all([finding], colour)


def _lines(diagnosis: Diagnosis, colour: bool, view_flags: str) -> Iterator[str]:
    def styled(text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if colour else text

    def labelled(label: str, text: str) -> str:
        indent = "\n" + " " * (len(label) + 4)
        lines = textwrap.wrap(text, _WIDTH - 8, break_on_hyphens=False, break_long_words=False)
        return f"  {styled(label, _CYAN)}: {indent.join(lines)}"

    cause, tint = diagnosis.cause, _COLOURS[diagnosis.cause.severity]
    title = f"{cause.severity}[{cause.rule}]{' (inferred)' * cause.inferred}"
    yield f"{styled(title, tint)}: {styled(cause.message, _BOLD)}"
    for found in map(code.excerpt, cause.at[:MOST_PLACES]):
        yield f"  --> {code.label(found.place)}"
        yield from (f"{number:>5} | {styled(text, _BOLD)}" for number, text in found.lines)
        if found.changed:
            yield labelled("note", code.CHANGED)
    if not cause.at:
        yield f"  --> {plain(cause.path)}, step {cause.seq}"
    for event in diagnosis.evidence:
        line = event_line(event, private=False)  # findings end up in CI logs
        yield styled(f"  > {line}", tint) if event.seq == cause.seq else f"  | {line}"
    for one in diagnosis.consequences:
        yield f"  {styled('so', _CYAN)}: {consequence(diagnosis, one)}"
        if place := diagnosis.own_place(one):
            yield f"      --> {code.label(place)}"
    yield labelled("help", cause.help)
    yield f"  {styled('view', _CYAN)}: {view_command(cause)}{plain(view_flags)}"


def as_json(finding: Finding) -> Json:
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "path": finding.path,
        "trace_id": finding.trace_id,
        "seq": finding.seq,
        "t_ms": finding.t_ms,
        "message": finding.message,
        "help": finding.help,
        "related": list(finding.related),
        "inferred": finding.inferred,
        "at": place_records(finding.at),
        "caused_by": finding.caused_by and finding.caused_by._asdict(),
    }
