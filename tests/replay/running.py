"""Clients in this process, on the virtual clock."""

from contextlib import suppress
from pathlib import Path

from samples.agent.agent import Agent, CallEnded
from samples.agent.billing import Billing
from tracekit.replay.harness.in_process import Block
from tracekit.replay.harness.outcome import failing
from tracekit.replay.recorded.replay import Replay
from tracekit.replay.scenario import find_scenarios
from tracekit.replay.scenarios.allowed_tools import Tool
from tracekit.replay.scenarios.player import ScenarioPlayer
from tracekit.replay.scenarios.verdict import judge
from tracekit.settings import Settings
from tracekit.trace.source import open_source

REFUND = Tool("refund", {"invoice_id": "INV-2041"}, {"invoice_id": "INV-404"})


async def played(script, client, timeout=30, follow_changes=False):
    outcomes, folder = [], Path("runs").absolute()
    block = Block(script, folder, timeout, outcomes.append, follow_changes=follow_changes)
    async with block as sdk_client:
        await client(sdk_client)
    return outcomes[0]


async def tested(name, client, tools=(REFUND,), timeout=30):
    [scenario] = find_scenarios(name)
    outcome = await played(ScenarioPlayer(scenario, tools), client, timeout)
    return judge(scenario, outcome, Settings())


async def replayed(path, client, speed=1, timeout=30):
    return await played(Replay(open_source(path), Settings(), speed, {}).player(), client, timeout)


async def together(jobs):
    return {name: await job for name, job in jobs.items()}


async def in_turn(*jobs):
    return [await job for job in jobs]


def rules(outcome):
    return sorted({one.rule for one in outcome.report(Settings()).findings})


def faults(outcome):
    return sorted({one.rule for one in failing(outcome.report(Settings()), "warning")})


def reference(model, kind=Agent, seconds=0.3):
    async def client(sdk_client):
        with suppress(CallEnded):
            async with kind(sdk_client, model, Billing(seconds).tools()) as agent:
                await agent.ask("Please refund INV-2041.")
                await agent.stay(10)

    return client


tested.__test__ = False
