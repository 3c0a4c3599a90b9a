"""`tracekit serve` stays up, and gives each call a conversation of its own."""

import asyncio
import os
import shlex
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from google import genai

from tests.logs import STANDARD, THINKING
from tests.replay import clients
from tracekit.replay.clock import virtual
from tracekit.replay.model.conversation import Conversation
from tracekit.replay.model.messages import tone
from tracekit.replay.player.observed import Directions
from tracekit.replay.script.scenarios import find_scenarios
from tracekit.replay.script.tools import Tool
from tracekit.replay.serve import Exchange


@asynccontextmanager
async def serving(script=None, tools=()):
    told = []
    with virtual.running(True):
        exchange = Exchange(lambda: Conversation(20), script, Directions(tools), told.append)
        async with exchange:
            yield exchange.server.client(), told


async def answer_to(session, **turn):
    await session.send_realtime_input(**turn)
    return [message.server_content async for message in session.receive() if message.server_content]


async def test_it_answers_every_turn_of_calls_that_overlap():
    async def call(model):
        async with client.aio.live.connect(model=model, config=clients.config(model)) as session:
            typed = await answer_to(session, text="Hello")
            await asyncio.sleep(4000)
            blob = {"data": tone(3200), "mime_type": "audio/pcm;rate=16000"}
            spoken = await answer_to(session, audio=blob)
        assert typed[0].output_transcription.text and spoken[0].input_transcription.text
        return spoken[-1].interaction_status

    async with serving() as (client, _):
        assert await asyncio.gather(call(STANDARD), call(THINKING)) == [None, "IDLE"]


async def test_a_quiet_room_gets_no_answer_and_a_refusal_ends_one_call_only():
    async with serving() as (client, told):
        with pytest.raises(genai.errors.APIError, match="1007"):
            await client.aio.live.connect(model=THINKING).__aenter__()
        async with client.aio.live.connect(model=STANDARD) as session:
            with pytest.raises(TimeoutError):
                blob = {"data": bytes(3200), "mime_type": "audio/pcm;rate=16000"}
                await asyncio.wait_for(answer_to(session, audio=blob), 10)
            assert await answer_to(session, text="Hello")
    assert told[1].startswith("Call 1 has ended. The server said:") and "thinking" in told[1]


async def test_a_scenario_is_played_on_each_call_across_its_connections():
    [script] = find_scenarios("dropped-connection")

    async def call():
        with pytest.raises(genai.errors.APIError, match="1006"):
            await clients.plain(STANDARD)(client)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(clients.plain(STANDARD)(client), 100)

    async with serving(script, [Tool("refund")]) as (client, told):
        await call()
        await call()
    played = [line for line in told if "played" in line]
    assert played == [f"Call {number}: dropped-connection has been played." for number in (1, 2)]


@pytest.mark.waits
def test_the_command_prints_what_a_client_needs(monkeypatch):
    async def call():
        async with genai.Client().aio.live.connect(model=STANDARD) as session:
            return await answer_to(session, text="Hello")

    command = [sys.executable, "-m", "tracekit", "serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ) as server:
        try:
            name = None
            while name != "GEMINI_API_KEY":
                name, _, value = shlex.split(server.stdout.readline())[1].partition("=")
                monkeypatch.setenv(name, value)
            assert asyncio.run(call())[-1].turn_complete
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_a_scenario_calls_no_tool_unasked(cli):
    result = cli("serve", "--scenario", "burst")
    assert (result.exit_code, "--tool" in result.stderr) == (2, True)
