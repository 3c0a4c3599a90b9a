"""Blame no correct client, and pass no faulty one."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from tests.logs import STANDARD, THINKING
from tests.replay import clients
from tests.replay.explore.sample_clients import Agent, explored, steps, tester_of, verdict, wrong
from tests.replay.running import tested
from tracekit.replay.script.steps import Script
from tracekit.replay.script.tools import Tool

CALL = steps("call: a, turn: continues, finish: 0")
VERTEX = "gemini-live-2.5-flash-native-audio"


def taking(seconds):
    class Slow(Agent):
        async def finish(self, call, response):
            await asyncio.sleep(seconds)
            await super().finish(call, response)

    return Slow


async def test_a_slow_tool_has_the_rules_own_time_and_is_then_called_slow():
    assert (await verdict(CALL, taking(22))).result == "pass"
    [slow] = (await verdict(CALL, taking(40))).findings
    assert (slow.rule, "too slow" in slow.message, "--timeout" in slow.help) == (
        "no-response",
        True,
        True,
    )


async def test_a_tool_that_rejects_its_arguments_is_not_checked():
    tools = [Tool("refund", {"invoice": "INV-1"})]
    found = await verdict(CALL, tools=tools)
    assert (found.result, found.reason[:34]) == (
        "not checked",
        "Every call to refund failed at onc",
    )
    searched = await explored(Agent, tools=tools, runs=3)
    assert any("failed at once" in gap for gap in searched.gaps())


async def test_a_client_that_resends_for_ever_is_stopped_and_named():
    class Resends(Agent):
        async def finish(self, call, response):
            while True:
                await self.respond(call, response)
                await asyncio.sleep(0)

    found = await verdict(CALL, Resends)
    [flood] = (one for one in found.findings if one.rule == "flood")
    assert (flood.at[0].function, found.details().count("error[")) == ("respond", 2)


@pytest.mark.parametrize(("rounds", "result"), [(1, "fail"), (10**6, "pass")])
async def test_vertex_ends_the_turn_with_a_call_open_that_has_no_id(rounds, result):
    heard = []
    client = clients.plain(VERTEX, rounds=rounds, heard=heard, setup=clients.config(VERTEX, None))

    async def on_vertex(sdk_client):
        sdk_client._api_client.vertexai = True
        await client(sdk_client)

    assert (await tested("delayed-success", on_vertex)).result == result
    assert [one.tool_call.function_calls[0].id for one in heard if one.tool_call] == [None]


@pytest.mark.parametrize(("disturbed", "result"), [("it has a thread", "pass"), (None, "fail")])
async def test_a_fault_that_rests_on_time_counts_only_if_it_comes_on_the_real_clock(
    disturbed, result
):
    tester, correct = tester_of(wrong.BargeInKillsTools, THINKING, [Tool("refund")]), taking(0)
    on_the_virtual_clock, again = tester.runner.run, tester_of(correct, THINKING, ()).runner.run

    async def run(*arguments):
        *same, real_clock = arguments  # both run on the virtual clock here, to be quick
        outcome = await (again if real_clock else on_the_virtual_clock)(*same)
        return replace(outcome, disturbed=disturbed)

    tester.runner.run = run
    script = Script(
        "mine", steps("{call: a, args: {invoice_id: INV-1}}, turn: interrupted, finish: 0")
    )
    [found] = await tester.run_all([script], Path("kept"))
    assert found.result == result


@pytest.mark.parametrize(("warns_again", "runs"), [(True, 3), (False, 4)])
async def test_a_warning_is_played_again_too_until_it_has_come_on_both_clocks(warns_again, runs):
    tester, clocks = tester_of(wrong.UsageHidesTheStatus, THINKING, ()), []
    wrong_run, correct_run = tester.runner.run, tester_of(Agent, THINKING, ()).runner.run

    async def run(*arguments):
        *same, real_clock = arguments
        clocks.append(real_clock)
        outcome = await (correct_run if real_clock and not warns_again else wrong_run)(*same)
        return replace(outcome, disturbed="it has a thread")

    tester.runner.run = run
    script = Script("mine", steps("say: Hello, {turn: ends, with: usage}, pause: 7"))
    found = await tester.run_all([script, script], Path("kept"))
    assert ([bool(one.warnings) for one in found], len(clocks)) == ([warns_again] * 2, runs)


async def test_a_tool_gets_unquoted_values_in_the_types_that_it_declares():
    given = "time: 10:30, zip: 02134, land: NO, phone: +4915, price: 1.10, n: 007, ok: yes, id: 42"
    Path("mine.yaml").write_text(
        f"description: 1.10\nsteps: [await: user, {{say: no, at_once: yes}}, pause: 0.50,\n"
        f"  {{call: a, args: {{{given}}}}}, {{call: b, args: {{{given.replace('price', 'v')}}}}}]"
    )
    kinds = {"n": "INTEGER", "ok": "BOOLEAN", "id": "STRING", "v": "STRING"}
    parameters = {"type": "OBJECT", "properties": {k: {"type": v} for k, v in kinds.items()}}
    heard, setup = [], clients.config(STANDARD, parameters=parameters)
    respond = partial(clients.answer, seconds=0)
    await tested("mine.yaml", clients.plain(STANDARD, heard=heard, setup=setup, respond=respond))
    a, b = (one.tool_call.function_calls[0].args for one in heard if one.tool_call)
    texts = {"time": "10:30", "zip": "02134", "land": "NO", "phone": "+4915", "id": "42"}
    assert (a, b["v"]) == (texts | {"price": 1.1, "n": 7, "ok": True}, "1.10")
