"""A stream on the sound card. It takes as long as a real one does."""

import threading
import time
from collections.abc import Callable
from typing import TypeAlias

from tracekit.replay.caller.devices.card import CARD, SAMPLE_TYPES, Format

LATENCY = 0.04  # seconds that the speaker holds when a write returns
NAME = "tracekit's caller"
_SHORTEST_WAIT = 0.01

# Given the microphone's audio and a count of frames: the speaker's audio, and whether to go on.
Callback: TypeAlias = Callable[[bytes | None, int], tuple[bytes | None, bool]]


def format_of(dtype: str, rate: float, channels: int) -> Format:
    if dtype not in SAMPLE_TYPES or rate < 1 or channels < 1:
        raise ValueError(
            f"tracekit's sound card takes {', '.join(SAMPLE_TYPES)}, "
            f"and not {channels} channels of {dtype} at {rate} Hz"
        )
    return Format(dtype, int(rate), channels)


class Stream:
    def __init__(
        self,
        microphone: Format | None,
        speaker: Format | None,
        block: int = 0,
        callback: Callback | None = None,
        finished: Callable[[], object] | None = None,
    ) -> None:
        form = microphone or speaker
        assert form
        self.microphone, self.speaker, self.rate = microphone, speaker, form.rate
        self.block = block or form.rate // 50
        self._callback, self._finished = callback, finished
        self._run: object | None = None  # a new one for each start
        self._read_until = self._plays_until = 0.0

    @property
    def active(self) -> bool:
        return self._run is not None

    @property
    def readable(self) -> int:
        """In frames."""
        if not (self.microphone and self.active):
            return 0
        if CARD.has_caller:
            return CARD.unread(self) // self.microphone.frame_size
        return max(0, int((time.monotonic() - self._read_until) * self.rate))

    def start(self) -> None:
        if not self.active:
            self._run, self._read_until = object(), time.monotonic()
            CARD.start(self, self.microphone)
            if self._callback:
                arguments = self._callback, self._run
                threading.Thread(target=self._call_back, args=arguments, daemon=True).start()

    def stop(self, discard: bool) -> None:
        """What the speaker still has is either thrown away, or left to play."""
        if self.active:
            self._run = None
            CARD.stop(self)
            if discard and self._plays_until > time.monotonic():
                self._plays_until = 0
                CARD.flush()
            if self._finished:
                self._finished()

    def read(self, frames: int) -> bytes:
        assert self.microphone
        while self.active and (missing := frames - self.readable) > 0:
            CARD.sleep(max(missing / self.rate, _SHORTEST_WAIT))
        due = self._read_until + frames / self.rate
        self._read_until = time.monotonic() if CARD.has_caller else due
        return CARD.read(self, frames * self.microphone.frame_size)

    def write(self, data: bytes) -> None:
        self.queue(data)
        self.drain(LATENCY)

    def queue(self, data: bytes) -> None:
        assert self.speaker
        seconds = len(data) / self.speaker.frame_size / self.speaker.rate
        self._plays_until = max(self._plays_until, time.monotonic()) + seconds
        # Streams are mixed, so one that idles in silence must not hold another up.
        if not self._callback or data.strip(b"\0"):
            CARD.play(data, self.speaker)

    def drain(self, leave: float = 0) -> None:
        while (left := self._plays_until - time.monotonic() - leave) > 0.001:
            CARD.sleep(min(left, 0.1))  # another thread may abort it

    def _call_back(self, callback: Callback, run: object) -> None:
        try:
            goes_on = True
            while goes_on and self._run is run:
                heard = self.read(self.block) if self.microphone else None
                if self._run is not run:
                    break
                data, goes_on = callback(heard, self.block)
                if self.speaker:
                    self.write((data or b"").ljust(self.block * self.speaker.frame_size, b"\0"))
        finally:
            if self._run is run:
                self.stop(discard=False)
