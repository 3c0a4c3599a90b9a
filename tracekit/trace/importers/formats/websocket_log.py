"""google/test-server's `.websocket.log`: `>N payload` from the client, `<N payload` back.

Payloads span lines. N counts bytes, but editors change line ends and recorders scrub secrets, so
a frame is taken to run until the next marker. No line of JSON can start like one.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tracekit.protocol.event import Entry
from tracekit.trace import limits, lines
from tracekit.trace.header import Header
from tracekit.trace.importers.frames import frame_or_gap, require_live
from tracekit.trace.importers.importer import Candidate, Importer, Log

_MARKER = re.compile(rb"([<>])[0-9]+(?: |$)")


def _read(file: Candidate) -> Log | None:
    if not _MARKER.match(file.opening):
        return None
    require_live(_entries(file.path))
    return Log(Header(file.trace_id, IMPORTER.name), lambda: _entries(file.path))


def _entries(path: Path) -> Iterator[Entry]:
    start, side, payload = 0, "", bytearray()
    for number, line in lines.numbered(path):
        if marker := _MARKER.match(line):
            if side:
                yield frame_or_gap(f"line {start}", None, 1, side, bytes(payload))
            side = "client" if marker[1] == b">" else "server"
            start, payload = number, bytearray(line[marker.end() :])
        else:
            payload += b"\n" + line
        if len(payload) > limits.FRAME_BYTES:
            break
    yield frame_or_gap(f"line {start}", None, 1, side, bytes(payload))


IMPORTER = Importer("websocket-log", ".websocket.log files", _read, (".websocket.log",))
