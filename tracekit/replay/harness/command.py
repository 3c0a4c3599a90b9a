"""A client that is a command, in any language: point it at the conversation, play, and end it."""

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar

from tracekit.capture.launch import environment, runner
from tracekit.capture.recorder.options import Options
from tracekit.replay.harness.outcome import Outcome, play
from tracekit.replay.server.admission import Admission
from tracekit.replay.server.conversation import Conversation
from tracekit.replay.server.deadlines import GRACE, KEEP_RECEIVING, TO_LEAVE, Script
from tracekit.replay.server.live_server import DUMMY_KEY, LiveServer

_T = TypeVar("_T")

_KEYS = dict.fromkeys(("GOOGLE_API_KEY", "GEMINI_API_KEY"), DUMMY_KEY)
_OUTPUT_BYTES, _OUTPUT_LINES = 8192, 12
_STDERR = 2
_OUR_DOING = "Both GOOGLE_API_KEY and GEMINI_API_KEY are set"  # say Google's SDKs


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


async def play_to_command(
    script: Script, command: Sequence[str], options: Options, timeout: float, quiet: bool
) -> Outcome:
    """Traces go to `options.folder`. Unless `quiet`, the command has our stdin and stderr."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracekit-")))
        log = stack.enter_context(tempfile.TemporaryFile())
        # A keyboard that nobody types at. On an empty file, a client's input() would raise.
        read_end, write_end = os.pipe()
        stdin = stack.enter_context(os.fdopen(read_end, "rb"))
        keyboard = stack.enter_context(os.fdopen(write_end, "wb"))
        streams: dict[str, runner.Stream] = {"stdout": _STDERR}
        if quiet:
            streams = {"stdin": stdin, "stdout": log, "stderr": log}
        async with _admission(script, options, scratch, timeout) as admission:
            changes = _pointing_at(admission.server, scratch) | environment.instrumented(
                replace(options, folder=scratch / "client"), scratch / "notes", impose=True
            )
            async with runner.running(command, os.environ | changes, **streams) as child:
                outcome = await _accompany(script, admission.conversation, child)
                outcome = replace(outcome, output=_last_output(log))
                await admission.conversation.end()
                keyboard.close()
                await _dismiss(admission, child)
        return outcome.with_traces(admission.conversation, scratch / "client").kept_in(
            options.folder
        )


async def play_to_anyone(
    script: Script, options: Options, timeout: float, announce: Callable[[dict[str, str]], None]
) -> Outcome:
    """For a client that the user starts, with the variables given to `announce`."""
    with tempfile.TemporaryDirectory(prefix="tracekit-") as name:
        scratch = Path(name)
        async with _admission(script, options, scratch, timeout) as admission:
            announce(_pointing_at(admission.server, scratch))
            outcome = await play(script, admission.conversation)
            await admission.conversation.end()
        return outcome.with_traces(admission.conversation, scratch / "client").kept_in(
            options.folder
        )


def _admission(script: Script, options: Options, scratch: Path, timeout: float) -> Admission:
    return Admission(replace(options, folder=scratch / "server"), script.openings, timeout)


def _last_output(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
    lines = log.read().decode(errors="replace").strip().splitlines()
    return "\n".join([line for line in lines if _OUR_DOING not in line][-_OUTPUT_LINES:])


def _pointing_at(server: LiveServer, scratch: Path) -> dict[str, str]:
    return environment.pointed_at(server.url, server.certificate.authority_pem, scratch) | _KEYS


async def _accompany(script: Script, conversation: Conversation, child: runner.Child) -> Outcome:
    exited = asyncio.create_task(child.wait())
    exited.add_done_callback(lambda _: conversation.client_ended())
    try:
        outcome = await play(script, conversation)
        # The SDK raises when a server closes, so only an exit that we did not cause is a crash.
        last = conversation.sessions[-1].close if conversation.sessions else None
        if last and not conversation.open_sessions:
            await asyncio.wait([exited], timeout=GRACE)
    finally:
        exited.cancel()
    code, cut_off = child.exit_code, last and last.by == "server"
    if code is None or (outcome.problem is None and (code == 0 or cut_off)):
        return outcome
    ending = f"crashed with exit code {code}" if code else "exited with code 0"
    problem = f"{outcome.problem} It {ending}." if outcome.problem else f"The client {ending}."
    if code and not cut_off:  # it did not choose to leave
        help = None if outcome.help == KEEP_RECEIVING else outcome.help
        outcome = replace(outcome, help=help, rule=None)
    return replace(outcome, problem=problem)


async def _dismiss(admission: Admission, child: runner.Child) -> None:
    """Ctrl-C comes before anything harsher, because on that a client finishes its trace."""
    until = time.monotonic() + (TO_LEAVE if admission.conversation.sessions else 0)
    while child.exit_code is None and not admission.came_back and time.monotonic() < until:
        await asyncio.sleep(0.02)
    if child.exit_code is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGINT)
        with suppress(TimeoutError):
            await asyncio.wait_for(child.wait(), GRACE)
