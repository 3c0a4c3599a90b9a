"""The app's listening side: where it takes calls, and how to reach it.

Only a port that the app's own processes hold is ever dialled.
"""

import asyncio
import ipaddress
import itertools
import os
import re
import shlex
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit
from uuid import UUID

import psutil
from websockets.asyncio.client import ClientConnection, connect

from tracekit.errors import TracekitError
from tracekit.protocol.caller.dialects import DIALECTS, OWN_JSON, PCM, Dialect
from tracekit.replay.caller import dialect_named
from tracekit.replay.deadlines import SLOW_START
from tracekit.replay.harness.inside.guard import servers
from tracekit.replay.harness.inside.ports import Listener, noted
from tracekit.replay.model.live_server import UNHEARD
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.tools import Tool
from tracekit.settings import StrPath, load_settings

_POLL = 0.05  # seconds
HEAD_START = 1.0  # in which it may yet connect by itself, or open a likelier port
_SAMPLE, _AT_WORK = 1.0, 0.025  # seconds, and the share of a core that it uses in them
_PARAMETER = re.compile(r"\{\w+(?::(\w+))?\}")
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class SeveralRoutes(TracekitError):
    def __init__(self, routes: list[str]) -> None:
        super().__init__(routes)
        self.routes = routes

    def __str__(self) -> str:
        flags = "".join(f"\n  --call {shlex.quote(route)}" for route in self.routes)
        return f"the app takes calls in {len(self.routes)} places. Choose one:{flags}"


def check_call(call: str) -> str:
    """`--call`, which is a path or a URL on this machine."""
    with suppress(ValueError):
        parts = urlsplit(call)
        if call.startswith("/") and not parts.netloc:
            return call
        host = "::1" if parts.hostname == "localhost" else parts.hostname or ""
        local = ipaddress.ip_address(_ANY_ADDRESS.get(host, host)).is_loopback
        if local and parts.scheme in ("ws", "wss", "http", "https") and parts.port != 0:
            return call
    raise TracekitError(
        f"cannot call {call}: give a path such as /ws, or a URL on this machine "
        "such as ws://127.0.0.1:8000/ws"
    )


def calling(
    call: str | None,
    caller: StrPath | None,
    tools: Sequence[Tool] = (),
    recorded: Dialect | None = None,
) -> Directions:
    """With what the user gave, or else the settings, or else the dialect that was `recorded`."""
    settings = load_settings()
    call, caller = call or settings.call, caller or settings.caller
    if not caller and recorded == OWN_JSON:
        raise TracekitError(
            "this call's caller sent audio in your app's own JSON, which a trace does not store. "
            "Describe it in a file, with a line such as `send: {type: audio, data: $audio}`, "
            "and give that as --caller"
        )
    dialect = dialect_named(os.fspath(caller)) if caller else recorded
    if recorded and recorded.network and dialect == DIALECTS[recorded.name]:
        dialect = recorded  # which also has that call's coding
    return Directions(tools, call and check_call(call), dialect)


class Line:
    """One route of the app's, which any number of callers can dial."""

    def __init__(self, listener: Listener, path: str) -> None:
        self._listener, self._path, self._callers = listener, path, itertools.count(1)
        self._secure = "s" if listener.tls else ""
        self._host = f"[{listener.host}]" if ":" in listener.host else listener.host
        self.url = self._url(1)  # with the port that the app asked for, as its user knows it
        self.network = network_in(path.partition("?")[0])

    async def connect(self, **options: Any) -> ClientConnection:
        """`options` are those of websockets' `connect`."""
        url = self._url(next(self._callers))
        defaults: dict[str, Any] = {
            "origin": f"http{self._secure}://{urlsplit(url).netloc}",
            "host": self._listener.host,
            "port": self._listener.port,
            "logger": UNHEARD,
        } | dict.fromkeys(("compression", "ping_interval", "max_size"))
        if self._secure:  # a certificate for its public name, or a self-signed one
            defaults["ssl"] = ssl._create_unverified_context()
        dialling = connect(url, **defaults | options)
        dialling.proxy = None  # not an argument in every version
        return await dialling

    def _url(self, caller: int) -> str:
        def value(parameter: re.Match[str]) -> str:
            return str(UUID(int=caller, version=4) if parameter[1] == "uuid" else caller)

        port = self._listener.asked or self._listener.port
        return f"ws{self._secure}://{self._host}:{port}{_PARAMETER.sub(value, self._path)}"


