"""Clients in this process, on the virtual clock."""

from contextlib import suppress
from pathlib import Path

from samples.agent.agent import Agent, CallEnded
from samples.agent.billing import Billing
from tracekit.replay.harness.in_process import Block
from tracekit.replay.judge.findings import check, failing, stopping
from tracekit.replay.judge.replay import Replay
from tracekit.replay.judge.verdict import judge
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.settings import Settings
from tracekit.trace.source import open_source

REFUND = Tool("refund", {"invoice_id": "INV-2041"}, {"invoice_id": "INV-404"})


async def played(script, client, timeout=30, follow_changes=False, tools=(REFUND,), **directions):
    outcomes, folder = [], Path("runs").absolute()
    block = Block(
        script,
        Directions(tools, **directions),
        folder,
        timeout,
        outcomes.append,
        follow_changes=follow_changes,
    )
    async with block as sdk_client:
        await client(sdk_client)
    return outcomes[0]


async def tested(name, client, tools=(REFUND,), timeout=30):
    [scenario] = find_scenarios(name)
    outcome = await played(scenario, client, timeout, tools=tools)
    return judge(scenario, outcome, Settings())


async def replayed(path, client, speed=1, timeout=30):
    script = Replay(open_source(path), Settings(), speed, {}).attempt().script
    return await played(script, client, timeout)


async def together(jobs):
    return {name: await job for name, job in jobs.items()}


async def in_turn(*jobs):
    return [await job for job in jobs]


def problem(outcome):
    """Why the script could not be played to its end."""
    found = stopping(check(outcome, Settings()).report.findings)
    return found.message if found else outcome.observed.unplayable


def rules(outcome):
    return sorted({one.rule for one in check(outcome, Settings()).report.findings})


def faults(outcome):
    return sorted({one.rule for one in failing(check(outcome, Settings()).report, "warning")})


def reference(model, kind=Agent, seconds=0.3):
    async def client(sdk_client):
        with suppress(CallEnded):
            async with kind(sdk_client, model, Billing(seconds).tools()) as agent:
                await agent.ask("Please refund INV-2041.")
                await agent.stay(10)

    return client


tested.__test__ = False
