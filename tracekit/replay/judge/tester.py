"""`tracekit test`: run a client once for each scenario."""

import asyncio
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracekit.replay.harness.runner import RunsScripts
from tracekit.replay.judge.findings import in_doubt
from tracekit.replay.judge.verdict import Result, Verdict, judge
from tracekit.replay.player.observed import Directions, Observed
from tracekit.replay.script.steps import CallTools, Script, requests_in
from tracekit.replay.script.tools import Tool, tool_for
from tracekit.settings import Settings

NOT_RUN = "Not run: the client does not get past its setup."


@dataclass
class Tester:
    runner: RunsScripts
    directions: Directions
    settings: Settings
    progress: Callable[[str], object] = str
    client: Observed | None = None  # what the first run showed of it
    _warned_twice: set[str] = field(default_factory=set, init=False)  # rules that need no third run

    async def run(
        self, script: Script, folder: Path, follow_changes: bool = True, real_clock: bool = False
    ) -> Verdict:
        """The traces go to `folder`. It is quicker not to look for lines that changed a value."""
        script = for_tools(script, self.directions.tools)
        if verdict := self._without_a_run(script):
            return verdict
        tags = (("scenario", script.name), ("synthetic", "true"))
        outcome = await self.runner.run(
            script, self.directions, folder, tags, follow_changes, real_clock
        )
        if outcome.observed.started and outcome.observed.applies:
            self.client = self.client or outcome.observed
        if outcome.observed.mute:  # so greeting it again would only take time
            self.directions = replace(self.directions, greets=False)
        if outcome.observed.had_audio:  # so a run in which none gets through is its own doing
            self.directions = replace(self.directions, understands=True)
        return judge(script, outcome, self.settings)

    async def confirmed(self, script: Script, verdict: Verdict, folder: Path) -> Verdict:
        """The verdict or, if the clock may have caused its findings, that of a second run."""
        warnings = [one for one in verdict.warnings if one.rule not in self._warned_twice]
        if not (doubt := in_doubt(verdict.outcome, verdict.findings or warnings)):
            return verdict
        self.progress(f"Playing {script.name} again on the real clock: {doubt}.")
        again = await self.run(script, folder, real_clock=True)
        self._warned_twice |= {one.rule for one in warnings} & {one.rule for one in again.warnings}
        return again

    async def run_all(
        self, scripts: Sequence[Script], folder: Path, jobs: int = 1, keep_all: bool = False
    ) -> list[Verdict]:
        """Keeps the traces of scenarios that fail or have a finding, in `folder`."""
        with tempfile.TemporaryDirectory(prefix="tracekit-") as name:
            scratch, caught = Path(name), dict[str, str]()
            verdicts = await self._first_pass(scripts, scratch, jobs)
            for at in sorted(range(len(scripts)), key=lambda at: not verdicts[at].caught):
                script = for_tools(scripts[at], self.directions.tools)
                verdict = self._without_a_run(script) or verdicts[at]
                verdict = self._in_view_of(caught, script, verdict)
                verdict = await self.confirmed(script, verdict, scratch)
                verdict = self._in_view_of(caught, script, verdict)
                caught = dict.fromkeys(verdict.caught, script.name) | caught
                keep = keep_all or verdict.result is Result.FAIL or verdict.warnings
                if keep and verdict.outcome.traces:  # judged again, for findings with the new path
                    kept = verdict.outcome.kept_in(folder)
                    verdicts[at] = judge(script, kept, self.settings, caught)
                else:
                    verdicts[at] = replace(verdict, outcome=replace(verdict.outcome, traces=()))
            return verdicts

    async def _first_pass(
        self, scripts: Sequence[Script], scratch: Path, jobs: int
    ) -> list[Verdict]:
        verdicts: dict[int, Verdict] = {}
        waiting = iter(enumerate(scripts))

        async def work() -> None:
            for at, script in waiting:
                ran = [one for one in verdicts.values() if one.outcome.traces]
                if ran and not any(one.observed.started or not one.observed.applies for one in ran):
                    verdicts[at] = Verdict(script.name, Result.NOT_CHECKED, NOT_RUN)
                    continue
                verdicts[at] = await self.run(script, scratch)
                self.progress(f"{len(verdicts)}/{len(scripts)} {script.name}")

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(jobs, len(scripts))):
                    workers.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [verdicts[at] for at in sorted(verdicts)]

    def _without_a_run(self, script: Script) -> Verdict | None:
        client, tools = self.client, self.directions.tools
        if client and any(requests_in(script.steps)) and not (client.declared or tools):
            return Verdict(script.name, Result.NOT_APPLICABLE, "The client declares no tools.")
        if client and "caller" in script.needs and not client.has_caller:
            return Verdict(script.name, Result.NOT_APPLICABLE, "The client has no caller.")
        if client and "server" in script.needs and not client.dialled:
            return Verdict(script.name, Result.NOT_APPLICABLE, "The client takes no calls.")
        reason = unplayable(script, tools)
        return Verdict(script.name, Result.NOT_CHECKED, reason) if reason else None

    def _in_view_of(self, caught: Mapping[str, str], script: Script, verdict: Verdict) -> Verdict:
        if verdict.result is Result.FAIL and caught:
            return judge(script, verdict.outcome, self.settings, caught)
        return verdict


def for_tools(script: Script, tools: Sequence[Tool]) -> Script:
    """Without its calls, if it can do without them and no tool is allowed."""
    if tools or not script.tools_optional:
        return script
    return replace(
        script, steps=tuple(one for one in script.steps if not isinstance(one, CallTools))
    )


def unplayable(script: Script, tools: Sequence[Tool]) -> str | None:
    """What the user would have to give for the script to be played."""
    for request in requests_in(script.steps):
        tool = tool_for(request, tools)
        if tool is None:
            return f"It needs --tool {request.tool if isinstance(request.tool, str) else 'NAME'}."
        if request.args == "failing" and tool.failing_args is None:
            return f"It needs --failing-args: arguments that make {tool.name} fail."
    return None
