"""The clients of samples/clients, run in this process."""

import sys
from pathlib import Path
from unittest.mock import patch

from google import genai

from tests.logs import ROOT, THINKING
from tracekit.replay.explore.search import Plan, explore
from tracekit.replay.harness.function import FunctionRunner
from tracekit.replay.scenario import Scenario, find_scenarios
from tracekit.replay.scenarios import runs
from tracekit.replay.scenarios.allowed_tools import Tool
from tracekit.replay.scenarios.steps import read_steps
from tracekit.settings import Settings
from tracekit.yaml_file import parse_yaml

FOLDER = ROOT / "samples" / "clients"
with patch.object(sys, "path", [str(FOLDER), *sys.path]):
    import right
    import wrong

Agent = wrong.Agent
REFUND = Tool("refund", {"invoice_id": "INV-1"})
TOOLS = (REFUND, Tool("lookup_invoice", {"invoice_id": "INV-2"}))

__all__ = ["Agent", "right", "wrong"]


def steps(text):
    """From YAML's one-line form, after the wait for the user that every order starts with."""
    return read_steps(parse_yaml(f"[await: user, {text}]".encode()))


def _tester(kind, model, tools):
    async def agent(client):
        with patch.object(genai, "Client", lambda: client):
            await kind(model).run()

    return runs.Tester(FunctionRunner(agent, 20), tools, Settings())


async def verdict(scenario, kind=Agent, model=THINKING, tools=TOOLS):
    """Of a scenario's name, its file or its steps."""
    if isinstance(scenario, tuple):
        scenario = Scenario("mine", "", scenario)
    else:
        [scenario] = find_scenarios(scenario)
    return await _tester(kind, model, tools).run(scenario, Path("runs"), follow_changes=False)


async def explored(kind, model=THINKING, tools=TOOLS, seed=1, runs=5, **plan):
    return await explore(_tester(kind, model, tools), Plan(seed, Path("traces"), runs=runs, **plan))
