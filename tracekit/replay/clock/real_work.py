"""Work that takes real time, which the virtual clock waits for.

Some cannot be seen, such as a job on a backend between two requests about it. So this also notes
whether the client has had the means for any, in which case a fault is not yet certain.
"""

import asyncio
import os
import socket
import stat
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakSet

import psutil

from tracekit.replay.clock import loops

_OUR_THREADS = ("tracekit", "pytest_timeout")


class Work(Enum):
    """Each ends the sentence "It ran in real time, because ..."."""

    IO = "the client has a socket or a pipe of its own open"
    THREAD = "the client has a thread at work"
    SUBPROCESS = "the client runs a subprocess"


class RealWork:
    def __init__(self) -> None:
        self.own_sockets: WeakSet[socket.socket] = WeakSet()  # in memory, or only listening
        self.children: list[int] = []
        self.jobs: set[Future[Any]] = set()  # given to thread pools
        self.seen: set[Work] = {Work.IO} if _has_a_connection() else set()
        self.recent = False  # there has been some since this was last cleared

    def note(self, work: Work) -> Work:
        self.seen.add(work)
        self.recent = True
        return work

    def under_way(self, event_loops: Iterable[asyncio.AbstractEventLoop]) -> Work | None:
        own = {0, *(one.fileno() for one in self.own_sockets)}  # nobody types at stdin
        if any(loops.watched_files(loop) - own for loop in event_loops):
            return self.note(Work.IO)
        queued = not all(job.running() for job in self.jobs.copy())
        if queued or not all(map(_waits_for_work, _frames_of_threads())):
            return self.note(Work.THREAD)
        self.children = list(filter(_is_running, self.children))
        workers = sys.modules.get("multiprocessing.process")
        if self.children or (workers and workers.active_children()):
            return self.note(Work.SUBPROCESS)
        return None

    def ever(self) -> Work | None:
        """Any that there has been, or may be now out of Python's sight."""
        if not self.seen and _has_a_connection():
            self.seen.add(Work.IO)
        if not self.seen and (_frames_of_threads() or _has_native_threads()):
            self.seen.add(Work.THREAD)
        return next((work for work in Work if work in self.seen), None)


def wants_a_core(native_id: int) -> bool:
    """Whether that thread is running, or would be if the machine were less busy. Linux only."""
    with suppress(OSError):
        return b") R " in Path(f"/proc/self/task/{native_id}/stat").read_bytes()
    return False


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _has_a_connection() -> bool:
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with suppress(OSError):  # it has closed, or is not connected
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and _has_a_port_for_peer(descriptor):
                return True
    return False


def _has_a_port_for_peer(descriptor: int) -> bool:
    # With this flag, Python leaves the descriptor's mode alone.
    sock = socket.socket(socket.AF_INET6, getattr(socket, "SOCK_NONBLOCK", 0), 0, descriptor)
    try:
        return isinstance(sock.getpeername(), tuple)
    finally:
        sock.detach()


def _has_native_threads() -> bool:
    """Such as those of a library in Rust or C. Linux only."""
    with suppress(OSError):
        return os.stat("/proc/self/task").st_nlink - 2 > threading.active_count()  # noqa: PTH116
    return False


def _frames_of_threads() -> list[FrameType | None]:
    """Where each of the client's other threads is."""
    others = [
        thread.ident or 0
        for thread in threading.enumerate()
        if thread not in (threading.current_thread(), threading.main_thread())
        and not thread.name.startswith(_OUR_THREADS)
        and not isinstance(thread, threading._DummyThread)
    ]
    return list(map(sys._current_frames().get, others)) if others else []


def _waits_for_work(frame: FrameType | None) -> bool:
    """Whether only the client can wake it. One that waits with a timeout may wake by itself."""
    match frame and (frame.f_globals.get("__name__"), frame.f_code.co_name):
        case ("concurrent.futures.thread", "_worker") | ("tracekit.replay.harness.console", _):
            return True
        case "threading", "wait" if frame:
            local = frame.f_locals
            not_notified = local.get("waiter") in getattr(local["self"], "_waiters", ())
            return local["timeout"] is None and not_notified
        case "selectors", "select" if frame:  # a test backend, whose requests show at our end
            return frame.f_back is not None and frame.f_back.f_code.co_name == "serve_forever"
    return False
