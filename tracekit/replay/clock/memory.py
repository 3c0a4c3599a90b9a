"""Connections in memory, between the two event loops that take turns.

What one end writes is there at once for the other, so the clock never has to wait for it.
"""

import asyncio
import socket
from collections import Counter
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, NamedTuple

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_FIRST_PORT = 40000  # that the callers seem to dial from


class _Listener(NamedTuple):
    server: asyncio.Server
    factory: Callable[[], asyncio.Protocol]
    tls: bool
    context: Context


class _End(socket.socket):
    """It gives addresses as a TCP socket does, which apps log."""

    here: tuple[str, int]
    there: tuple[str, int]

    def getsockname(self) -> tuple[str, int]:
        return self.here

    def getpeername(self) -> tuple[str, int]:
        return self.there


class Network:
    def __init__(self, own: Callable[[socket.socket], object]) -> None:
        """`own` is told of each socket that needs no real time."""
        self.connections: Counter[int] = Counter()  # by port
        self._listeners: dict[int, _Listener] = {}
        self._own = own

    def listen(self, server: Any, factory: Callable[[], asyncio.Protocol], tls: bool) -> None:
        for sock in server._sockets:
            self._own(sock)
            if isinstance(address := sock.getsockname(), tuple):
                self._listeners[address[1]] = _Listener(server, factory, tls, copy_context())

    def connect(self, host: object, port: Any, tls: bool) -> socket.socket | None:
        """The near end, with no TLS. None unless one of the two loops listens there."""
        listener = self._listeners.get(port) if host in _LOOPBACK else None
        if not (listener and listener.server.is_serving() and listener.tls == tls):
            return None
        self.connections[port] += 1
        near, far = (_End(fileno=one.detach()) for one in socket.socketpair())
        near.here = far.there = ("127.0.0.1", _FIRST_PORT + self.connections.total() % 20000)
        near.there = far.here = ("127.0.0.1", port)
        self._own(near)
        self._own(far)
        loop: Any = listener.server.get_loop()
        accepting = loop.connect_accepted_socket(listener.factory, far)
        listener.context.copy().run(asyncio.run_coroutine_threadsafe, accepting, loop)
        return near
