"""The call's audio at telephone quality, a third of the size of `export wav`'s."""

import struct
from functools import cache

from tracekit.export import wav
from tracekit.report.scan import Scan
from tracekit.trace.source import Source

_RATE = 16_000
_LONGEST_SILENCE_S = 600  # that is added at the end
# Its format code in a WAV file. Browsers play it, and the `wave` module cannot write it.
_MU_LAW = 7


def sound(source: Source, scan: Scan) -> tuple[bytes, wav.Basis]:
    """A stereo WAV file. It lasts to the end of the call, since a silence may be the fault."""
    timeline, stereo = scan.timeline, wav.stereo(source, scan, _RATE)
    length_ms = timeline.end_ms - timeline.start_ms if timeline.timed else 0
    samples = memoryview(stereo.samples).cast("B").cast("H")
    data = bytes(map(_mu_law().__getitem__, samples))
    frames = min(round(length_ms * _RATE / 1000), len(data) // 2 + _LONGEST_SILENCE_S * _RATE)
    data = data.ljust(2 * frames, bytes(_mu_law()[:1]))
    form = struct.pack("<HHIIHHH", _MU_LAW, 2, _RATE, 2 * _RATE, 2, 8, 0)
    return _chunk(b"RIFF", b"WAVE" + _chunk(b"fmt ", form) + _chunk(b"data", data)), stereo.basis


def _chunk(name: bytes, body: bytes) -> bytes:
    return name + struct.pack("<I", len(body)) + body


@cache
def _mu_law() -> list[int]:
    """G.711's byte for each 16-bit sample, which is read as unsigned."""

    def encoded(sample: int) -> int:
        biased = min(abs(sample), 32635) + 132
        exponent = biased.bit_length() - 8
        return ~((sample < 0) << 7 | exponent << 4 | (biased >> (exponent + 3)) & 15) & 255

    return [*map(encoded, range(32768)), *map(encoded, range(-32768, 0))]
