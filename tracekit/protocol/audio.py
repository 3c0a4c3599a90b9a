"""What can be said about a chunk of media without keeping it."""

import binascii
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from tracekit.protocol import values
from tracekit.protocol.shape import Json

MIC_RATE = 16_000
MODEL_RATE = 24_000
SILENCE_DB = -60
SPEECH_DB = -30
PROBED_LENGTH = 256  # base64 that is no longer is decoded whole

_MIME = re.compile(r"(audio|video|image|text|application)/[\w.+-]{1,32}(; ?\w+=\w{1,8}){0,4}", re.I)
_PCM = re.compile(r"audio/(?:pcm|l16)\b(?:.*rate=([1-9][0-9]{2,5})\b)?", re.I)
_MUTED = re.compile(rb"A*+=*")
_CONTAINERS = {b"RIFF": "wav", b"\x1a\x45\xdf\xa3": "webm", b"OggS": "ogg"}
CONTAINER_STARTS = tuple(binascii.b2a_base64(start)[:5] for start in _CONTAINERS)
# Uneven, so that a steady tone is not met at the same phase each time.
_SPACING = (0.071, 0.113, 0.089, 0.137, 0.059, 0.127, 0.101, 0.149, 0.107, 0)
_PROBES = len(_SPACING)
_SAMPLES = 3 * _PROBES
_DECIBELS = [min(0, 6 * (bits - 15)) for bits in range(17)]
_HIGH_BYTE = b"\x00" * 32 + b"\x01" * 193 + b"\xff" * 31

Sound: TypeAlias = tuple[int, int, str | None]  # size, level and container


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
    encoded = data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else b""
    try:  # translate() would look at each byte, and take several times as long
        return binascii.a2b_base64(encoded.replace(b"-", b"+").replace(b"_", b"/") + b"==")
    except ValueError:
        return b""


def summarise(data: object, rate: int | None) -> Json:
    """What a redacted trace stores in place of a blob."""
    encoded = data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else b""
    return summary(listen(encoded), rate)


def summary(sound: Sound, rate: int | None) -> Json:
    size, db, container = sound
    timed = {"ms": size * 500 // rate, "db": db} if rate and size > 1 else {}
    return {"bytes": size, **timed, **({"container": container} if container else {})}


def listen(data: bytes) -> Sound:
    """A few samples from along the base64, the first included, are enough for a coarse level.
    Decoding all of it would be most of the recorder's work."""
    length = len(data)
    if length > PROBED_LENGTH and b"\n" not in data:
        probes = windows(length)(data, 0)
        if levels := peaks(probes):
            container = _CONTAINERS.get(decode(probes[0])[:4])
            return size_of(data), confirmed(levels[0], data), container
    raw = decode(data)
    return len(raw), _level(raw), _CONTAINERS.get(raw[:4])


def size_of(data: bytes) -> int:
    return (len(data) - data.count(b"=", -2)) * 3 // 4


@lru_cache(maxsize=256)
def windows(length: int) -> Callable[[bytes, int], tuple[bytes, ...]]:
    """Picks probes from base64 of this length at an offset. Each is three whole samples."""
    spare = length // 8 - 1 - _PROBES
    return struct.Struct("".join(f"8s{int(spare * share) * 8}x" for share in _SPACING)).unpack_from


def peaks(probes: Sequence[bytes]) -> list[int]:
    """The level of each chunk, given the probes of one after another. Empty if any is not base64.

    The samples are the 16-bit lanes of one integer, so each step below works on all at once. The
    highest bit in a chunk's OR is that of its largest sample.
    """
    raw = decode(b"".join(probes))
    if len(raw) != 6 * len(probes):
        return []
    lanes = int.from_bytes(raw, "little")
    signs = lanes >> 15 & _ones(len(raw) // 2)
    lanes = (lanes ^ signs * 0xFFFF) + signs  # their absolute values
    for shift in 16, 32, 64, 128, 16 * (_SAMPLES - 16):
        lanes |= lanes >> shift
    firsts = memoryview(lanes.to_bytes(len(raw), "little")).cast("H")[::_SAMPLES]
    return [_DECIBELS[bits] for bits in map(int.bit_length, firsts)]


def confirmed(level: int, data: bytes) -> int:
    """Silence is a finding, so it is only declared after a look at every sample."""
    if level > SILENCE_DB or _MUTED.fullmatch(data):
        return level
    return level if _all_silent(raw := decode(data)) else _level(raw)


def measure(blob: Json, default_rate: int) -> Audio:
    """A blob, whether it holds its data or a summary of it."""
    rate = pcm_rate(blob.get("mimeType"), default_rate)
    data = blob.get("data")
    known = data if isinstance(data, dict) else summarise(data, rate)
    size = values.count(known.get("bytes")) or 0
    db = values.number(known.get("db"))
    container = known.get("container")
    return Audio(
        size=size,
        rate=rate,
        ms=size * 500 / rate if rate else 0.0,
        db=None if db is None else int(db),
        container=container if container in _CONTAINERS.values() else None,
    )


@lru_cache(maxsize=128)
def _ones(lanes: int) -> int:
    return int.from_bytes(b"\1\0" * lanes, "little")


def _level(raw: bytes) -> int:
    samples = memoryview(raw)[: len(raw) & ~1].cast("h").tolist() or [0]
    return _DECIBELS[max(max(samples), -min(samples)).bit_length()]


def _all_silent(raw: bytes) -> bool:
    """Whether every sample is within 31 of zero: then its low byte implies its high one."""
    implied = raw[::2].translate(_HIGH_BYTE)
    return implied == raw[1::2] and b"\x01" not in implied
