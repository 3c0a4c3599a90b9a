"""The server's side of one conversation, as a script sees it.

It keeps the reducer's state, so that a script can wait for a cause: "this call has been answered".
"""

import asyncio
import re
import socket as sockets
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import orjson
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from tracekit.capture.proxy.call import Call as Recorder
from tracekit.lifecycle.state import Connection, State, initial
from tracekit.protocol import parts as p
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.shape import Json
from tracekit.replay.model.deadlines import Unmet
from tracekit.replay.model.live_server import Peer
from tracekit.replay.model.refusals import Refusal
from tracekit.replay.model.turn_detection import TurnDetector
from tracekit.rules import catalogue
from tracekit.rules.engine.checker import Checker
from tracekit.text import duration

_REASON_BYTES = 123
_AT_ONCE = 1.5  # seconds after a turnComplete, in which a hang-up is taken to be because of it
# The Python SDK raises on any close, and this is the last line of the client's traceback.
_THE_END = "tracekit has played the call to its end. This close is not a fault."


@dataclass(eq=False)
class Session:
    """One WebSocket connection, from the moment that the client asks for it."""

    number: int
    socket: ServerConnection
    recorder: Recorder | None  # None if the client is known to record itself
    path: str
    credential: str | None = None  # its kind
    secrets: list[str] = field(default_factory=list, repr=False)
    setup: p.Setup | None = None
    schemas: dict[str, Json] = field(default_factory=dict)  # of its tools' parameters
    ready: bool = False
    close: p.Close | None = None
    left_mid_task: bool = False  # it hung up on a turnComplete, with the model's work unfinished

    @property
    def vertex(self) -> bool:
        return "aiplatform" in self.path or bool(self.setup and self.setup.vertex)

    @property
    def api_version(self) -> str | None:
        found = re.search(r"generativelanguage\.(\w+)\.", self.path)
        return found[1] if found else None


class Conversation:
    def __init__(self, timeout: float, models: Mapping[str, str] = {}) -> None:
        self.timeout = timeout
        self.sessions: list[Session] = []
        self.turns = TurnDetector()
        self.responses: defaultdict[int, list[Json]] = defaultdict(list)  # by call number
        self.handles: list[str] = []  # every one that was sent
        self.refusal: Refusal | None = None
        self.got_signals = False
        self.checker = Checker(initial(None, models), catalogue.REFUSABLE, {})
        self._seq = 0
        self._started = time.monotonic()
        self._changed = asyncio.Event()
        self._client_gone = self.over = False

    @property
    def state(self) -> State:
        return self.checker.state

    @property
    def limit(self) -> str:
        return duration(self.timeout * 1000)

    @property
    def open_sessions(self) -> list[Session]:
        return [session for session in self.sessions if session.close is None]

    def connection(self, session: Session) -> Connection:
        current = self.state.connection
        return current if current.number == session.number else self.state.others[session.number]

    def seconds_since(self, event: Event) -> float:
        return time.monotonic() - self._started - (event.t_ms or 0) / 1000

    def client_ended(self) -> None:
        """No more connections will come."""
        self._client_gone = True
        self.changed()

    def changed(self) -> None:
        """Have each `until` look at its condition again."""
        self._changed.set()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """False if the time runs out first, or if nobody is left to make it true.

        The condition is read after each event and at the end of a spoken turn, and not between.
        """
        deadline = time.monotonic() + (self.timeout if seconds is None else seconds)
        while not condition():
            now = time.monotonic()
            if now >= deadline or self.refusal or (self._client_gone and not self.open_sessions):
                return False
            turn_ends = self.turns.turn_ends_at()
            wake = min(deadline, turn_ends if turn_ends > now else deadline)
            self._changed.clear()
            timer = asyncio.get_running_loop().call_at(wake, self.changed)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()
        return True

    async def session(self, number: int, seconds: float | None = None) -> Session | None:
        """That attempt, once it has been accepted or has failed."""
        sessions = self.sessions

        def settled() -> object:
            return len(sessions) >= number and (
                sessions[number - 1].ready or sessions[number - 1].close
            )

        return sessions[number - 1] if await self.until(settled, seconds) else None

    async def accepted_after(self, number: int) -> Session | None:
        """The first later attempt that got through its setup."""

        def first() -> Session | None:
            return next((session for session in self.sessions[number:] if session.ready), None)

        await self.until(first)
        return first()

    async def send(self, session: Session, message: Json) -> bool:
        """False if the connection has closed."""
        if session.close:
            return False
        payload = orjson.dumps(message)
        if session.recorder:
            session.recorder.server(payload)
        parts = self.feed(session, "server", None, message).parts
        self.handles += (part.handle for part in parts if isinstance(part, p.NewHandle))
        _cork(session.socket)
        try:
            async with asyncio.timeout(self.timeout):
                await session.socket.send(payload)
        except TimeoutError:
            raise Unmet("The client stopped reading from its socket.", kind="hang") from None
        except ConnectionClosed:
            await self.until(lambda: session.close)
            return False
        return True

    async def caught_up(self, session: Session) -> bool:
        """Wait until all that was sent has reached the client, however slow the machine is."""
        try:
            async with asyncio.timeout(self.timeout):
                await (await session.socket.ping())
        except ConnectionClosed:
            await self.until(lambda: session.close)
        except TimeoutError:
            return False
        return True

    async def close(self, session: Session, code: int, reason: str = "") -> None:
        if session.close is None:
            reason = reason.encode()[:_REASON_BYTES].decode(errors="ignore")
            self.closed(session, "server", code, reason)
            await Peer(session.socket, session.number).close(code, reason)

    async def end(self) -> None:
        self.over = True
        await asyncio.gather(
            *(self.close(session, 1000, _THE_END) for session in self.open_sessions)
        )

    def closed(
        self, session: Session, side: str, code: int | None, reason: str, **more: bool
    ) -> None:
        if session.close is None:
            session.left_mid_task = side == "client" and session.ready and self._mid_task(session)
            if session.recorder:
                session.recorder.closed(side, code, reason, **more)
            self.feed(session, side, "close", {"code": code, "reason": reason})
            session.close = p.Close("client" if side == "client" else "server", code, reason)

    def feed(self, session: Session, side: str, name: str | None, body: Json) -> Event:
        self._seq += 1
        t_ms = (time.monotonic() - self._started) * 1000
        event = parse(self._seq, Entry(t_ms, session.number, side, name, body))
        self.checker.feed(event)
        self.changed()
        return event

    def _mid_task(self, session: Session) -> bool:
        connection = self.connection(session)
        turn, calls = connection.turn, connection.calls
        if connection.go_away or turn.ended is None or self.seconds_since(turn.ended) > _AT_ONCE:
            return False
        if turn.status is not None:
            return turn.status is p.Status.IN_PROGRESS
        # Older models wait for a result, so a turn that ends in silence after one is their answer.
        unspoken = () if connection.profile.blocking_default else calls.unspoken
        owed = (self.state.calls[number] for number in (*calls.open, *unspoken))
        return any(call.issued.seq < turn.ended.seq for call in owed)


def _cork(socket: ServerConnection) -> None:
    """Where the system allows it, frames sent with no wait between them arrive as one burst.

    Otherwise chance decides whether a quick tool finishes before the next frame is read.
    """

    def hold(on: bool) -> None:
        with suppress(OSError, AttributeError):
            raw = socket.transport.get_extra_info("socket")
            raw.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_CORK, on)

    if socket.transport.get_extra_info(
        "peername"
    ):  # in memory, the client does not run until the server waits
        hold(True)
        asyncio.get_running_loop().call_soon(hold, False)
