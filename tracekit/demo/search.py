"""A `tracekit test` of the phone bridge, and a short `tracekit explore` of the hasty agent."""

import sys
from pathlib import Path

from tracekit.capture.recorder.options import Options
from tracekit.protocol.caller.dialects import TWILIO
from tracekit.replay.deadlines import TIMEOUT
from tracekit.replay.explore.search import Brief, explore
from tracekit.replay.explore.summary import Exploration
from tracekit.replay.harness.runner import Runner
from tracekit.replay.judge.tester import Tester
from tracekit.replay.judge.verdict import Verdict
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.settings import Settings

_COMMAND = (sys.executable, "-m", "tracekit.demo")
_TOOLS = [Tool("refund", {"invoice_id": "INV-2041"})]
# The agent is too small to reconnect at all, and the demo has shown its unanswered call already.
_NOT_TRIED = ("no-reconnect", "go-away-ignored", "call-unanswered")


async def call_the_bridge(recording: Options, folder: Path) -> Verdict:
    async with Runner((sys.executable, "-m", "tracekit.demo.phone"), recording, TIMEOUT) as runner:
        tester = Tester(runner, Directions(caller=TWILIO), Settings())
        [verdict] = await tester.run_all(find_scenarios("caller-interrupts"), folder.absolute())
        return verdict


async def search(recording: Options, folder: Path) -> Exploration:
    brief = Brief(seed=1, traces=folder.absolute(), out=folder / "faults", runs=20, skip=_NOT_TRIED)
    async with Runner(_COMMAND, recording, TIMEOUT) as runner:
        return await explore(Tester(runner, Directions(_TOOLS), Settings()), brief)
