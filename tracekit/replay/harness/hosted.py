"""A local server inside the client's own process, on the virtual clock."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

from tracekit.replay.clock.virtual import Clock
from tracekit.replay.harness import variables
from tracekit.replay.harness.app import App
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.model.admission import Admission
from tracekit.replay.model.live_server import LiveServer

TURNED_OFF = "the virtual clock is turned off"
_NO_LOOP = "the client does not run asyncio's own event loop on its main thread"


@asynccontextmanager
async def on_the_clock(server: LiveServer, clock: Clock) -> AsyncIterator[LiveServer]:
    """In place of `async with server`, for one that runs a plain function for each connection."""
    await asyncio.wrap_future(clock.start(server.__aenter__()))
    try:
        yield server
    finally:
        await asyncio.wrap_future(clock.start(server.__aexit__(None)))


class HostedServer:
    """From the moment that it is made, it listens, and this process's Live connections go to it."""

    def __init__(
        self,
        job: Job,
        clock: Clock,
        drive: Callable[[Admission], Awaitable[Outcome]],
        exited: Callable[[], object] = bool,
    ) -> None:
        self._clock = clock
        self._waited_before, self._skipped_before = clock.waited.copy(), clock.skipped
        self.admission = job.admission()
        clock.finish(clock.start(self.admission.__aenter__()))
        notes = job.options.folder / "ports"
        self.app = App(notes, os.getpid(), exited)
        self._ports = [one.address[1] for one in (self.admission.server, self.admission.plain)]
        self._held = ExitStack()
        changes = variables.pointing_at(self.admission, notes)
        changes |= {} if variables.are_set() else variables.trusting(job.options.folder)
        self._held.enter_context(variables.in_this_process(changes))
        clock.open_calls.append(self._open_calls)
        self._drive = drive

    def play(self) -> Future[Outcome]:
        """Start the script's time. The outcome has no traces yet."""
        self._clock.stand_still()
        return self._clock.start(self._serve())

    def _open_calls(self) -> object:
        return self.admission.conversation.state.connection.calls.open

    async def _serve(self) -> Outcome:
        try:
            outcome = await self._drive(self.admission)
        finally:
            self._clock.open_calls.remove(self._open_calls)
            self._held.close()
            await self.admission.__aexit__(None, None, None)
        return replace(
            outcome, why_real_time=self._why_real_time(), disturbed=self._clock.disturbed
        )

    def _why_real_time(self) -> str | None:
        """The reason, if the run spent longer waiting for real work than it skipped."""
        clock = self._clock
        if not clock.virtual:
            return TURNED_OFF
        waited = clock.waited - self._waited_before
        if waited.total() / 1000 > clock.skipped - self._skipped_before:
            return waited.most_common(1)[0][0].value
        connected = bool(self.admission.conversation.sessions)
        in_memory = any(clock.network.connections[port] for port in self._ports)
        return _NO_LOOP if connected and not (in_memory or waited) else None
