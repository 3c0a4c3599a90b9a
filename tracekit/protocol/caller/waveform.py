"""Audio that entered the app, kept so that it can be found in what leaves.

Resampling, companding and gain all leave a wave's sign where it was. So two pieces of audio are the
same if their signs agree wherever the original is audible. A piece is one large integer here, and
each step works on all of its samples at once.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from tracekit.protocol.caller.coding import GRID, LOUD, NEGATIVE, Coding

PER_MS = GRID // 1000
# The share of signs that may differ. The more tries that chance has, the fewer it may be.
SAME, SURELY_SAME, IDENTICAL = 0.16, 0.075, 0.005

_KEPT = 120 * GRID  # a model can be this far ahead of an app that paces its speech
_CLICK = 20 * PER_MS
_ALIGNED = 0.03
_DRIFT = 8  # how far a resampler, or a header on each frame, may have moved the audio
_HALF_WAVE = re.compile(rb"0{4,}|1{4,}")
_FEWEST_PROBES, _MOST_PROBES = 10, 28
_CANDIDATES = 16
_DIGITS = bytes(b"01"[mark & NEGATIVE] for mark in range(256))
_IS_LOUD = bytes(bool(mark & LOUD) for mark in range(256))


@lru_cache(maxsize=64)
def _ones(count: int) -> int:
    return int.from_bytes(b"\1" * count, "little")


def _quiet(loud: bytearray) -> int:
    """How much comes before the first sound. A click is none."""
    at = loud.find(1)
    while at >= 0 and loud.count(1, at, at + _CLICK) * 4 < _CLICK:
        at = loud.find(1, at + _CLICK // 2)
    return at if at >= 0 else len(loud)


class Waveform:
    """One stream: a connection's speech, or a caller's. Positions count marks from its start."""

    def __init__(self, conn: int = 0) -> None:
        self.conn = conn
        self.found_until = 0  # the end of what was last found, in any call
        self.strayed_ms = 0.0  # found in other calls, and not yet reported
        self.start = 0  # of what is still kept
        self._marks = bytearray()
        self._bytes = 0

    @property
    def end(self) -> int:
        return self.start + len(self._marks)

    def add(self, data: bytes, coding: Coding) -> None:
        self._marks += coding.marks(data, self._bytes)
        self._bytes += len(data)
        if len(self._marks) > _KEPT * 1.25:
            self.start = self.end - _KEPT
            del self._marks[:-_KEPT]

    def near(self, piece: bytes, position: int, most: float = SAME) -> int | None:
        """Where the piece is, if that is at this position or within a resampler's drift of it."""
        signs = int.from_bytes(piece, "little")
        least = self._difference(signs, len(piece), position)
        if least <= min(most, _ALIGNED):
            return position
        if least >= 1:
            return None
        best = position
        for step in 1, -1:
            for shifted in range(position + step, position + step * (_DRIFT + 1), step):
                difference = self._difference(signs, len(piece), shifted)
                if difference >= least:
                    break
                best, least = shifted, difference
        return best if least <= most else None

    def search(self, piece: bytes, start: int, stop: int, most: float) -> int | None:
        """The first place of the piece that begins in that range."""
        start = max(start, self.start)
        waves = [wave.span() for wave in _HALF_WAVE.finditer(piece.translate(_DIGITS))]
        if len(waves) < _FEWEST_PROBES:
            return None
        lengths = [end - begin for begin, end in waves[1:-1]]
        # A beep is much like any long vowel, and a very short piece like much else.
        if max(lengths) - min(lengths) <= 2 or len(piece) <= _CLICK:
            most = min(most, _ALIGNED)
        waves.sort(key=lambda wave: wave[0] - wave[1])
        probes = [(begin + end) // 2 for begin, end in waves[:_MOST_PROBES]]
        for candidate in self._candidates(piece, probes, start, min(stop + len(piece), self.end)):
            if (position := self.near(piece, start + candidate, most)) is not None:
                return position
        return None

    def quiet_before(self, position: int, limit: int) -> int:
        """How much before a position, back to `limit`, is too quiet to be missed."""
        return _quiet(self._slice(limit, position).translate(_IS_LOUD)[::-1])

    def quiet_after(self, position: int, limit: int) -> int:
        return _quiet(self._slice(position, limit).translate(_IS_LOUD))

    def loud_between(self, start: int, stop: int) -> int:
        return self._slice(start, stop).translate(_IS_LOUD).count(1)

    def _slice(self, start: int, stop: int) -> bytearray:
        return self._marks[max(0, start - self.start) : max(0, stop - self.start)]

    def _difference(self, signs: int, count: int, position: int) -> float:
        """The share of audible samples whose sign differs; 1 if too few are audible to tell."""
        at = position - self.start
        if at < -_DRIFT:
            return 1
        marks = int.from_bytes(self._marks[max(0, at) : max(0, at + count)], "little")
        if at < 0:
            marks <<= -8 * at
        audible = marks >> 1 & _ones(count)
        total = audible.bit_count()
        return ((marks ^ signs) & audible).bit_count() / total if total * 8 > count else 1

    def _candidates(self, piece: bytes, probes: list[int], start: int, stop: int) -> Iterator[int]:
        """The offsets at which each probe, the middle of a long half wave, has the piece's sign."""
        places = stop - start - len(piece) + 1
        if places <= 0:
            return
        negative = int(self._slice(start, stop).translate(_DIGITS)[::-1], 2)
        by_sign = negative ^ ((1 << (stop - start)) - 1), negative
        possible = (1 << places) - 1
        for probe in probes:
            possible &= by_sign[piece[probe] & NEGATIVE] >> probe
            if not possible:
                return
        offset = 0
        for _ in range(_CANDIDATES):
            if possible:
                skip = (possible & -possible).bit_length() - 1
                yield offset + skip
                possible >>= skip + _DRIFT
                offset += skip + _DRIFT
