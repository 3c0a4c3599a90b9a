"""Accepts clients: it records them, answers their setup, and refuses what the service refuses."""

import asyncio
from contextlib import suppress
from functools import cache
from typing import Self
from urllib.parse import urlsplit

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from tracekit.capture.proxy.recorder import Recorder
from tracekit.capture.recorder.options import Options
from tracekit.certificate import make_certificate
from tracekit.lifecycle import actions
from tracekit.lifecycle.state import State
from tracekit.protocol import parts as p
from tracekit.protocol.event import Event
from tracekit.protocol.shape import Json, fields, items
from tracekit.replay.deadlines import GRACE
from tracekit.replay.model.conversation import Conversation, Session, Stopped
from tracekit.replay.model.live_server import LiveServer, Peer
from tracekit.replay.model.refusals import (
    Refusal,
    by_its_fields,
    by_the_endpoint,
    by_the_model,
)
from tracekit.replay.model.tokens import Tokens
from tracekit.replay.script.schemas import declared_schemas
from tracekit.replay.script.steps import Opening, close_code
from tracekit.trace.handshake import credentials
from tracekit.trace.importers.frames import frame_entry
from tracekit.trace.importers.signal_frames import is_signal

_LOOPBACK = ("127.0.0.1", "::1", "localhost")

certificate = cache(make_certificate)  # one will do for every server of a process


