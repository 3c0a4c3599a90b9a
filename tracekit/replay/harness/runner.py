"""Plays scripts to a command: on the virtual clock if it is Python, and otherwise in real time."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

from tracekit.capture.recorder.options import Options
from tracekit.errors import TracekitError
from tracekit.replay.harness.command import Command
from tracekit.replay.harness.forking import CannotFork, ForkServer, empty
from tracekit.replay.harness.hosted import TURNED_OFF
from tracekit.replay.harness.job import Job
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.steps import Script
from tracekit.settings import load_settings


def virtual_clock_wanted() -> bool:
    asked = os.environ.get("TRACEKIT_CLOCK", "").strip().lower()
    if asked not in ("", "real", "virtual"):
        raise TracekitError(f"TRACEKIT_CLOCK must be real or virtual, not {asked}")
    return asked != "real"


def clock_used(why_real_time: str | None) -> str:
    """A sentence for the end of a report."""
    if why_real_time is None:
        return "It ran on a virtual clock."
    return f"It ran in real time, because {why_real_time}."


def usual_reason(reasons: list[str | None]) -> str | None:
    return max(dict.fromkeys(reasons), key=reasons.count, default=None)


class RunsScripts(Protocol):
    """A `Runner`, or a `FunctionRunner`."""

    @property
    def why_real_time(self) -> str | None: ...

    async def run(
        self,
        script: Script,
        directions: Directions,
        folder: Path,
        tags: Iterable[tuple[str, str]] = (),
        follow_changes: bool = True,
        real_clock: bool = False,
    ) -> Outcome: ...


class Runner:
    """`async with Runner(...) as runner`. Many calls of `run` may be under way at once."""

    def __init__(
        self,
        command: Sequence[str],
        options: Options,
        timeout: float,
        *,
        virtual: bool = True,
        quiet: bool = True,
    ) -> None:
        """Unless `quiet`, the command has our stdin and stderr."""
        self._command, self._options, self._timeout = command, options, timeout
        self._quiet, self._models = quiet, load_settings().models
        self._virtual = virtual and virtual_clock_wanted()
        self._cannot_fork: str | None = None
        self._anew = Command(command, quiet)
        self._reasons: list[str | None] = []  # of each run
        self._records_itself = False
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory("", "tracekit-")))
            try:
                server = ForkServer(self._command, self._options, self._scratch, self._quiet)
                self._forks = await stack.enter_async_context(server)
            except CannotFork as why:
                self._cannot_fork = str(why)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def why_real_time(self) -> str | None:
        """What held for most runs so far. None for the virtual clock."""
        return usual_reason(self._reasons or [self._cannot_fork if self._virtual else TURNED_OFF])

    @property
    def virtual(self) -> bool:
        return self.why_real_time is None

    async def run(
        self,
        script: Script,
        directions: Directions,
        folder: Path,
        tags: Iterable[tuple[str, str]] = (),
        follow_changes: bool = True,
        real_clock: bool = False,
    ) -> Outcome:
        """Traces go to `folder`. `follow_changes` finds the line that changed a watched value."""
        scratch = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            options = replace(self._options, folder=scratch, tags=(*self._options.tags, *tags))
            job = Job(
                script,
                directions,
                options,
                self._timeout,
                self._models,
                follows_changes=follow_changes,
            )
            outcome = await self._play(job, self._virtual and not real_clock)
            self._reasons += [] if real_clock else [outcome.why_real_time]
            return outcome.kept_in(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    async def _play(self, job: Job, virtual: bool) -> Outcome:
        why = self._cannot_fork
        if why is None:
            try:
                return await self._play_forked(job, virtual)
            except CannotFork as error:
                why = str(error)
                self._cannot_fork = why if error.for_good else None
                empty(job)
        return replace(await self._anew.play(job), why_real_time=why if virtual else TURNED_OFF)

    async def _play_forked(self, job: Job, virtual: bool) -> Outcome:
        if self._records_itself:  # so the server need not, which saves a fifth of the time
            outcome = await self._forks.play(replace(job, server_records=False), virtual)
            if outcome.tapped or not outcome.observed.started:
                return outcome
            empty(job)
        outcome = await self._forks.play(job, virtual)
        self._records_itself = outcome.tapped and outcome.observed.started
        return outcome
