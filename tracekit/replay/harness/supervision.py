"""Plays a script to a client's process, notes how it exits, and then ends it."""

import asyncio
from typing import Protocol

from tracekit.capture.places import stack
from tracekit.protocol import player
from tracekit.replay.caller import NotAnswered
from tracekit.replay.deadlines import GRACE, TO_LEAVE
from tracekit.replay.harness.app import App
from tracekit.replay.harness.console import Console
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.model.admission import Admission
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.player.player import Player


class Process(Protocol):
    app: App
    error: BaseException | None  # the exception that ended the program, if that is known

    @property
    def exit_code(self) -> int | None: ...

    async def wait(self) -> int: ...

    def interrupt(self) -> None:
        """As Ctrl-C does."""


async def supervise(
    job: Job, admission: Admission, client: Process, console: Console | None
) -> Outcome:
    conversation = admission.conversation
    exited = asyncio.create_task(client.wait())
    exited.add_done_callback(lambda _: conversation.client_ended())
    came_back = asyncio.create_task(admission.came_back.wait())
    try:
        observed = await Player(job.script, job.directions, conversation, client.app).play()
        if conversation.sessions and not conversation.open_sessions:
            await asyncio.wait([exited], timeout=GRACE)
        _note_exit(conversation, client)
        outcome = Outcome(observed, console.last_output() if console else "")
        await conversation.end()
        if console:
            console.end_input()
        if conversation.sessions:
            await asyncio.wait([exited, came_back], timeout=TO_LEAVE, return_when="FIRST_COMPLETED")
        if client.exit_code is None:
            client.interrupt()  # before anything harsher, because on that it finishes its trace
            await asyncio.wait([exited], timeout=GRACE)
    except NotAnswered as error:
        for line in console.last_output().splitlines() if console else ():
            error.add_note(f"| {line}")
        raise
    finally:
        exited.cancel()
        came_back.cancel()
    return outcome


def _note_exit(conversation: Conversation, client: Process) -> None:
    if client.error:
        error = stack.first_of(client.error)
        raised = type(error).__name__
        conversation.note(player.Exit.kind, stack.raised(error), code=1, exception_type=raised)
    elif client.exit_code is not None:
        conversation.note(player.Exit.kind, code=client.exit_code)