class Admission:
    def __init__(
        self, conversation: Conversation, options: Options | None, tokens: Tokens | None = None
    ) -> None:
        """With no `options`, it records nothing."""
        self.conversation = conversation
        self.tokens = tokens or Tokens()
        shared: Json = {
            "process_request": self.handshake,
            "create_connection": self.tokens.connection,
            "close_timeout": GRACE,
        }
        self.server = LiveServer(self.serve, certificate(), **shared)
        self.plain = LiveServer(self.serve, certificate(), ssl=None, **shared)  # for browsers
        self.came_back = asyncio.Event()  # the client tried to connect after the end
        self._options = options
        self._shut = asyncio.Event()

    async def __aenter__(self) -> Self:
        await self.server.__aenter__()
        await self.plain.__aenter__()
        return self

    async def __aexit__(self, *problem: object) -> None:
        self._shut.set()
        try:
            await self.plain.__aexit__(*problem)
        finally:
            await self.server.__aexit__(*problem)
        for session in self.conversation.sessions:
            if session.recorder:
                session.recorder.end()

    async def handshake(self, socket: ServerConnection, request: Request) -> Response | None:
        conversation = self.conversation
        if "upgrade" not in request.headers:
            return None  # websockets itself turns a REST call away
        if not socket.transport.get_extra_info("sslcontext") and not _from_this_machine(request):
            return socket.respond(403, "Only a page that is served from localhost may connect.\n")
        if conversation.over:
            # Many clients reconnect after any close. Whether let in or turned away, they would
            # add findings to their trace that are no part of the script, so they are kept waiting.
            self.came_back.set()
            await self._shut.wait()
            return socket.respond(503, "")
        headers = list(request.headers.raw_items())
        recorder = Recorder(self._options, request.path, headers) if self._options else None
        session = Session(len(conversation.sessions) + 1, socket, recorder, request.path)
        session.credential, session.secrets = credentials(request.path, headers)
        conversation.admit(session)
        if await _leaves_within(socket, session.opening.handshake):
            conversation.closed(session, "client", None, "", handshake_failed=True)
            return socket.respond(503, "")
        close = session.opening.close
        if close is None or not close.handshake_failed:
            return None
        status = close.reason.removeprefix("HTTP ")
        status = status if status in ("400", "401", "403", "404", "429", "500") else "503"
        conversation.closed(session, "server", None, f"HTTP {status}", handshake_failed=True)
        return socket.respond(int(status), "")

    async def serve(self, peer: Peer) -> None:
        session = next(one for one in self.conversation.sessions if one.socket is peer.socket)
        if session.recorder:
            session.recorder.opened()
        # The rules allow for what a token may add to a setup, and here nothing is left to add.
        credential = "bearer" if self.tokens.among(session.secrets) else session.credential
        self.conversation.feed(session, "client", "open", {"credential": credential})
        try:
            async for data in session.socket:
                await self._received(session, data.encode() if isinstance(data, str) else data)
        finally:
            close = session.socket.protocol.close_rcvd
            code, reason = (int(close.code), close.reason) if close else (1006, "")
            self.conversation.closed(session, "client", code, reason)

    async def _received(self, session: Session, payload: bytes) -> None:
        conversation = self.conversation
        if session.recorder:
            session.recorder.client(payload)
        if is_signal(payload):
            conversation.got_signals = True
            return None
        try:
            message = frame_entry(None, session.number, "client", payload).body
        except ValueError as error:
            return await conversation.refuse(session, Refusal(1007, f"It cannot be read: {error}."))
        if token := self.tokens.among(session.secrets):
            message = token.applied(message)
        before = conversation.state
        event = conversation.feed(session, "client", None, message)
        if not session.caller:
            conversation.turns.feed(event, conversation.state.connection)
        self._keep_responses(before, event)
        if any(isinstance(part, p.Setup | p.ContextUpdate) for part in event.parts):
            session.schemas |= declared_schemas(message)
        asked = None if session.setup else conversation.state.connection.setup
        starts = bool(asked and not asked.handle)
        if refusal := self._refusal(session, event) or (token and token.refusal(starts)):
            return await conversation.refuse(session, refusal)
        if asked:
            session.setup = asked
            opening = session.opening
            if token and starts and not opening.close:
                token.uses -= 1
            await self._answer_setup(session, opening)
        return None

    def _refusal(self, session: Session, event: Event) -> Refusal | None:
        connection, ephemeral = (
            self.conversation.connection(session),
            session.credential == "ephemeral",
        )
        if ephemeral and "GenerativeService" in session.path and "Constrained" not in session.path:
            return Refusal(
                1007, "API key not valid. A token is for BidiGenerateContentConstrained."
            )
        vertex = session.vertex or bool(connection.setup and connection.setup.vertex)
        whole = not ephemeral or self.tokens.among(session.secrets) is not None
        return (
            by_the_model(self.conversation.checker.take_findings())
            or by_the_endpoint(event.parts, session.path, vertex)
            or by_its_fields(event, connection.profile, vertex, session.setup is not None, whole)
        )

    def _keep_responses(self, before: State, event: Event) -> None:
        if parts := [part for part in event.parts if isinstance(part, p.ToolResponse)]:
            sent = items(fields(fields(event.body).get("toolResponse")).get("functionResponses"))
            for at, part in enumerate(parts):
                if call := actions.answered_by(before, part):
                    whole = fields(sent[at]) if len(sent) == len(parts) else {}
                    self.conversation.responses[call.number].append(whole)

    async def _answer_setup(self, session: Session, opening: Opening) -> None:
        conversation = self.conversation
        await asyncio.sleep(opening.delay)
        if opening.close:
            await conversation.close(session, close_code(opening.close), opening.close.reason)
            return
        with suppress(Stopped):  # which is for the player to hear of
            session.ready = await conversation.send(session, {"setupComplete": {}})
        conversation.changed()


async def _leaves_within(socket: ServerConnection, seconds: float) -> bool:
    if seconds:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await socket.wait_closed()
            return True
    return False


def _from_this_machine(request: Request) -> bool:
    """Any site open in a browser can dial a plain port, and a replay may be of a real call."""
    origins = request.headers.get_all("Origin")
    hosts = (urlsplit(origin).hostname or "" for origin in origins)
    return all(host in _LOOPBACK or host.endswith(".localhost") for host in hosts)
