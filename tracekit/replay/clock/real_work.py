"""Work that takes real time, which the virtual clock must not overtake.

Whatever cannot be shown to be idle counts as work: that costs speed, and never a false alarm.
"""

import asyncio
import os
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum
from types import FrameType
from typing import Any
from weakref import WeakSet

from tracekit.replay.clock import loops

_OUR_THREADS = ("tracekit", "pytest_timeout")
# A sound card takes its samples in real time, on a thread that Python cannot see.
_AUDIO = ("sounddevice", "pyaudio")
_INTERNET = (socket.AF_INET, socket.AF_INET6)


class Work(Enum):
    """Each ends the sentence "It ran in real time, because ..."."""

    IO = "the client has a socket or a pipe of its own open"
    THREAD = "the client has a thread at work"
    SUBPROCESS = "the client runs a subprocess"
    NATIVE = "the client has a network connection and threads outside Python"
    AUDIO = "the client may use an audio device"


class RealWork:
    def __init__(self) -> None:
        self.own_sockets: WeakSet[socket.socket] = WeakSet()  # to the local server, in memory
        self.processes: list[subprocess.Popen[Any]] = []
        self.jobs: set[Future[Any]] = set()  # given to thread pools
        self.used_network = False
        self._never_connected: set[int] = set()  # the inodes of local and listening sockets

    def under_way(self, loop: asyncio.AbstractEventLoop) -> Work | None:
        if loops.watched_files(loop) - {one.fileno() for one in self.own_sockets}:
            self.used_network = True
            return Work.IO
        if self.jobs or _a_thread_works():
            return Work.THREAD
        self.processes = [process for process in self.processes if process.poll() is None]
        workers = sys.modules.get("multiprocessing.process")
        if self.processes or (workers and workers.active_children()):
            return Work.SUBPROCESS
        if _has_native_threads() and self._has_a_connection():
            return Work.NATIVE
        return Work.AUDIO if any(name in sys.modules for name in _AUDIO) else None

    def _has_a_connection(self) -> bool:
        """Asked at every jump in time, so it does as little as it can for each open file."""
        for name in os.listdir("/proc/self/fd"):  # noqa: PTH208
            try:
                file = os.fstat(int(name))
                if stat.S_ISSOCK(file.st_mode) and self._is_connected(int(name), file.st_ino):
                    return True
            except OSError:  # it has closed, or is not connected
                pass
        return False

    def _is_connected(self, descriptor: int, inode: int) -> bool:
        if inode in self._never_connected:
            return False
        # With this flag, Python leaves the descriptor's mode alone.
        sock = socket.socket(socket.AF_INET6, socket.SOCK_NONBLOCK, 0, descriptor)
        try:
            local = sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN) not in _INTERNET
            if local or sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                self._never_connected.add(inode)
                return False
            return bool(sock.getpeername())
        finally:
            sock.detach()


def _has_native_threads() -> bool:
    """Such as those of a library in Rust or C, whose requests Python cannot see. Linux only."""
    with suppress(OSError):
        return os.stat("/proc/self/task").st_nlink - 2 > threading.active_count()  # noqa: PTH116
    return False


def _a_thread_works() -> bool:
    others = [
        thread.ident
        for thread in threading.enumerate()
        if thread is not threading.current_thread()
        and not thread.name.startswith(_OUR_THREADS)
        and not isinstance(thread, threading._DummyThread)
    ]
    frames = sys._current_frames() if others else {}
    return not all(ident in frames and _waits_for_work(frames[ident]) for ident in others)


def _waits_for_work(frame: FrameType) -> bool:
    """Whether only the client can wake it. One that waits with a timeout may wake by itself."""
    match frame.f_globals.get("__name__"), frame.f_code.co_name:
        case "concurrent.futures.thread", "_worker":
            return True
        case "threading", "wait":
            local = frame.f_locals
            not_notified = local.get("waiter") in getattr(local["self"], "_waiters", ())
            return local["timeout"] is None and not_notified
        case "selectors", "select":  # a test backend, whose requests show at the client's end
            return frame.f_back is not None and frame.f_back.f_code.co_name == "serve_forever"
    return False
