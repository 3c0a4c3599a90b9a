"""A line's latest frames, for as long as it has no trace. Use it with the writer's lock held."""

import time
from collections import deque

from tracekit.capture.caller.feeding import FROM_CALLER
from tracekit.trace import limits

OPENING_FRAMES = 4  # the caller's first, which name the dialect and so are always kept

_SECONDS = 30
_BYTES = limits.MIB
_ALL_BYTES = 32 * limits.MIB  # for all lines together
_OPENING_BYTES = 16 * 1024
_FRAME_BYTES = 100  # what a frame takes beside its payload

Early = tuple[float, str, str | bytes]  # its time on the monotonic clock, direction and payload


class EarlyFrames:
    all_bytes = size = 0

    def __init__(self) -> None:
        self._frames: deque[Early] = deque()
        self._opening: list[str] = []  # empty for one that is not short text
        self._forgotten = 0  # how many of the caller's frames have left
        self._since = time.monotonic()

    def __del__(self) -> None:
        EarlyFrames.all_bytes -= self.size

    def opening(self, frame: str | bytes) -> None:
        is_text = isinstance(frame, str) and len(frame) <= _OPENING_BYTES
        self._opening.append(str(frame) if is_text else "")

    def add(self, direction: str, frame: str | bytes) -> None:
        size = len(frame) + _FRAME_BYTES
        self._frames.append((time.monotonic(), direction, frame))
        self.size += size
        EarlyFrames.all_bytes += size
        crowded = EarlyFrames.all_bytes > _ALL_BYTES
        self._forget(max(0, self.size - 2 * size) if crowded else _BYTES)

    def take(self) -> tuple[float, list[Early]]:
        """Since when it has every frame, and those frames, after any opening ones before them."""
        self._forget(_BYTES)
        since = max(self._since, time.monotonic() - _SECONDS)
        naming = filter(None, self._opening[: self._forgotten])
        frames = [*((since, FROM_CALLER, frame) for frame in naming), *self._frames]
        self.clear()
        return since, frames

    def clear(self) -> None:
        self._forget(0)
        self._since, self._forgotten = time.monotonic(), OPENING_FRAMES

    def _forget(self, most_bytes: int) -> None:
        frames, oldest = self._frames, time.monotonic() - _SECONDS
        while frames and (self.size > most_bytes or frames[0][0] < oldest):
            self._since, direction, frame = frames.popleft()
            self._forgotten += direction is FROM_CALLER
            self.size -= len(frame) + _FRAME_BYTES
            EarlyFrames.all_bytes -= len(frame) + _FRAME_BYTES
