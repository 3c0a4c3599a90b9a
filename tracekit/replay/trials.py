"""`tracekit test`: run a command once for each scenario."""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracekit.capture.options import Options
from tracekit.replay.command import play_to_command
from tracekit.replay.outcome import Outcome
from tracekit.replay.performance import Performance, Tool, unplayable
from tracekit.replay.scenario import Scenario
from tracekit.replay.verdict import Result, Verdict, judge
from tracekit.settings import Settings


@dataclass(frozen=True)
class Trials:
    command: Sequence[str]
    tools: Sequence[Tool]
    options: Options
    settings: Settings
    timeout: float

    async def run(
        self, scenarios: Sequence[Scenario], jobs: int, progress: Callable[[Verdict], None]
    ) -> list[Verdict]:
        """Only the traces of failures are kept."""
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
                if not verdicts[at].may_be_load:
                    progress(verdicts[at])

        with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
            try:
                async with asyncio.TaskGroup() as workers:
                    for _ in range(min(jobs, len(scenarios))):
                        workers.create_task(work(Path(scratch)))
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
            for at, scenario in enumerate(scenarios):
                if verdicts[at].may_be_load:  # again, and alone
                    verdicts[at] = await self._try(scenario, Path(scratch))
                    progress(verdicts[at])
            return [self._kept(scenario, verdicts[at]) for at, scenario in enumerate(scenarios)]

    async def _try(self, scenario: Scenario, scratch: Path) -> Verdict:
        if reason := unplayable(scenario, self.tools):
            return Verdict(scenario.name, Result.NOT_CHECKED, reason)
        tags = (("scenario", scenario.name), ("synthetic", "true"))
        options = replace(self.options, folder=scratch, tags=tags)
        script = Performance(scenario, self.tools)
        outcome = await play_to_command(script, self.command, options, self.timeout, quiet=True)
        return judge(scenario, outcome, self.settings)

    def _kept(self, scenario: Scenario, verdict: Verdict) -> Verdict:
        if verdict.result is Result.FAIL:
            return judge(scenario, verdict.outcome.kept_in(self.options.folder), self.settings)
        return replace(verdict, outcome=replace(verdict.outcome, traces=()))
