"""One simulated call: its microphone, its player and its end."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from itertools import cycle
from typing import Any

from websockets.exceptions import ConnectionClosed

from tracekit.protocol.audio import SPEECH_DB
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.caller.meaning import Meaning, holds
from tracekit.protocol.caller.own_json import message_in
from tracekit.protocol.shape import Json
from tracekit.replay.caller.devices.card import CARD
from tracekit.replay.caller.line import Connect, Exchange, Socket, open_socket
from tracekit.replay.caller.speech import Speech, encode, now_ms
from tracekit.replay.caller.templates import Frames

_CLOSE_SECONDS = 1.0  # for the app to answer a close
_JITTER = (0, 1.5, 0)  # by how many frames those of a second caller are late
_TICK = 0.001  # a wait of less might not move the clock


class Caller:
    def __init__(
        self, dialect: Dialect, speech: Speech, report: Callable[[str, Json], object]
    ) -> None:
        """`report` gets the name and the fields of each event of this caller's leg."""
        self.dialect = dialect
        self.closed: str | None = None  # by whom, as in `CallerClose`
        self.ready = dialect.ready is None  # for the caller's audio, by the app's own word
        self.leg = speech.board.leg(now_ms(), dialect)
        self._speech, self._report = speech, report
        self._frames = Frames(dialect, speech.next_number())
        self._exchange = Exchange()
        self._socket: Socket | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._to_say_ms = self._sound_until_ms = self._stalled_until = 0.0
        self._marks: deque[tuple[float, Any]] = deque()  # when each will have played, and its name
        self._marking = self._stopped = False

    @property
    def connected(self) -> bool:
        """Whether its line has opened."""
        return self._socket is not None

    @property
    def has_sent(self) -> bool:
        return bool(self._exchange.sent)

    @property
    def speaking(self) -> bool:
        return self._to_say_ms > 0 and not self.closed

    @property
    def hearing(self) -> bool:
        """Whether its player has sound in it."""
        return self._sound_until_ms > now_ms() and not self.closed

    def exchange(self) -> str:
        """What was sent and what came back."""
        wanted = "" if self.ready else " The caller is still waiting for the frame in `ready`."
        return f"{self._exchange}{wanted}"

    async def dial(self, url: str, connect: Connect | None = None, timeout: float = 10) -> None:
        """Raises `NotAnswered`. From its return, the microphone streams as a real one does."""
        await self._begin(await open_socket(url, connect, timeout))

    def sit_down(self) -> None:
        """In place of `dial`: be at the sound card. The call begins if the app ever uses that."""

        async def begin() -> None:
            await self._begin(await CARD.plug_in())

        self._start(begin())

    async def _begin(self, socket: Socket) -> None:
        self._socket = socket
        self.leg.simulate(now_ms(), self.dialect)
        self._take()
        self._start(self._listen(socket))
        await self._tell(self.dialect.hello)
        self._start(self._microphone())

    def speak(self, ms: float) -> None:
        """Say so much more, from the microphone's next frame."""
        self._to_say_ms += ms

    async def spoken(self, limit: float = 60) -> None:
        """Wait until all of it has been sent, or for `limit` seconds longer than that takes."""
        deadline = time.monotonic() + self._to_say_ms / 1000 + limit
        while self.speaking and (left := deadline - time.monotonic()) > 0:
            await self._change(left)

    async def heard_out(self, quiet: float = 1.0, limit: float = 60) -> None:
        """Wait until the player has been silent for `quiet` seconds, or for `limit` in all."""
        began = time.monotonic()
        while not self.closed:
            until = min(max(began, self._sound_until_ms / 1000) + quiet, began + limit)
            if until <= time.monotonic():
                return
            await self._change(until - time.monotonic())

    def stall(self, seconds: float) -> None:
        """Read nothing for so long, as on a bad connection."""
        self._stalled_until = time.monotonic() + seconds
        self.leg.note(now_ms(), "caller_stalled", {"ms": round(seconds * 1000)})

    async def hang_up(self, politely: bool = True) -> None:
        """Politely is with the dialect's last frames and a close. Otherwise the line is cut."""
        if self._socket is None or self.closed:
            return
        if self.dialect.name == "device":  # nobody can hang up on a microphone
            await self.stop()
        elif politely:
            with suppress(TimeoutError):  # the app may have stopped reading
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._tell(self.dialect.goodbye)
            self._ended("caller", 1000)
            self._start(self._close(self._socket))
        else:
            self._ended("network", 1006)
            self._socket.transport.abort()

    async def stop(self) -> None:
        """Stop watching. What is pending is reported, and nothing after it."""
        if self._stopped:
            return
        if self._socket:
            self._ended("test", None)
            self._take(final=True)
        self._stopped, tasks = True, [*self._tasks]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if self._socket:
            await self._close(self._socket)
        self._speech.board.drop(self.leg)

    async def _microphone(self) -> None:
        mic, frame_ms = self.dialect.mic, self.dialect.frame_ms
        size = mic.rate * frame_ms // 1000 * mic.width
        hum, quiet = self._speech.hum(mic), encode([0], mic.encoding) * (size // mic.width)
        due, in_utterance = time.monotonic(), False
        # A page that marks each utterance sends audio only within one.
        always_on = not (self.dialect.before or self.dialect.after)
        # Two callers in step would take turns at a queue that they share, and never be mixed up.
        delays = cycle(_JITTER if any(self._speech.board.others(self.leg)) else [0])
        while not self.closed:
            due += frame_ms / 1000
            await asyncio.sleep(due + next(delays) * frame_ms / 1000 - time.monotonic())
            if self.ready and (self.speaking or always_on):
                if self.speaking and not in_utterance:
                    in_utterance = True
                    await self._tell(self.dialect.before)
                audio = hum.take(size) if in_utterance else quiet
                if not self.closed:
                    self.leg.caller_said(now_ms(), audio)
                    await self._send(self._frames.audio(audio))
                if in_utterance:
                    self._to_say_ms = max(0, self._to_say_ms - frame_ms)
                    if not self.speaking:
                        in_utterance = False
                        await self._tell(self.dialect.after)
                        self._changed.set()
            self._take()

    async def _listen(self, socket: Socket) -> None:
        try:
            while True:
                frame = await socket.recv()
                while (left := self._stalled_until - time.monotonic()) > 0:
                    await asyncio.sleep(max(left, _TICK))
                if not self.closed:
                    await self._receive(frame)
        except ConnectionClosed as closed:
            if not self.closed:
                self._exchange.closed = closed
                self._ended("app", closed.rcvd.code if closed.rcvd else 1006)

    async def _receive(self, frame: str | bytes) -> None:
        self._exchange.received.add(frame)
        self.ready = self.ready or holds(message_in(frame), self.dialect.ready)
        meaning = self.leg.to_caller(now_ms(), frame)
        if meaning.obeyed and meaning.kind == "flush":
            self._sound_until_ms = min(self._sound_until_ms, now_ms())
            self._changed.set()
        elif meaning.obeyed and self.dialect.assumed_speaker.level(meaning.audio) > SPEECH_DB:
            self._sound_until_ms = self.leg.plays_until_ms
        if meaning.kind != "audio" or meaning.fault:
            await self._answer_as_network(meaning)

    async def _answer_as_network(self, meaning: Meaning) -> None:
        network = self.dialect.network
        if network is None:
            return
        if not meaning.obeyed:
            await self._tell([network.rejected] if network.rejected else [], str(meaning.fault))
        elif meaning.kind == "mark":
            self._marks.append((self.leg.plays_until_ms, meaning.name))
            if not self._marking:
                self._marking = True
                self._start(self._return_marks(network.mark_played))
        elif meaning.kind == "flush":
            pending = [name for _, name in self._marks] if network.marks_return_on_flush else []
            self._marks.clear()
            for name in pending:
                await self._tell([network.mark_played], name)
            await self._tell([network.flushed] if network.flushed else [])

    async def _return_marks(self, template: Json | None) -> None:
        while self._marks and not self.closed:
            left = (self._marks[0][0] - now_ms()) / 1000
            if left > 0:
                await self._change(left)
            else:
                await self._tell([template], self._marks.popleft()[1])
        self._marking = False

    async def _tell(self, templates: Iterable[Any], name: Any = None) -> None:
        for template in templates:
            if not self.closed:
                frame = self._frames.message(template, name)
                self.leg.from_caller(now_ms(), frame)
                await self._send(frame)

    async def _send(self, frame: str | bytes) -> None:
        assert self._socket
        self._exchange.sent.add(frame)
        try:
            await self._socket.send(frame)
        except ConnectionClosed:  # the listener says so, once it has read what came before
            return

    async def _change(self, seconds: float) -> None:
        """Wait so long, or until something happens that a waiter may care about."""
        self._changed.clear()
        timer = asyncio.get_running_loop().call_later(max(seconds, _TICK), self._changed.set)
        try:
            await self._changed.wait()
        finally:
            timer.cancel()

    async def _close(self, socket: Socket) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await socket.close(1000)
        socket.transport.abort()

    def _ended(self, by: str, code: int | None) -> None:
        if not self.closed:
            self.closed = by
            self.leg.closed(now_ms(), by, code)
            self._take()
            self._changed.set()

    def _take(self, final: bool = False) -> None:
        if not self._stopped:
            for name, fields in self.leg.take(now_ms(), final):
                self._report(name, fields)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
