"""Runs the reference agent through a suite, and tags each trace for `tracekit compare`."""

import asyncio
import os
import random
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
from google import genai

import tracekit
from samples.agent.agent import STANDARD, THINKING, Agent
from samples.agent.tools import Json
from tracekit.compare.suite import read_document, read_suite
from tracekit.replay.server.live_server import LiveServer

from . import backend
from .caller import converse, utterances
from .script import Script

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
    local: bool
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
                    await asyncio.wait_for(self._one(run), TASK_SECONDS)
                    outcome = "done"
                except Exception as error:  # its trace is a result too, and the rest go on
                    outcome = f"failed with {type(error).__name__}; see `tracekit check`"
            label = "synthetic " if self.local else ""
            click.echo(f"{label}round {run.round}  {run.task['name']}  {run.model}: {outcome}")
            return outcome != "done"

        return sum(await asyncio.gather(*map(attempt, runs)))

    async def _one(self, run: Run) -> None:
        tags = {
            "suite": self.suite.get("name", "suite"),
            "task": run.task["name"],
            "round": str(run.round),
            "seed": str(self.seed),
            "input": "wav" if self.recordings else "text",
            "synthetic": "true" if self.local else "false",
        }
        async with AsyncExitStack() as stack:
            if self.local:
                client = (await stack.enter_async_context(LiveServer(Script(run.task)))).client()
            else:
                client = genai.Client()
            client = tracekit.wrap(client, dir=self.folder, content=self.content)
            tools, instructions = backend.tools(self.suite, run.task), self.suite["instructions"]
            agent = Agent(client, run.model, tools, instructions=instructions, tags=tags)
            await stack.enter_async_context(agent)
            await converse(agent, run.task, utterances(run.task, self.recordings))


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
    """Run the reference agent through a suite. Without --local this calls Google, and is billed."""
    try:
        if not local and not any(map(os.environ.get, _CREDENTIALS)):
            raise tracekit.TracekitError("set GEMINI_API_KEY, or use --local for a synthetic run")
        suite, tasks = _read(path, names)
        for task in tasks:
            utterances(task, wav)
    except (tracekit.TracekitError, OSError) as error:
        click.echo(f"suite: {error}", err=True)
        sys.exit(2)
    runs = plan(tasks, list(dict.fromkeys(models)), rounds, seed)
    failed = asyncio.run(Runner(suite, local, wav, seed, folder, content).all(runs, parallel))
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
