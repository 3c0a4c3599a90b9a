"""Plays a script to a client's process, notices if it crashes, and then ends it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from tracekit.capture.recorder.options import Options
from tracekit.replay.harness.app import App
from tracekit.replay.harness.console import Console
from tracekit.replay.harness.outcome import Outcome, play
from tracekit.replay.model.admission import Admission
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.deadlines import GRACE, KEEP_RECEIVING, TO_LEAVE, Script


@dataclass(frozen=True)
class Job:
    """One run of a script. Both sides write their traces in folders below `options.folder`."""

    script: Script
    options: Options
    timeout: float
    models: Mapping[str, str] = field(default_factory=dict)  # as declared in the settings
    server_records: bool = True
    follows_changes: bool = True  # find the line that changed each watched value

    @property
    def client_options(self) -> Options:
        return replace(self.options, folder=self.client_folder)

    @property
    def client_folder(self) -> Path:
        return self.options.folder / "client"

    def writing_to(self, folder: Path) -> "Job":
        return replace(self, options=replace(self.options, folder=folder))

    def admission(self) -> Admission:
        options = replace(self.options, folder=self.options.folder / "server")
        conversation = Conversation(self.timeout, self.models)
        return Admission(
            conversation, self.script.openings, options if self.server_records else None
        )


class Process(Protocol):
    app: App
    error: BaseException | None  # the exception that ended the program, if that is known

    @property
    def exit_code(self) -> int | None: ...

    async def wait(self) -> int: ...

    def interrupt(self) -> None:
        """As Ctrl-C does."""


async def supervise(
    script: Script, admission: Admission, client: Process, console: Console | None
) -> Outcome:
    conversation = admission.conversation
    exited = asyncio.create_task(client.wait())
    exited.add_done_callback(lambda _: conversation.client_ended())
    came_back = asyncio.create_task(admission.came_back.wait())
    try:
        outcome = await play(script, conversation)
        if conversation.sessions and not conversation.open_sessions:
            await asyncio.wait([exited], timeout=GRACE)
        outcome = with_exit(outcome, conversation, client.exit_code)
        outcome = replace(outcome, output=console.last_output() if console else "")
        await conversation.end()
        if console:
            console.end_input()
        if conversation.sessions:
            await asyncio.wait([exited, came_back], timeout=TO_LEAVE, return_when="FIRST_COMPLETED")
        if client.exit_code is None:
            client.interrupt()  # before anything harsher, because on that it finishes its trace
            await asyncio.wait([exited], timeout=GRACE)
    finally:
        exited.cancel()
        came_back.cancel()
    return outcome


def with_exit(
    outcome: Outcome, conversation: Conversation, code: int | None, how: str | None = None
) -> Outcome:
    """The SDK raises when a server closes, so only an exit that we did not cause is a crash."""
    last = conversation.sessions[-1].close if conversation.sessions else None
    cut_off = last and last.by == "server"
    if code is None or (outcome.problem is None and (code == 0 or cut_off)):
        return outcome
    ending = how or (f"crashed with exit code {code}" if code else "exited with code 0")
    problem = f"{outcome.problem} It {ending}." if outcome.problem else f"The client {ending}."
    if code and not cut_off:  # it did not choose to leave
        help = None if outcome.help == KEEP_RECEIVING else outcome.help
        outcome = replace(outcome, help=help, kind="crash")
    return replace(outcome, problem=problem)