class App:
    def __init__(self, notes: Path, pid: int, exited: Callable[[], object] = bool) -> None:
        """The process `pid` and those below it. Those that are Python write `notes`."""
        self._notes, self._pid, self.exited = notes, pid, exited
        self.help: str | None = None  # after `line` has found none

    @property
    def in_this_process(self) -> bool:
        return self._pid == os.getpid()

    async def line(
        self,
        call: str | None,
        connected: Callable[[], object],
        seconds: float,
        dialect: str | None = None,
    ) -> Line | None:
        """Wait for a route to dial. With no `call`, a client that has `connected` needs none.

        Of several routes, it takes the only one whose path goes with the `dialect`.
        """
        wanted = urlsplit(check_call(call)) if call else None
        began = time.monotonic()
        deadline = began + seconds
        while not self.exited() and (wanted or not connected()):
            found = [one for one in self._noted() if one.routes and _fits(one, wanted)]
            if wanted and not found:
                found = [one for one in self.listeners() if _fits(one, wanted)]
            now = time.monotonic()
            if found:
                deadline = min(deadline, now + HEAD_START)
                if now >= deadline or (wanted and (wanted.port or found[0].routes)):
                    return _named(wanted, found) if wanted else _only_route(found, dialect)
            elif now >= deadline:
                if now >= began + seconds * SLOW_START or not await self._is_at_work():
                    break
                deadline = time.monotonic() + HEAD_START
            await asyncio.sleep(_POLL + ((now - began) / 10 if wanted else 0))
        self.help = None if connected() and not wanted else self._advice(call)
        return None

    def listeners(self) -> list[Listener]:
        """Those that were noted, and those that only the system knows of, which is slow to ask."""
        known = {one.port: one for one in self._noted()}
        for host, port in _listening(self._pid):
            if not _is_ours(port):
                known.setdefault(port, Listener(_ANY_ADDRESS.get(host, host), port, port, []))
        return [one for one in known.values() if ipaddress.ip_address(one.host).is_loopback]

    def has_a_fixed_port(self) -> bool:
        """Whether it holds one that we could not move, so that a second run would collide."""
        return len(self.listeners()) > len(self._noted())

    async def _is_at_work(self) -> bool:
        """A large framework can take half a minute to load on a busy machine."""
        processes = _processes(self._pid)
        before = _cpu_seconds(processes)
        await asyncio.sleep(_SAMPLE)
        return _cpu_seconds(processes) - before > _SAMPLE * _AT_WORK

    def _noted(self) -> list[Listener]:
        return [one for one in noted(self._notes) if not _is_ours(one.port)]

    def _advice(self, call: str | None) -> str | None:
        ports = " and ".join(dict.fromkeys(str(one.asked or one.port) for one in self.listeners()))
        if call:
            return f"It listens on port {ports}, not at {call}." if ports else "It opened no port."
        return f"It listens on port {ports}. To call it, add --call /PATH." if ports else None


def _is_ours(port: int) -> bool:
    return f"127.0.0.1:{port}" in servers()


def _fits(listener: Listener, wanted: SplitResult | None) -> bool:
    return wanted is None or wanted.port in (None, listener.asked, listener.port)


def network_in(route: str) -> str | None:
    """The phone network that a route is named after."""
    return next((name for name in DIALECTS if name != PCM.name and name in route.lower()), None)


def _only_route(listeners: list[Listener], dialect: str | None) -> Line:
    routes = {path: one for one in listeners for path in one.routes}
    if dialect:
        fitting = {
            path: one for path, one in routes.items() if network_in(path) == network_in(dialect)
        }
        routes = fitting or routes
    if len(routes) > 1:
        raise SeveralRoutes(list(routes))
    [(path, listener)] = routes.items()
    return Line(listener, path)


def _named(wanted: SplitResult, listeners: list[Listener]) -> Line:
    path = wanted._replace(scheme="", netloc="", path=wanted.path or "/", fragment="").geturl()
    listeners = [one for one in listeners if wanted.path in one.routes] or listeners
    if len(ports := sorted({one.asked for one in listeners})) > 1:
        raise SeveralRoutes([f"ws://127.0.0.1:{port}{path}" for port in ports])
    best = min(listeners, key=lambda one: one.host)  # IPv4 first
    return Line(best._replace(tls=best.tls or wanted.scheme in ("wss", "https")), path)


def _processes(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        return [leader, *leader.children(recursive=True)]
    return []


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    used = 0.0
    for process in processes:
        with suppress(psutil.Error):
            used += sum(process.cpu_times()[:4])  # with that of children which have ended
    return used


def _listening(pid: int) -> list[tuple[str, int]]:
    found: list[tuple[str, int]] = []
    for process in _processes(pid):
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            found += [one.laddr for one in sockets if one.laddr and one.status == "LISTEN"]
    return found
