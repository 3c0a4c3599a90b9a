"""Signs the open traces when the process ends, without changing how it ends."""

import atexit
import os
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from tracekit.capture.recorder import options, writer

if TYPE_CHECKING:
    from tracekit.capture.recorder.sigterm import Sigterm

_SECONDS = 5.0
_SECONDS_AFTER_SIGTERM = 2.0
_watched_worker = 0  # its process id


def watch() -> None:
    """Cover the two ends that skip `atexit`. Cheap to call again, and never raises."""
    global _watched_worker
    with suppress(Exception):
        # A worker of `multiprocessing` ends with os._exit, after running these finalisers.
        util = sys.modules.get("multiprocessing.util")
        if util and _watched_worker != os.getpid() and util.process.parent_process():
            _watched_worker = os.getpid()
            util.Finalize(None, _at_exit, exitpriority=0)
    if sys.platform in ("linux", "darwin"):
        with suppress(Exception), writer.current.lock:
            _sigterm().claim()


@cache
def _sigterm() -> "Sigterm":
    from tracekit.capture.recorder.sigterm import Sigterm

    return Sigterm(_at_sigterm)


@atexit.register
def _at_exit() -> None:
    crashed = isinstance(getattr(sys, "last_value", None), Exception)
    _finish("crash" if crashed else None, _SECONDS)


def _at_sigterm() -> None:
    _finish("sigterm", _SECONDS_AFTER_SIGTERM)
    writer.current.pause()


def _finish(cause: str | None, seconds: float) -> None:
    writer.current.ended_by = None if options.imposed else cause  # a test ends its client itself
    writer.current.exiting = True
    writer.flush(seconds=seconds)
