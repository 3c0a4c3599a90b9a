"""Signs the open traces when the process ends, without changing how it ends.

SIGTERM is handled only where the app has left it at its default. Like any Python handler, ours
waits while the main thread is inside a C function that does not check for signals, or in a
blocking call that began an instant after the signal came.
"""

import atexit
import os
import signal
import sys
import threading
from contextlib import suppress

from tracekit.capture.recorder import writer

_SECONDS = 5.0
_watched_worker = 0  # its process id
_forking = threading.local()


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


def _before_fork() -> None:
    """Python forgets a handled signal that reaches a child while it is starting, so hold it."""
    ours = signal.getsignal(signal.SIGTERM) is _on_sigterm
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if ours else None


def _after_fork(in_child: bool) -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        if in_child:  # it gets the handler again if it records a call
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
