"""google/test-server's `.websocket.log`: `>N payload` from the client, `<N payload` back.

Payloads span lines. N counts bytes, but editors change line ends and recorders scrub secrets, so
a frame is taken to run until the next marker. No line of JSON can start like one.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tracekit.protocol.event import Entry
from tracekit.trace import limits, lines
from tracekit.trace.importers.frames import frame_or_gap

MARKER = re.compile(rb"([<>])[0-9]+(?: |$)")


def entries(path: Path) -> Iterator[Entry]:
    start, side, payload = 0, "", bytearray()
    for number, line in lines.numbered(path):
        if marker := MARKER.match(line):
            if side:
                yield frame_or_gap(f"line {start}", None, 1, side, bytes(payload))
            side = "client" if marker[1] == b">" else "server"
            start, payload = number, bytearray(line[marker.end() :])
        else:
            payload += b"\n" + line
        if len(payload) > limits.FRAME_BYTES:
            break
    yield frame_or_gap(f"line {start}", None, 1, side, bytes(payload))
