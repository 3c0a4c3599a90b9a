"""Recognises routine frames as they came off the wire, without parsing them.

Audio frames differ only in their base64. What surrounds it is parsed and redacted once, by the
ordinary redactor, and becomes a template only if that found nothing private.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import orjson

from tracekit.protocol import audio, runs
from tracekit.protocol.runs import Template
from tracekit.trace.importers.frames import frame_entry
from tracekit.trace.redaction.redactor import Redactor

_DATA = re.compile(rb'"data": ?"')
_AROUND = 256  # bytes, with room for pretty-printing
_EMPTY_BYTES = 32
_STAND_IN = b"AAAA" * 5
_STAND_IN_SUMMARY = re.compile(rb'"data":\{"bytes":15,[^}]*\}')


class _Layout(NamedTuple):
    opening: bytes  # of the frame, up to its base64
    closing: bytes
    template: Template


_latest: dict[str, _Layout] = {}


def recognise(direction: str, payload: bytes) -> tuple[Template, int, int, bytes] | None:
    """The template, size, level and base64 of a frame that can be part of a run."""
    layout = _latest.get(direction)
    if not (layout and payload.startswith(layout[0]) and payload.endswith(layout[1])):
        if len(payload) <= _EMPTY_BYTES:
            empty = _empty(payload) if direction == "server" else None
            return (empty, 0, runs.NO_LEVEL, b"") if empty else None
        if not (layout := _find_layout(direction, payload)):
            return None
        _latest[direction] = layout
    opening, closing, template = layout
    data = payload[len(opening) : -len(closing)]
    if b'"' in data or b"\\" in data:
        return None
    size, level, container = audio.listen(data)
    return None if container or size < 2 else (template, size, level, data)


def _find_layout(direction: str, payload: bytes) -> _Layout | None:
    found = _DATA.search(payload, 0, _AROUND)
    end = payload.find(b'"', found.end()) if found else -1
    if not found or end < 0 or len(payload) - end > _AROUND:
        return None
    opening, closing = payload[: found.end()], payload[end:]
    # A repeated key would take the place of the one found. Text never repeats, so is not cached.
    if b"data" in closing.lower() or b"text" in closing or b"text" in opening:
        return None
    return _layout(direction, opening, closing)


@lru_cache(maxsize=64)
def _layout(direction: str, opening: bytes, closing: bytes) -> _Layout | None:
    try:
        message = _redacted(direction, opening + _STAND_IN + closing)
        text, found = _STAND_IN_SUMMARY.subn(b'"data":null', message)
        template = runs.template(runs.MIC if direction == "client" else runs.MODEL, text)
    except ValueError:
        return None
    return _Layout(opening, closing, template) if found == text.count(b'"data":') == 1 else None


@lru_cache(maxsize=64)
def _empty(payload: bytes) -> Template | None:
    try:
        return runs.template(runs.EMPTY, _redacted("server", payload))
    except ValueError:
        return None


def _redacted(direction: str, payload: bytes) -> bytes:
    entry = Redactor(bytes(32)).entry(frame_entry(None, 0, direction, payload))
    message = orjson.dumps(entry.body)
    if b"<" in message:
        raise ValueError("part of it is private")
    return message
