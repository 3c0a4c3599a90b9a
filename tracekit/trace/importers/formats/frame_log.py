"""The frame log: `{"t_ms": 0, "dir": "client", "message": {...}}` on each line."""

from collections.abc import Iterator
from pathlib import Path

from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.protocol.signals import SIGNALS
from tracekit.trace.format import envelope
from tracekit.trace.header import parse_header
from tracekit.trace.importers import json_lines
from tracekit.trace.importers.frames import require_live
from tracekit.trace.importers.importer import Candidate, Importer, Log

_KNOWN = {*SIGNALS, "open", "close", "gap"}


def _read(file: Candidate) -> Log | None:
    records = file.records
    if not any(map(json_lines.has_side, records)):
        return None
    # A refused handshake is a whole call, and has no frame at all.
    if any(entry.name is None and entry.body for entry in _entries(file.path)):
        require_live(_entries(file.path))
    return Log(parse_header(file.about, file.trace_id, IMPORTER.name), lambda: _entries(file.path))


def _entries(path: Path) -> Iterator[Entry]:
    conn, conversation = 1, json_lines.OneConversation()

    def convert(line: Json) -> Entry:
        nonlocal conn
        conversation.check(line)
        if line.get("event") == "footer" and "dir" not in line:
            return Entry(envelope.time_of(line), conn, "recorder", "footer", {})
        entry = envelope.entry_of(line, signal_conn=conn)
        if entry.name is None:
            conn = max(conn, entry.conn)
        elif (name := json_lines.snake(entry.name)) in _KNOWN:
            return entry._replace(name=name)
        return entry

    return json_lines.entries(path, convert)


IMPORTER = Importer("frame-log", "frame logs", _read, (".jsonl", ".ndjson"), by_line=True)
