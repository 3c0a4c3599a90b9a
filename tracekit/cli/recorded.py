"""What `record` says when its command has ended. It is all on stderr: stdout is the command's."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from tracekit.analysis.run import check_source
from tracekit.cli import complain, reports
from tracekit.cli.output import say
from tracekit.errors import TracekitError
from tracekit.report.diagnostics import view_command
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import load_settings
from tracekit.text import counted
from tracekit.trace.source import open_source

_SHOWN = 5
_WORST_FIRST = (Severity.ERROR, Severity.WARNING)


def summarise(traces: Sequence[Path]) -> None:
    """Never raises, since the exit code is the command's."""
    paths = [_short(path) for path in traces]
    findings: list[Finding] = []
    checked = 0
    for path in paths:
        try:
            findings += check_source(open_source(path), load_settings()).findings
            checked += 1
        except (TracekitError, OSError) as error:
            complain(error)
    say(f"tracekit: recorded {counted(len(paths), 'trace')}")
    _say_some([str(path) for path in paths])
    say(reports.tally(findings, checked))
    findings.sort(key=lambda one: [one.severity is not level for level in _WORST_FIRST])
    _say_some([f"{one.severity}[{one.rule}]: {one.message}" for one in findings])
    if findings:
        say(f"Next: {view_command(findings[0])}")
    else:
        say(f"Next: tracekit view {shlex.quote(str(paths[-1]))}")


def say_nothing_recorded(why: str) -> None:
    for line in f"tracekit: nothing was recorded: {why}".splitlines():
        say(line)


def _say_some(lines: Sequence[str]) -> None:
    for line in lines[:_SHOWN]:
        say(f"  {line}")
    if len(lines) > _SHOWN:
        say(f"  and {len(lines) - _SHOWN:,} more")


def _short(path: Path) -> Path:
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
