"""Runs a client through a suite, and tags each trace for `tracekit compare`."""

import asyncio
import os
import random
import runpy
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, TypeAlias

import click
from google import genai

import tracekit
from tracekit.compare.suite import read_document, read_suite
from tracekit.protocol.shape import Json
from tracekit.replay.clock import virtual
from tracekit.replay.harness.hosted import on_the_clock
from tracekit.replay.harness.runner import virtual_clock_wanted
from tracekit.replay.model.admission import certificate
from tracekit.replay.model.live_server import LiveServer
from tracekit.replay.model.messages import STANDARD, THINKING
from tracekit.suite import backend
from tracekit.suite.caller import Call, utterances
from tracekit.suite.script import Script

Client: TypeAlias = Callable[[Call], Awaitable[object]]

SUITE = Path(__file__).with_name("suite.yaml")
TASK_SECONDS = 300

_CREDENTIALS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI")


class Run(NamedTuple):
    round: int
    task: Json
    model: str


def plan(tasks: list[Json], models: list[str], rounds: int, seed: int) -> list[Run]:
    """The models take each task back to back, so a slow minute of the service hits them alike."""
    dice = random.Random(seed)
    return [
        Run(number, task, model)
        for number in range(1, rounds + 1)
        for task in tasks
        for model in dice.sample(models, len(models))
    ]


@dataclass(frozen=True)
class Runner:
    suite: Json
    client: Client
    clock: virtual.Clock | None  # of a local run
    recordings: Path | None
    seed: int
    folder: str | None
    content: str | None

    async def all(self, runs: list[Run], parallel: int) -> int:
        """Returns how many did not finish."""
        slots = asyncio.Semaphore(parallel)

        async def attempt(run: Run) -> bool:
            async with slots:
                try:
                    finished = await asyncio.wait_for(self._one(run), TASK_SECONDS)
                    outcome = None if finished else "the client returned before the last answer"
                except Exception as error:  # its trace is a result too, and the rest go on
                    outcome = f"failed with {type(error).__name__}; see `tracekit check`"
            label = "synthetic " if self.clock else ""
            click.echo(
                f"{label}round {run.round}  {run.task['name']}  {run.model}: {outcome or 'done'}"
            )
            return outcome is not None

        return sum(await asyncio.gather(*map(attempt, runs)))

    async def _one(self, run: Run) -> bool:
        tags = {
            "suite": self.suite.get("name", "suite"),
            "task": run.task["name"],
            "round": str(run.round),
            "seed": str(self.seed),
            "input": "wav" if self.recordings else "text",
            "synthetic": "true" if self.clock else "false",
        }
        async with AsyncExitStack() as stack:
            if self.clock:
                server = on_the_clock(LiveServer(Script(run.task), certificate()), self.clock)
                client = (await stack.enter_async_context(server)).client()
            else:
                client = genai.Client()
            call = Call(client, run.model, self.suite, run.task, tags, self.recordings)
            tracekit.wrap(client, dir=self.folder, content=self.content)
            with tracekit.conversation(tags):
                await self.client(call)
            return call.finished


def _load(name: str) -> Client:
    where, _, function = name.rpartition(":")
    if not where:
        raise tracekit.TracekitError("--client must be MODULE:FUNCTION or FILE.py:FUNCTION")
    try:
        sys.path.append(str(Path(where).parent.absolute()) if where.endswith(".py") else "")
        found = runpy.run_path(where) if where.endswith(".py") else vars(import_module(where))
    except ImportError as error:
        raise tracekit.TracekitError(f"cannot import {where}: {error}") from None
    if not callable(found.get(function)):
        raise tracekit.TracekitError(f"{where} has no function {function}")
    client: Client = found[function]
    return client


def _read(path: Path, names: tuple[str, ...]) -> tuple[Json, list[Json]]:
    known, suite = read_suite(path), read_document(path)
    if unknown := set(names) - set(known):
        raise tracekit.TracekitError(f"no task is named {min(unknown)}; try {', '.join(known)}")
    try:
        tasks = [task for task in suite["tasks"] if task["name"] in (names or known)]
        for task in tasks:  # a gap in the file is found before anything is paid for
            suite["instructions"], backend.tools(suite, task), utterances(task, None)
    except (KeyError, TypeError, AttributeError) as error:
        raise tracekit.TracekitError(f"{path}: missing or misshapen: {error}") from None
    return suite, tasks


@click.command(context_settings={"show_default": True})
@click.option("--local", is_flag=True, help="Use a scripted server. The traces are synthetic.")
@click.option(
    "--client",
    default="tracekit.suite.client:client",
    metavar="MODULE:FUNCTION",
    help="Your `async def client(call)`.",
)
@click.option("--model", "models", multiple=True, default=[STANDARD, THINKING], help="Repeatable.")
@click.option("--task", "names", multiple=True, help="Run only this task. Repeatable.")
@click.option("--rounds", type=click.IntRange(1, 1000), default=3)
@click.option("--seed", type=int, default=0, help="Decides the order of the models.")
@click.option("--parallel", type=click.IntRange(1), default=1, help="Calls at once.")
@click.option("--wav", type=Path, metavar="DIR", help="Speak TASK-1.wav, TASK-2.wav... from here.")
@click.option("--suite", "path", type=Path, metavar="FILE", default=SUITE, show_default=False)
@click.option("--dir", "folder", metavar="DIR", help="The trace folder.")
@click.option("--content", type=click.Choice(["hashed", "masked", "full"]))
def main(
    local: bool,
    client: str,
    models: tuple[str, ...],
    names: tuple[str, ...],
    rounds: int,
    seed: int,
    parallel: int,
    wav: Path | None,
    path: Path,
    folder: str | None,
    content: str | None,
) -> None:
    """Run a client through a suite. Without --local this calls Google, and is billed."""
    try:
        if not local and not any(map(os.environ.get, _CREDENTIALS)):
            raise tracekit.TracekitError("set GEMINI_API_KEY, or use --local for a synthetic run")
        suite, tasks = _read(path, names)
        for task in tasks:
            utterances(task, wav)
        chosen, on_a_virtual_clock = _load(client), virtual_clock_wanted()
    except (tracekit.TracekitError, OSError) as error:
        click.echo(f"suite: {error}", err=True)
        sys.exit(2)
    runs = plan(tasks, list(dict.fromkeys(models)), rounds, seed)
    with virtual.running(on_a_virtual_clock) if local else nullcontext() as clock:
        runner = Runner(suite, chosen, clock, wav, seed, folder, content)
        failed = asyncio.run(runner.all(runs, parallel))
    where = ("--dir", folder) if folder else ()
    click.echo(
        f"Next: {shlex.join(['tracekit', 'compare', *where, '--suite', str(path)])}", err=True
    )
    sys.exit(1 if failed else 0)
