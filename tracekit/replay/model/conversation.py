"""The server's side of one conversation, as the player sees it.

It keeps the reducer's state, so that a script can wait for a cause: "this call has been answered".
"""

import asyncio
import socket as sockets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from tracekit.capture.proxy.recorder import Recorder
from tracekit.lifecycle.state import Connection, State, initial
from tracekit.protocol import parts as p
from tracekit.protocol import player
from tracekit.protocol.event import Entry, Event, parse
from tracekit.protocol.places import Place
from tracekit.protocol.shape import Json
from tracekit.replay.caller import Caller, Speech, Voice
from tracekit.replay.model.live_server import Peer
from tracekit.replay.model.refusals import Refusal
from tracekit.replay.model.turn_detection import TurnDetector
from tracekit.replay.model.voicing import voiced
from tracekit.replay.script.steps import Opening
from tracekit.rules import catalogue
from tracekit.rules.engine.checker import Checker
from tracekit.trace.splice import Addition, Order

_REASON_BYTES = 123
# The Python SDK raises on any close, and this is the last line of the client's traceback.
_THE_END = "tracekit has played the call to its end. This close is not a fault."
# What a client may send at once, and again in each 100 s.
_MOST = {"connections": 100, "frames": 1000, "media frames": 30_000}
_MEDIA = (p.MicAudio.kind, "video", "media_chunks")


class Stopped(Exception):
    """The script cannot go on. An event in the conversation says why."""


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
    caller: int = 0  # whom it serves, by their place among the callers
    opening: Opening = field(default_factory=Opening)
    order: Order = field(default_factory=Order)

    @property
    def vertex(self) -> bool:
        return "aiplatform" in self.path or bool(self.setup and self.setup.vertex)


