"""The clients of samples/clients, run in this process."""

import sys
from pathlib import Path
from unittest.mock import patch

from google import genai

from tests.logs import ROOT, THINKING
from tracekit.replay.explore.search import Brief, explore
from tracekit.replay.harness.function import FunctionRunner
from tracekit.replay.judge import tester
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.notation import read_steps
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.steps import Script
from tracekit.replay.script.tools import Tool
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


def tester_of(kind, model, tools):
    async def agent(client):
        with patch.object(genai, "Client", lambda: client):
            await kind(model).run()

    return tester.Tester(FunctionRunner(agent, 20), Directions(tools), Settings())


async def verdict(scenario, kind=Agent, model=THINKING, tools=TOOLS):
    """Of a scenario's name, its file or its steps."""
    if isinstance(scenario, tuple):
        scenario = Script("mine", scenario)
    else:
        [scenario] = find_scenarios(scenario)
    return await tester_of(kind, model, tools).run(scenario, Path("runs"), follow_changes=False)


async def explored(kind, model=THINKING, tools=TOOLS, seed=1, runs=5, **plan):
    return await explore(
        tester_of(kind, model, tools), Brief(seed, Path("traces"), runs=runs, **plan)
    )


tester_of.__test__ = False
