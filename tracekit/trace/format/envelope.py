"""A parsed line of a trace or a frame log as an entry. A trace is a frame log with more fields."""

import re
from typing import Any

import orjson

from tracekit.protocol.event import Entry
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.protocol.values import count, number, string
from tracekit.trace import limits

ENVELOPE = frozenset(
    ("trace_id", "seq", "t_ms", "conn", "dir", "event", "read", "message", "sealed", "link")
)
_OWN_AT = re.compile("at_*")
_DIRECTIONS = ("client", "server", "app", "caller", "player", "recorder")


def parse_line(line: bytes) -> Json:
    """Raises ValueError with a reason that never quotes the line."""
    try:
        value = limits.loads(line, limits.DEPTH + 2)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not valid JSON ({error.msg}, column {error.colno})") from None
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def time_of(line: Json) -> float | None:
    t_ms = line.get("t_ms")
    if (t_ms is not None and number(t_ms) is None) or str(t_ms).endswith("s"):
        raise ValueError("t_ms must be a number of milliseconds, or null")
    return number(t_ms)


def whole(line: Json, key: str, default: Any) -> Any:
    if line.get(key) is None:
        return default
    value = number(line[key])
    if value is None or not 0 <= value < 2**31 or value != int(value):
        raise ValueError(f"{key} must be a whole number")
    return int(value)


def entry_of(line: Json, signal_conn: int = 1, has_places: bool = True) -> Entry:
    """`signal_conn` is the connection of a signal that names none."""
    direction = str(line.get("dir")).strip().lower()
    if direction not in _DIRECTIONS:
        raise ValueError('dir must be "client", "server", "app" or "caller"')
    t_ms, name, message = time_of(line), line.get("event"), line.get("message")
    at = places_of(line["at"]) if has_places and "at" in line else ()
    if direction in ("client", "server") and message is not None:
        if not isinstance(message, dict):
            raise ValueError("message must be a JSON object")
        return Entry(t_ms, whole(line, "conn", 1), direction, None, message, None, at)
    if not isinstance(name, str) or not name:
        raise ValueError("it has neither a message nor an event")
    conn = whole(line, "conn", signal_conn if direction == "app" else 1)
    body = {key: value for key, value in line.items() if key not in ENVELOPE}
    if at:
        del body["at"]
    return Entry(t_ms, conn, direction, name, body, whole(line, "read", None), at)


def stored_entry(line: Json, version: int) -> Entry:
    """A line of a trace. Version 1 has no places in code."""
    entry = entry_of(line, has_places=version > 1)
    if version > 1 and entry.name is not None and any(map(_OWN_AT.fullmatch, entry.body)):
        body = {key[:-1] if _OWN_AT.fullmatch(key) else key: v for key, v in entry.body.items()}
        return entry._replace(body=body)
    return entry


def apart(body: Json) -> Json:
    """A signal's fields, renamed where they would clash with the envelope's."""
    return {f"{key}_" if key in ENVELOPE else key: value for key, value in body.items()}


def escaped(body: Json) -> Json:
    """On the line, `at` is for places. A signal's own `at` gets its name back when it is read."""
    return {f"{key}_" if _OWN_AT.fullmatch(key) else key: value for key, value in body.items()}


def place_fields(place: Place) -> Json:
    file, function = limits.encodable(place.file), limits.encodable(place.function)
    return {"file": file, "line": place.line, "function": function, "checksum": place.checksum}


def places_of(value: object) -> tuple[Place, ...]:
    """Empty unless it is a list of places: a signal may have a field of its own called `at`."""
    places = []
    for item in value if isinstance(value, list) else ():
        found = item if isinstance(item, dict) else {}
        file, line = string(found.get("file")), count(found.get("line"))
        if file is None or line is None:
            return ()
        function = string(found.get("function")) or ""
        places.append(Place(file, line, function, string(found.get("checksum"))))
    return tuple(places)


def gap(reason: str, t_ms: float | None = None, conn: int = 0, lost: int | None = None) -> Entry:
    return Entry(t_ms, conn, "recorder", "gap", {"reason": reason, "lost": lost})
