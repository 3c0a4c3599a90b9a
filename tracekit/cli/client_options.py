"""What `test` and `explore` have in common."""

import shlex
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import wraps
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click
import orjson

from tracekit.analysis.run import validate
from tracekit.cli import options
from tracekit.cli.calling import CALL_OPTIONS, each_route
from tracekit.cli.output import say
from tracekit.cli.recording import ready_to_record
from tracekit.cli.replay import json_objects, timeout_option
from tracekit.errors import TracekitError
from tracekit.protocol.caller.dialects import Dialect
from tracekit.protocol.shape import Json
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.harness.app import calling
from tracekit.replay.harness.runner import Runner
from tracekit.replay.judge.tester import Tester
from tracekit.replay.script.tools import Tool
from tracekit.report.ci import Case
from tracekit.settings import load_settings


@dataclass(frozen=True)
class ClientUnderTest:
    argv: tuple[str, ...]
    tools: Sequence[Tool]
    timeout: float
    folder: Path  # for traces
    call: str | None = None  # each as the user gave it
    caller: str | None = None

    @property
    def tool_names(self) -> str:
        return ", ".join(dict.fromkeys(tool.name for tool in self.tools))

    @asynccontextmanager
    async def tester(self, notice: str, dialect: Dialect | None = None) -> AsyncIterator[Tester]:
        """`notice` is said before the client starts, if it has tools to run.

        `dialect` is that of a recording, for when the user has named none.
        """
        name = click.get_current_context().info_name or "test"
        if not self.argv:
            raise TracekitError(f"give the client's command: tracekit {name} -- COMMAND")
        settings = load_settings()
        validate(settings)
        recording = ready_to_record(self.folder, None, None, None)
        if self.tools:
            say(notice)
        directions = calling(self.call, self.caller, self.tools, dialect)
        with each_route(lambda flags: replace(self, call=None).command(name, *flags), self.caller):
            async with Runner(self.argv, recording, self.timeout) as runner:
                yield Tester(runner, directions, settings, say)

    def command(self, name: str, *flags: object) -> str:
        """The command line that runs this client again."""
        words = ["tracekit", name, *map(str, flags)]
        for flag, given in (("--call", self.call), ("--caller", self.caller)):
            words += (flag, given) if given else ()
        for tool in self.tools:
            words += "--tool", tool.name
            for flag, args in (("--args", tool.args), ("--failing-args", tool.failing_args)):
                words += () if args is None else (flag, orjson.dumps(args).decode())
        words += () if self.timeout == TIMEOUT else ("--timeout", f"{self.timeout:g}")
        return shlex.join([*words, "--", *self.argv])


_OPTIONS = (
    click.argument("argv", nargs=-1, metavar="-- COMMAND..."),
    click.option(
        "--tool",
        "names",
        multiple=True,
        metavar="NAME",
        help="A tool that the client will really run. Repeatable. No other is called.",
    ),
    click.option(
        "--args",
        multiple=True,
        metavar="JSON",
        callback=json_objects,
        help="Its arguments, one for each --tool. [default: placeholders that fit its schema]",
    ),
    click.option(
        "--failing-args",
        multiple=True,
        metavar="JSON",
        callback=json_objects,
        help="Arguments that make it fail, one for each --tool.",
    ),
    *CALL_OPTIONS,
    timeout_option,
    options.folder,
)


def client_under_test(command: Callable[..., Any]) -> Callable[..., Any]:
    """The client's command and its tools, which reach the command as one `client`."""

    @wraps(command)
    def with_client(
        argv: tuple[str, ...],
        names: tuple[str, ...],
        args: list[Json],
        failing_args: list[Json],
        call: str | None,
        caller: str | None,
        timeout: float,
        folder: Path,
        **given: Any,
    ) -> Any:
        if max(len(args), len(failing_args)) > len(names):
            raise TracekitError("each --args and --failing-args needs a --tool of its own")
        rows = zip_longest(names, args, failing_args)
        tools = [Tool(name.strip(), *rest) for name, *rest in rows]
        return command(client=ClientUnderTest(argv, tools, timeout, folder, call, caller), **given)

    decorated: Callable[..., Any] = with_client
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _writable(_context: object, _parameter: object, given: Path | None) -> Path | None:
    """So that a mistake in it shows before the run, and not after."""
    if given:
        given.parent.mkdir(parents=True, exist_ok=True)
    return given


html_option = click.option(
    "--html",
    "page",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    callback=_writable,
    help="Also write the result as one web page, for a CI artefact.",
)

strict_option = click.option("--strict", is_flag=True, help="Fail if anything was not checked.")


def write_page(page: Path | None, title: str, cases: Sequence[Case], note: str) -> None:
    if page:
        from tracekit.export.html import write_cases

        write_cases(page, title, cases, load_settings(), note)
        say(f"Wrote {page}")
