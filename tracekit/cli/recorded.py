"""The summary of the traces that `record` made. It is on stderr: stdout is the command's."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from tracekit.analysis.run import check_source
from tracekit.cli import complain, reports
from tracekit.cli.output import say
from tracekit.errors import TracekitError
from tracekit.report.causes import diagnose
from tracekit.report.code import label
from tracekit.report.diagnostics import view_command
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import load_settings
from tracekit.text import counted
from tracekit.trace.conversation import name_of
from tracekit.trace.source import open_source

_SHOWN = 5
_CHECKED = 20  # the newest. A server that is told to stop must not then check a day's calls


def summarise(files: Sequence[Path]) -> None:
    """Never raises, since the exit code is the command's."""
    first_files = {(path.parent, name_of(path.name)): path for path in reversed(files)}
    paths = sorted(map(_short, first_files.values()))
    findings: list[Finding] = []
    checked = 0
    for path in paths[-_CHECKED:]:
        try:
            findings += check_source(open_source(path), load_settings()).findings
            checked += 1
        except (TracekitError, OSError) as error:
            complain(error)
    say(f"tracekit: recorded {counted(len(paths), 'trace')}")
    _say_some([str(path) for path in paths])
    say(reports.tally(findings, checked))
    diagnoses = sorted(diagnose(findings), key=lambda one: -list(Severity).index(one.severity))
    _say_some([_line(one.cause) for one in diagnoses])
    if len(paths) > _CHECKED:
        say(f"Next: tracekit triage --dir {shlex.quote(str(paths[-1].parent))}")
    elif diagnoses:
        say(f"Next: {view_command(diagnoses[0].cause)}")
    else:
        say(f"Next: tracekit view {shlex.quote(str(paths[-1]))}")


def _line(finding: Finding) -> str:
    place = f" ({label(finding.at[0])})" if finding.at else ""
    return f"{finding.severity}[{finding.rule}]: {finding.message}{place}"


def _say_some(lines: Sequence[str]) -> None:
    for line in lines[:_SHOWN]:
        say(f"  {line}")
    if len(lines) > _SHOWN:
        say(f"  and {len(lines) - _SHOWN:,} more")


def _short(path: Path) -> Path:
    here = Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
