"""One trace as rows. Whatever the file holds, they hold what a `hashed` trace of it would."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TypeAlias

import orjson

from tracekit._version import __version__
from tracekit.analysis.records import place_records, wait_records
from tracekit.analysis.run import Analysis, Report
from tracekit.errors import TracekitError
from tracekit.index import tables
from tracekit.index.faults import faults_of
from tracekit.index.particulars import Particulars
from tracekit.lifecycle.calls import Call
from tracekit.lifecycle.outcome import Outcome
from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol.describe import describe
from tracekit.protocol.event import Entry, Event, elapsed, parse
from tracekit.protocol.runs import Run
from tracekit.rules.engine.finding import Severity
from tracekit.settings import Settings
from tracekit.trace import conversation
from tracekit.trace.header import predecessor_of
from tracekit.trace.keys import key_id
from tracekit.trace.redaction.redactor import Redactor
from tracekit.trace.source import open_source
from tracekit.trace.writers import is_being_written

Row: TypeAlias = dict[str, object]


class TraceRows:
    """Take all the `steps`, and then the `results`. It never unseals.

    With `earlier_known`, a call's later files are read as its rest: the earlier ones, which are
    missing, have rows of their own, and leave no gap.
    """

    def __init__(
        self,
        path: Path,
        settings: Settings,
        digest_key: Callable[[], bytes],
        earlier_known: bool = False,
    ) -> None:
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
        self.seen = Particulars()
        self.is_rest = earlier_known and bool(predecessor_of(conversation.header_line(source.path)))
        self._items = source.events_and_runs(redactor)
        self._latest: tuple[Event, Event] | None = None  # an event, and its hashed form
        self.stored_hashed = redactor is None
        # A trace is judged as it is, like `check` does, and hashed only on its way into a row.
        self._redactor = redactor if source.is_trace else None

    def steps(self) -> Iterator[tuple[Event | Run, State]]:
        for item, state in self.analysis.steps(self._items):
            self.seen.observe(item if isinstance(item, Run) else self.hashed(item))
            yield item, state

    def hashed(self, event: Event) -> Event:
        if self._redactor is None:
            return event
        if self._latest is None or self._latest[0] is not event:
            entry = Entry(event.t_ms, event.conn, event.dir, event.name, event.body, event.read)
            self._latest = event, parse(event.seq, self._redactor.entry(entry))
        return self._latest[1]

    @cached_property
    def report(self) -> Report:
        report = self.analysis.report()
        if not self.is_rest:
            return report
        found = [one for one in report.findings if (one.blames, one.seq) != ("recorder", 1)]
        return replace(report, findings=found)

    @cached_property
    def is_running(self) -> bool:
        return not self.seen.finished and is_being_written(self.analysis.source.path)

    @cached_property
    def outcome(self) -> Outcome | None:
        """None if it has not ended, and for a rest that is only marks, which change nothing."""
        if self.is_running and self.analysis.outcome() is Outcome.CUT_OFF:
            return None
        if not self.is_rest:
            return self.analysis.outcome()
        outcome = self.analysis.outcome() if self.seen.has_frames else None
        return Outcome.DROPPED if outcome is Outcome.REFUSED else outcome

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
            elif call_id := getattr(part, "call_id", None):
                row["call_id"] = call_id
        return row

    def results(self) -> Iterator[tuple[tables.Table, Row]]:
        return ((table, row | {"trace_id": self.trace_id}) for table, row in self._results())

    def _results(self) -> Iterator[tuple[tables.Table, Row]]:
        analysis, report = self.analysis, self.report
        interactions = analysis.measures()
        means = {
            "reply_ms": _mean(one.first_audio_ms for one in interactions),
            "answer_ms": _mean(one.first_substantive_ms for one in interactions),
        }
        yield tables.CALLS, self._session() | means
        for measures in interactions:
            yield tables.INTERACTIONS, _named(tables.INTERACTIONS, measures)
        for call in analysis.state.calls:
            yield tables.TOOL_CALLS, self._call(call)
        for finding in report.findings:
            cause = finding.caused_by and finding.caused_by._asdict()
            more = {"at": place_records(finding.at), "caused_by": cause}
            yield tables.FINDINGS, _named(tables.FINDINGS, finding) | more
        for fault in faults_of(analysis, report.findings, self.outcome, self.seen):
            yield tables.FAULTS, fault._asdict() | {"at": place_records(fault.at)}
        for close in self.seen.closes:
            yield tables.CLOSES, close
        for value in sorted(self.seen.values):
            yield tables.VALUES, {"value": value}
        for charge in analysis.meter.charges:
            yield tables.USAGE, _named(tables.USAGE, charge) | {"cost_usd": charge.usd}
        for wait in wait_records(analysis.silences()):
            yield tables.WAITS, wait

    def _session(self) -> Row:
        analysis, seen = self.analysis, self.seen
        summary, state = analysis.summary(), analysis.state
        row = _named(tables.SESSIONS, analysis.source.header) | vars(summary)
        if self.is_rest:
            row["events"] = summary.events - 1
            row["warnings"] = sum(one.severity == Severity.WARNING for one in self.report.findings)
            row["reconnects_tried"] = sum(bool(one.setup) for one in state.connections)
            row["reconnects_succeeded"] = sum(one.ready for one in state.connections)
        return row | {
            "outcome": self.outcome,
            "finished": seen.finished,
            "not_checked": [one.rule for one in self.report.not_checked if not one.in_part],
            "kept": True,
            "checked_by": __version__,
            "key_id": self._key_id,
            "searchable": seen.searchable,
            "connection_ms": seen.oldest_connection_ms,
            "traits": sorted(seen.traits),
        }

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


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _tool_calls(event: Event) -> list[p.ToolCall]:
    return [part for part in event.parts if isinstance(part, p.ToolCall)]


def _named(table: tables.Table, record: object) -> Row:
    """The attributes of `record` that are named like a column."""
    return {column.name: getattr(record, column.name, None) for column in table.columns}
