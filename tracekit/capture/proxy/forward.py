"""One client's requests and their answers. Only a WebSocket is recorded."""

import asyncio
import os
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import h11

from tracekit.capture.proxy.http import CHUNK, Side
from tracekit.capture.proxy.recorder import Recorder
from tracekit.capture.proxy.relay import CLIENT_GRACE, SERVER_GRACE, relay
from tracekit.capture.proxy.upstream import Upstream
from tracekit.capture.recorder.warn_once import cause, warn

# With no extension on offer the two ends agree on no compression, so frames can be read.
_NOT_PASSED = (b"host", b"proxy-authorization", b"proxy-connection", b"sec-websocket-extensions")
_BROKEN = (OSError, h11.ProtocolError)


class Forwarder:
    """Like the client's connection, the one to the upstream is kept from request to request."""

    def __init__(
        self,
        client: Side,
        upstream: Upstream,
        dial: Callable[[], Awaitable[Side]],
        new_recorder: Callable[[str, list[tuple[str, str]]], Recorder],
    ) -> None:
        self._client, self._upstream = client, upstream
        self._dial, self._new_recorder = dial, new_recorder
        self._server: Side | None = None

    async def run(self) -> None:
        grace = CLIENT_GRACE
        try:
            with suppress(*_BROKEN):
                while self._client.reuse() and (request := await self._next_request()):
                    await self._exchange(request)
        except asyncio.CancelledError:
            grace = SERVER_GRACE
            raise
        finally:
            server = [self._server.close(SERVER_GRACE)] if self._server else []
            await asyncio.gather(self._client.close(grace), *server)

    async def _next_request(self) -> h11.Request | None:
        try:
            request = await self._client.receive()
        except h11.RemoteProtocolError as error:  # whose message quotes the request
            await self._client.answer(error.error_status_hint, "that is not an HTTP/1.1 request")
            return None
        if not isinstance(request, h11.Request):
            return None
        if request.method == b"CONNECT" or not request.target.startswith(b"/"):
            await self._client.answer(400, "this is a reverse proxy: use it as the base URL")
            return None
        return request

    async def _exchange(self, request: h11.Request) -> None:
        recorder = None
        if (b"upgrade", b"websocket") in ((name, value.lower()) for name, value in request.headers):
            headers = [(name.decode(), value.decode("latin-1")) for name, value in request.headers]
            recorder = self._new_recorder(request.target.decode(), headers)
        try:
            try:
                if (server := await self._connected()) is None:
                    return
                await server.send(self._rewritten(request, websocket=recorder is not None))
                status = await self._both_ways(server)
            except Exception as error:
                if self._client.http.our_state is not h11.SEND_RESPONSE:
                    raise
                await self._unreachable(error, recorder)
                return
            if recorder and status == 101:
                recorder.opened()
                await relay(self._client, server, recorder)
            elif recorder and status:
                recorder.refused(f"HTTP {status}")
        finally:
            if recorder:
                recorder.end()

    async def _connected(self) -> Side | None:
        """None if the client leaves first, as it will if the upstream accepts and stays silent."""
        server = self._server
        if server and server.reuse() and not (server.reader.at_eof() or server.writer.is_closing()):
            return server
        if server:
            await server.close(SERVER_GRACE)
        dialling, leaving = asyncio.ensure_future(self._dial()), asyncio.create_task(self._left())
        try:
            await _first(dialling, leaving)
        finally:
            self._server = None if dialling.cancelled() else dialling.result()
        return self._server

    async def _left(self) -> None:
        """Returns when the client has gone. What it sends meanwhile waits its turn."""
        with suppress(*_BROKEN):
            while len(self._client.http.trailing_data[0]) < CHUNK:
                if not await self._client.fill():
                    return
            await asyncio.Future()

    def _rewritten(self, request: h11.Request, websocket: bool) -> h11.Request:
        dropped = _NOT_PASSED if websocket else (*_NOT_PASSED, b"upgrade")
        headers = [pair for pair in request.headers.raw_items() if pair[0].lower() not in dropped]
        return h11.Request(
            method=request.method,
            target=self._upstream.target(request.target),
            headers=[(b"Host", self._upstream.authority.encode()), *headers],
        )

    async def _both_ways(self, server: Side) -> int | None:
        """The status, or None if the client left. An answer may begin before the body has ended."""
        up, down = map(asyncio.create_task, (self._upload(server), self._download(server)))
        await _first(up, down)
        return None if down.cancelled() else down.result()

    async def _upload(self, server: Side) -> None:
        """Returns when the client has gone, so that the upstream can stop working for it."""
        client = self._client
        with suppress(*_BROKEN):
            while client.http.their_state is h11.SEND_BODY:
                event = await client.receive()
                with suppress(OSError):  # it may have answered, and hung up
                    await server.send(event)
            await self._left()

    async def _download(self, server: Side) -> int | None:
        status = None
        while server.http.their_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
            event = await server.receive()
            if isinstance(event, h11.Response | h11.InformationalResponse):
                status = event.status_code
                event = type(event)(status_code=status, reason=event.reason, headers=event.headers)
            await self._client.send(event)
        return status

    async def _unreachable(self, error: Exception, recorder: Recorder | None) -> None:
        if isinstance(error, ssl.SSLCertVerificationError):
            why = f"its certificate is not trusted: {error.verify_message}; see SSL_CERT_FILE"
        elif isinstance(error, h11.ProtocolError):
            why = "it did not answer in HTTP/1.1"
        elif isinstance(error, ConnectionError) and error.errno:
            why = os.strerror(error.errno)
        else:
            why = cause(error)
        problem = f"cannot reach {self._upstream.origin} ({why})"
        warn(problem)
        if recorder:
            recorder.refused(why)
        await self._client.answer(502, problem)


async def _first(*tasks: asyncio.Future[Any]) -> None:
    """Wait for one of them, and cancel the rest."""
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
