"""Pass after pass until asked to stop, and then for as long as calls go on."""

import random
import time

from tracekit.ship.shipper import SETTLE_S, Backlog, Shipper

POLL_S = 1.0
DRAIN_S = 20  # for the last uploads, once no call is open
SAVE_OPEN_CALLS_S = 4  # how much of an open call a kill can cost, after SIGTERM
MERGE_EVERY_S = 600  # on average, so that many shippers take turns
_LONGEST_PAUSE_S = 15


class Stop:
    """Safe to ask for from a signal handler, which a `threading.Event` is not."""

    def __init__(self, app_runs: bool = False) -> None:
        self.app_runs = app_runs  # if that is known, as it is under `record`
        self.at: float | None = None
        self.waits_for_calls = False
        self.deadline = float("inf")

    def ask(self, waits_for_calls: bool) -> None:
        self.waits_for_calls, self.at = waits_for_calls, self.at or time.monotonic()
        self.extend()

    def extend(self) -> None:
        self.deadline = time.monotonic() + DRAIN_S

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.at is None and (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))


def follow(shipper: Shipper, stop: Stop) -> Backlog:
    pause, merge_at = POLL_S, _next_merge()
    while stop.at is None:
        began = time.process_time()
        outage = shipper.ship(patient=True).outage
        pause = min(2 * pause, _LONGEST_PAUSE_S) if outage else POLL_S
        if not outage and stop.at is None and time.monotonic() > merge_at:
            shipper.merge()
            merge_at = _next_merge()
        # A folder that is never emptied takes ever longer to look through.
        stop.sleep(max(pause, min(time.process_time() - began, _LONGEST_PAUSE_S)))
    return _drain(shipper, stop)


def _next_merge() -> float:
    return time.monotonic() + MERGE_EVERY_S * random.uniform(0.5, 1.5)


def _drain(shipper: Shipper, stop: Stop) -> Backlog:
    """A sidecar is told to stop when the app is, whose calls then end. It cannot know how long it
    is allowed, so it waits until it is killed, and keeps uploading what they have so far.

    A moment with no open call is not yet the end: a call may be between two connections.
    """
    save_at, quiet_at = 0.0, time.monotonic() + SETTLE_S
    while True:
        saving = stop.waits_for_calls and time.monotonic() >= save_at
        backlog = shipper.ship(open_calls_too=saving)
        save_at = time.monotonic() + SAVE_OPEN_CALLS_S if saving else save_at
        if is_busy := backlog.open or stop.app_runs:
            quiet_at = time.monotonic() + SETTLE_S
        if stop.waits_for_calls and (is_busy or time.monotonic() < quiet_at):
            stop.extend()
        elif not backlog.outage or time.monotonic() > stop.deadline - DRAIN_S / 3:
            return backlog
        time.sleep(POLL_S / 4)
