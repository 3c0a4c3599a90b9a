"""A Live server on loopback that plays a script to a real client."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import orjson
from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from tracekit.certificate import Certificate, make_certificate
from tracekit.protocol import parts as p
from tracekit.protocol.event import parse
from tracekit.protocol.shape import Json
from tracekit.trace import limits
from tracekit.trace.importers.frames import frame_entry

if TYPE_CHECKING:
    from google import genai

DUMMY_KEY = "tracekit-dummy-key"

_P = TypeVar("_P", bound=p.Part)
Script: TypeAlias = Callable[["Peer"], Awaitable[None]]

UNHEARD = logging.Logger("tracekit.server", logging.CRITICAL)


class Peer:
    """One client connection, as a script sees it."""

    def __init__(self, socket: ServerConnection, number: int) -> None:
        self.socket = socket
        self.number = number
        self.received: list[Json] = []
        self._unclaimed: list[p.Part] = []

    async def expect(self, kind: type[_P], where: Callable[[_P], object] = bool) -> _P:
        """The next such part from the client, which may have been sent already."""
        checked = 0
        while True:
            for at, part in enumerate(self._unclaimed[checked:], checked):
                if isinstance(part, kind) and where(part):
                    del self._unclaimed[at]
                    return part
            checked = len(self._unclaimed)
            entry = frame_entry(None, self.number, "client", await self.socket.recv())
            self.received.append(entry.body)
            self._unclaimed += parse(0, entry).parts

    async def accept(self) -> p.Setup:
        setup = await self.expect(p.Setup)
        await self.send({"setupComplete": {}})
        return setup

    async def send(self, *messages: Json) -> None:
        """Binary frames, as the real service sends."""
        for message in messages:
            await self.socket.send(orjson.dumps(message))

    async def close(self, code: int = 1000, reason: str = "") -> None:
        """1006 drops the socket with no close frame."""
        if code == 1006:
            self.socket.transport.abort()
        else:
            await self.socket.close(code, reason)


class LiveServer:
    """`async with LiveServer(script) as server`. When a script ends, its client is left to close.

    A script's own error is raised when the block ends.
    """

    def __init__(
        self, script: Script, certificate: Certificate | None = None, **options: Any
    ) -> None:
        self.certificate = certificate or make_certificate()
        self.peers: list[Peer] = []
        self._script = script
        self._options = {"ssl": self.certificate.server_context, **options}
        self._errors: list[Exception] = []
        self._server: Server

    async def __aenter__(self) -> Self:
        defaults: Json = {
            "ping_interval": None,
            "compression": None,
            "max_size": 2 * limits.FRAME_BYTES,
        }
        self._server = await serve(
            self._connected, "127.0.0.1", 0, logger=UNHEARD, **(defaults | self._options)
        )
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        self._server.close()
        await self._server.wait_closed()
        if self._errors:
            raise self._errors[0]

    @property
    def address(self) -> tuple[str, int]:
        return "127.0.0.1", next(iter(self._server.sockets)).getsockname()[1]

    @property
    def url(self) -> str:
        return "{}://{}:{}".format("https" if self._options["ssl"] else "http", *self.address)

    def client(self, **options: Any) -> "genai.Client":
        """A real SDK client that reaches this server and nothing else."""
        from google import genai

        context = self.certificate.client_context()
        http = genai.types.HttpOptions(
            base_url=self.url,
            client_args={"verify": context},
            async_client_args={"ssl": context, "verify": context, "proxy": None},
        )
        defaults: Json = {"vertexai": False} | (
            {} if "credentials" in options else {"api_key": DUMMY_KEY}
        )
        return genai.Client(**(defaults | options), http_options=http)

    async def _connected(self, socket: ServerConnection) -> None:
        self.peers.append(peer := Peer(socket, len(self.peers) + 1))
        playing = asyncio.create_task(self._play(peer))
        await socket.wait_closed()
        # A moment for the script to take what the client sent before it closed.
        await asyncio.wait([playing], timeout=0.1)
        playing.cancel()

    async def _play(self, peer: Peer) -> None:
        try:
            with suppress(ConnectionClosed):
                await self._script(peer)
                async for _ in peer.socket:
                    pass
        except Exception as error:
            self._errors.append(error)
            await peer.close(1011, "the script failed")
