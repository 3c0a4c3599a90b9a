"""A HAR export. Chromium and Playwright keep a socket's frames in `_webSocketMessages`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from tracekit.protocol import audio
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json, items
from tracekit.protocol.values import number, string
from tracekit.trace.format.envelope import gap
from tracekit.trace.handshake import credentials, from_a_page
from tracekit.trace.header import Header
from tracekit.trace.importers.documents import json_document
from tracekit.trace.importers.frames import NotLive, folded, frame_or_gap
from tracekit.trace.importers.importer import Candidate, Importer, Log
from tracekit.trace.importers.signal_frames import is_signal, parse_signal

_START = re.compile(rb'\{\s*"log"\s*:\s*\{', re.IGNORECASE)
_MESSAGES = re.compile(rb'"_webSocketMessages"\s*:', re.IGNORECASE)
_SIDES = {"send": "client", "receive": "server"}
_BINARY = 2
# Since 1970: the year 5000 in seconds, as Chromium counts, and 1973 in Playwright's milliseconds.
_MOST_SECONDS = 1e11


class _Message(NamedTuple):
    ms: float | None  # since 1970
    conn: int
    position: int
    fields: Json


def _read(file: Candidate) -> Log | None:
    if not _is_har(file):
        return None
    log = folded(folded(json_document(file.path, "a HAR file")).get("log"))
    sockets = [one for one in map(folded, items(log.get("entries"))) if _is_live(one)]
    if not sockets:
        raise NotLive("this HAR file has no Gemini Live WebSocket messages")
    messages = [
        _Message(_time(message), conn, position, message)
        for conn, socket in enumerate(sockets, 1)
        for position, message in enumerate(_messages(socket), 1)
    ]
    times = [message.ms for message in messages if message.ms is not None]
    if len(times) == len(messages):
        messages.sort(key=lambda message: message[:3])
    start = min(times, default=0)
    entries = list(_entries(sockets, messages, start))
    began = datetime.fromtimestamp(start / 1000, UTC).isoformat(timespec="milliseconds")
    header = Header(file.trace_id, IMPORTER.name, started_at=began if start else None)
    return Log(header, lambda: iter(entries))


def _is_har(file: Candidate) -> bool:
    if _START.match(file.opening):
        return True
    if not (file.opening.startswith(b"{") and _MESSAGES.search(file.opening)):
        return False
    return not any({"dir", "event"} & line.keys() for line in file.records[:1])


def _entries(sockets: list[Json], messages: list[_Message], start: float) -> Iterator[Entry]:
    seq = 0
    received: dict[int, list[int]] = defaultdict(lambda: [0])  # the steps of each socket's frames
    for ms, conn, position, message in messages:
        t_ms = None if ms is None else round(ms - start, 1)
        if position == 1 and (opened := _opened_by_a_page(sockets[conn - 1])):
            seq += 1
            yield Entry(t_ms, conn, "client", "open", opened)
        seq += 1
        where = f"message {position} of socket {conn}"
        side, payload = _SIDES.get(str(message.get("type")).strip().lower()), _payload(message)
        if side is None:
            yield gap(f"{where} is damaged: its type is neither send nor receive", t_ms)
        elif side == "client" and is_signal(payload) and (signal := parse_signal(payload)):
            name, body = signal
            count, steps = body.pop("read", None), received[conn]
            read = steps[count] if type(count) is int and 0 <= count < len(steps) else None
            yield Entry(t_ms, conn, "app", name, body, read)
        else:
            if side == "server":
                received[conn].append(seq)
            yield frame_or_gap(where, t_ms, conn, side, payload)


def _opened_by_a_page(socket: Json) -> Json | None:
    request = folded(socket.get("request"))
    listed = map(folded, items(request.get("headers")))
    headers = [(str(one.get("name")), str(one.get("value"))) for one in listed]
    if not from_a_page(headers):
        return None
    kind, _ = credentials(string(request.get("url")) or "", headers)
    return {"credential": kind, "browser": True}


def _time(message: Json) -> float | None:
    time = number(message.get("time"))
    if time is None or not 0 <= time < _MOST_SECONDS * 1000:
        return None
    return time * 1000 if time < _MOST_SECONDS else time


def _messages(socket: Json) -> list[Json]:
    messages = map(folded, items(socket.get("websocketmessages")))
    # Text and binary frames. The rest are control frames, and -1 for the browser's own errors.
    return [message for message in messages if (number(message.get("opcode")) or 1) in (1, _BINARY)]


def _payload(message: Json) -> bytes:
    data = string(message.get("data")) or ""
    encoded = number(message.get("opcode")) == _BINARY and not data.lstrip().startswith("{")
    return audio.decode(data) if encoded else data.encode()


def _is_live(socket: Json) -> bool:
    """By its URL or, behind a gateway, by how it opens. A page has other sockets too."""
    messages = _messages(socket)
    url = string(folded(socket.get("request")).get("url")) or ""
    openings = (b"".join(_payload(message)[:64].split()) for message in messages[:4])
    return bool(messages) and (
        "BidiGenerateContent" in url or any(one.startswith(b'{"setup') for one in openings)
    )


IMPORTER = Importer("har", "HAR files", _read, (".har",))
