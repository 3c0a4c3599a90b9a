"""Where a client comes in. It records, refuses what the service refuses, and tells the stage."""

import asyncio
from collections.abc import Mapping
from typing import Self

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from tracekit.capture.proxy.call import Call as Recorder
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.options import Options
from tracekit.lifecycle import actions
from tracekit.protocol import parts as p
from tracekit.replay.recorded.placeholders import declared_schemas
from tracekit.replay.server.conversation import Link, Stage
from tracekit.replay.server.deadlines import GRACE, Opening
from tracekit.replay.server.live_server import LiveServer, Peer
from tracekit.replay.server.refusals import close_code, refusal
from tracekit.trace.importers.frames import frame_entry

_REFUSABLE = (p.Setup, p.ContextUpdate, p.MediaChunks, p.ToolResponse)


class Door:
    def __init__(self, options: Options, openings: Mapping[int, Opening], timeout: float) -> None:
        self.stage = Stage(timeout)
        self.server = LiveServer(self._serve, process_request=self._handshake, close_timeout=GRACE)
        self.came_back = False  # the client tried to connect after the end
        self._options, self._openings = options, openings
        self._shut = asyncio.Event()

    async def __aenter__(self) -> Self:
        await self.server.__aenter__()
        return self

    async def __aexit__(self, *problem: object) -> None:
        self._shut.set()
        await self.server.__aexit__(*problem)
        for link in self.stage.links:
            link.recorder.end()
        if tapes := {link.recorder.tape for link in self.stage.links if link.recorder.tape}:
            await asyncio.to_thread(writer.flush, *tapes, seconds=self.stage.timeout)

    async def _handshake(self, socket: ServerConnection, request: Request) -> Response | None:
        if "upgrade" not in request.headers:
            return None  # websockets itself turns a REST call away
        if self.stage.over:
            # Many clients reconnect after any close. Whether let in or turned away, they would
            # add findings to their trace that are no part of the script, so they are kept waiting.
            self.came_back = True
            await self._shut.wait()
            return socket.respond(503, "")
        recorder = Recorder(self._options, request.path, list(request.headers.raw_items()))
        link = Link(len(self.stage.links) + 1, socket, recorder, "aiplatform" in request.path)
        self.stage.links.append(link)
        close = self._openings.get(link.number, Opening()).close
        if close is None or not close.handshake_failed:
            return None
        status = close.reason.removeprefix("HTTP ")
        status = status if status in ("400", "401", "403", "404", "429", "500") else "503"
        self.stage.closed(link, "server", None, f"HTTP {status}", handshake_failed=True)
        return socket.respond(int(status), "")

    async def _serve(self, peer: Peer) -> None:
        link = next(link for link in self.stage.links if link.socket is peer.socket)
        link.recorder.opened()
        try:
            async for data in link.socket:
                await self._received(link, data.encode() if isinstance(data, str) else data)
        finally:
            close = link.socket.protocol.close_rcvd
            code, reason = (int(close.code), close.reason) if close else (1006, "")
            self.stage.closed(link, "client", code, reason)

    async def _received(self, link: Link, payload: bytes) -> None:
        if not link.recorder.client(payload):
            self.stage.got_signals = True
            return None
        try:
            message = frame_entry(None, link.number, "client", payload).body
        except ValueError as error:
            return await self._refuse(link, f"It cannot be read: {error}.")
        before = self.stage.state
        event = self.stage.feed(link, "client", None, message)
        self.stage.ear.hear(event, self.stage.state.connection)
        for part in event.parts:
            if isinstance(part, p.ToolResponse) and (call := actions.answered_by(before, part)):
                self.stage.responses[call.number] += 1
        if any(isinstance(part, _REFUSABLE) for part in event.parts):
            link.schemas |= declared_schemas(message)
            if fault := refusal(self.stage.checker.findings(), event.seq):
                return await self._refuse(link, fault.message)
        if link.setup is None and (asked := self.stage.state.connection.setup):
            link.setup = asked
            await self._welcome(link, self._openings.get(link.number, Opening()))
        return None

    async def _welcome(self, link: Link, opening: Opening) -> None:
        await asyncio.sleep(opening.delay)
        if opening.close:
            await self.stage.close(link, close_code(opening.close), opening.close.reason)
        else:
            link.ready = await self.stage.send(link, {"setupComplete": {}})

    async def _refuse(self, link: Link, why: str) -> None:
        if not self.stage.over:
            self.stage.refusal = self.stage.refusal or why
        await self.stage.close(link, 1007, why)
