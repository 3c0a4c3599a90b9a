"""The search: try orders, then shrink each distinct fault, confirm it and save it."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from tracekit.errors import TracekitError
from tracekit.replay.explore.describe import sentence
from tracekit.replay.explore.faults import Fault, Key, faults_of, needs_the_events_of
from tracekit.replay.explore.generate import Generator
from tracekit.replay.explore.grammar import Grammar, relabelled
from tracekit.replay.explore.moves import possible_calls
from tracekit.replay.explore.recorded import RecordedCall
from tracekit.replay.explore.shrink import Shrinker
from tracekit.replay.explore.summary import Exploration, Failure
from tracekit.replay.explore.wrong_results import WrongResults
from tracekit.replay.judge.tester import Tester
from tracekit.replay.judge.verdict import Result, Verdict, judge
from tracekit.replay.script import steps as s
from tracekit.replay.script.scenarios import (
    SUFFIXES,
    as_yaml,
    is_named,
    load_scenario,
    spelled_name,
)
from tracekit.rules import catalogue
from tracekit.rules.testing.expectations import WrongResult
from tracekit.text import counted

RUNS = 200
OUT = Path("faults")
REAL_TIME_JOBS_PER_CORE = 4  # because a client mostly waits
# An order is made from the results of all but this many before it. So the same seed gives the same
# orders however many run at once, and this is the most that can.
_LAG = 16


@dataclass(frozen=True)
class Brief:
    """What the user asks of a search."""

    seed: int
    traces: Path  # where the trace of each fault goes
    out: Path = OUT  # and its scenario
    runs: int = RUNS
    jobs: int | None = None
    recorded: RecordedCall | None = None  # to stay near
    also: Sequence[s.Script] = ()  # to try first, beside those in `out`
    skip: Sequence[str] = ()  # saved scenarios not to try, and faults not to report


@dataclass(frozen=True)
class _Suspect:
    fault: Fault
    order: s.Steps
    saved: s.Script | None = None


async def explore(tester: Tester, brief: Brief) -> Exploration:
    with tempfile.TemporaryDirectory(prefix="tracekit-") as scratch:
        return await _Search(tester, brief, Path(scratch)).run()


class _Search:
    def __init__(self, tester: Tester, brief: Brief, scratch: Path) -> None:
        self._tester, self._brief, self._progress = tester, brief, tester.progress
        self._folders = (scratch / str(number) for number in count())
        self._first = load_scenario(Path(__file__).with_name("first_order.yaml"))
        self._calls = possible_calls(tester.directions.tools)
        self._wrong_results = WrongResults(self._calls, self._responses)
        self._suspects: dict[Key, _Suspect] = {}  # the shortest, by the fault's key
        self._explained: set[Key] = set()  # keys of the faults in what has been saved
        self._result = Exploration(
            brief.seed, brief.recorded, has_tools=bool(tester.directions.tools)
        )
        self._jobs = 1
        self._slots = asyncio.Semaphore()

    async def run(self) -> Exploration:
        saved = _saved(self._brief)
        first = await self._meet_the_client()
        self._suspect(self._first.steps, first)
        if first.observed.started:
            await self._try_saved(saved)
            if self._result.runs < self._brief.runs:
                await self._wrong_results.learn()
                await self._try_new_orders()
        self._result.runs = max(self._result.runs, 1)
        for suspect in sorted(self._suspects.values(), key=lambda one: len(one.order)):
            if suspect.fault.key not in self._explained:
                await self._report(suspect)
        self._result.why_real_time = self._tester.runner.why_real_time
        return self._result

    async def _meet_the_client(self) -> Verdict:
        verdict = await self._play(self._first.steps)
        outcome, observed = verdict.outcome, verdict.observed
        if not observed.started and not any(one.refusal for one in verdict.findings):
            last_line = outcome.output.rpartition("\n")[2]
            said = f" Its last output: {last_line}" if last_line else ""
            why = " ".join((*(one.message for one in verdict.findings), *observed.remarks))
            raise TracekitError(f"nothing was explored. {why}{said}")
        self._grammar = Grammar(
            observed.extended_thinking,
            observed.blocking,
            observed.has_caller,
            bool(observed.dialled),
        )
        self._result.declared, self._result.dialled = observed.declared, observed.dialled
        self._result.unfollowed = verdict.unfollowed
        cores = os.cpu_count() or 1
        self._jobs = min(
            self._brief.jobs or (cores if outcome.virtual else REAL_TIME_JOBS_PER_CORE * cores),
            _LAG,
        )
        self._slots = asyncio.Semaphore(self._jobs)
        self._result.unreported = verdict.unreported if observed.started else ()
        if not outcome.virtual:
            self._progress(f"Running in real time, {self._jobs} at once: {outcome.why_real_time}.")
        return verdict

    async def _try_saved(self, saved: Sequence[s.Script]) -> None:
        if saved:
            self._progress(f"Trying {counted(len(saved), 'saved scenario')} first.")
        verdicts = await asyncio.gather(*map(self._run, saved))
        for scenario, verdict in zip(saved, verdicts, strict=True):
            self._count(verdict)
            self._suspect(scenario.steps, verdict, scenario)

    async def _try_new_orders(self) -> None:
        generator = Generator(
            self._grammar, self._calls, self._brief.seed, bool(self._result.declared)
        )
        orders = self._orders(generator)
        running: deque[tuple[s.Steps, asyncio.Task[Verdict]]] = deque()
        try:
            while self._result.runs < self._brief.runs:
                while len(running) < min(_LAG, self._brief.runs - self._result.runs):
                    order = next(orders)
                    running.append((order, asyncio.create_task(self._play(order))))
                order, task = running.popleft()
                verdict = await task
                known = len(generator.states)
                generator.learn(order, verdict.observed.situations, verdict.result is Result.FAIL)
                self._count(verdict)
                if len(generator.states) > known:
                    self._result.last_new_state = self._result.runs
                self._suspect(order, verdict)
                await self._check_results(order, verdict)
        finally:
            for _, task in running:
                task.cancel()
            await asyncio.gather(*(task for _, task in running), return_exceptions=True)
        self._result.states = len(generator.states)
        self._result.transitions = len(generator.transitions)

    def _orders(self, generator: Generator) -> Iterator[s.Steps]:
        recorded = self._brief.recorded
        if recorded is None:
            yield from iter(generator.order, None)
            return
        excerpts = [relabelled(self._grammar.finished(one)) for one in recorded.excerpts]
        yield from excerpts
        if (whole := relabelled(self._grammar.finished(recorded.whole))) not in excerpts:
            yield whole
        while True:
            yield from map(generator.order_near, excerpts)

    async def _check_results(self, order: s.Steps, verdict: Verdict) -> None:
        key: Key = (WrongResult.name, None)
        if key in self._suspects and len(self._suspects[key].order) <= len(order):
            return
        if expect := await self._wrong_results.expectation(order, _responses(verdict)):
            self._suspect((*order, expect), await self._play((*order, expect)))

    def _count(self, verdict: Verdict) -> None:
        result = self._result
        result.runs += 1
        if verdict.result is Result.NOT_CHECKED:
            result.not_checked[verdict.reason] += 1
        if result.runs % max(1, self._brief.runs // 10) == 0:
            self._progress(f"{result.runs}/{self._brief.runs} orders")

    def _suspect(self, order: s.Steps, verdict: Verdict, saved: s.Script | None = None) -> None:
        faults = faults_of(verdict)
        self._result.seen_rules.update(fault.rule for fault in faults)
        skipped = set(map(spelled_name, self._brief.skip))
        for fault in (fault for fault in faults if fault.is_cause and fault.rule not in skipped):
            known = self._suspects.get(fault.key)
            if known is None or (not known.saved and (saved or len(order) < len(known.order))):
                self._suspects[fault.key] = _Suspect(fault, order, saved)

    async def _report(self, suspect: _Suspect) -> None:
        """Each run here but the shrinker's is alone, so that a busy machine gets no blame."""
        key = suspect.fault.key

        async def keys(order: s.Steps) -> set[Key]:
            return {fault.key for fault in faults_of(await self._play(order))}

        async def still_fails(order: s.Steps) -> bool:
            return self._wrong_results.rests_on_another_call(order) and key in await keys(order)

        orders = [suspect.order]
        if not suspect.saved and await still_fails(suspect.order):
            self._progress(f"Shrinking {suspect.fault.rule}, from {len(suspect.order)} steps.")
            shrinker = Shrinker(self._grammar, self._calls, still_fails, self._jobs)
            orders.insert(0, await shrinker.shrink(suspect.order))
        for order in orders:
            found = await keys(order)
            known = any(needs_the_events_of(order, one.steps) for one in self._result.failures)
            if key in found and (known or await self._keep(order, suspect)):
                self._explained |= found
                return
        self._result.unconfirmed.append(suspect.fault.rule)

    async def _keep(self, order: s.Steps, suspect: _Suspect) -> bool:
        """Play it as `tracekit test` will. If it fails again, save it with its trace."""
        rule, settings = suspect.fault.rule, self._tester.settings
        scenario = suspect.saved or replace(
            self._first,
            name=f"{rule}-{hashlib.sha256(repr(order).encode()).hexdigest()[:6]}",
            steps=order,
            fails_on=frozenset([rule]),
        )
        verdict = await self._tester.run(scenario, folder := next(self._folders))
        verdict = await self._tester.confirmed(scenario, verdict, folder)
        fault = next((one for one in faults_of(verdict) if one.rule == rule), None)
        if fault is None:
            return False
        verdict = judge(scenario, verdict.outcome.kept_in(self._brief.traces), settings)
        message = sentence(order, len(verdict.observed.situations), self._grammar, fault.message)
        source = scenario.source if suspect.saved else self._save(scenario, message)
        self._result.failures.append(Failure(rule, message, fault.at, order, source, verdict))
        return True

    def _save(self, scenario: s.Script, description: str) -> str:
        self._brief.out.mkdir(parents=True, exist_ok=True)
        path = self._brief.out / f"{scenario.name}.yaml"
        path.write_text(as_yaml(replace(scenario, description=description)), encoding="utf-8")
        return str(path)

    def _about_everything(self, order: s.Steps) -> s.Script:
        """So that any warning fails it."""
        every_rule = frozenset(catalogue.RULES)
        return replace(self._first, name="explore", steps=order, fails_on=every_rule)

    async def _responses(self, order: s.Steps) -> dict[str, Any]:
        return _responses(await self._play(order))

    async def _play(self, order: s.Steps) -> Verdict:
        return await self._run(self._about_everything(order))

    async def _run(self, scenario: s.Script) -> Verdict:
        """Its traces are not kept."""
        async with self._slots:
            folder = next(self._folders)
            try:
                return await self._tester.run(scenario, folder, follow_changes=False)
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def _responses(verdict: Verdict) -> dict[str, Any]:
    answers = verdict.observed.answers.items()
    return {label: answer.response for label, answer in answers if not answer.cancelled}


def _saved(brief: Brief) -> list[s.Script]:
    if brief.out.exists() and not brief.out.is_dir():
        raise TracekitError(f"--out {brief.out} is not a folder")
    files = sorted(brief.out.iterdir()) if brief.out.exists() else []
    found = [*(load_scenario(one) for one in files if one.suffix.lower() in SUFFIXES), *brief.also]
    for name in brief.skip:
        if not (any(is_named(one, name) for one in found)):
            catalogue.named(name)  # raises, with the nearest name
    return [one for one in found if not any(is_named(one, name) for name in brief.skip)]
