"""What the `tracekit_server` fixture gives to a test."""

import os
import re
import warnings
from collections.abc import Awaitable, Generator, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import pytest

from tracekit.analysis.run import chosen_rules
from tracekit.bucket.cache import place_of
from tracekit.errors import TracekitError
from tracekit.protocol.shape import Json, items
from tracekit.query.selection import Selection
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.explore.search import RUNS, Brief, explore
from tracekit.replay.harness.app import calling
from tracekit.replay.harness.function import Agent, FunctionRunner, on_a_new_loop
from tracekit.replay.harness.in_process import Block
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.runner import clock_used, virtual_clock_wanted
from tracekit.replay.judge.findings import explain, failing
from tracekit.replay.judge.replay import Replay, recurrence_lines
from tracekit.replay.judge.tester import Tester, for_tools, unplayable
from tracekit.replay.judge.verdict import Result, judge
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.settings import FAIL_LEVELS, StrPath, load_settings
from tracekit.trace.source import open_source


class Server:
    """`tracekit_server` plays the model and the caller to an app in the test's own process.

    `replay` and `scenario` are blocks that give a real `genai.Client`. The error that the SDK
    raises at the server's close ends the block, so put your own assertions after it. `async with`
    also cancels a body that outlasts the script. Traces go under the test's `tmp_path`.

    After a run on the virtual clock, `time.monotonic()` stays ahead by the time that was skipped.
    `explore` gives each order a new event loop, so make the agent's state inside the function.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def replay(
        self,
        trace: StrPath,
        *,
        speed: float = 1.0,
        fail_on: str | None = None,
        ignore: Iterable[str] = (),
        key: StrPath | None = None,
        timeout: float = TIMEOUT,
        args: Mapping[str, Json | list[Json]] | None = None,
        strict: bool = False,
        call: str | None = None,
        caller: StrPath | None = None,
    ) -> Block:
        """Serve a trace. The client runs its real tools, with `args` by tool if they are given.

        A finding of the trace's that was not reproduced is a warning, or with `strict` a failure.
        """
        settings = load_settings()
        ignored = (ignore,) if isinstance(ignore, str) else ignore
        settings = replace(
            settings, fail_on=fail_on or settings.fail_on, ignore=(*settings.ignore, *ignored)
        )
        chosen_rules(settings)
        if not speed > 0 or settings.fail_on not in FAIL_LEVELS:
            raise TracekitError(f"speed must be above 0, and fail_on one of {FAIL_LEVELS}")
        source = open_source(Selection(place_of(None)).one(os.fspath(trace)), key, unseal=True)
        given = {name: items(sets) for name, sets in (args or {}).items()}
        replay = Replay(source, settings, speed, given)
        attempt = replay.only_attempt()

        def conclude(outcome: Outcome) -> None:
            rerun = replay.judge(attempt, outcome)
            lines = recurrence_lines(rerun.unsettled)
            left = "\n".join(
                f"{status}: {text}" if status else f"  {text}" for status, text in lines
            )
            left = re.sub(r"--tool (\S+) --args JSON", r'args={"\1": {...}}', left)
            left = left.replace("--speed 1", "speed=1")
            if rerun.fails(settings.fail_on, strict):
                found = explain(outcome, failing(rerun.report, settings.fail_on))
                pytest.fail(
                    "\n\n".join(filter(None, (outcome.observed.unplayable, found, left))),
                    pytrace=False,
                )
            if any(one.departure for one in rerun.unsettled):
                warnings.warn(f"This replay does not show a fix.\n{left}", stacklevel=4)

        directions = calling(call, caller, recorded=attempt.script.dialect)
        return Block(attempt.script, directions, self._folder, timeout, conclude)

    def scenario(
        self,
        name: StrPath,
        *,
        tool: str | None = None,
        args: Json | None = None,
        failing_args: Json | None = None,
        timeout: float = TIMEOUT,
        call: str | None = None,
        caller: StrPath | None = None,
    ) -> Block:
        """Serve a built-in scenario or a file. One that is not checked skips the test."""
        scenario, *others = find_scenarios(name)
        if others:
            raise TracekitError(f"{name}: give one scenario, not a folder of them")
        tools = [Tool(tool, args, failing_args)] if tool else []
        scenario = for_tools(scenario, tools)
        if reason := unplayable(scenario, tools):
            pytest.skip(_as_arguments(reason))

        def conclude(outcome: Outcome) -> None:
            verdict = judge(scenario, outcome, load_settings())
            if verdict.result is Result.FAIL:
                pytest.fail(
                    _as_arguments(f"{scenario.description}\n\n{verdict.details()}"), pytrace=False
                )
            if verdict.result is not Result.PASS:
                pytest.skip(_as_arguments(verdict.reason))

        return Block(scenario, calling(call, caller, tools), self._folder, timeout, conclude)

    def explore(
        self,
        agent: Agent,
        *,
        tool: str | None = None,
        args: Json | None = None,
        failing_args: Json | None = None,
        tools: Mapping[str, Json | list[Json] | None] | None = None,
        runs: int = RUNS,
        seed: int = 0,
        out: StrPath | None = None,
        timeout: float = TIMEOUT,
        call: str | None = None,
        caller: StrPath | None = None,
    ) -> Awaitable[None]:
        """Search for an order of events that breaks `async def agent(client)`.

        `tools` names several, each with its arguments or a list of sets of them. The search is
        over when this returns. An async test may await the result, and need not.
        """
        __tracebackhide__ = True
        named = [Tool(tool, args, failing_args)] if tool else []
        for name, given in (tools or {}).items():
            named += [Tool(name, one) for one in items(given) or [None]]
        settings = load_settings()
        chosen_rules(settings)
        saved = self._folder / "faults" if out is None else Path(out)
        brief = Brief(seed, self._folder / "traces", saved, runs, jobs=1)
        found = on_a_new_loop(
            explore(
                Tester(FunctionRunner(agent, timeout), calling(call, caller, named), settings),
                brief,
            )
        )
        if found.why_real_time and virtual_clock_wanted():
            warnings.warn(f"This search was slow. {clock_used(found.why_real_time)}", stacklevel=2)
        if found.failures:
            pytest.fail(_as_arguments(found.text()), pytrace=False)
        if found.not_checked.total() == found.runs:
            pytest.skip(_as_arguments(found.text()))
        return _Finished()


class _Finished:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def _as_arguments(text: str) -> str:
    """With the fixture's words for the flags of `tracekit test`."""
    text = text.replace("--failing-args", "failing_args=").replace("--args", "args=")
    return text.replace("--tool ", "tool=")
