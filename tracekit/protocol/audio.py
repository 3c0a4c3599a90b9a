"""What can be said about a chunk of media without keeping it."""

import binascii
import re
from dataclasses import dataclass
from functools import lru_cache

from tracekit.protocol import values
from tracekit.protocol.shape import Json

MIC_RATE = 16_000
MODEL_RATE = 24_000
SILENCE_DB = -60
SPEECH_DB = -30

_MIME = re.compile(r"(audio|video|image|text|application)/[\w.+-]{1,32}(; ?\w+=\w{1,8}){0,4}", re.I)
_PCM = re.compile(r"audio/(?:pcm|l16)\b(?:.*rate=([1-9][0-9]{2,5})\b)?", re.I)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_CONTAINERS = ("wav", "webm", "ogg")
_PROBES = 24


@dataclass(frozen=True, slots=True)
class Audio:
    size: int
    rate: int | None  # None unless labelled as PCM
    ms: float
    db: int | None  # the peak, rounded up to a multiple of 6 dBFS
    container: str | None


def is_mime(value: object) -> bool:
    return isinstance(value, str) and _MIME.fullmatch(value) is not None


def pcm_rate(mime: object, default: int) -> int | None:
    return _pcm_rate(mime, default) if isinstance(mime, str) and len(mime) < 128 else None


@lru_cache(maxsize=64)
def _pcm_rate(mime: str, default: int) -> int | None:
    match = _PCM.match(mime) if is_mime(mime) else None
    return int(match[1] or default) if match else None


def decode(data: object) -> bytes:
    """The bytes of a blob in either base64 alphabet; none if it was redacted or is broken."""
    if not isinstance(data, str):
        return b""
    try:
        return binascii.a2b_base64(data.encode().translate(_URL_SAFE) + b"==")
    except ValueError:
        return b""


def summarise(data: object, rate: int | None) -> Json:
    """What a redacted trace stores in place of a blob."""
    raw = decode(data)
    summary: Json = {"bytes": len(raw)}
    if rate and len(raw) > 1:
        summary["ms"] = len(raw) * 500 // rate
        summary["db"] = _level(raw)
    if container := _container(raw):
        summary["container"] = container
    return summary


def measure(blob: Json, default_rate: int) -> Audio:
    """A blob, whether it holds its data or a summary of it."""
    rate = pcm_rate(blob.get("mimeType"), default_rate)
    data = blob.get("data")
    summary = data if isinstance(data, dict) else summarise(data, rate)
    size = values.count(summary.get("bytes")) or 0
    db = values.number(summary.get("db"))
    container = summary.get("container")
    return Audio(
        size=size,
        rate=rate,
        ms=size * 500 / rate if rate else 0.0,
        db=None if db is None else int(db),
        container=container if container in _CONTAINERS else None,
    )


def _level(raw: bytes) -> int:
    # A few samples are enough for a coarse level, and the recorder pays for each one.
    # Silence is a finding, though, so it is only declared after a look at all of them.
    samples = memoryview(raw)[: len(raw) & ~1].cast("h")
    probes = samples[:: len(samples) // _PROBES | 1].tolist()
    db = _decibels(max(max(probes), -min(probes)))
    if db <= SILENCE_DB and raw.count(0) != len(raw):
        distinct = set(samples)
        return _decibels(max(max(distinct), -min(distinct)))
    return db


def _decibels(peak: int) -> int:
    return min(0, 6 * (peak.bit_length() - 15))


def _container(raw: bytes) -> str | None:
    if not raw.startswith((b"RIFF", b"\x1a\x45\xdf\xa3", b"OggS")):
        return None
    return {b"R": "wav", b"O": "ogg"}.get(raw[:1], "webm")
