"""Bare messages, one to a line or as a JSON array, as the wire or the SDK spells them.

This is what people have after `print(message.model_dump_json())`: the server's side, untimed.
"""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from tracekit.protocol.event import Entry
from tracekit.protocol.shape import MESSAGE, Json, Shape, fields, respell
from tracekit.trace.header import parse_header
from tracekit.trace.importers import json_lines
from tracekit.trace.importers.documents import json_document
from tracekit.trace.importers.frames import CLIENT_KEYS, frame_or_gap, is_live, require_live
from tracekit.trace.importers.importer import Candidate, Importer, Log

_ARRAY = re.compile(rb"\[\s*\{")


def _read(file: Candidate) -> Log | None:
    if _ARRAY.match(file.opening):
        entries = list(_numbered(_of_array(json_document(file.path, "a JSON array"))))
        require_live(
            entries,
            "it is a JSON array, but not of Live messages; "
            "if it is a log, `jq -c '.[]'` puts one entry on each line",
        )
        return Log(parse_header({}, file.trace_id, IMPORTER.name), lambda: iter(entries))
    if any(is_live(line) and "dir" not in line for line in file.records):
        header = parse_header(file.about, file.trace_id, IMPORTER.name)
        return Log(header, lambda: _numbered(json_lines.entries(file.path, _entry)))
    return None


def _of_array(messages: list[Any]) -> Iterator[Entry]:
    for number, message in enumerate(messages, 1):
        where = f"message {number}"
        # A list of `model_dump_json()` results holds strings.
        payload = message.encode() if isinstance(message, str) else orjson.dumps(message)
        entry = frame_or_gap(where, None, 1, "server", payload)
        yield entry if entry.name else _entry(entry.body)


def _entry(line: Json) -> Entry:
    message = _as_on_the_wire(line, MESSAGE)
    return Entry(None, 1, "client" if CLIENT_KEYS & message.keys() else "server", None, message)


def _as_on_the_wire(value: Any, place: "Shape | None") -> Any:
    """The SDK writes null for each absent field. A tool's own keys and nulls are left alone."""
    if not isinstance(place, dict):
        return value
    if isinstance(value, list):
        return [_as_on_the_wire(item, place) for item in value]
    if not isinstance(value, dict):
        return value
    given = ((respell(key), child) for key, child in value.items() if child is not None)
    return {key: _as_on_the_wire(child, place.get(key)) for key, child in given}


def _numbered(entries: Iterator[Entry]) -> Iterator[Entry]:
    """Each setup starts a connection, and so does a setupComplete that follows none."""
    conn, started, setting_up = 1, False, False
    for entry in entries:
        keys = fields(entry.body)
        conn += started and ("setup" in keys or ("setupComplete" in keys and not setting_up))
        setting_up = "setup" in keys or (setting_up and "setupComplete" not in keys)
        started |= entry.name is None
        yield entry if entry.name else entry._replace(conn=conn)


IMPORTER = Importer(
    "messages",
    "bare server messages (one to a line, or a JSON array)",
    _read,
    shared_suffixes=(".json",),
    marks=(b'"serverContent"', b'"server_content"', b'"setupComplete"', b'"setup_complete"'),
    by_line=True,
)
