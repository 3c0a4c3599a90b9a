"""Synthetic speech, in which no stretch is like any other.

It is a hum whose every cycle has a pitch of its own, drawn at random. All of them are within a
phone line's band, and loud enough for a detector that goes by level.
"""

import math
import random
import struct
import time
from bisect import bisect_left
from functools import lru_cache
from itertools import count
from typing import Protocol

from tracekit.protocol.audio import MODEL_RATE
from tracekit.protocol.caller.coding import Coding, from_alaw, from_mulaw
from tracekit.protocol.caller.leg import Leg, Switchboard
from tracekit.protocol.shape import Json

_PEAK = 8000
_LOWEST_HZ, _HIGHEST_HZ = 250, 600
_PITCHES = 24
_COMPANDED = {"mulaw": from_mulaw, "alaw": from_alaw}


def now_ms() -> float:
    return time.monotonic() * 1000


def encode(samples: list[int], encoding: str) -> bytes:
    if encoding == "float32":
        return struct.pack(f"<{len(samples)}f", *(sample / 32768 for sample in samples))
    if encoding not in _COMPANDED:
        return struct.pack(f"<{len(samples)}h", *samples)
    values, codes = _scale(encoding)
    return bytes(codes[min(255, bisect_left(values, sample))] for sample in samples)


@lru_cache
def _scale(encoding: str) -> tuple[list[int], list[int]]:
    """Each byte's value, in rising order, and the bytes in that order."""
    codes = sorted(range(255, -1, -1), key=_COMPANDED[encoding])
    return [*map(_COMPANDED[encoding], codes)], codes


@lru_cache
def _cycles(coding: Coding) -> list[bytes]:
    shortest, longest = coding.rate / _HIGHEST_HZ, coding.rate / _LOWEST_HZ
    lengths = (round(shortest + (longest - shortest) * n / _PITCHES) for n in range(_PITCHES + 1))
    return [
        encode(
            [round(_PEAK * math.sin(math.tau * (n + 0.5) / length)) for n in range(length)],
            coding.encoding,
        )
        for length in lengths
    ]


class Hum:
    """An endless stream of it."""

    def __init__(self, seed: int, coding: Coding) -> None:
        self._random, self._coding, self._ahead = random.Random(seed), coding, b""

    def take(self, size: int) -> bytes:
        """So many bytes."""
        cycles, ahead = _cycles(self._coding), self._ahead
        while len(ahead) < size:
            more = (size - len(ahead)) // len(cycles[_PITCHES // 2]) + 8
            ahead += b"".join(self._random.choices(cycles, k=more))
        self._ahead = ahead[size:]
        return ahead[:size]


class Listener(Protocol):
    """A `Caller`."""

    leg: Leg


class Speech:
    """All that is said in one run, by any caller or session."""

    def __init__(self) -> None:
        self.board = Switchboard(synthetic=True)
        self._numbers = count(1)

    def next_number(self) -> int:
        return next(self._numbers)

    def hum(self, coding: Coding) -> Hum:
        return Hum(self.next_number(), coding)

    def voice(self, caller: Listener | None, conn: int) -> "Voice":
        """`conn` is the session's number in the trace of the caller whom it serves."""
        return Voice(self, caller, conn)


class Voice:
    """The audio of one session with the model, in both directions."""

    def __init__(self, speech: Speech, caller: Listener | None, conn: int) -> None:
        self._leg, self._conn = caller.leg if caller else None, conn
        self._board, self._hum = speech.board, speech.hum(Coding("pcm16", MODEL_RATE))

    def say(self, ms: float) -> bytes:
        """PCM, all of which must be sent, in order."""
        pcm = self._hum.take(int(MODEL_RATE * ms / 1000) * 2)
        if self._leg:
            self._leg.model_said(self._conn, pcm)
        return pcm

    def said(self, pcm: bytes) -> None:
        """The model sends audio that is not from `say`."""
        self._board.synthetic = False
        if self._leg:
            self._leg.model_said(self._conn, pcm)

    def interrupted(self) -> None:
        if self._leg:
            self._leg.interrupted()

    def hear(self, message: Json) -> None:
        """Any message of the client's."""
        if self._leg:
            self._leg.model_frame(now_ms(), self._conn, "client", message)
