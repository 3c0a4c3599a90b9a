"""The server's side of one conversation. It records, refuses what the service refuses, and keeps
the reducer's state, so that a script can wait for a cause: "this call has been answered".
"""

import asyncio
import socket as sockets
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, Self

import orjson
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from tracekit.capture import writer
from tracekit.capture.options import Options
from tracekit.capture.proxy.call import Call as Recorder
from tracekit.lifecycle import actions
from tracekit.lifecycle.state import Connection, State, initial
from tracekit.protocol import parts as p
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.shape import Json
from tracekit.replay.ear import Ear
from tracekit.replay.placeholders import declared_schemas
from tracekit.replay.server import LiveServer, Peer
from tracekit.rules import responses, setup
from tracekit.rules.checker import Checker
from tracekit.rules.rule import Finding, Severity
from tracekit.trace.importers.frames import frame_entry

TIMEOUT = 20.0  # seconds for anything that the client has to do
GRACE = 3.0  # and for what it may do
TO_LEAVE = 1.5  # after the end; an app that has stopped reading shows it after one second

REFUSED = (
    setup.BlockingTool,
    setup.BadThinkingLevel,
    setup.UnsupportedSetting,
    responses.SchedulingUnsupported,
)
_REFUSABLE = (p.Setup, p.ContextUpdate, p.MediaChunks, p.ToolResponse)
_REASON_BYTES = 123
_TICK = 0.05


class Unmet(Exception):
    """The client did not do what it had to. The message is a sentence that says what."""


class Unchecked(Exception):
    """The script could not find out. The message says why."""


@dataclass(frozen=True)
class Opening:
    """How an attempt to connect is met."""

    delay: float = 0.0
    close: p.Close | None = None  # in place of setupComplete


class Script(Protocol):
    @property
    def openings(self) -> Mapping[int, Opening]:
        """By attempt, from 1. Any other is accepted at once."""

    async def play(self, stage: "Stage") -> None: ...


@dataclass(eq=False)
class Link:
    """One attempt to connect."""

    number: int
    socket: ServerConnection
    recorder: Recorder
    vertex: bool
    setup: p.Setup | None = None
    schemas: dict[str, Json] = field(default_factory=dict)  # of its tools' parameters
    ready: bool = False
    close: p.Close | None = None


