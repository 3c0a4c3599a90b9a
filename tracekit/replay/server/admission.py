"""Accepts clients: it records them, answers their setup, and refuses what the service refuses."""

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
from tracekit.replay.server.conversation import Conversation, Session
from tracekit.replay.server.deadlines import GRACE, Opening
from tracekit.replay.server.live_server import LiveServer, Peer
from tracekit.replay.server.refusals import close_code, refusal
from tracekit.trace.importers.frames import frame_entry

_REFUSABLE = (p.Setup, p.ContextUpdate, p.MediaChunks, p.ToolResponse)


class Admission:
    def __init__(self, options: Options, openings: Mapping[int, Opening], timeout: float) -> None:
        self.conversation = Conversation(timeout)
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
        for session in self.conversation.sessions:
            session.recorder.end()
        if buffers := {
            session.recorder.buffer
            for session in self.conversation.sessions
            if session.recorder.buffer
        }:
            await asyncio.to_thread(writer.flush, *buffers, seconds=self.conversation.timeout)

    async def _handshake(self, socket: ServerConnection, request: Request) -> Response | None:
        if "upgrade" not in request.headers:
            return None  # websockets itself turns a REST call away
        if self.conversation.over:
            # Many clients reconnect after any close. Whether let in or turned away, they would
            # add findings to their trace that are no part of the script, so they are kept waiting.
            self.came_back = True
            await self._shut.wait()
            return socket.respond(503, "")
        recorder = Recorder(self._options, request.path, list(request.headers.raw_items()))
        session = Session(
            len(self.conversation.sessions) + 1, socket, recorder, "aiplatform" in request.path
        )
        self.conversation.sessions.append(session)
        close = self._openings.get(session.number, Opening()).close
        if close is None or not close.handshake_failed:
            return None
        status = close.reason.removeprefix("HTTP ")
        status = status if status in ("400", "401", "403", "404", "429", "500") else "503"
        self.conversation.closed(session, "server", None, f"HTTP {status}", handshake_failed=True)
        return socket.respond(int(status), "")

    async def _serve(self, peer: Peer) -> None:
        session = next(
            session for session in self.conversation.sessions if session.socket is peer.socket
        )
        session.recorder.opened()
        try:
            async for data in session.socket:
                await self._received(session, data.encode() if isinstance(data, str) else data)
        finally:
            close = session.socket.protocol.close_rcvd
            code, reason = (int(close.code), close.reason) if close else (1006, "")
            self.conversation.closed(session, "client", code, reason)

    async def _received(self, session: Session, payload: bytes) -> None:
        if not session.recorder.client(payload):
            self.conversation.got_signals = True
            return None
        try:
            message = frame_entry(None, session.number, "client", payload).body
        except ValueError as error:
            return await self._refuse(session, f"It cannot be read: {error}.")
        before = self.conversation.state
        event = self.conversation.feed(session, "client", None, message)
        self.conversation.turns.feed(event, self.conversation.state.connection)
        for part in event.parts:
            if isinstance(part, p.ToolResponse) and (call := actions.answered_by(before, part)):
                self.conversation.responses[call.number] += 1
        if any(isinstance(part, _REFUSABLE) for part in event.parts):
            session.schemas |= declared_schemas(message)
            if fault := refusal(self.conversation.checker.findings(), event.seq):
                return await self._refuse(session, fault.message)
        if session.setup is None and (asked := self.conversation.state.connection.setup):
            session.setup = asked
            await self._welcome(session, self._openings.get(session.number, Opening()))
        return None

    async def _welcome(self, session: Session, opening: Opening) -> None:
        await asyncio.sleep(opening.delay)
        if opening.close:
            await self.conversation.close(session, close_code(opening.close), opening.close.reason)
        else:
            session.ready = await self.conversation.send(session, {"setupComplete": {}})

    async def _refuse(self, session: Session, why: str) -> None:
        if not self.conversation.over:
            self.conversation.refusal = self.conversation.refusal or why
        await self.conversation.close(session, 1007, why)
