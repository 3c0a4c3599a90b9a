"""A browser's HAR export. Chromium keeps a socket's frames in `_webSocketMessages`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from tracekit.errors import TracekitError
from tracekit.protocol import audio
from tracekit.protocol.event import Entry
from tracekit.protocol.shape import Json, fold, items
from tracekit.protocol.values import number, string
from tracekit.trace import limits, lines
from tracekit.trace.format.envelope import gap
from tracekit.trace.importers.frames import frame_or_gap

_SIDES = {"send": "client", "receive": "server"}
_BINARY = 2
_YEAR_5000 = 1e11  # in seconds since 1970


def read(path: Path) -> tuple[str | None, list[Entry]]:
    """When the first frame was sent, and the frames of every Live socket in time order."""
    log = _object(_object(_document(path)).get("log"))
    sockets = [one for one in map(_object, items(log.get("entries"))) if _is_live(one)]
    if not sockets:
        raise TracekitError(f"{path}: this HAR file has no Gemini Live WebSocket messages")
    found = [
        (_seconds(message), conn, position, message)
        for conn, socket in enumerate(sockets, 1)
        for position, message in enumerate(_messages(socket), 1)
    ]
    times = [seconds for seconds, *_ in found if seconds is not None]
    if len(times) == len(found):
        found.sort(key=lambda row: row[:3])
    start = min(times, default=0)
    entries = [
        _entry(
            f"message {position} of socket {conn}",
            None if seconds is None else round((seconds - start) * 1000, 1),
            conn,
            message,
        )
        for seconds, conn, position, message in found
    ]
    started_at = (
        datetime.fromtimestamp(start, UTC).isoformat(timespec="milliseconds") if start else None
    )
    return started_at, entries


def _seconds(message: Json) -> float | None:
    seconds = number(message.get("time"))
    return seconds if seconds is not None and 0 <= seconds < _YEAR_5000 else None


def _entry(where: str, t_ms: float | None, conn: int, message: Json) -> Entry:
    side = _SIDES.get(str(message.get("type")).strip().lower())
    if side is None:
        return gap(f"{where} is damaged: its type is neither send nor receive", t_ms)
    return frame_or_gap(where, t_ms, conn, side, _payload(message))


def _document(path: Path) -> Any:
    data = bytearray()
    for block in lines.blocks(path, longest=limits.DOCUMENT_BYTES):
        data += block
        if len(data) > limits.DOCUMENT_BYTES:
            raise limits.OverLimit(f"a HAR file is over {limits.DOCUMENT_BYTES // limits.MIB} MiB")
    try:
        return orjson.loads(lines.clean(bytes(data)))
    except orjson.JSONDecodeError as error:
        raise TracekitError(f"{path}: line {error.lineno}: not valid JSON ({error.msg})") from None


def _object(value: object) -> Json:
    return {fold(key): child for key, child in value.items()} if isinstance(value, dict) else {}


def _messages(socket: Json) -> list[Json]:
    messages = map(_object, items(socket.get("websocketmessages")))
    # Text and binary frames. The rest are control frames, and -1 for the browser's own errors.
    return [message for message in messages if (number(message.get("opcode")) or 1) in (1, _BINARY)]


def _payload(message: Json) -> bytes:
    data = string(message.get("data")) or ""
    encoded = number(message.get("opcode")) == _BINARY and not data.lstrip().startswith("{")
    return audio.decode(data) if encoded else data.encode()


def _is_live(socket: Json) -> bool:
    """By its URL or, behind a gateway, by how it opens. A page has other sockets too."""
    messages = _messages(socket)
    url = string(_object(socket.get("request")).get("url")) or ""
    openings = (b"".join(_payload(message)[:64].split()) for message in messages[:2])
    return bool(messages) and (
        "BidiGenerateContent" in url or any(one.startswith(b'{"setup') for one in openings)
    )