class Stage:
    def __init__(self, options: Options, openings: Mapping[int, Opening], timeout: float) -> None:
        self.timeout = timeout
        self.links: list[Link] = []
        self.ear = Ear()
        self.responses: Counter[int] = Counter()  # by call number
        self.refusal: str | None = None
        self.got_signals = False
        self.server = LiveServer(self._serve, process_request=self._handshake, close_timeout=GRACE)
        self._options, self._openings = options, openings
        self._checker = Checker(initial(), REFUSED, {})
        self._seq = 0
        self._started = time.monotonic()
        self._changed = asyncio.Event()
        self._client_gone = self._over = False
        self._struck = asyncio.Event()

    async def __aenter__(self) -> Self:
        await self.server.__aenter__()
        return self

    async def __aexit__(self, *problem: object) -> None:
        self._struck.set()
        await self.server.__aexit__(*problem)
        for link in self.links:
            link.recorder.end()
        if tapes := {link.recorder.tape for link in self.links if link.recorder.tape}:
            await asyncio.to_thread(writer.flush, *tapes, seconds=self.timeout)

    @property
    def state(self) -> State:
        return self._checker.state

    @property
    def open_links(self) -> list[Link]:
        return [link for link in self.links if link.close is None]

    def connection(self, link: Link) -> Connection:
        current = self.state.connection
        return current if current.number == link.number else self.state.others[link.number]

    def seconds_since(self, event: Event) -> float:
        return time.monotonic() - self._started - (event.t_ms or 0) / 1000

    def client_ended(self) -> None:
        """No more connections will come."""
        self._client_gone = True
        self._changed.set()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """False if the time runs out first, or if nobody is left to make it true."""
        deadline = time.monotonic() + (self.timeout if seconds is None else seconds)
        while not condition():
            left = deadline - time.monotonic()
            if left <= 0 or self.refusal or (self._client_gone and not self.open_links):
                return False
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _TICK)):
                    await self._changed.wait()
        return True

    async def link(self, number: int, seconds: float | None = None) -> Link | None:
        """That attempt, once it has been accepted or has failed."""
        links = self.links

        def settled() -> object:
            return len(links) >= number and (links[number - 1].ready or links[number - 1].close)

        return links[number - 1] if await self.until(settled, seconds) else None

    async def accepted_after(self, number: int) -> Link | None:
        """The first later attempt that got through its setup."""

        def first() -> Link | None:
            return next((link for link in self.links[number:] if link.ready), None)

        await self.until(first)
        return first()

    async def send(self, link: Link, message: Json) -> bool:
        """False if the connection has closed."""
        if link.close:
            return False
        payload = orjson.dumps(message)
        link.recorder.server(payload)
        self._feed(link, "server", None, message)
        _cork(link.socket)
        try:
            async with asyncio.timeout(self.timeout):
                await link.socket.send(payload)
        except TimeoutError:
            raise Unmet("The client stopped reading from its socket.") from None
        except ConnectionClosed:
            await self.until(lambda: link.close)
            return False
        return True

    async def caught_up(self, link: Link) -> bool:
        """Wait until all that was sent has reached the client, however slow the machine is."""
        try:
            async with asyncio.timeout(self.timeout):
                await (await link.socket.ping())
        except ConnectionClosed:
            await self.until(lambda: link.close)
        except TimeoutError:
            return False
        return True

    async def close(self, link: Link, code: int, reason: str = "") -> None:
        if link.close is None:
            reason = reason.encode()[:_REASON_BYTES].decode(errors="ignore")
            self._closed(link, "server", code, reason)
            await Peer(link.socket, link.number).close(code, reason)

    async def end(self) -> None:
        self._over = True
        await asyncio.gather(*(self.close(link, 1000) for link in self.open_links))

    async def _handshake(self, socket: ServerConnection, request: Request) -> Response | None:
        if "upgrade" not in request.headers:
            return None  # websockets itself turns a REST call away
        if self._over:
            # Many clients reconnect after any close. Whether let in or turned away, they would
            # add findings to their trace that are no part of the script, so they are kept waiting.
            await self._struck.wait()
            return socket.respond(503, "")
        recorder = Recorder(self._options, request.path, list(request.headers.raw_items()))
        link = Link(len(self.links) + 1, socket, recorder, "aiplatform" in request.path)
        self.links.append(link)
        close = self._openings.get(link.number, Opening()).close
        if close is None or not close.handshake_failed:
            return None
        status = close.reason.removeprefix("HTTP ")
        status = status if status in ("400", "401", "403", "404", "429", "500") else "503"
        self._closed(link, "server", None, f"HTTP {status}", handshake_failed=True)
        return socket.respond(int(status), "")

    async def _serve(self, peer: Peer) -> None:
        link = next(link for link in self.links if link.socket is peer.socket)
        link.recorder.opened()
        try:
            async for data in link.socket:
                await self._received(link, data.encode() if isinstance(data, str) else data)
        finally:
            close = link.socket.protocol.close_rcvd
            code, reason = (int(close.code), close.reason) if close else (1006, "")
            self._closed(link, "client", code, reason)

    async def _received(self, link: Link, payload: bytes) -> None:
        if not link.recorder.client(payload):
            self.got_signals = True
            return None
        try:
            message = frame_entry(None, link.number, "client", payload).body
        except ValueError as error:
            return await self._refuse(link, f"It cannot be read: {error}.")
        before = self.state
        event = self._feed(link, "client", None, message)
        self.ear.hear(event, self.state.connection)
        for part in event.parts:
            if isinstance(part, p.ToolResponse) and (call := actions.answered_by(before, part)):
                self.responses[call.number] += 1
        if any(isinstance(part, _REFUSABLE) for part in event.parts):
            link.schemas |= declared_schemas(message)
            if fault := refusal(self._checker.findings(), event.seq):
                return await self._refuse(link, fault.message)
        if link.setup is None and (asked := self.state.connection.setup):
            link.setup = asked
            await self._welcome(link, self._openings.get(link.number, Opening()))
        return None

    async def _welcome(self, link: Link, opening: Opening) -> None:
        await asyncio.sleep(opening.delay)
        if opening.close:
            await self.close(link, close_code(opening.close), opening.close.reason)
        else:
            link.ready = await self.send(link, {"setupComplete": {}})

    async def _refuse(self, link: Link, why: str) -> None:
        if not self._over:
            self.refusal = self.refusal or why
        await self.close(link, 1007, why)

    def _closed(self, link: Link, side: str, code: int | None, reason: str, **more: bool) -> None:
        if link.close is None:
            link.recorder.closed(side, code, reason, **more)
            self._feed(link, side, "close", {"code": code, "reason": reason})
            link.close = p.Close("client" if side == "client" else "server", code, reason)

    def _feed(self, link: Link, side: str, name: str | None, body: Json) -> Event:
        self._seq += 1
        t_ms = (time.monotonic() - self._started) * 1000
        event = parse(self._seq, Entry(t_ms, link.number, side, name, body))
        self._checker.feed(event)
        self._changed.set()
        return event


def _cork(socket: ServerConnection) -> None:
    """Where the system allows it, frames sent with no wait between them arrive as one burst.

    Otherwise chance decides whether a quick tool finishes before the next frame is read.
    """

    def hold(on: bool) -> None:
        with suppress(OSError, AttributeError):
            raw = socket.transport.get_extra_info("socket")
            raw.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_CORK, on)

    hold(True)
    asyncio.get_running_loop().call_soon(hold, False)


def refusal(findings: list[Finding], since: int) -> Finding | None:
    """Of the findings of `REFUSED`, the first that makes the service close with 1007."""
    errors = (one for one in findings if one.severity is Severity.ERROR and one.seq >= since)
    return next(errors, None)


def close_code(close: p.Close) -> int:
    """The nearest code that a server can end a connection with."""
    code = close.code or 1000
    if close.by == "network":
        return 1006
    if code in (1004, 1005):
        return 1000
    return code if 1000 <= code <= 1014 or 3000 <= code < 5000 else 1011
