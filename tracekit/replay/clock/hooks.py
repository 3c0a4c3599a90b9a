"""Puts a process on the virtual clock, and takes it off again."""

import asyncio
import ctypes
import gc
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, tzinfo
from functools import wraps
from types import ModuleType
from typing import Any, Protocol

from tracekit.capture.places import files
from tracekit.capture.recorder import writer
from tracekit.replay.clock.memory import Network
from tracekit.replay.clock.real_work import RealWork, Work
from tracekit.replay.clock.timeline import real, timeline


class Hooked(Protocol):
    """The clock, as the hooks see it."""

    work: RealWork
    network: Network

    def before_iteration(self, loop: asyncio.BaseEventLoop) -> None: ...
    def takes_turns(self, loop: asyncio.AbstractEventLoop) -> bool: ...
    def connect(self, loop: Any, host: object, port: Any, tls: bool) -> socket.socket | None: ...
    def about_to_block(self) -> None: ...


class _Reading:
    """One of the clocks in `time`, moved along with the timeline."""

    def __init__(self, name: str) -> None:
        self.original: Callable[[], float] = getattr(time, name)
        self.origin: float | None = None  # what it reads at the timeline's zero; None when off

    def seconds(self) -> float:
        origin = self.origin
        return self.original() if origin is None else timeline.now() + origin

    def nanoseconds(self) -> int:
        return int(self.seconds() * 1e9)


_CLOCKS = {name: _Reading(name) for name in ("monotonic", "perf_counter", "time")}
_CLOCKS["monotonic"].origin = 0.0
_REPLACEMENTS: dict[object, Callable[[], float]] = {
    getattr(time, name + unit): read
    for name, reading in _CLOCKS.items()
    for unit, read in (("", reading.seconds), ("_ns", reading.nanoseconds))
}
_searched: set[str] = set()


def possible() -> bool:
    """False on Windows, and under another tool that sets the time, such as freezegun."""
    ours = (getattr(time, name) in (one.original, one.seconds) for name, one in _CLOCKS.items())
    return os.name == "posix" and all(ours)


def replace_clocks() -> None:
    """For good: the replacements read the real time whenever the virtual clock is off.

    The app's modules may have taken their own reference, with `from time import monotonic`.
    """
    names = [name for name in sys.modules.copy() if name not in _searched]
    _searched.update(names)
    for module in (time, *filter(source_of_the_apps, map(sys.modules.get, names))):
        for name, value in vars(module).copy().items():
            if type(value) is type(real) and value in _REPLACEMENTS:
                setattr(module, name, _REPLACEMENTS[value])


def source_of_the_apps(module: object) -> str | None:
    """Its file, unless it is a library's or has none."""
    known = vars(module) if type(module) is ModuleType else {}
    file = known.get("__file__")
    own = isinstance(file, str) and files.origin_of(file, known["__name__"]) is files.Origin.APP
    return file if own else None


def install(clock: Hooked, undo: ExitStack) -> None:
    for name in ("perf_counter", "time"):
        reading = _CLOCKS[name]
        reading.origin = reading.original() - timeline.now()
        undo.callback(setattr, reading, "origin", None)
    undo.callback(_set_on_datetime, _set_on_datetime({"now": _now, "utcnow": _utcnow}))

    def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
        """The decorated function gets the original as its first argument."""
        original = getattr(owner, name)

        def decorate(function: Callable[..., Any]) -> None:
            setattr(owner, name, wraps(original)(lambda *a, **k: function(original, *a, **k)))
            undo.callback(setattr, owner, name, original)

        return decorate

    @around(asyncio.BaseEventLoop, "_run_once")
    def run_once(original: Any, loop: asyncio.BaseEventLoop) -> None:
        clock.before_iteration(loop)
        original(loop)

    @around(asyncio.BaseEventLoop, "create_server")
    async def create_server(original: Any, loop: Any, factory: Any, *args: Any, **kw: Any) -> Any:
        server = await original(loop, factory, *args, **kw)
        if clock.takes_turns(loop):
            clock.network.listen(server, factory, bool(kw.get("ssl")))
        return server

    @around(asyncio.BaseEventLoop, "create_connection")
    async def create_connection(
        original: Any, loop: Any, factory: Any, host: Any = None, port: Any = None, **kw: Any
    ) -> Any:
        if near_end := clock.connect(loop, host, port, bool(kw.get("ssl"))):
            return await original(loop, factory, sock=near_end)
        return await original(loop, factory, host, port, **kw)

    @around(time, "sleep")
    def sleep(original: Any, seconds: float) -> None:
        clock.about_to_block()
        original(seconds)

    @around(socket.socket, "connect")
    def connect(original: Any, sock: socket.socket, address: Any) -> None:
        clock.work.note(Work.IO)
        if sock.getblocking():
            clock.about_to_block()
        original(sock, address)

    @around(subprocess.Popen, "__init__")
    def popen(original: Any, process: "subprocess.Popen[Any]", *args: Any, **kwargs: Any) -> None:
        original(process, *args, **kwargs)
        clock.work.children.append(process.pid)
        clock.work.note(Work.SUBPROCESS)

    @around(os, "fork")
    def fork(original: Any) -> Any:
        clock.work.note(Work.SUBPROCESS)
        clock.work.children.append(pid := original())
        return pid

    @around(ThreadPoolExecutor, "submit")
    def submit(original: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        job: Future[Any] = original(*args, **kwargs)
        clock.work.jobs.add(job)
        clock.work.note(Work.THREAD)
        job.add_done_callback(clock.work.jobs.discard)
        return job

    @around(writer, "written")
    async def written(_: Any, buffer: Any, *__: Any, **___: Any) -> None:
        writer.flush(buffer)  # in no virtual time, however slow the disk is


@classmethod  # type: ignore[misc]
def _now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
    return cls.fromtimestamp(time.time(), tz)


@classmethod  # type: ignore[misc]
def _utcnow(cls: type[datetime]) -> datetime:
    return cls.fromtimestamp(time.time(), UTC).replace(tzinfo=None)


def _set_on_datetime(methods: dict[str, Any]) -> dict[str, Any]:
    """Returns what they replace. `datetime.now` reads the system's clock itself, and its class is
    closed to `setattr`. A subclass in its place would not pass as a datetime in C extensions."""
    [attributes] = gc.get_referents(vars(datetime))
    before = {name: attributes[name] for name in methods if name in attributes}
    attributes.update({name: methods[name] for name in before})
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))
    return before
