"""The search convicts clients with one bug, and never a correct one.

TRACEKIT_EXPLORE=full runs every client at full size, which takes over an hour on two cores.
"""

import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tracekit.cli.recording import ready_to_record
from tracekit.replay.explore.search import Brief, explore
from tracekit.replay.harness.runner import Runner
from tracekit.replay.judge import tester
from tracekit.replay.model.messages import STANDARD, THINKING
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.settings import Settings

ROOT = Path(__file__).parents[1]
CLIENTS = ROOT / "samples" / "clients"
FULL = os.environ.get("TRACEKIT_EXPLORE") == "full"

TOOLS = [Tool("refund", {"invoice_id": "INV-1"}), Tool("lookup_invoice", {"invoice_id": "INV-2"})]
FAILING = Tool("refund", {"invoice_id": "INV-1"}, {"invoice_id": "INV-404"})
MORE_TOOLS = [FAILING, TOOLS[1], Tool("lookup_invoice", {"invoice_id": "INV-1"})]
NEED_MORE_TOOLS = ("CachesByToolName", "FailureGoesUnanswered")
NEED_THE_STANDARD_MODEL = ("LeavesLostCallsOpen", "StaysBusyAfterADrop")


def classes(file):
    return re.findall(r"^class (\w+)", (CLIENTS / file).read_text(), re.MULTILINE)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACEKIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@asynccontextmanager
async def python_client(tools, *arguments):
    options = ready_to_record(Path("traces"), None, None, None)
    async with Runner([sys.executable, *map(str, arguments)], options, 20) as runner:
        yield tester.Tester(runner, Directions(tools), Settings())


@pytest.mark.parametrize("name", classes("wrong.py")[: None if FULL else 7])
async def test_a_wrong_client_is_convicted_by_a_short_scenario_that_a_correct_one_passes(name):
    tools = MORE_TOOLS if name in NEED_MORE_TOOLS else TOOLS
    model = STANDARD if name in NEED_THE_STANDARD_MODEL else THINKING
    async with (
        python_client(tools, CLIENTS / "wrong.py", name, model) as wrong,
        python_client(tools, CLIENTS / "agent.py", model) as correct,
    ):
        for seed in range(1, 6 if FULL else 2):
            plan = Brief(seed, Path("traces"), Path(f"faults-{seed}"), runs=200 if FULL else 50)
            failures = (await explore(wrong, plan)).failures
            assert failures, f"seed {seed}"
            for failure in failures:
                [saved] = find_scenarios(failure.scenario)
                results = [
                    (await one.run(saved, Path("traces"))).result for one in (wrong, correct)
                ]
                assert (results, len(saved.steps) <= 10) == (["fail", "pass"], True), (
                    failure.message
                )


@pytest.mark.parametrize("model", [THINKING, STANDARD])
@pytest.mark.parametrize("client", [[CLIENTS / "agent.py"], ["-m", "samples.agent", "--model"]])
async def test_the_two_agents_have_no_fault(client, model):
    async with python_client(MORE_TOOLS, *client, model) as correct:
        found = await explore(correct, Brief(1, Path("traces"), runs=5000 if FULL else 60))
    assert (found.failures, found.unconfirmed) == ([], []), found.text()


@pytest.mark.parametrize("model", [THINKING, STANDARD] if FULL else [STANDARD])
@pytest.mark.parametrize("name", classes("right.py")[:: 1 if FULL else 3])
async def test_a_correct_client_of_another_build_has_no_fault(name, model):
    async with python_client(MORE_TOOLS, CLIENTS / "right.py", name, model) as correct:
        found = await explore(correct, Brief(1, Path("traces"), runs=200 if FULL else 20))
    assert (found.failures, found.unconfirmed) == ([], []), found.text()
