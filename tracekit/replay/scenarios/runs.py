"""`tracekit test`: run a client once for each scenario."""

import asyncio
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracekit.replay.harness.outcome import Outcome
from tracekit.replay.harness.runner import RunsScripts
from tracekit.replay.scenario import Scenario
from tracekit.replay.scenarios.allowed_tools import Tool, unplayable
from tracekit.replay.scenarios.player import ScenarioPlayer
from tracekit.replay.scenarios.verdict import Result, Verdict, judge
from tracekit.settings import Settings


@dataclass
class Tester:
    runner: RunsScripts
    tools: Sequence[Tool]
    settings: Settings
    _mute: bool = False  # so greeting it again would only take time

    async def run(self, scenario: Scenario, folder: Path, follow_changes: bool = True) -> Verdict:
        """The traces go to `folder`. It is quicker not to look for lines that changed a value."""
        if reason := unplayable(scenario, self.tools):
            return Verdict(scenario.name, Result.NOT_CHECKED, reason)
        tags = (("scenario", scenario.name), ("synthetic", "true"))
        player = ScenarioPlayer(scenario, self.tools, greets=not self._mute)
        outcome = await self.runner.run(player, folder, tags, follow_changes)
        verdict = judge(scenario, outcome, self.settings)
        self._mute |= verdict.observed.mute
        return verdict

    async def run_all(
        self,
        scenarios: Sequence[Scenario],
        folder: Path,
        jobs: int = 1,
        keep_all: bool = False,
        progress: Callable[[str], object] = str,
    ) -> list[Verdict]:
        """Keeps the traces of scenarios that fail or have a finding, in `folder`."""
        with tempfile.TemporaryDirectory(prefix="tracekit-") as name:
            scratch = Path(name)
            verdicts = await self._first_pass(scenarios, scratch, jobs, progress)
            caught = {rule: one.scenario for one in reversed(verdicts) for rule in one.caught}
            for at, scenario in enumerate(scenarios):
                verdict = self._in_view_of(caught, scenario, verdicts[at])
                if verdict.may_be_load and not verdict.outcome.virtual:
                    progress(f"{scenario.name} again, in case a busy machine made it fail")
                    verdict = self._in_view_of(caught, scenario, await self.run(scenario, scratch))
                keep = keep_all or verdict.result is Result.FAIL or verdict.warnings
                if keep and verdict.outcome.traces:  # judged again, for findings with the new path
                    kept = verdict.outcome.kept_in(folder)
                    verdicts[at] = judge(scenario, kept, self.settings, caught)
                else:
                    verdicts[at] = replace(verdict, outcome=replace(verdict.outcome, traces=()))
            return verdicts

    async def _first_pass(
        self,
        scenarios: Sequence[Scenario],
        scratch: Path,
        jobs: int,
        progress: Callable[[str], object],
    ) -> list[Verdict]:
        verdicts: dict[int, Verdict] = {}
        waiting = iter(enumerate(scenarios))

        async def work() -> None:
            for at, scenario in waiting:
                ran = [one for one in verdicts.values() if one.outcome != Outcome()]
                if ran and not any(one.outcome.started for one in ran):
                    reason = "Not run: the client does not get past its setup."
                    verdicts[at] = Verdict(scenario.name, Result.NOT_CHECKED, reason)
                    continue
                verdicts[at] = await self.run(scenario, scratch)
                progress(f"{len(verdicts)}/{len(scenarios)} {scenario.name}")

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(jobs, len(scenarios))):
                    workers.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [verdicts[at] for at in sorted(verdicts)]

    def _in_view_of(
        self, caught: Mapping[str, str], scenario: Scenario, verdict: Verdict
    ) -> Verdict:
        if verdict.result is Result.FAIL and caught:
            return judge(scenario, verdict.outcome, self.settings, caught)
        return verdict
