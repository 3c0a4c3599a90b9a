"""The time that a process sees under the virtual clock."""

import math
import time

real = time.monotonic  # taken before it is replaced

# Sums of these steps are exact in floating point, so an order of events does not depend on how
# long the machine has been up.
_STEPS_PER_SECOND = 2**20


class Timeline:
    """It never goes back. Reading it is safe from any thread."""

    def __init__(self) -> None:
        self._stopped_at: float | None = None
        self._ahead = 0.0  # of the real clock, while it flows

    @property
    def flowing(self) -> bool:
        return self._stopped_at is None

    def now(self) -> float:
        stopped_at = self._stopped_at
        return real() + self._ahead if stopped_at is None else stopped_at

    def stop(self, at: float = -math.inf) -> None:
        """Stand still here, or jump to `at` and stand still there."""
        self._stopped_at = math.ceil(max(at, self.now()) * _STEPS_PER_SECOND) / _STEPS_PER_SECOND

    def flow(self, catch_up: float = 0.0) -> None:
        """Run at real speed, after making up for this many seconds of standing still."""
        if (stopped_at := self._stopped_at) is not None:
            self._ahead = stopped_at + catch_up - real()
            self._stopped_at = None


# One for the process. It keeps its lead between tests, because a monotonic clock must not go back.
timeline = Timeline()
