"""Keeps the app's listeners on loopback and off busy ports, and notes where they are.

A listener with WebSocket routes always gets a free port, so that runs do not collide and a stray
browser tab cannot call in. Any other keeps its port if that is free. The app's own Python code can
go on dialling the port that it asked for.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from .patching import around
from .routes import routes_of, routes_of_app

NOTES = "_TRACEKIT_PORTS"  # a file, to which every process of a run appends

_INTERNET = ("AF_INET", "AF_INET6")
_THIS_MACHINE = ("", "0.0.0.0", "127.0.0.1", "localhost", "::", "::1")
_takes_calls = ContextVar("tracekit_takes_calls", default=False)


class Listener(NamedTuple):
    host: str
    port: int
    asked: int  # the port that the app named
    routes: list[str]
    tls: bool = False


def noted(notes: str | os.PathLike[str]) -> list[Listener]:
    found: dict[int, Listener] = {}
    with suppress(OSError), open(notes) as file:  # noqa: PTH123 (pathlib would slow every start)
        for one in (Listener(*json.loads(line)) for line in file if line.endswith("\n")):
            found[one.port] = one._replace(asked=found.get(one.port, one).asked)
    return list(found.values())


def _note(listener: Listener) -> None:
    with suppress(OSError, KeyError), open(os.environ[NOTES], "a") as file:  # noqa: PTH123
        file.write(json.dumps(listener) + "\n")


def _is_tcp(sock: Any) -> bool:
    kind = getattr(sock.family, "name", ""), getattr(sock.type, "name", "")
    return kind[0] in _INTERNET and kind[1] == "SOCK_STREAM"


@around("socket:socket.bind")
def _bind(original: Any, sock: Any, address: Any) -> None:
    if not _is_tcp(sock) or not (address[1] or _takes_calls.get()):  # it may be about to dial out
        original(sock, address)
        return
    import fcntl

    host, asked = "::1" if sock.family.name == "AF_INET6" else "127.0.0.1", address[1]
    host = address[0] if str(address[0]).startswith("127.") else host
    with open(__file__) as lock:  # noqa: PTH123
        fcntl.flock(lock, fcntl.LOCK_EX)  # two runs could both bind a port before either listens
        try:
            original(sock, (host, 0 if _takes_calls.get() else asked))
        except OSError:
            original(sock, (host, 0))
        sock.listen()
    _note(Listener(host, sock.getsockname()[1], asked, []))


@around("socket:socket.connect", "socket:socket.connect_ex")
def _connect(original: Any, sock: Any, address: Any) -> Any:
    if _is_tcp(sock) and address[0] in _THIS_MACHINE:
        for one in noted(os.environ.get(NOTES, "")):
            if one.asked == address[1] and (":" in one.host) == (sock.family.name == "AF_INET6"):
                return original(sock, (one.host, one.port))
    return original(sock, address)


@around("asyncio.base_events:BaseEventLoop.create_server")
async def _create_server(original: Any, loop: Any, factory: Any, *args: Any, **options: Any) -> Any:
    routes = routes_of(factory)
    token = _takes_calls.set(bool(routes))
    try:
        server = await original(loop, factory, *args, **options)
    finally:
        _takes_calls.reset(token)
    for sock in filter(_is_tcp, server.sockets):
        host, port = sock.getsockname()[:2]
        _note(Listener(host, port, port, routes, bool(options.get("ssl"))))
    return server


@around("uvicorn.config:Config.__init__")
def _uvicorn(original: Any, config: Any, *args: Any, **options: Any) -> None:
    """One process on asyncio's own loop, which the virtual clock can follow."""
    original(config, *args, **options)
    config.reload, config.workers = False, 1
    config.loop = "asyncio" if str(config.loop).endswith(("auto", "uvloop")) else config.loop


@around("werkzeug.serving:run_simple")
def _flask(original: Any, *args: Any, **options: Any) -> None:
    """With `debug=True` it would start the program a second time, to reload it."""
    options.pop("use_reloader", None)
    original(*args, **options)


@around("werkzeug.serving:BaseWSGIServer.serve_forever")
def _flask_serves(original: Any, server: Any, *args: Any, **options: Any) -> None:
    if _is_tcp(server.socket):
        host, port = server.socket.getsockname()[:2]
        _note(Listener(host, port, port, routes_of_app(server.app), bool(server.ssl_context)))
    original(server, *args, **options)
