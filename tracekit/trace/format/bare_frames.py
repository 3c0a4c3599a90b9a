"""A short cut for frames that hold nothing, or one chunk of audio: nearly all of a call's.

Audio frames differ only in their base64. What surrounds it is parsed and redacted once, by the
ordinary redactor, and kept as a mould. A mould is made only if that found nothing private.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import orjson

from tracekit.protocol import audio
from tracekit.protocol import parts as p
from tracekit.protocol.event import parse
from tracekit.trace.importers.frames import frame_entry
from tracekit.trace.redaction.redactor import Redactor

_DATA = re.compile(rb'"data": ?"')
_AROUND = 256  # bytes, with room for pretty-printing
_STAND_IN = b"AAAA" * 5
_EMPTY = b'"dir":"server","event":"empty","message":{}'
_MOST_CASTS = 512


class _Mould(NamedTuple):
    opening: bytes  # of the frame, up to its base64
    closing: bytes
    before: bytes  # in the line, up to the summary
    after: bytes
    rate: int | None
    casts: dict[audio.Sound, bytes]


_latest: dict[str, _Mould] = {}


def stored(direction: str, frame: bytes | str) -> bytes | None:
    """The `dir`, `event` and `message` of the frame's line, or None if it is no such frame."""
    payload = frame.encode("utf-8", "replace") if isinstance(frame, str) else frame
    mould = _latest.get(direction)
    if not (mould and payload.startswith(mould.opening) and payload.endswith(mould.closing)):
        if direction == "server" and payload in (b"{}", b"{}\n"):
            return _EMPTY
        if not (mould := _mould_for(direction, payload)):
            return None
        _latest[direction] = mould
    opening, closing, before, after, rate, casts = mould
    data = payload[len(opening) : -len(closing)]
    if not data or b'"' in data or b"\\" in data:
        return None
    sound = audio.listen(data)
    if sound not in casts:
        if len(casts) >= _MOST_CASTS:
            casts.clear()
        casts[sound] = before + orjson.dumps(audio.summary(sound, rate)) + after
    return casts[sound]


def _mould_for(direction: str, payload: bytes) -> _Mould | None:
    found = _DATA.search(payload, 0, _AROUND)
    end = payload.find(b'"', found.end()) if found else -1
    if not found or end < 0 or len(payload) - end > _AROUND or b"text" in payload[end:]:
        return None
    return _mould(direction, payload[: found.end()], payload[end:])


@lru_cache(maxsize=64)
def _mould(direction: str, opening: bytes, closing: bytes) -> _Mould | None:
    if b"data" in closing.lower():  # a repeated key would take the place of the one found
        return None
    try:
        entry = frame_entry(None, 0, direction, opening + _STAND_IN + closing)
    except ValueError:
        return None
    event = parse(0, Redactor(bytes(32)).entry(entry))
    line = orjson.dumps({"dir": direction, "event": event.kind, "message": event.body})[1:-1]
    match event.parts:
        case [p.MicAudio(chunk) | p.ModelAudio(chunk)] if b"<" not in line:
            pieces = line.split(orjson.dumps(audio.summarise(_STAND_IN, chunk.rate)))
            if len(pieces) == 2:
                return _Mould(opening, closing, pieces[0], pieces[1], chunk.rate, {})
    return None
