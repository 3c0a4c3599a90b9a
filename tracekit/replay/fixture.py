"""A client in a test. The server has its own thread, so a client that blocks cannot stop it."""

import asyncio
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import TracebackType

import pytest
from google import genai
from websockets.exceptions import ConnectionClosed

from tracekit.analysis.run import chosen_rules
from tracekit.capture.recorder import options, writer
from tracekit.capture.sdk.patch import wrap
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.harness.outcome import Outcome, failing, play
from tracekit.replay.recorded.player import RecordingPlayer
from tracekit.replay.recorded.steps import read_plan
from tracekit.replay.scenario import find_scenarios
from tracekit.replay.scenarios.allowed_tools import Tool, unplayable
from tracekit.replay.scenarios.player import Performance
from tracekit.replay.scenarios.verdict import Result, explain, judge
from tracekit.replay.server.admission import Admission
from tracekit.replay.server.conversation import Conversation
from tracekit.replay.server.deadlines import TIMEOUT, TO_LEAVE, Script
from tracekit.settings import FAIL_LEVELS, StrPath, load_settings
from tracekit.trace.folder import resolve_one
from tracekit.trace.source import open_source

_TAGS = (("synthetic", "true"),)
_imposing = threading.Lock()


class Server:
    """What the `tracekit_server` fixture gives."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def replay(
        self,
        trace: StrPath,
        *,
        speed: float = 1.0,
        fail_on: str | None = None,
        ignore: Iterable[str] = (),
        key: StrPath | None = None,
        timeout: float = TIMEOUT,
    ) -> "Block":
        """Serve a trace. The client runs its real tools."""
        settings = load_settings()
        ignored = (ignore,) if isinstance(ignore, str) else ignore
        settings = replace(
            settings, fail_on=fail_on or settings.fail_on, ignore=(*settings.ignore, *ignored)
        )
        chosen_rules(settings)
        if not speed > 0 or settings.fail_on not in FAIL_LEVELS:
            raise TracekitError(f"speed must be above 0, and fail_on one of {FAIL_LEVELS}")
        source = open_source(resolve_one(trace), key, unseal=True)

        def conclude(outcome: Outcome) -> None:
            findings = failing(outcome.report(settings), settings.fail_on)
            if outcome.problem or findings:
                pytest.fail(explain(outcome, findings), pytrace=False)

        return Block(RecordingPlayer(read_plan(source), speed), self._folder, timeout, conclude)

    def scenario(
        self,
        name: StrPath,
        *,
        tool: str | None = None,
        args: Json | None = None,
        failing_args: Json | None = None,
        timeout: float = TIMEOUT,
    ) -> "Block":
        """Serve a built-in scenario or a file. One that is not checked skips the test."""
        scenario, *others = find_scenarios(name)
        if others:
            raise TracekitError(f"{name}: give one scenario, not a folder of them")
        tools = [Tool(tool, args, failing_args)] if tool else []
        if reason := unplayable(scenario, tools):
            pytest.skip(_as_arguments(reason))

        def conclude(outcome: Outcome) -> None:
            verdict = judge(scenario, outcome, load_settings())
            if verdict.result is Result.FAIL:
                pytest.fail(
                    _as_arguments(f"{scenario.description}\n\n{verdict.details()}"), pytrace=False
                )
            if verdict.result is Result.NOT_CHECKED:
                pytest.skip(verdict.reason)

        return Block(Performance(scenario, tools), self._folder, timeout, conclude)


class Block:
    """For `with` or `async with`. The latter also ends a body that outlasts the script."""

    def __init__(
        self,
        script: Script,
        folder: Path,
        timeout: float,
        conclude: Callable[[Outcome], None],
    ) -> None:
        self._script, self._folder, self._timeout = script, folder, timeout
        self._conclude = conclude
        self._listening: Future[tuple[Conversation, asyncio.AbstractEventLoop]] = Future()
        self._served: Future[Outcome] = Future()
        self._left = asyncio.Event()
        self._client: genai.Client
        self._interrupt: Callable[[], object] = lambda: None

    def __enter__(self) -> genai.Client:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._scratch = Path(tempfile.mkdtemp(dir=self._folder))
        self._options = replace(options.choose(), folder=self._scratch / "client", tags=_TAGS)
        threading.Thread(target=self._run, name="tracekit-server", daemon=True).start()
        self._listening.result()
        with _imposing:  # so that an agent which wraps its client again still records for us
            options.imposed = self._options
            return wrap(self._client)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        __tracebackhide__ = True
        return self._judge(error, self._leave(error))

    async def __aenter__(self) -> genai.Client:
        client = await asyncio.to_thread(self.__enter__)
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
        outcome = await asyncio.to_thread(self._leave, error)
        return self._judge(error, outcome)

    def _run(self) -> None:
        try:
            self._served.set_result(asyncio.run(self._serve()))
        except BaseException as error:
            (self._served if self._listening.done() else self._listening).set_exception(error)

    async def _serve(self) -> Outcome:
        chosen = replace(self._options, folder=self._scratch / "server")
        async with Admission(chosen, self._script.openings, self._timeout) as admission:
            conversation = admission.conversation
            self._client = admission.server.client()  # slow, so before the script's clock starts
            self._playing = asyncio.create_task(play(self._script, conversation))
            self._listening.set_result((conversation, asyncio.get_running_loop()))
            await asyncio.wait([self._playing])
            await conversation.end()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._left.wait(), TO_LEAVE)
            if not self._left.is_set():
                self._interrupt()
                await self._left.wait()
        return Outcome() if self._playing.cancelled() else self._playing.result()

    def _leave(self, error: BaseException | None) -> Outcome:
        conversation, loop = self._listening.result()
        with _imposing:
            options.imposed = None if options.imposed is self._options else options.imposed
        if error and not _from_closing(error):
            loop.call_soon_threadsafe(self._playing.cancel)
        loop.call_soon_threadsafe(conversation.client_ended)
        loop.call_soon_threadsafe(self._left.set)
        if isinstance(mistake := self._served.exception(), TracekitError):
            raise mistake.with_traceback(None) from None  # the server's frames would only bury it
        outcome = self._served.result()
        writer.flush(seconds=self._timeout)
        return outcome.with_traces(conversation, self._options.folder)

    def _judge(self, error: BaseException | None, outcome: Outcome) -> bool:
        """True to swallow `error`."""
        __tracebackhide__ = True
        if error and not _from_closing(error):
            return False
        self._conclude(outcome)
        return True


def _as_arguments(text: str) -> str:
    """With the fixture's words for the flags of `tracekit test`."""
    text = text.replace("--failing-args", "failing_args=").replace("--args", "args=")
    return text.replace("--tool ", "tool=")


def _from_closing(error: BaseException) -> bool:
    """The SDK raises whenever a server closes, even in good order."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_from_closing, error.exceptions))
    closed = isinstance(error, genai.errors.APIError) and 1000 <= (error.code or 0) < 5000
    return closed or isinstance(error, ConnectionClosed)
