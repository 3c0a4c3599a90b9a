"""`test`, `check` of its trace and `replay` of that trace find the same faults."""

from pathlib import Path

import pytest

import tracekit
from tests.logs import STANDARD, THINKING
from tests.replay.explore.sample_clients import REFUND, Agent, tester_of, wrong
from tracekit.replay.explore.generate import Generator
from tracekit.replay.explore.grammar import Grammar
from tracekit.replay.explore.moves import possible_calls
from tracekit.replay.judge.findings import failing, is_clients
from tracekit.replay.judge.replay import Replay
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.steps import Script
from tracekit.rules import catalogue
from tracekit.settings import Settings
from tracekit.trace.source import open_source

INJECTS = frozenset(("pending-call-at-idle", "repeated-call"))


class NeverComesBack(Agent):
    def disconnected(self):
        raise ConnectionError


class HangsUpAtTheFirstTurnComplete(Agent):
    async def read(self):
        async for message in self.session.receive():
            self.on_message(message)
            if message.server_content and message.server_content.turn_complete:
                break
        raise tracekit.TracekitError

    async def run(self):
        with pytest.raises(Exception):  # noqa: B017
            await super().run()


async def disagreement(kind, model, steps):
    tester = tester_of(kind, model, [REFUND])
    script = Script("order", steps, fails_on=frozenset(catalogue.RULES), injects=INJECTS)
    verdict = await tester.run(script, Path("runs"), follow_changes=False)
    [trace] = verdict.outcome.traces
    tested = {one.rule for one in (*verdict.findings, *verdict.warnings)}
    own = filter(is_clients, tracekit.check(trace).findings)
    checked = {one.rule for one in own if one.severity != "info"}
    source = open_source(trace)
    args = {"refund": [REFUND.args]} if '"tool_call"' in trace.read_text() else {}
    rerun = await Replay(source, Settings(), 1, args).run(
        lambda script, _: tester.runner.run(script, Directions(), Path("reruns"), (), False)
    )
    replayed = {one.rule for one in failing(rerun.report, "warning")}
    same = tested == checked == replayed and rerun.fails("error", strict=True) == bool(tested)
    return None if same else (tested, checked, replayed, rerun.stopped, steps)


@pytest.mark.parametrize(
    ("seed", "kind", "model"),
    [
        (1, Agent, STANDARD),
        (2, NeverComesBack, THINKING),
        (3, HangsUpAtTheFirstTurnComplete, STANDARD),
        (4, wrong.BargeInKillsTools, THINKING),
        (5, wrong.LeavesLostCallsOpen, STANDARD),
        (6, wrong.CancelExpectsAnOpenCall, THINKING),
    ],
)
async def test_the_three_commands_agree_on_each_generated_script(seed, kind, model):
    generator = Generator(Grammar(model == THINKING), possible_calls([REFUND]), seed)
    assert [await disagreement(kind, model, generator.order()) for _ in range(3)] == [None] * 3
