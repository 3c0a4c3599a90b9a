"""How samples are stored, and what can be read from them without decoding.

In every encoding that a caller uses, one byte of each sample holds its sign and its rough size. So
a slice and a table give both, at the speed of a copy.
"""

from collections.abc import Callable
from typing import NamedTuple

GRID = 8000  # samples a second, at which all audio is compared
QUIET_DB = -48  # stands for every level that the one byte cannot tell from silence

# A sample on the grid is a *mark*: one byte, with these bits.
NEGATIVE, AUDIBLE, LOUD = 1, 2, 4
_AUDIBLE_FROM, _LOUD_FROM = 256, 1024  # of 32768


def from_mulaw(byte: int) -> int:
    byte ^= 0xFF
    size = ((((byte & 15) << 3) + 132) << (byte >> 4 & 7)) - 132
    return -size if byte & 128 else size


def from_alaw(byte: int) -> int:
    byte ^= 0x55
    power, size = byte >> 4 & 7, ((byte & 15) << 4) + 8
    size = (size + 256) << (power - 1) if power else size
    return size if byte & 128 else -size


def _from_high_byte(byte: int) -> int:
    return byte * 256 if byte < 128 else (byte - 255) * 256 - 1


def _from_exponent(byte: int) -> int:
    size = int(32768 * 4.0 ** (min(byte & 127, 63) - 63) / 2)
    return -size - 1 if byte & 128 else size


class _Layout(NamedTuple):
    width: int  # bytes in a sample
    telling: int  # which of them has the sign
    marks: bytes  # for each value of that byte
    bits: bytes  # and the bits in the size of such a sample


def _layout(width: int, telling: int, value: Callable[[int], int]) -> _Layout:
    samples = [value(byte) for byte in range(256)]
    marks = (
        NEGATIVE * (one < 0)
        | AUDIBLE * (abs(one) >= _AUDIBLE_FROM)
        | LOUD * (abs(one) >= _LOUD_FROM)
        for one in samples
    )
    return _Layout(width, telling, bytes(marks), bytes(abs(one).bit_length() for one in samples))


ENCODINGS = {
    "pcm16": _layout(2, 1, _from_high_byte),
    "mulaw": _layout(1, 0, from_mulaw),
    "alaw": _layout(1, 0, from_alaw),
    "float32": _layout(4, 3, _from_exponent),
    "pcm16be": _layout(2, 0, _from_high_byte),  # which is also PCM that is out by one byte
}


class Coding(NamedTuple):
    encoding: str
    rate: int  # samples a second. Two channels count as twice the rate

    @property
    def width(self) -> int:
        return ENCODINGS[self.encoding].width

    @property
    def byte_rate(self) -> int:
        return self.rate * ENCODINGS[self.encoding].width

    def ms(self, size: int) -> float:
        return size * 1000 / self.byte_rate

    def marks(self, data: bytes, before: int = 0) -> bytes:
        """The audio on the grid. `before` is how many bytes of its stream came before it."""
        width, telling, marks, _ = ENCODINGS[self.encoding]
        step, rest = divmod(self.rate, GRID)
        if not rest:
            return data[(telling - before) % (step * width) :: step * width].translate(marks)
        samples = data[(telling - before) % width :: width].translate(marks)
        rate, first = self.rate, -((telling - before) // width)
        points = range(-(-first * GRID // rate), -(-(first + len(samples)) * GRID // rate))
        return bytes([samples[point * rate // GRID - first] for point in points])

    def level(self, data: bytes, before: int = 0) -> int:
        """The peak, rounded up to a multiple of 6 dBFS."""
        width, telling, _, bits = ENCODINGS[self.encoding]
        sizes = data[(telling - before) % width :: width].translate(bits)
        for count in range(15, 8, -1):
            if count in sizes:
                return 6 * (count - 15)
        return QUIET_DB
