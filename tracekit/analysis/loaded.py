"""`tracekit.load` and `tracekit.check`."""

import sys
from dataclasses import dataclass
from typing import NamedTuple

from tracekit.analysis.run import Analysis, Report, check_source, validate
from tracekit.errors import TracekitError
from tracekit.lifecycle.state import State
from tracekit.protocol.event import Event
from tracekit.rules.engine.rule import Finding
from tracekit.settings import StrPath, load_settings
from tracekit.trace.folder import resolve, resolve_one
from tracekit.trace.header import Header
from tracekit.trace.source import open_source


class LoadedStep(NamedTuple):
    event: Event
    state: State  # after the event
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Trace:
    header: Header
    events: list[Event]
    steps: list[LoadedStep]


def load(path: StrPath, *, key: StrPath | None = None) -> Trace:
    """Read a trace, or any importable file, with the state and the findings at every step.

    With `key`, the private key of a sealed trace, events hold the originals.

    | Object | Attributes |
    |---|---|
    | The trace | `header`, `events`, and `steps`, each of which is `(event, state, findings)` |
    | A header | `trace_id`, `parent`, `tags`, `started_at`, `model`, `content` |
    | An event | `seq`, `t_ms`, `conn`, `dir`, `kind`, `body` (its message or fields), `at` |
    | A state | `server`, `calls`, `open_calls`. A call has `id`, `name`, `stage`, `outcome` |
    | A finding | The fields that it has in `check --format json` |
    """
    finish_writing()
    source = open_source(resolve_one(path), key)
    analysis = Analysis(source, load_settings())
    events = list(source.events())
    states = [analysis.feed(event) for event in events]
    found: dict[int, tuple[Finding, ...]] = {}
    for finding in analysis.report().findings:
        found[finding.seq] = (*found.get(finding.seq, ()), finding)
    steps = [
        LoadedStep(event, state, found.pop(event.seq, ()))
        for event, state in zip(events, states, strict=True)
    ]
    return Trace(source.header, events, steps)


def check(path: StrPath) -> Report:
    """Run the rules on a trace, a folder of them, a trace id prefix or an importable file.

    The report has `findings` and `not_checked`.
    """
    finish_writing()
    settings = load_settings()
    validate(settings)
    files = resolve(path)
    if not files:
        raise TracekitError(f"{path}: there is no trace in this folder, so nothing was checked")
    return Report.joined([check_source(open_source(file), settings) for file in files])


def finish_writing() -> None:
    """A test may check a call that this very process has only just recorded."""
    if writer := sys.modules.get("tracekit.capture.recorder.writer"):
        writer.flush()
