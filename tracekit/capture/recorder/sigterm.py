"""Holds back a SIGTERM that would end the process, for as long as it takes to sign open traces.

The app cannot tell. `signal.signal` and `signal.getsignal` go on showing it the default, so a
handler that chains to the previous one, or puts it back and raises the signal again, works as it
always did. The kernel has the default too, except while a trace is open.

Python runs a handler only on the main thread, between two steps of Python code. In case that
thread is inside a C function, the writer thread also looks for the signal.
"""

import _signal  # type: ignore[import-not-found]
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from signal import SIG_DFL, SIGTERM
from typing import Any

from tracekit.capture.recorder import one_shot, writer
from tracekit.capture.recorder.warn_once import harmless

_set_handler, _get_handler = _signal.signal, _signal.getsignal
_DEFAULT = _signal.SIG_DFL


class Sigterm:
    def __init__(self, sign: Callable[[], None]) -> None:
        self._sign = sign
        self._handler = self._on_signal  # one object, to know it by
        self._in_c: int | None = None  # the C function through which Python runs handlers
        self._armed_with: int | None = None
        self._ending = False
        _signal.signal, _signal.getsignal = self._signal, self._getsignal
        writer.watchers.append(self.follow_traces)
        os.register_at_fork(after_in_child=self.follow_traces)

    @harmless
    def claim(self) -> None:
        """Have Python run our handler, if the app has left SIGTERM at its default."""
        if threading.current_thread() is threading.main_thread():
            with writer.current.lock:
                if _get_handler(SIGTERM) == SIG_DFL and self._is_ours_to_take():
                    _set_handler(SIGTERM, self._handler)
                    self._in_c = self._armed_with = one_shot.handler_of(SIGTERM)
                    self._disarm()
        else:
            one_shot.idle_handler()  # here, because the writer thread blocks every signal
        self.follow_traces()

    @harmless
    def follow_traces(self) -> None:
        """Catch the signal only while there is a trace to sign, and act on one that has come."""
        with writer.current.lock:
            if self._armed_with is None:
                if writer.current.buffers and self._is_ours_to_take():
                    self._arm()
            elif not writer.current.buffers:
                self._disarm()
            elif one_shot.has_fired(SIGTERM) and not self._ending:
                self._ending = True
                threading.Thread(target=self._end, name="tracekit-sigterm").start()

    def _is_ours_to_take(self) -> bool:
        """A C library may have a handler. A container's first process ignores the signal."""
        return one_shot.handler_of(SIGTERM) == one_shot.DEFAULT and os.getpid() != 1

    def _arm(self) -> None:
        in_python = _get_handler(SIGTERM) is self._handler
        if handler := self._in_c if in_python else one_shot.idle_handler():
            one_shot.arm(SIGTERM, handler)
            self._armed_with = handler

    def _disarm(self) -> None:
        armed_with, self._armed_with = self._armed_with, None
        is_ours = armed_with and one_shot.handler_of(SIGTERM) in (armed_with, one_shot.DEFAULT)
        if is_ours and one_shot.reset(SIGTERM):
            self._end()

    def _on_signal(self, _number: int, _frame: object) -> None:
        self._end()

    def _end(self) -> None:
        self._ending = True
        try:
            with suppress(Exception):
                self._sign()
        finally:
            with writer.current.lock:
                one_shot.reset(SIGTERM)
                os.kill(os.getpid(), SIGTERM)

    def _getsignal(self, number: int, /) -> Any:
        handler = _get_handler(number)
        return _DEFAULT if handler is self._handler else handler

    def _signal(self, number: int, handler: Any, /) -> Any:
        if number != SIGTERM:
            return _set_handler(number, handler)
        with writer.current.lock:
            self._disarm()
            try:
                previous = _set_handler(number, handler)
            finally:
                self.claim()
        return _DEFAULT if previous is self._handler else previous
