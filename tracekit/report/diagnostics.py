"""A finding as a compiler would print it: what happened, the events that show it, and the fix."""

import shlex
import textwrap

import click

from tracekit.protocol.describe import ARROWS, describe
from tracekit.protocol.event import Event
from tracekit.protocol.shape import Json
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.text import plain

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "blue"}
_WIDTH = 100


def place(event: Event) -> str:
    time = "" if event.t_ms is None else f"{event.t_ms / 1000:8.2f} s"
    return f"{event.seq:>6}{time}"


def event_line(event: Event) -> str:
    conn = f"[{event.conn}] " if event.conn > 1 else ""
    return f"{place(event)} {ARROWS[event.dir]} {conn}{describe(event)}"


def view_command(finding: Finding) -> str:
    path = f"./{finding.path}" if finding.path.startswith("-") else finding.path
    return f"tracekit view {plain(shlex.quote(path))} --at {finding.seq}"


def render(finding: Finding, colour: bool = False) -> str:
    def styled(text: str, fg: str | None = None) -> str:
        return click.style(text, fg=fg, bold=True) if colour else text

    tint = _COLOURS[finding.severity]
    title = f"{finding.severity}[{finding.rule}]{' (inferred)' if finding.inferred else ''}"
    lines = [
        f"{styled(title, tint)}: {styled(finding.message)}",
        f"  --> {plain(finding.path)}, step {finding.seq}",
    ]
    for event in finding.evidence:
        here = event.seq == finding.seq
        lines.append(
            styled(f"  > {event_line(event)}", tint) if here else f"  | {event_line(event)}"
        )
    fix = textwrap.fill(finding.help, _WIDTH - 8).replace("\n", "\n" + " " * 8)
    lines += [
        f"  {styled('help', 'cyan')}: {fix}",
        f"  {styled('view', 'cyan')}: {view_command(finding)}",
    ]
    return "\n".join(lines)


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
    }
