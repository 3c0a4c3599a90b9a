"""A client that is a command, in any language. It is started anew, and runs in real time."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tracekit.capture.launch import environment, runner
from tracekit.replay.harness.outcome import Outcome, play
from tracekit.replay.harness.supervision import Console, Job, supervise
from tracekit.replay.model.admission import Admission, certificate
from tracekit.replay.model.live_server import DUMMY_KEY

_T = TypeVar("_T")

_KEYS = dict.fromkeys(("GOOGLE_API_KEY", "GEMINI_API_KEY"), DUMMY_KEY)
STDERR = 2


def run(job: Coroutine[Any, Any, _T]) -> _T:
    """`asyncio.run`, where being told to stop ends the clients too, as Ctrl-C does."""

    async def main() -> _T:
        task = asyncio.ensure_future(job)
        with suppress(RuntimeError, ValueError, AttributeError):  # not the main thread, or Windows
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise SystemExit(128 + signal.SIGTERM) from None


async def play_to_command(job: Job, command: Sequence[str], quiet: bool) -> Outcome:
    """Unless `quiet`, the command has our stdin and stderr."""
    with ExitStack() as stack:
        streams: dict[str, runner.Stream] = {"stdout": STDERR}
        console = None
        if quiet:
            read_end, write_end = os.pipe()
            stdin = stack.enter_context(os.fdopen(read_end, "rb"))
            keyboard = stack.enter_context(os.fdopen(write_end, "wb"))
            console = Console(keyboard, stack.enter_context(tempfile.TemporaryFile()))
            streams = {"stdin": stdin, "stdout": console.log, "stderr": console.log}
        async with job.admission() as admission:
            changes = pointing_at(admission, job.options.folder) | recording(job)
            async with runner.running(command, os.environ | changes, **streams) as child:
                outcome = await supervise(job.script, admission, _Started(child), console)
    conversation = admission.conversation
    return await asyncio.to_thread(outcome.with_traces, conversation, job.client_folder)


async def play_to_anyone(job: Job, announce: Callable[[dict[str, str]], None]) -> Outcome:
    """For a client that the user starts, with the variables given to `announce`."""
    with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
        folder, job = job.options.folder, job.writing_to(Path(scratch))
        async with job.admission() as admission:
            announce(pointing_at(admission, Path(scratch)))
            outcome = await play(job.script, admission.conversation)
            await admission.conversation.end()
        outcome = replace(outcome, why_real_time="tracekit did not start the client")
        return outcome.with_traces(admission.conversation, job.client_folder).kept_in(folder)


def pointing_at(admission: Admission, scratch: Path) -> dict[str, str]:
    """The variables that send a client to a local server."""
    return trusting(scratch) | addresses(admission)


def trusting(scratch: Path) -> dict[str, str]:
    """Those that are the same for every server of this process."""
    return environment.pointed_at("", certificate().authority_pem, scratch, variables=()) | _KEYS


def addresses(admission: Admission) -> dict[str, str]:
    secure = dict.fromkeys((environment.GEMINI_URL, environment.VERTEX_URL), admission.server.url)
    return secure | {"TRACEKIT_PLAIN_URL": admission.plain.url}


def recording(job: Job) -> dict[str, str]:
    """The variables that make a Python client record itself."""
    return environment.instrumented(job.client_options, job.options.folder / "notes", impose=True)


class _Started:
    def __init__(self, child: runner.Child) -> None:
        self._child, self.wait = child, child.wait

    @property
    def exit_code(self) -> int | None:
        return self._child.exit_code

    def interrupt(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGINT)
