"""One trace as rows. Whatever the file holds, they hold what a `hashed` trace of it would."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import orjson

from tracekit.analysis.records import place_records, wait_records
from tracekit.analysis.run import Analysis, Report
from tracekit.bucket import layout
from tracekit.errors import TracekitError
from tracekit.index import tables
from tracekit.lifecycle.calls import Call
from tracekit.protocol import parts as p
from tracekit.protocol.describe import describe
from tracekit.protocol.event import Entry, Event, elapsed, parse
from tracekit.rules.engine.rule import Finding, Severity
from tracekit.settings import Settings
from tracekit.trace.keys import key_id
from tracekit.trace.redaction.redactor import TOKEN, Redactor
from tracekit.trace.source import open_source

Row: TypeAlias = dict[str, object]

# Digests, ids and counts, which differ between two closes with one cause.
_PARTICULARS = re.compile(r"[\w-]*\d(?:[\w-]|[.:]\d)*")


class TraceRows:
    """Feed `analysis` the `items`, then take the `results`. It never unseals."""

    def __init__(self, path: Path, settings: Settings, digest_key: Callable[[], bytes]) -> None:
        try:
            source = open_source(path)
        except OSError as error:
            raise TracekitError(f"{path}: {error.strerror}") from None
        header, redactor = source.header, None
        if header.content != "hashed":
            redactor = Redactor(digest_key(), keep=settings.keep)
        if redactor and not source.is_trace:
            source.header = redactor.header(header)
        self.trace_id = header.trace_id
        self._key_id = header.keys.get("digest") if redactor is None else key_id(digest_key())
        self.analysis = Analysis(source, settings)
        self.items = source.events_and_runs(redactor)
        self.finished = True
        self.stored_hashed = redactor is None
        # A trace is judged as it is, like `check` does, and hashed only on its way into a row.
        self._redactor = redactor if source.is_trace else None

    def hashed(self, event: Event) -> Event:
        if self._redactor is None:
            return event
        entry = Entry(event.t_ms, event.conn, event.dir, event.name, event.body, event.read)
        return parse(event.seq, self._redactor.entry(entry))

    def content(self, event: Event) -> Row:
        """The columns of `events` that depend neither on when it came nor on the state."""
        event = self.hashed(event)
        row: Row = {
            "dir": event.dir,
            "event": event.kind,
            "summary": describe(event),
            "message": event.body,
        }
        audio_ms = 0.0
        for part in reversed(event.parts):
            if isinstance(part, p.MicAudio | p.ModelAudio):
                row["audio_ms"] = audio_ms = audio_ms + part.audio.ms
            elif isinstance(part, p.ToolCall | p.ToolResponse | p.Cancellation):
                row["call_id"] = part.id
            elif isinstance(part, p.Close):
                row |= {"close_code": part.code, "closed_by": part.by}
            elif isinstance(part, p.NoFooter):
                self.finished = False
            elif call_id := getattr(part, "call_id", None):
                row["call_id"] = call_id
        return row

    def results(self) -> Iterator[tuple[tables.Table, Row]]:
        return ((table, row | {"trace_id": self.trace_id}) for table, row in self._results())

    def _results(self) -> Iterator[tuple[tables.Table, Row]]:
        analysis, report = self.analysis, self.analysis.report()
        yield tables.SESSIONS, session_row(analysis, report, self.finished)
        yield tables.DIGEST_KEYS, {"key_id": self._key_id}
        for measures in analysis.measures():
            yield tables.INTERACTIONS, _named(tables.INTERACTIONS, measures)
        for call in analysis.state.calls:
            yield tables.TOOL_CALLS, self._call(call)
        for finding in report.findings:
            cause = finding.caused_by and finding.caused_by._asdict()
            more = {"at": place_records(finding.at), "caused_by": cause}
            yield tables.FINDINGS, _named(tables.FINDINGS, finding) | more
        for fault in fault_rows(analysis, report):
            yield tables.FAULTS, fault
        for charge in analysis.meter.charges:
            yield tables.USAGE, _named(tables.USAGE, charge) | {"cost_usd": charge.usd}
        for wait in wait_records(analysis.silences()):
            yield tables.WAITS, wait

    def _call(self, call: Call) -> Row:
        state = self.analysis.state
        while_out = call.while_out(state.tally)
        conn = call.issued.conn
        connection = state.connection if state.connection.number == conn else state.others[conn]
        moments = {
            "issued_ms": call.issued,
            "acknowledged_ms": call.acknowledged,
            "started_ms": call.started,
            "finished_ms": call.finished,
            "responded_ms": call.response,
            "abandoned_ms": call.abandoned,
            "idle_ms": call.idle,
            "confirmed_ms": call.confirmed,
        }
        return {
            **_named(tables.TOOL_CALLS, call),
            **{name: event and event.t_ms for name, event in moments.items()},
            "call_id": call.id,
            "args": self._args(call),
            "side_effect": call.effect,
            "duration_ms": elapsed(call.issued, call.response),
            "open_at_idle": while_out.idles > 0,
            "turn_completes": while_out.turn_completes,
            "interruptions": while_out.interruptions,
            "conn": conn,
            "model": connection.model,
            "seq": call.issued.seq,
        }

    def _args(self, call: Call) -> object:
        pairs = zip(_tool_calls(call.issued), _tool_calls(self.hashed(call.issued)), strict=True)
        args = next(
            hashed.args
            for part, hashed in pairs
            if (part.name, part.args) == (call.name, call.args)
        )
        return args and orjson.loads(args)


def session_row(analysis: Analysis, report: Report, finished: bool) -> Row:
    session = _named(tables.SESSIONS, analysis.source.header) | vars(analysis.summary())
    not_checked = [one.rule for one in report.not_checked if not one.in_part]
    return session | {"finished": finished, "not_checked": not_checked}


def fault_rows(analysis: Analysis, report: Report) -> list[Row]:
    faults = [one for one in report.findings if one.severity != Severity.INFO]
    known = {(one.rule, one.seq) for one in faults}
    return [
        {
            **_named(tables.FAULTS, one),
            "at": place_records(one.at),
            "tool": _tool(one, analysis),
            "close_reason": _close_reason(one),
            "is_consequence": one.caused_by in known,
        }
        for one in faults
    ]


def counted_rows(path: Path) -> Iterator[tuple[tables.Table, Row]]:
    """Of a file of sampled-out calls. Each is a `session_row`, with its `fault_rows` inside."""
    try:
        calls = layout.unpack_counts(path.read_bytes())
    except OSError as error:
        raise TracekitError(f"{path}: {error.strerror}") from None
    for call in calls:
        yield tables.SAMPLED_OUT, call
        for fault in call.pop("faults", ()):
            yield tables.FAULTS, fault | {"trace_id": call["trace_id"]}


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


def _tool_calls(event: Event) -> list[p.ToolCall]:
    return [part for part in event.parts if isinstance(part, p.ToolCall)]


def _named(table: tables.Table, record: object) -> Row:
    """The attributes of `record` that are named like a column."""
    return {column.name: getattr(record, column.name, None) for column in table.columns}
