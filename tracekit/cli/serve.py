"""`tracekit serve`."""

import asyncio
import shlex
import tempfile
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import click

from tracekit.cli.output import say
from tracekit.cli.replay import json_objects
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness import stopping, variables
from tracekit.replay.judge.tester import unplayable
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.replay.serve import Exchange
from tracekit.settings import load_settings


@click.command("serve")
@click.option(
    "--scenario", metavar="FILE", help="Play this file or built-in scenario on each call."
)
@click.option(
    "--tool",
    "names",
    multiple=True,
    metavar="NAME",
    help="A tool that the scenario may call. Repeatable.",
)
@click.option(
    "--args",
    multiple=True,
    metavar="JSON",
    callback=json_objects,
    help="Its arguments, one for each --tool. [default: placeholders that fit its schema]",
)
def command(scenario: str | None, names: tuple[str, ...], args: list[Json]) -> None:
    """Run a Live server on this machine, to develop against with no key.

    It answers every turn with a tone and a transcript, and refuses what the service refuses. It
    prints the variables that send Google's SDKs to it, and stays up until you press Ctrl-C.

    \b
    Example:
      tracekit serve --scenario caller-interrupts
    """
    if len(args) > len(names):
        raise TracekitError("each --args needs a --tool of its own")
    tools = [Tool(name.strip(), given) for name, given in zip_longest(names, args)]
    script, *others = find_scenarios(scenario) if scenario else [None]
    if others:
        raise TracekitError(f"{scenario}: give one scenario, not a folder of them")
    if script and (reason := unplayable(script, tools)):
        raise TracekitError(f"cannot play {script.name}. {reason}")
    models = load_settings().models

    async def serve(scratch: Path) -> None:
        exchange = Exchange(lambda: Conversation(TIMEOUT, models), script, Directions(tools), say)
        async with exchange:
            say("Set these variables where you start your app:")
            urls = variables.addresses(exchange.server.url, exchange.plain.url)
            changes = (urls | variables.trusting(scratch)).items()
            click.echo("\n".join(f"export {name}={shlex.quote(value)}" for name, value in changes))
            say("Serving until Ctrl-C. To record a call: tracekit record -- COMMAND")
            await asyncio.Future()

    with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch, suppress(KeyboardInterrupt):
        stopping.run(serve(Path(scratch)))
