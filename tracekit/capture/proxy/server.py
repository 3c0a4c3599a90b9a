"""Listening on loopback."""

import asyncio
import os
import ssl
from functools import partial
from pathlib import Path
from typing import Any, Self

import h11

from tracekit.capture.launch.environment import pointed_at
from tracekit.capture.proxy.dial import dial, trusted_roots, way_out
from tracekit.capture.proxy.forward import Forwarder
from tracekit.capture.proxy.http import Side
from tracekit.capture.proxy.recorder import Recorder
from tracekit.capture.proxy.upstream import Upstream
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.options import Options
from tracekit.capture.recorder.warn_once import cause, warn
from tracekit.certificate import make_certificate
from tracekit.errors import TracekitError

_HOST = "127.0.0.1"
_BACKLOG = 1024


class Proxy:
    """`async with Proxy(upstream, options) as proxy`. Port 0 is any free port."""

    url: str
    plain_url: str

    def __init__(
        self, upstream: Upstream, options: Options, port: int = 0, plain_port: int = 0
    ) -> None:
        self.certificate = make_certificate()
        self.connections = 0
        self.clients_stopping = asyncio.Event()
        self.upstream, self._options, self._ports = upstream, options, (port, plain_port)
        self._dial = partial(dial, upstream, trusted_roots(), way_out(upstream))
        self._listeners: list[asyncio.Server] = []
        self._clients: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self.url = await self._listen(self._ports[0], self.certificate.server_context)
        self.plain_url = await self._listen(self._ports[1], None)
        return self

    async def __aexit__(self, *_: object) -> None:
        for listener in self._listeners:
            listener.close()
        for client in self._clients:
            client.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)
        await asyncio.to_thread(writer.flush, seconds=30)

    def environment(self, scratch: Path) -> dict[str, str]:
        """The variables that send a client through this proxy."""
        url, authority = self.url + self.upstream.alias, self.certificate.authority_pem
        return pointed_at(url, authority, scratch, self.upstream.variables)

    async def finished(self, seconds: float) -> None:
        """Give the open connections this long to end by themselves."""
        if self._clients:
            await asyncio.wait(self._clients, timeout=seconds)

    async def _listen(self, port: int, context: ssl.SSLContext | None) -> str:
        try:
            listener = await asyncio.start_server(
                self._accepted, _HOST, port, ssl=context, backlog=_BACKLOG
            )
        except OSError as error:
            await self.__aexit__()
            why = os.strerror(error.errno or 0)
            raise TracekitError(f"cannot listen on port {port}: {why}") from None
        self._listeners.append(listener)
        return f"{'https' if context else 'http'}://{_HOST}:{listener.sockets[0].getsockname()[1]}"

    def _accepted(self, *streams: Any) -> None:
        self.connections += 1
        task = asyncio.create_task(self._serve(Side(h11.SERVER, *streams)))
        self._clients.add(task)
        task.add_done_callback(self._clients.discard)

    def _new_recorder(self, target: str, headers: list[tuple[str, str]]) -> Recorder:
        recorder = Recorder(self._options, target, headers)
        recorder.told_to_stop = self.clients_stopping.is_set
        return recorder

    async def _serve(self, client: Side) -> None:
        try:
            await Forwarder(client, self.upstream, self._dial, self._new_recorder).run()
        except Exception as error:  # asyncio would log it whole, and it may quote a request
            warn(f"a connection through the proxy failed ({cause(error)})")
