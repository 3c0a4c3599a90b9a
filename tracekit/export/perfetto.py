"""Chrome's trace event format, which ui.perfetto.dev opens. Each trace is a process.

Slices on one thread must nest. Calls and interactions overlap freely, so they are async spans.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import count, filterfalse
from typing import BinaryIO, TypeAlias

import orjson

from tracekit.protocol.describe import describe
from tracekit.report.events import is_folded
from tracekit.report.scan import Scan
from tracekit.report.tracks import Span, Track

_Record: TypeAlias = dict[str, object]
_NAMES = {"estimated": "model audio (estimated)", "reported": "model audio", "ready": None}


def write(scans: Iterable[Scan], file: BinaryIO) -> int:
    """Returns how many traces it wrote."""
    file.write(b'{"displayTimeUnit":"ms","traceEvents":[')
    separator, pid = b"\n", 0
    for pid, scan in enumerate(scans, 1):
        for record in _Process(scan, pid).records():
            file.write(separator + orjson.dumps(record))
            separator = b",\n"
    file.write(b"\n]}\n")
    return pid


class _Process:
    def __init__(self, scan: Scan, pid: int) -> None:
        self._scan, self._timeline, self._pid = scan, scan.timeline, pid
        self._threads: dict[str, int] = {}
        self._ids = count(1)

    def records(self) -> Iterator[_Record]:
        scan, timeline = self._scan, self._timeline
        for name, tracks in timeline.states.items():
            for conn, track in tracks.items():
                yield from self._slices(name if conn == 1 else f"{name} {conn}", track)
        for measures in scan.measures:
            span, name = timeline.interactions[measures.interaction], "interaction"
            yield from self._async("interaction", name, span, asdict(measures))
        for call in scan.analysis.state.calls:
            about: _Record = {
                "call_id": call.id,
                "args": call.args,
                "stage": call.stage,
                "outcome": call.outcome,
                "confirmation_inferred": call.confirmation_inferred,
                "side_effect": call.effect,
                "seq": call.issued.seq,
            }
            yield from self._async("tool_call", call.name, timeline.span_of(call), about)
        for event in filterfalse(is_folded, scan.events):
            about = {"seq": event.seq, "summary": describe(event)}
            at = timeline.time_of(event.seq)
            yield self._record("i", f"{event.dir} events", event.kind, at, about) | {"s": "t"}
        for one in scan.findings:
            about = {"severity": one.severity, "seq": one.seq, "what": one.message, "fix": one.help}
            at = timeline.time_of(one.seq)
            yield self._record("i", "findings", one.rule, at, about) | {"s": "t"}
        yield from self._names()

    def _slices(self, lane: str, track: Track) -> Iterator[_Record]:
        for span, meaning in track.spans(self._timeline.end_ms):
            if name := _NAMES.get(meaning.kind, meaning.label):
                length = self._us(span.end_ms) - self._us(span.start_ms)
                yield self._record("X", lane, name, span.start_ms, {}) | {"dur": length}

    def _names(self) -> Iterator[_Record]:
        summary = self._scan.analysis.summary()
        title = f"{summary.trace_id} {summary.model or ''}".strip()
        about = {"ph": "M", "pid": self._pid}
        yield about | {"name": "process_name", "args": {"name": title}}
        for lane, tid in self._threads.items():
            yield about | {"tid": tid, "name": "thread_name", "args": {"name": lane}}

    def _async(self, category: str, name: str, span: Span, args: _Record) -> Iterator[_Record]:
        # Ids are shared by the whole file.
        pair = {"cat": category, "id": hex(self._pid << 32 | next(self._ids))}
        yield self._record("b", "server", name, span.start_ms, args) | pair
        yield self._record("e", "server", name, span.end_ms, {}) | pair

    def _record(self, phase: str, lane: str, name: str, t_ms: float, args: _Record) -> _Record:
        tid = self._threads.setdefault(lane, self._pid * 1000 + len(self._threads))
        place = {"pid": self._pid, "tid": tid, "ts": self._us(t_ms)}
        return {"ph": phase, "name": name, **place, "args": args}

    def _us(self, t_ms: float) -> int:
        return max(0, round((t_ms - self._timeline.start_ms) * 1000))
