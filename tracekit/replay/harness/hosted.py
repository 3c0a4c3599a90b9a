"""A local server inside the client's own process, on the virtual clock."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace

from tracekit.replay.clock.virtual import Clock
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.supervision import Job
from tracekit.replay.server.admission import Admission

TURNED_OFF = "the virtual clock is turned off"
_NO_LOOP = "the client does not run asyncio's own event loop on its main thread"


class HostedServer:
    """It listens from the moment that it is made."""

    def __init__(
        self, job: Job, clock: Clock, drive: Callable[[Admission], Awaitable[Outcome]]
    ) -> None:
        self._clock = clock
        self._accepting: set[asyncio.Task[None]] = set()
        self._waited_before, self._skipped_before = clock.waited.copy(), clock.skipped
        self._in_memory = False
        self.admission = job.admission()
        clock.finish(clock.start(self.admission.__aenter__()))
        self._address = self.admission.server.address
        clock.servers[self._address] = self
        self._drive = drive

    def play(self) -> Future[Outcome]:
        """Start the script's time. The outcome has no traces yet."""
        self._clock.stand_still()
        return self._clock.start(self._serve())

    def accept(self, sock: socket.socket) -> None:
        self._in_memory = True
        task = asyncio.create_task(self.admission.server.serve_socket(sock))
        self._accepting.add(task)

    @property
    def awaits_a_tool(self) -> bool:
        return bool(self.admission.conversation.state.connection.calls.open)

    async def _serve(self) -> Outcome:
        try:
            outcome = await self._drive(self.admission)
        finally:
            del self._clock.servers[self._address]
            await self.admission.__aexit__(None, None, None)
        return replace(outcome, why_real_time=self._why_real_time())

    def _why_real_time(self) -> str | None:
        """None unless it waited for longer than it skipped."""
        clock = self._clock
        if not clock.virtual:
            return TURNED_OFF
        waited = clock.waited - self._waited_before
        if waited.total() / 1000 > clock.skipped - self._skipped_before:
            return waited.most_common(1)[0][0].value
        connected = bool(self.admission.conversation.sessions)
        return _NO_LOOP if connected and not (self._in_memory or waited) else None
