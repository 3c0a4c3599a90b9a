"""The agent as its caller sees it: say something, and wait for the answer."""

import asyncio
import time
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from google import genai
from google.genai import types
from google.genai.live import AsyncSession
from websockets.exceptions import ConnectionClosed

from .audio import Player, Speaker, wav_file
from .connection import TICK, CallEnded, Connector, Overdue
from .receiver import Receiver
from .results import Results
from .server import STANDARD, THINKING, Server
from .tools import Tool, Workers

__all__ = ["STANDARD", "THINKING", "Agent", "CallEnded", "Overdue"]


class Agent:
    """`async with Agent(...) as agent: await agent.ask("Hello")`."""

    # A subclass can replace either.
    Receiver = Receiver
    Results = Results

    def __init__(
        self,
        client: genai.Client,
        model: str,
        tools: Iterable[Tool] = (),
        *,
        instructions: str = "You are a helpful voice agent.",
        tags: Mapping[str, object] | None = None,
        speaker: Speaker | None = None,
        workers: int = 4,
        interaction_deadline: float = 45.0,
    ) -> None:
        self.tags, self.mic_open = tags, False
        self.server = Server(model, instructions)
        self.results = self.Results(self.server)
        self.workers = Workers(tools, self.results.unsent.append, workers)
        self.player = Player(speaker, lambda: self.connector.recording.mark("playback_drained"))
        self.receiver = self.Receiver(self.server, self.workers, self.results, self.player)
        self.connector: Connector = Connector(client, self.receiver, interaction_deadline)
        self.transcript, self.traces = self.receiver.transcript, self.connector.traces

    @property
    def busy(self) -> bool:
        return self.receiver.busy

    @property
    def session(self) -> AsyncSession | None:
        return self.server.session

    async def __aenter__(self) -> Self:
        call = self.connector.run(
            self.tags,
            busy=lambda: self.busy,
            pending=lambda: [call.id for call in (*self.workers.pending, *self.results.unsent)],
            playback_ms=self.player.queued_ms,
            mic=lambda: self.mic_open,
        )
        self._tasks = [asyncio.create_task(job) for job in (call, self.player.run())]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.workers.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def ask(self, turn: str | Path) -> None:
        await self.say(turn)
        await self.settled()

    async def say(self, turn: str | Path) -> None:
        """Text or a WAV file. If the model is speaking, this interrupts it."""
        if isinstance(turn, Path):
            await self.listen(wav_file(turn))
            self.connector.recording.mark("user_speech_end")
        await self.until(lambda: self.session)
        self.receiver.barged_in, self.server.working = self.busy, True
        if isinstance(turn, Path):
            await self._send(audio_stream_end=True)
        else:
            self.transcript.append(("user", turn))
            await self._send(text=turn)

    async def listen(self, microphone: AsyncIterable[types.Blob]) -> None:
        self.mic_open = True
        try:
            async for chunk in microphone:
                await self._send(audio=chunk)
        finally:
            self.mic_open = False

    async def settled(self) -> None:
        await self.until(lambda: self.session and self._quiet() and not self.server.leave_by)

    async def stay(self, seconds: float) -> None:
        """Stay on the line until it has been quiet for this long."""
        since = time.monotonic()

        def long_enough() -> bool:
            nonlocal since
            if not (self.session and self._quiet()):
                since = time.monotonic()
            return time.monotonic() - since > seconds

        await self.until(long_enough)

    async def until(self, condition: Callable[[], object]) -> None:
        """Raises whatever ended the call, if that comes first."""
        while not condition():
            for task in filter(asyncio.Task.done, self._tasks):
                task.result()
            await asyncio.sleep(TICK)

    def _quiet(self) -> bool:
        return not (self.busy or self.player.queued_ms())

    async def _send(self, **realtime_input: Any) -> None:
        while True:
            await self.until(lambda: self.session)
            with suppress(ConnectionClosed):
                assert self.session
                return await self.session.send_realtime_input(**realtime_input)
            await asyncio.sleep(TICK)
