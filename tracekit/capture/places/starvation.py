"""The time that a busy machine gave to others. No line of the app is to blame for it."""

import threading
import time
from bisect import bisect
from collections import deque
from pathlib import Path

_EVERY = 0.05  # seconds between readings, at the least
_KEPT = 600


class Starvation:
    """How long the thread that made it has been ready to run and not running. Only Linux tells."""

    def __init__(self) -> None:
        self._schedule = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat")
        self._readings = deque([(time.monotonic(), self._read())], maxlen=_KEPT)

    def total(self) -> float:
        """In seconds. From any thread."""
        if (now := time.monotonic()) - self._readings[-1][0] >= _EVERY:
            self._readings.append((now, max(self._read(), self._readings[-1][1])))
        return self._readings[-1][1]

    def without(self, ms: float) -> float:
        """How much of the last `ms` was not lost to it."""
        total, since = self.total(), time.monotonic() - ms / 1000
        readings = [*self._readings]
        later = bisect(readings, (since,))
        start, least = readings[max(later - 1, 0)]
        end, most = readings[min(later, len(readings) - 1)]
        then = least + (most - least) * (since - start) / (end - start) if end > start else least
        return max(0.0, ms - (total - then) * 1000)

    def _read(self) -> float:
        try:
            return int(self._schedule.read_bytes().split()[1]) / 1e9
        except (OSError, IndexError, ValueError):
            return 0
