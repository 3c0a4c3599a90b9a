"""Recognises routine frames as they came off the wire, without parsing them.

Audio frames differ only in their base64. What surrounds it is parsed and redacted once, by the
ordinary redactor, and becomes a template only if that found nothing private.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import orjson

from tracekit.protocol import audio, runs
from tracekit.protocol.runs import Template
from tracekit.trace import limits
from tracekit.trace.redaction.redactor import Redactor

OTHER = "."  # the kind of a step that cannot be part of a run

_DATA = re.compile(rb'"data": ?"')
_AROUND = 256  # bytes, with room for pretty-printing
_EMPTY_BYTES = 32
_STAND_IN = b"AAAA" * 5
_STAND_IN_SUMMARY = re.compile(rb'"data":\{"bytes":15,[^}]*\}')
_SILENT_PROBES = audio.windows(512)(b"A" * 512, 0)
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_="
_QUOTE, _BACKSLASH, _PADDING = b'"\\='
_MOST_LAYOUTS = 512


@dataclass(frozen=True, slots=True)
class Layout:
    """What frames of one length share."""

    kind: str
    template: Template | None = None
    size: int = 0
    opening: bytes = b""  # up to the base64
    ending: bytes = b""  # from its padding on
    start: int = 0  # of the base64
    end: int = 0
    windows: Callable[[bytes, int], tuple[bytes, ...]] | None = None  # if it is long enough


class Measured(NamedTuple):
    """One value for each step."""

    kinds: str
    layouts: list[Layout]
    sizes: list[int]
    levels: list[int]
    data: list[bytes]  # the base64, if it was asked for


_NO_LAYOUT = Layout(OTHER)
_KIND, _SIZE = attrgetter("kind"), attrgetter("size")
_by_length: dict[tuple[str, int], Layout] = {}


def measure(
    directions: Sequence[str], frames: Sequence[bytes | str | None], data: bool
) -> Measured:
    """Consecutive steps, with None for one that must have a line of its own.

    This is most of the recorder's work, so whatever can be done for all frames at once is.
    """
    layouts, payloads = [], []
    probes: list[bytes] = []
    for direction, frame in zip(directions, frames, strict=True):
        payload = frame.encode("utf-8", "replace") if isinstance(frame, str) else frame or b""
        layout = _NO_LAYOUT if frame is None else layout_of(direction, payload)
        layouts.append(layout)
        payloads.append(payload)
        probes += layout.windows(payload, layout.start) if layout.windows else _SILENT_PROBES
    probed = audio.peaks(probes)
    levels = probed or [runs.NO_LEVEL] * len(layouts)
    for index, level in enumerate(levels) if min(levels) <= audio.SILENCE_DB else ():
        if level <= audio.SILENCE_DB and (layout := layouts[index]).size:
            encoded = payloads[index][layout.start : layout.end]
            if probed and layout.windows:
                levels[index] = audio.confirmed(level, encoded)
            else:
                size, levels[index], _ = audio.listen(encoded)
                layouts[index] = layout if size == layout.size else _NO_LAYOUT
    kept = _base64(layouts, payloads) if data else []
    return Measured("".join(map(_KIND, layouts)), layouts, list(map(_SIZE, layouts)), levels, kept)


def _base64(layouts: list[Layout], payloads: list[bytes]) -> list[bytes]:
    """It goes into the line as it is, so a frame with anything else there loses its layout."""
    kept = [payload[one.start : one.end] for one, payload in zip(layouts, payloads, strict=True)]
    for index, data in enumerate(kept):
        if data.translate(None, _BASE64):
            layouts[index] = _NO_LAYOUT
    return kept


def layout_of(direction: str, payload: bytes) -> Layout:
    """Its kind is OTHER unless the frame is routine."""
    layout = _by_length.get((direction, len(payload)))
    if not (
        layout
        and payload.startswith(layout.opening)
        and payload.endswith(layout.ending)
        and payload[-len(layout.ending) - 1] != _PADDING
    ):
        if len(payload) <= _EMPTY_BYTES:
            return _empty(payload) if direction == "server" else _NO_LAYOUT
        if not (layout := _find_layout(direction, payload)):
            return _NO_LAYOUT
        if len(_by_length) >= _MOST_LAYOUTS:
            _by_length.clear()
        _by_length[direction, len(payload)] = layout
    if (
        payload.find(_QUOTE, layout.start) != layout.end
        or _BACKSLASH in payload
        or payload.startswith(audio.CONTAINER_STARTS, layout.start)
    ):
        return _NO_LAYOUT
    return layout


def _find_layout(direction: str, payload: bytes) -> Layout | None:
    found = _DATA.search(payload, 0, _AROUND)
    end = payload.find(b'"', found.end()) if found else -1
    if not found or end < 0 or len(payload) - end > _AROUND:
        return None
    start = found.end()
    opening, closing, data = payload[:start], payload[end:], payload[start:end]
    # A repeated key would take the place of the one found. Text never repeats, so is not cached.
    if b"data" in closing.lower() or b"text" in closing or b"text" in opening:
        return None
    template, size = _template(direction, opening, closing), audio.size_of(data)
    if template is None or size < 2:
        return None
    windows = audio.windows(len(data)) if len(data) > audio.PROBED_LENGTH else None
    ending = b"=" * data.count(b"=", -2) + closing
    return Layout(template.kind, template, size, opening, ending, start, end, windows)


@lru_cache(maxsize=64)
def _template(direction: str, opening: bytes, closing: bytes) -> Template | None:
    try:
        message = _redacted(direction, opening + _STAND_IN + closing)
        text, found = _STAND_IN_SUMMARY.subn(b'"data":null', message)
        template = runs.template(runs.MIC if direction == "client" else runs.MODEL, text)
    except ValueError:
        return None
    return template if found == text.count(b'"data":') == 1 else None


@lru_cache(maxsize=64)
def _empty(payload: bytes) -> Layout:
    try:
        return Layout(runs.EMPTY, runs.template(runs.EMPTY, _redacted("server", payload)))
    except ValueError:
        return _NO_LAYOUT


def _redacted(direction: str, payload: bytes) -> bytes:
    if not isinstance(parsed := limits.loads(payload) if payload else {}, dict):
        raise ValueError("it is not a JSON object")
    message = orjson.dumps(Redactor(bytes(32)).frame(direction, parsed))
    if b"<" in message:
        raise ValueError("part of it is private")
    return message
