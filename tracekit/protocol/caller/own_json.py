"""What an app and its own page say to each other, when nobody has described it.

Audio is a binary frame, or any long string in base64. Other frames are known by the words in their
keys and tags. A wrong guess at audio does no harm, since the follower finds no speech in it.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tracekit.protocol.audio import decode
from tracekit.protocol.caller.meaning import FLUSH, OTHER, ROUTINE, Meaning, parsed

_MOST_VALUES, _DEEPEST = 200, 8
_SHORTEST_BASE64, _LONGEST_TAG = 64, 48
_WAV_HEADER = 44
_BASE64 = re.compile(r"(data:audio/[\w;=+.-]{1,60},)?[\w+/-]{64}", re.ASCII)
_PLAIN_WORDS = re.compile(rb"[A-Za-z][A-Za-z_ :.-]{3,47}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NOT_AUDIO = re.compile("image|video|photo|handle|signature|token|text|transcript", re.I)
_PICTURE = re.compile("image|video|photo", re.I)
_PROSE = re.compile("text|transcript|content|delta|caption", re.I)

# The words of each kind of frame. Of those that fit, the first wins.
_FLUSH = re.compile(
    r"\b(interrupt(ed|ion)?|barge ?in|barged|speech started)\b"
    r"|^((audio|buffer|output|playback|player) )*clear( (audio|buffer|playback|player|queue))*$"
)
_NOTICE = re.compile(r"\b(error|fail|clos|disconnect|reconnect|expire|session|status|state)")
_STOP = re.compile(r"\b(clear|flush|stop|cancel|truncate|reset|abort|kill|discard|drop)")
_ROUTINE = re.compile(
    r"\b(text|transcri|caption|turn|complete|done|usage|token|tool|function|partial|content"
    r"|ping|pong|heartbeat|keep ?alive|audio|user|model|assistant|gemini|agent)"
)


def read(frame: str | bytes) -> Meaning:
    message = message_in(frame)
    if isinstance(message, bytes):
        return Meaning("audio", samples_in(message))
    values = list(islice(_values("", message, 0), _MOST_VALUES))
    strings = [(key, value) for key, value in values if isinstance(value, str)]
    tags = [(key, value) for key, value in strings if len(value) <= _LONGEST_TAG]
    if not any(_PICTURE.search(value) for _, value in tags):
        blobs = (_blob(value) for key, value in strings if not _NOT_AUDIO.search(key))
        if audio := b"".join(blobs):
            return Meaning("audio", audio)
    return _by_words(values, tags)


def message_in(frame: str | bytes) -> Any:
    """A frame's JSON, or else its text; or its bytes, if they may be audio."""
    if isinstance(frame, str):
        return frame if (message := parsed(frame)) is None else message
    # Some apps send JSON in binary frames, with or without a byte before it that says so.
    start = frame.find(b"{", 0, 2)
    if start >= 0 and frame.endswith((b"}", b"\n")) and (message := parsed(frame[start:])):
        return message
    return frame.decode() if _PLAIN_WORDS.fullmatch(frame) else frame if len(frame) > 1 else None


def samples_in(data: bytes) -> bytes:
    """Without a file's header, or the odd byte that says what kind of frame it is."""
    return data[_WAV_HEADER:] if data.startswith(b"RIFF") else data[len(data) % 2 :]


def _blob(text: str) -> bytes:
    start = _BASE64.match(text) if len(text) >= _SHORTEST_BASE64 else None
    return samples_in(decode(text[len(start[1] or "") :])) if start else b""


def _values(key: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    yield key, value
    if depth < _DEEPEST and isinstance(value, dict):
        for name, child in value.items():
            yield from _values(name, child, depth + 1)
    elif depth < _DEEPEST and isinstance(value, list):
        for child in value:
            yield from _values(key, child, depth + 1)


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text[:_LONGEST_TAG])).lower()


def _by_words(values: list[tuple[str, Any]], tags: list[tuple[str, str]]) -> Meaning:
    flags = [_words(key) for key, value in values if value is True or value == {}]
    # What somebody said is no tag, even if it is "stop".
    spoken = any(_PROSE.search(value) for _, value in tags)
    named = [
        _words(value)
        for key, value in tags
        if not (_PROSE.search(key) or (spoken and key in ("data", "message", "value")))
    ]
    if any(map(_FLUSH.search, (*flags, *named))):
        return FLUSH
    if any(map(_STOP.search, (*flags, *named))):
        return Meaning("stop")
    keys = [_words(key) for key, value in values if value]
    if any(map(_NOTICE.search, named)) or "error" in keys:
        return OTHER
    tag = next((value for key, value in tags if key in ("type", "event")), None)
    return ROUTINE if any(map(_ROUTINE.search, [_words(tag)] if tag else keys + named)) else OTHER
