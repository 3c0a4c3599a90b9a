"""A client that is a command, in any language. It is started anew, and runs in real time."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from tracekit.capture.launch import environment, runner
from tracekit.replay.harness import stopping, variables
from tracekit.replay.harness.app import HEAD_START, App
from tracekit.replay.harness.console import Console
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.supervision import supervise
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.player.player import Player

STDERR = 2
_POLL = 0.1  # seconds


class Command:
    """Runs go one at a time, until one has shown that it holds no fixed port."""

    def __init__(self, words: Sequence[str], quiet: bool) -> None:
        """Unless `quiet`, the command has our stdin and stderr."""
        self._words, self._quiet = words, quiet
        self._alone = asyncio.Lock()
        self._overlaps = False

    async def play(self, job: Job) -> Outcome:
        async with AsyncExitStack() as stack:
            turn = await stack.enter_async_context(AsyncExitStack())
            await turn.enter_async_context(self._alone)
            if self._overlaps:
                await turn.aclose()
            streams: dict[str, runner.Stream] = {"stdout": STDERR}
            console = stack.enter_context(closing(Console())) if self._quiet else None
            if console:
                streams = {"stdin": console.terminal, "stdout": console.log, "stderr": console.log}
            admission = await stack.enter_async_context(job.admission())
            scratch = job.options.folder
            changes = variables.trusting(scratch) | variables.pointing_at(
                admission, scratch / "ports"
            )
            current = os.environ | changes
            started = runner.running(self._words, current | recording(job, current), **streams)
            client = _Started(await stack.enter_async_context(started), scratch / "ports")
            stack.callback(client.end_strays)
            if not self._overlaps:
                watching = self._let_others_start(client.app, admission.conversation, turn)
                stack.callback(asyncio.create_task(watching).cancel)
            outcome = await supervise(job, admission, client, console)
        conversation = admission.conversation
        return await asyncio.to_thread(outcome.with_traces, conversation, job)

    async def _let_others_start(
        self, app: App, conversation: Conversation, turn: AsyncExitStack
    ) -> None:
        while not conversation.sessions:
            await asyncio.sleep(_POLL)
        await asyncio.sleep(HEAD_START)  # it may open its port after it has connected
        if not app.has_a_fixed_port():
            self._overlaps = True
            await turn.aclose()


async def play_to_anyone(job: Job, announce: Callable[[dict[str, str]], None]) -> Outcome:
    """For a client that the user starts, with the variables given to `announce`."""
    with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
        folder, job = job.options.folder, job.writing_to(Path(scratch))
        async with job.admission() as admission:
            urls = variables.addresses(admission.server.url, admission.plain.url)
            announce(variables.trusting(Path(scratch)) | urls)
            observed = await Player(job.script, job.directions, admission.conversation).play()
            await admission.conversation.end()
        outcome = Outcome(observed, why_real_time="tracekit did not start the client")
        return outcome.with_traces(admission.conversation, job).kept_in(folder)


def recording(job: Job, current: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The variables that make a Python client record itself."""
    return environment.instrumented(
        job.client_options, job.options.folder / "notes", current, impose=True
    )


class _Started:
    def __init__(self, child: runner.Child, notes: Path) -> None:
        self._child, self.wait = child, child.wait
        self.app = App(notes, child.pid, lambda: child.exit_code is not None)
        self.error: BaseException | None = None

    def end_strays(self) -> None:
        """Those that have left its process group, which is ended as a whole."""
        for process in stopping.below(self._child.pid):
            with suppress(ProcessLookupError):
                stopping.kill([process] if os.getpgid(process.pid) != self._child.pid else [])

    @property
    def exit_code(self) -> int | None:
        return self._child.exit_code

    def interrupt(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGINT)
