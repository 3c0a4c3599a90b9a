"""`tracekit test`: run a command once for each scenario."""

import asyncio
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tracekit.capture.recorder.options import Options
from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.runner import Runner
from tracekit.replay.scenario import Scenario
from tracekit.replay.scenarios.allowed_tools import Tool, unplayable
from tracekit.replay.scenarios.player import Performance
from tracekit.replay.scenarios.verdict import Result, Verdict, judge
from tracekit.settings import Settings


@dataclass
class Trials:
    command: Sequence[str]
    tools: Sequence[Tool]
    options: Options
    settings: Settings
    timeout: float
    _runner: Runner = field(init=False)
    _mute: bool = False  # so greeting it again would only take time

    async def run(
        self, scenarios: Sequence[Scenario], jobs: int, progress: Callable[[str], None]
    ) -> list[Verdict]:
        """Only the traces of failures are kept."""
        async with Runner(self.command, self.options, self.timeout) as self._runner:
            return await self._run(scenarios, jobs, progress)

    async def _run(
        self, scenarios: Sequence[Scenario], jobs: int, progress: Callable[[str], None]
    ) -> list[Verdict]:
        verdicts: dict[int, Verdict] = {}
        waiting = iter(enumerate(scenarios))

        async def work(scratch: Path) -> None:
            for at, scenario in waiting:
                ran = [one for one in verdicts.values() if one.outcome != Outcome()]
                if ran and not any(one.outcome.started for one in ran):
                    reason = "Not run: the client does not get past its setup."
                    verdicts[at] = Verdict(scenario.name, Result.NOT_CHECKED, reason)
                    continue
                verdicts[at] = await self._try(scenario, scratch)
                progress(f"{len(verdicts)}/{len(scenarios)} {scenario.name}")

        with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(min(jobs, len(scenarios))):
                        workers.create_task(work(Path(scratch)))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            last_first = (verdicts[at] for at in sorted(verdicts, reverse=True))
            caught = {rule: one.scenario for one in last_first for rule in one.caught}
            return [
                await self._final(scenario, verdicts[at], caught, Path(scratch), progress)
                for at, scenario in enumerate(scenarios)
            ]

    async def _try(self, scenario: Scenario, scratch: Path) -> Verdict:
        if reason := unplayable(scenario, self.tools):
            return Verdict(scenario.name, Result.NOT_CHECKED, reason)
        tags = (("scenario", scenario.name), ("synthetic", "true"))
        script = Performance(scenario, self.tools, greets=not self._mute)
        outcome = await self._runner.run(script, scratch, tags)
        self._mute |= script.found_it_mute
        return judge(scenario, outcome, self.settings)

    async def _final(
        self,
        scenario: Scenario,
        verdict: Verdict,
        caught: Mapping[str, str],
        scratch: Path,
        progress: Callable[[str], None],
    ) -> Verdict:
        def judged(outcome: Outcome) -> Verdict:
            return judge(scenario, outcome, self.settings, caught)

        if verdict.result is Result.FAIL:
            verdict = judged(verdict.outcome)
        if verdict.may_be_load:
            progress(f"{scenario.name} again, in case a busy machine made it fail")
            verdict = judged((await self._try(scenario, scratch)).outcome)
        if verdict.result is Result.FAIL:
            return judged(verdict.outcome.kept_in(self.options.folder))
        return replace(verdict, outcome=replace(verdict.outcome, traces=()))
