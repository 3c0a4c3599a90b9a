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
from tracekit.trace.redact import Redactor

_DATA = re.compile(rb'"data": ?"')
_AROUND = 256  # bytes, with room for pretty-printing
_STAND_IN = b"AAAA" * 5


class _Mould(NamedTuple):
    before: bytes
    after: bytes
    rate: int | None


def stored(direction: str, frame: bytes | str) -> bytes | None:
    """The `dir`, `event` and `message` of the frame's line, or None if it is no such frame."""
    payload = frame.encode(errors="replace") if isinstance(frame, str) else frame
    if payload in (b"{}", b"{}\n"):
        return b'"dir":"%s","event":"empty","message":{}' % direction.encode()
    found = _DATA.search(payload, 0, _AROUND)
    if found is None:
        return None
    start = found.end()
    end = payload.find(b'"', start)
    data, after = payload[start:end], payload[end:]
    if end < 0 or len(after) > _AROUND or b"\\" in data or b"text" in after:
        return None
    mould = _mould(direction, payload[:start], after)
    if mould is None:
        return None
    return mould.before + orjson.dumps(audio.summarise(data, mould.rate)) + mould.after


@lru_cache(maxsize=64)
def _mould(direction: str, before: bytes, after: bytes) -> _Mould | None:
    if b"data" in after.lower():  # a repeated key would take the place of the one found
        return None
    try:
        entry = frame_entry(None, 0, direction, before + _STAND_IN + after)
    except ValueError:
        return None
    event = parse(0, Redactor(bytes(32)).entry(entry))
    line = orjson.dumps({"dir": direction, "event": event.kind, "message": event.body})[1:-1]
    match event.parts:
        case [p.MicAudio(chunk) | p.ModelAudio(chunk)] if b"<" not in line:
            pieces = line.split(orjson.dumps(audio.summarise(_STAND_IN, chunk.rate)))
            return _Mould(pieces[0], pieces[1], chunk.rate) if len(pieces) == 2 else None
    return None