class Conversation:
    def __init__(self, timeout: float, models: Mapping[str, str] = {}) -> None:
        self.timeout = timeout
        self.sessions: list[Session] = []
        self.openings: dict[int, Opening] = {}  # by their place in `own`, from 1
        self.turns = TurnDetector()
        self.responses: defaultdict[int, list[Json]] = defaultdict(list)  # by call number
        self.handles: list[str] = []  # every one that was sent
        self.callers: list[Caller] = []
        self.dialling = 0  # the caller whom a new session is taken to serve
        # What the player and each caller saw, for the trace of that caller.
        self.notes: defaultdict[int, list[Addition]] = defaultdict(list)
        self._speech = Speech()
        self._voices: dict[tuple[Session, Caller | None], Voice] = {}
        self.got_signals = self.stopped = self.over = False
        self.checker = Checker(initial(None, models), catalogue.REFUSABLE, {})
        self.started_at, self._started = datetime.now(UTC), time.monotonic()
        self._seq = self.last_sent = 0  # the latest step, and the server's latest
        self._received = dict.fromkeys(_MOST, 0)
        self._changed = asyncio.Event()
        self._client_gone = False

    @property
    def state(self) -> State:
        return self.checker.state

    @property
    def now_ms(self) -> float:
        return (time.monotonic() - self._started) * 1000

    @property
    def open_sessions(self) -> list[Session]:
        return [session for session in self.sessions if session.close is None]

    @property
    def own(self) -> list[Session]:
        """The sessions that a script is played on: all but those of a second caller."""
        return [session for session in self.sessions if not session.caller]

    def admit(self, session: Session) -> None:
        session.caller = self.dialling
        self.sessions.append(session)
        if not session.caller:
            session.opening = self.openings.get(len(self.own), session.opening)
        self.changed()

    def add_caller(self, make: Callable[[Speech, Callable[[str, Json], None]], Caller]) -> Caller:
        number = len(self.callers)
        notes = self.notes[number]
        notes += self.notes[0][:1] if number else ()  # the start of the script

        def report(name: str, fields: Json) -> None:
            notes.append(Addition(self._seq, Entry(self.now_ms, 0, "caller", name, fields)))
            self.changed()

        self.callers.append(make(self._speech, report))
        return self.callers[-1]

    def connection(self, session: Session) -> Connection:
        current = self.state.connection
        return current if current.number == session.number else self.state.others[session.number]

    def seconds_since(self, event: Event) -> float:
        return (self.now_ms - (event.t_ms or 0)) / 1000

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
        while not (self.stopped or condition()):
            now = time.monotonic()
            if now >= deadline or (self._client_gone and not self.open_sessions):
                return False
            turn_ends = self.turns.turn_ends_at()
            wake = min(deadline, turn_ends if turn_ends > now else deadline)
            self._changed.clear()
            timer = asyncio.get_running_loop().call_at(wake, self.changed)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()
        if self.stopped:
            raise Stopped
        return True

    def note(self, kind: str, at: Iterable[Place] = (), **fields: object) -> None:
        """Write what the player saw into the trace."""
        entry = Entry(self.now_ms, len(self.sessions), "player", kind, fields, None, tuple(at))
        for number in range(len(self.callers) or 1) if kind == player.ScriptEnd.kind else (0,):
            self.notes[number].append(Addition(self._seq, entry))

    def timed_out(self, awaited: str, seconds: float, **fields: Any) -> Stopped:
        self.note(player.Timeout.kind, awaited=awaited, waited_ms=round(seconds * 1000), **fields)
        return Stopped()

    async def send(self, session: Session, message: Json) -> bool:
        """False if the connection has closed."""
        if session.close:
            return False
        payload = orjson.dumps(message := voiced(message, self._voice(session)))
        if session.recorder:
            session.recorder.server(payload)
        parts = self.feed(session, "server", None, message).parts
        self.handles += (part.handle for part in parts if isinstance(part, p.NewHandle))
        _cork(session.socket)
        try:
            async with asyncio.timeout(self.timeout):
                await session.socket.send(payload)
        except TimeoutError:
            raise self.timed_out("reading", self.timeout) from None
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

    async def refuse(self, session: Session, refusal: Refusal) -> None:
        if not (self.over or self.stopped):
            self.note(player.Refused.kind)
            self.stopped = True
        await self.close(session, *refusal)

    async def end(self) -> None:
        self.note(player.ScriptEnd.kind)
        self.over = True
        await asyncio.gather(
            *(self.close(session, 1000, _THE_END) for session in self.open_sessions)
        )

    def closed(
        self, session: Session, side: str, code: int | None, reason: str, **more: bool
    ) -> None:
        if session.close is None:
            if session.recorder:
                session.recorder.closed(side, code, reason, **more)
            self.feed(session, side, "close", {"code": code, "reason": reason})
            session.close = p.Close("client" if side == "client" else "server", code, reason)

    def feed(self, session: Session, side: str, name: str | None, body: Json) -> Event:
        self._seq += 1
        self.last_sent = self._seq if side == "server" else self.last_sent
        session.order.add(name or side, self._seq)
        event = parse(self._seq, Entry(self.now_ms, session.number, side, name, body))
        self.checker.feed(event)
        if side == "client" and session.caller < len(self.callers) and not name:
            self._voice(session).hear(body)
        if side == "client" or name:
            self._count(session, event)
        self.changed()
        return event

    def _voice(self, session: Session) -> Voice:
        caller = self.callers[session.caller] if self.callers else None
        if (session, caller) not in self._voices:
            conn = sum(one.caller == session.caller for one in self.sessions[: session.number])
            self._voices[session, caller] = self._speech.voice(caller, conn)
        return self._voices[session, caller]

    def _count(self, session: Session, event: Event) -> None:
        """Cut off a client that sends without end."""
        what = "media frames" if event.kind in _MEDIA else "frames"
        what = "connections" if event.kind == p.Close.kind else what
        self._received[what] += 1
        if self._received[what] > _MOST[what] * (1 + self.now_ms / 100_000):
            if not (self.over or self.stopped):
                self.note(player.Flood.kind, of=what.split()[-1], count=self._received[what])
            self.stopped = True
            session.socket.transport.abort()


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
