"""A client that is a command, in any language: point it at the stage, play, and end it."""

import asyncio
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tracekit.capture import environment, runner
from tracekit.capture.options import Options
from tracekit.replay.outcome import Outcome, best_traces, play
from tracekit.replay.server import DUMMY_KEY
from tracekit.replay.stage import GRACE, TO_LEAVE, Script, Stage

_T = TypeVar("_T")

_KEYS = dict.fromkeys(("GOOGLE_API_KEY", "GEMINI_API_KEY"), DUMMY_KEY)
_OUTPUT_BYTES, _OUTPUT_LINES = 8192, 12
_STDERR = 2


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
    with tempfile.TemporaryDirectory(prefix="tracekit-") as name, tempfile.TemporaryFile() as log:
        scratch = Path(name)
        streams: dict[str, runner.Stream] = {"stdout": _STDERR}
        if quiet:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        async with _stage(script, options, scratch, timeout) as stage:
            changes = _pointing_at(stage, scratch) | environment.instrumented(
                replace(options, folder=scratch / "client"), scratch / "notes", impose=True
            )
            async with runner.running(command, os.environ | changes, **streams) as child:
                outcome = await _accompany(script, stage, child)
                log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
                lines = log.read().decode(errors="replace").strip().splitlines()
                await _dismiss(stage, child)
        traces = best_traces(stage, scratch / "client")
        outcome = replace(outcome, output="\n".join(lines[-_OUTPUT_LINES:]), traces=traces)
        return outcome.kept_in(options.folder)


async def play_to_anyone(
    script: Script, options: Options, timeout: float, announce: Callable[[dict[str, str]], None]
) -> Outcome:
    """For a client that the user starts, with the variables given to `announce`."""
    with tempfile.TemporaryDirectory(prefix="tracekit-") as name:
        scratch = Path(name)
        async with _stage(script, options, scratch, timeout) as stage:
            announce(_pointing_at(stage, scratch))
            outcome = await play(script, stage)
            await stage.end()
        traces = best_traces(stage, scratch / "client")
        return replace(outcome, traces=traces).kept_in(options.folder)


def _stage(script: Script, options: Options, scratch: Path, timeout: float) -> Stage:
    return Stage(replace(options, folder=scratch / "server"), script.openings, timeout)


def _pointing_at(stage: Stage, scratch: Path) -> dict[str, str]:
    server = stage.server
    return environment.pointed_at(server.url, server.certificate.authority_pem, scratch) | _KEYS


async def _accompany(script: Script, stage: Stage, child: runner.Child) -> Outcome:
    exited = asyncio.create_task(child.wait())
    exited.add_done_callback(lambda _: stage.client_ended())
    try:
        outcome = await play(script, stage)
        # The SDK raises when a server closes, so only an exit that we did not cause is a crash.
        last = stage.links[-1].close if stage.links else None
        if last and not stage.open_links:
            await asyncio.wait([exited], timeout=GRACE)
    finally:
        exited.cancel()
    code, cut_off = child.exit_code, last and last.by == "server"
    if code is None or (outcome.problem is None and (code == 0 or cut_off)):
        return outcome
    ending = f"crashed with exit code {code}" if code else "exited with code 0"
    problem = f"{outcome.problem} It {ending}." if outcome.problem else f"The client {ending}."
    return replace(outcome, problem=problem)


async def _dismiss(stage: Stage, child: runner.Child) -> None:
    """Ctrl-C comes before anything harsher, because on that a client finishes its trace."""
    await stage.end()
    if not await _exits(child, TO_LEAVE if stage.links else 0):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGINT)
        await _exits(child, GRACE)


async def _exits(child: runner.Child, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(child.wait(), seconds)
    return child.exit_code is not None
