"""Pass after pass until asked to stop, and then what time allows."""

import time

from tracekit.ship.shipper import Backlog, Shipper

POLL_S = 1.0
DRAIN_S = 20  # Kubernetes kills a container 30 s after SIGTERM
OPEN_CALLS_S = 12  # the part of that for which calls in progress may go on
_LONGEST_PAUSE_S = 15


class Stop:
    """Safe to ask for from a signal handler, which a `threading.Event` is not."""

    def __init__(self) -> None:
        self.at: float | None = None
        self.waits_for_calls = False

    def ask(self, waits_for_calls: bool) -> None:
        self.waits_for_calls, self.at = waits_for_calls, self.at or time.monotonic()

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.at is None and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))


def follow(shipper: Shipper, stop: Stop) -> Backlog:
    pause = POLL_S
    while stop.at is None:
        began = time.process_time()
        outage = shipper.ship(patient=True).outage
        pause = min(2 * pause, _LONGEST_PAUSE_S) if outage else POLL_S
        # A folder that is never emptied takes ever longer to look through.
        stop.sleep(max(pause, min(time.process_time() - began, _LONGEST_PAUSE_S)))
    return _drain(shipper, stop, stop.at)


def _drain(shipper: Shipper, stop: Stop, since: float) -> Backlog:
    """A sidecar is told to stop when the app is, whose calls then end. The disk is about to go, so
    those that do not end in time are uploaded as far as they have come."""
    while True:
        late = time.monotonic() - since > OPEN_CALLS_S
        backlog = shipper.ship(open_calls_too=late and stop.waits_for_calls)
        if late or not (backlog.outage or (backlog.open and stop.waits_for_calls)):
            return backlog
        time.sleep(POLL_S / 4)
