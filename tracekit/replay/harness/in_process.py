"""A client in this process: the body of a `with` block in a test."""

import asyncio
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace, TracebackType
from typing import Any

from google import genai
from websockets.exceptions import ConnectionClosed

from tracekit.capture.places import changes
from tracekit.capture.recorder import options, writer
from tracekit.capture.sdk.patch import wrap
from tracekit.errors import TracekitError
from tracekit.replay.clock import virtual
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness.hosted import HostedServer
from tracekit.replay.harness.inside.patching import around
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.runner import virtual_clock_wanted
from tracekit.replay.harness.supervision import supervise
from tracekit.replay.model.admission import Admission
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.steps import Script
from tracekit.settings import load_settings

_imposing = threading.Lock()
_entered: set["Block"] = set()


@around("google.genai.live:AsyncLive.connect")
def _apps_own_client(original: Any, live: Any, *args: Any, **kwargs: Any) -> Any:
    """It is recorded too, so that findings name its lines, unless it may be another block's.

    A copy is wrapped, because the client may outlive the block.
    """
    if len(_entered) != 1 or not options.imposed:
        return original(live, *args, **kwargs)
    twin = copy(live)
    twin.connect = partial(original, live)
    return wrap(SimpleNamespace(live=twin)).live.connect(*args, **kwargs)


class Block:
    """For `with` or `async with`. The latter also ends a body that outlasts the script.

    If it `catches`, an exception of the body's is a crash in the outcome, and is not raised.
    To `supervise`, it is the client's process.
    """

    def __init__(
        self,
        script: Script,
        directions: Directions,
        folder: Path,
        timeout: float,
        conclude: Callable[[Outcome], None],
        *,
        tags: Iterable[tuple[str, str]] = (),
        follow_changes: bool = True,
        catches: bool = False,
        real_clock: bool = False,
    ) -> None:
        self._virtual = not real_clock and virtual_clock_wanted()
        self._script, self._folder, self._timeout = script, folder, timeout
        self._conclude, self._follow_changes, self._catches = conclude, follow_changes, catches
        self._tags = tuple((dict(tags) | {"synthetic": "true"}).items())
        self._left = asyncio.Event()
        self._directions, self._failed = directions, False
        self.exit_code: int | None = None
        self.error: BaseException | None = None
        self._interrupt: Callable[[], object] = lambda: None

    def __enter__(self) -> genai.Client:
        self._folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=self._folder))
        chosen = replace(options.choose(), folder=scratch, tags=self._tags)
        self._job = job = Job(
            self._script, self._directions, chosen, self._timeout, load_settings().models
        )
        with ExitStack() as stack:
            self._clock = stack.enter_context(virtual.running(self._virtual))
            self._server = HostedServer(job, self._clock, self._drive, self._left.is_set)
            self.app = self._server.app
            client = self._server.admission.server.client()
            self._served = self._server.play()
            self._held = stack.pop_all()
        with _imposing:  # so that an agent which wraps its client again still records for us
            _entered.add(self)
            options.imposed = job.client_options
            changes.follow(self._follow_changes)
            return wrap(client)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        __tracebackhide__ = True
        with self._held, suppress(Exception):  # it is raised below
            self._leave(error)
            self._clock.finish(self._served)
        return self._judge(error)

    async def __aenter__(self) -> genai.Client:
        client = self.__enter__()
        loop = asyncio.get_running_loop()
        self._limit: asyncio.Timeout | None = await asyncio.timeout(None).__aenter__()

        def interrupt() -> None:
            if self._limit:
                self._limit.reschedule(loop.time())

        self._interrupt = lambda: loop.call_soon_threadsafe(interrupt)
        return client

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        __tracebackhide__ = True
        limit, self._limit = self._limit, None
        assert limit
        try:
            await limit.__aexit__(kind, error, traceback)
        except TimeoutError:
            error = None
        with self._held, suppress(Exception):  # it is raised below
            self._leave(error)
            await asyncio.wrap_future(self._served)
        return self._judge(error)

    async def wait(self) -> int:
        await self._left.wait()
        return self.exit_code or 0

    def interrupt(self) -> None:
        self._interrupt()

    async def _drive(self, admission: Admission) -> Outcome:
        """On the server's loop."""
        playing = asyncio.create_task(supervise(self._job, admission, self, None))
        left = asyncio.create_task(self._left.wait())
        await asyncio.wait([playing, left], return_when="FIRST_COMPLETED")
        if self._failed:
            playing.cancel()
        await asyncio.wait([playing])
        if not admission.conversation.over:  # the body or the script has gone wrong
            await admission.conversation.end()
            self.interrupt()
        await left
        return Outcome() if playing.cancelled() else playing.result()

    def _leave(self, error: BaseException | None) -> None:
        with _imposing:
            _entered.discard(self)
            if options.imposed == self._job.client_options:
                options.imposed = None
                changes.follow(False)
        caught = self._catches and isinstance(error, Exception)
        self.error, self.exit_code = error if caught else None, int(caught)
        self._failed = bool(error and not (caught or _from_closing(error)))
        self._clock.loop.call_soon_threadsafe(self._left.set)

    def _judge(self, error: BaseException | None) -> bool:
        """True to swallow `error`."""
        __tracebackhide__ = True
        if isinstance(mistake := self._served.exception(), TracekitError):
            raise mistake.with_traceback(None) from None  # the server's frames would only bury it
        outcome = self._served.result()
        writer.flush(seconds=TIMEOUT)
        if self._failed:
            return False
        self._conclude(outcome.with_traces(self._server.admission.conversation, self._job))
        return True


def _from_closing(error: BaseException) -> bool:
    """The SDK raises whenever a server closes, even in good order."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_from_closing, error.exceptions))
    closed = isinstance(error, genai.errors.APIError) and 1000 <= (error.code or 0) < 5000
    return closed or isinstance(error, ConnectionClosed)
