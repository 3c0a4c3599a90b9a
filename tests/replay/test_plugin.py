import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import tracekit
from samples.agent.bugs import BUGS
from tests.logs import SAMPLES, STANDARD, THINKING
from tests.replay import clients
from tests.replay.running import reference
from tracekit.replay.clock.real_work import Work
from tracekit.replay.harness.function import FunctionRunner

NAIVE = SAMPLES / "traces" / "naive-invoice.jsonl"


async def test_a_correct_agent_passes_and_a_faulty_one_fails_with_the_diagnostics(tracekit_server):
    async def replay(agent):
        async with tracekit_server.replay(NAIVE, speed=10) as client:
            await agent(client)

    async def faulty():
        with pytest.raises(pytest.fail.Exception, match=r"error\[reset-on-turn-complete\]") as info:
            await replay(reference(THINKING, BUGS["delayed-success"]))
        assert "tracekit view " in str(info.value)

    await asyncio.gather(replay(reference(THINKING)), faulty())  # two blocks can overlap


async def test_an_agent_that_wraps_the_client_itself_keeps_its_signals(tracekit_server):
    # Without playback_ms this would be skipped.
    with pytest.raises(pytest.fail.Exception, match="stale-playback"):
        async with tracekit_server.scenario("caller-interrupts") as client:
            agent = reference(STANDARD, BUGS["caller-interrupts"])
            await agent(tracekit.wrap(client, dir="production"))
    assert not Path("production").exists()


def test_a_test_with_no_event_loop_can_use_it(tracekit_server):
    with (
        pytest.raises(pytest.fail.Exception, match="duplicate-response"),
        tracekit_server.scenario("duplicate-result", tool="refund") as client,
    ):
        asyncio.run(clients.plain(STANDARD)(client))


async def test_a_body_that_would_never_return_is_ended(tracekit_server):
    heard = []
    async with tracekit_server.scenario("burst", tool="refund", args={"n": 1}) as client:
        talking = asyncio.create_task(clients.plain(STANDARD, heard=heard)(client))
        await asyncio.Event().wait()
    assert talking.exception().code == 1000
    assert [one.tool_call.function_calls[0].args for one in heard if one.tool_call] == [{"n": 1}]


async def test_the_bodys_own_error_is_not_hidden(tracekit_server):
    with pytest.raises(KeyError):
        async with tracekit_server.replay(NAIVE):
            raise KeyError


async def test_it_names_the_line_that_changed_a_watched_value(tracekit_server):
    with pytest.raises(pytest.fail.Exception, match=r"bugs.py:\d+ in on_turn_complete"):
        async with tracekit_server.scenario("delayed-success", tool="refund") as client:
            await reference(THINKING, BUGS["delayed-success"])(client)


async def test_it_explores_a_function(tracekit_server):
    async def crashes_on_a_call(session, message):
        assert not message.tool_call

    options = {"tools": {"refund": [{"invoice_id": "INV-1"}]}, "runs": 4}
    await tracekit_server.explore(reference(STANDARD), **options)
    with pytest.raises(pytest.fail.Exception, match=r"(?s)AssertionError.*in crashes_on_a_call"):
        tracekit_server.explore(
            clients.plain(STANDARD, respond=crashes_on_a_call), out="out", **options
        )
    assert list(Path("out").glob("*.yaml"))


def test_a_search_says_why_it_ran_in_real_time(tracekit_server, monkeypatch):
    monkeypatch.setattr(FunctionRunner, "why_real_time", Work.THREAD.value)
    with pytest.warns(UserWarning, match="in real time, because the client has a thread at work"):
        tracekit_server.explore(reference(STANDARD), runs=1)


def test_what_cannot_be_checked_is_skipped(tracekit_server):
    with pytest.raises(pytest.skip.Exception, match="failing_args="):
        tracekit_server.scenario("tool-failure", tool="refund")


def test_the_plugin_loads_nothing_until_it_is_used():
    code = "import sys, tracekit.replay.pytest_plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"google.genai", "websockets", "cryptography", "tracekit.protocol"} & set(loaded)
