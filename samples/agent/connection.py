"""Keeps the call up: resumption after a goAway or a drop, and fallback past a deadline."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from google import genai
from google.genai import errors
from google.genai.live import AsyncSession
from websockets.exceptions import ConnectionClosed, WebSocketException

import tracekit

from .receiver import Receiver
from .server import STANDARD

TICK = 0.02
_RETRY_SECONDS = (0, 0.5, 1, 2, 4)


class CallEnded(Exception):
    """The server ended the call in good order."""


class Overdue(Exception):
    """An interaction has passed its deadline."""


class Connector:
    def __init__(self, client: genai.Client, receiver: Receiver, deadline: float) -> None:
        self.client, self.receiver, self.deadline = client, receiver, deadline
        self.server, self.results = receiver.server, receiver.results
        self.recording = tracekit.recording()
        self.traces: list[Path] = []
        self._fell_back = False

    async def run(self, tags: Mapping[str, object] | None, **watched: Callable[[], Any]) -> None:
        parent = None
        while True:
            with tracekit.conversation(tags, parent) as self.recording:
                self.recording.watch(**watched)
                await self._stay_connected()
            # A handle belongs to its model, so the new session starts without one.
            self.server.model, self.server.handle = STANDARD, None
            parent, self._fell_back = self.recording.trace_id, True

    async def _stay_connected(self) -> None:
        """One trace, over as many connections as it takes. Returns to fall back."""
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except Overdue:
                if self._fell_back:
                    raise
                return
            except (errors.APIError, WebSocketException, OSError) as problem:
                code = _close_code(problem)
                if code == 1000 and not self.server.leave_by:
                    raise CallEnded from None
                failures = 1 if time.monotonic() - began > 30 else failures + 1
                # 1007 is a bad request, which would be just as bad the next time.
                if code == 1007 or failures > len(_RETRY_SECONDS):
                    raise
                if code == 1008 and failures > 1:
                    self.server.handle = None  # it has expired
                await asyncio.sleep(_RETRY_SECONDS[failures - 1])

    async def _connect(self) -> None:
        config = self.server.config(self.receiver.workers.tools.values())
        async with self.client.aio.live.connect(model=self.server.model, config=config) as session:
            if self.recording.path and self.recording.path not in self.traces:
                self.traces.append(self.recording.path)
            self._carry_over()
            self.server.session = session
            receiving = asyncio.create_task(self.receiver.run(session))
            try:
                await self._attend(session, receiving)
            finally:
                self.server.session = None
                receiving.cancel()
                await asyncio.gather(receiving, return_exceptions=True)
                await session.close()  # with 1000, which leaving on an exception would not

    def _carry_over(self) -> None:
        """What the last connection left unfinished."""
        server, was_working = self.server, self.server.working
        server.leave_by, server.working, server.generating = None, False, False
        self.results.on_new_connection([*self.receiver.workers.pending, *self.results.unsent])
        if was_working and not self.receiver.busy:
            self.results.notes.append("The connection dropped for a moment. Carry on.")

    async def _attend(self, session: AsyncSession, receiving: asyncio.Task[None]) -> None:
        """Send what is due and watch the clocks. Returns when it is time to reconnect."""
        began = time.monotonic()
        while not receiving.done():
            with suppress(ConnectionClosed):  # the receiver will say why
                await self.results.send_due(session)
            now, busy = time.monotonic(), self.receiver.busy
            if self.server.leave_by and (not busy or now > self.server.leave_by):
                return
            if not busy:
                began = now
            elif now - began > self.deadline and not self.server.generating:
                if not self._fell_back:
                    self.recording.mark("fallback")
                    self.results.hand_over(self.receiver.transcript)
                raise Overdue(f"no answer within {self.deadline:g} s")
            await asyncio.sleep(TICK)
        receiving.result()


def _close_code(problem: Exception) -> int | None:
    if isinstance(problem, ConnectionClosed):
        return problem.rcvd.code if problem.rcvd else None
    return problem.code if isinstance(problem, errors.APIError) else None
