"""Signs the open traces when the process ends, without changing how it ends."""

import atexit
import os
import signal
import sys
import threading
from contextlib import suppress

from tracekit.capture.recorder import writer

_SECONDS = 5.0
_watched_worker = 0  # its process id


def watch() -> None:
    """Cover the two ends that skip `atexit`. Cheap to call again, and never raises."""
    global _watched_worker
    with suppress(Exception):
        # A worker of `multiprocessing` ends with os._exit, after running these finalisers.
        util = sys.modules.get("multiprocessing.util")
        if util and _watched_worker != os.getpid() and util.process.parent_process():
            _watched_worker = os.getpid()
            util.Finalize(None, _finish, exitpriority=0)
    with suppress(Exception):
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _on_sigterm)


@atexit.register
def _finish() -> None:
    writer.current.exiting = True
    writer.flush(seconds=_SECONDS)


def _on_sigterm(number: int, _frame: object) -> None:
    # An app's own handler may call the one that it replaced. The app then decides what happens.
    if signal.getsignal(number) is not _on_sigterm:
        return
    shared = writer.current
    signal.signal(number, signal.SIG_DFL)
    try:
        _finish()
        shared.pause()
    finally:
        os.kill(os.getpid(), number)
    # A container's first process is not ended by a SIGTERM that it does not handle.
    shared.exiting = False
    shared.resume()
    signal.signal(number, _on_sigterm)
