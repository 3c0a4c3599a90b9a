"""The kernel's own record of what a signal does, which any thread can read and change.

A one-shot handler takes one signal, and the kernel then goes back to the default. On Linux that
leaves a sign, so another thread can tell that the signal came before Python has run any handler.
"""

import ctypes
import signal
import sys
from functools import cache

DEFAULT = 0

_LINUX = sys.platform == "linux"
_SA_RESETHAND = 0x80000000 if _LINUX else 4
_libc = ctypes.PyDLL(None)  # its calls keep the interpreter's lock


class _Action(ctypes.Structure):
    """`struct sigaction`, on Linux and macOS."""

    _fields_ = (
        ("handler", ctypes.c_size_t),
        ("mask", ctypes.c_char * (128 if _LINUX else 4)),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_size_t),
    )


def _action(number: int) -> _Action:
    _libc.sigaction(number, None, ctypes.byref(action := _Action()))
    return action


def handler_of(number: int) -> int:
    """The address of its C function."""
    return int(_action(number).handler)


def arm(number: int, handler: int) -> None:
    _libc.sigaction(number, ctypes.byref(_Action(handler, flags=_SA_RESETHAND)), None)


def reset(number: int) -> bool:
    """Back to the default. Returns what `has_fired` would have."""
    _libc.sigaction(number, ctypes.byref(_Action(DEFAULT)), ctypes.byref(before := _Action()))
    return _is_spent(before)


def has_fired(number: int) -> bool:
    return _is_spent(_action(number))


def _is_spent(action: _Action) -> bool:
    return bool(action.handler == DEFAULT and action.flags & _SA_RESETHAND)


@cache
def idle_handler() -> int | None:
    """A handler that does nothing, if this kernel leaves the sign. SIGURG, which is ignored by
    default, is used to find out."""
    handler = ctypes.cast(_libc.getpid, ctypes.c_void_p).value
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    if not handler or handler_of(signal.SIGURG) != DEFAULT or signal.SIGURG in blocked:
        return None
    arm(signal.SIGURG, handler)
    signal.raise_signal(signal.SIGURG)
    return handler if reset(signal.SIGURG) else None
