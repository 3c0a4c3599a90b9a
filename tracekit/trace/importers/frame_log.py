"""The frame log: `{"t_ms": 0, "dir": "client", "message": {...}}` on each line."""

from collections.abc import Iterator
from pathlib import Path

from tracekit.errors import TracekitError
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json
from tracekit.protocol.signals import SIGNALS
from tracekit.trace.format import envelope
from tracekit.trace.importers import json_lines

_KNOWN = {*SIGNALS, "open", "close", "gap"}


def entries(path: Path) -> Iterator[Entry]:
    conn, conversation = 1, OneConversation()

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


class OneConversation:
    """Calls of two conversations, read as one, would raise false alarms."""

    def __init__(self) -> None:
        self._trace_id: object = None

    def check(self, line: Json) -> None:
        found = line.get("trace_id")
        self._trace_id = self._trace_id or found
        if found and found != self._trace_id:
            raise TracekitError("a second trace_id starts here; put each trace in its own file")
