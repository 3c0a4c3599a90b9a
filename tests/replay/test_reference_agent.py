import asyncio
import json
import sys
import wave
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from google.genai import errors, types

import tracekit
from samples.agent import audio
from samples.agent.agent import Agent
from samples.agent.billing import Billing
from samples.agent.tools import Tool
from tests.logs import STANDARD, THINKING, rules_of
from tracekit.protocol import parts as p
from tracekit.protocol.signals import SIGNALS
from tracekit.replay.clock import virtual
from tracekit.replay.harness.hosted import on_the_clock
from tracekit.replay.model import messages
from tracekit.replay.model.admission import certificate
from tracekit.replay.model.live_server import LiveServer

INVOICE = {"invoice_id": "INV-2041"}
ANSWER = messages.audio(40, "Done."), messages.turn_complete()


@asynccontextmanager
async def agent_with(script, tools=(), model=STANDARD, **options):
    with virtual.running(True) as clock:
        server = LiveServer(script, certificate())
        async with on_the_clock(server, clock), asyncio.timeout(60):
            client = tracekit.wrap(server.client())
            async with Agent(client, model, tools, **options) as agent:
                yield agent, server


def responses(peer):
    sent = (message.get("tool_response", {}) for message in peer.received)
    return {
        one["id"]: one["response"] for frame in sent for one in frame.get("functionResponses", ())
    }


def kinds(agent):
    return {event.kind for path in agent.traces for event in tracekit.load(path).events}


def calling(*calls):
    async def script(peer):
        await peer.accept()
        await peer.expect(p.RealtimeText)
        await peer.send(*(messages.tool_call(*call) for call in calls), messages.turn_complete())
        for _ in calls:
            await peer.expect(p.ToolResponse)
        await peer.send(*ANSWER)

    return script


async def test_every_call_gets_one_structured_answer_and_a_timeout_is_undone():
    billing = Billing(seconds=600)
    slow = Tool(
        "refund", "", {"required": ["invoice_id"]}, billing.refund, billing.undo_refund, 0.2
    )
    script = calling(("slow", "refund", INVOICE), ("bad", "refund", {}), ("odd", "wipe", {}))
    async with agent_with(script, [slow]) as (agent, server):
        await agent.ask("Refund it")
    codes = {call: one["error"]["code"] for call, one in responses(server.peers[0]).items()}
    assert codes == {"slow": "timeout", "bad": "invalid_arguments", "odd": "unknown_tool"}
    assert (billing.refunds, rules_of(agent.traces[0])) == ({}, ["missing-argument"])
    assert {"tool_timeout", "side_effect"} <= kinds(agent)
    assert server.peers[0].socket.close_code == 1000


async def test_workers_are_bounded_and_one_action_runs_once():
    running, most, ran = set(), [], []

    async def run(args, key):
        running.add(key), most.append(len(running)), ran.append(args["n"])
        await asyncio.sleep(0.1)
        running.remove(key)
        return {}

    async def undo(key):
        return False

    script = calling(*((f"c{at}", "pay", {"n": n}) for at, n in enumerate([1, 1, 2, 3, 4])))
    async with agent_with(script, [Tool("pay", "", {}, run, undo, 60)], workers=2) as (
        agent,
        server,
    ):
        await agent.ask("Pay")
    assert (max(most), sorted(ran), len(responses(server.peers[0]))) == (2, [1, 2, 3, 4], 5)


async def test_a_cancellation_that_comes_too_late_is_told_to_the_caller():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call("c1", "refund", INVOICE))
        await peer.expect(p.ToolResponse)
        await peer.send({"toolCallCancellation": {"ids": ["c1"]}}, messages.turn_complete())
        assert "refunded_usd" in (await peer.expect(p.ClientContent)).text
        await peer.send(*ANSWER)

    async with agent_with(script, Billing(0).tools()) as (agent, _):
        await agent.ask("Refund it")
    assert (agent.transcript[-1], rules_of(agent.traces[0])) == (("model", "Done."), [])


async def test_past_the_deadline_a_new_standard_session_names_its_parent():
    async def script(peer):
        setup = await peer.accept()
        if peer.number == 1:
            await peer.expect(p.RealtimeText)
            await peer.send(
                messages.handle("thinking-handle"), messages.turn_complete("IN_PROGRESS")
            )
            return
        agent.connector.deadline = 60
        assert (setup.model, setup.handle, setup.thinking_level) == (STANDARD, None, None)
        assert "Is it overdue?" in (await peer.expect(p.ClientContent)).text
        await peer.send(*ANSWER)

    async with agent_with(script, model=THINKING, interaction_deadline=0.3) as (agent, _):
        await agent.ask("Is it overdue?")
    first, second = (tracekit.load(path).header for path in agent.traces)
    assert (second.parent, second.model) == (first.trace_id, STANDARD)
    assert ("fallback" in kinds(agent), rules_of("traces")) == (True, [])


async def test_a_lost_call_gets_an_error_on_the_resumed_session_and_its_result_as_a_turn():
    async def script(peer):
        await peer.accept()
        if peer.number == 1:
            await peer.expect(p.RealtimeText)
            await peer.send(messages.handle("h"), messages.tool_call("c1", "refund", INVOICE))
            await asyncio.sleep(0.5)
            await peer.close(1006)
            return
        assert "refunded_usd" in (await peer.expect(p.ClientContent)).text
        assert responses(peer)["c1"]["error"]["code"] == "connection_lost"
        await peer.send(*ANSWER)

    async with agent_with(script, Billing().tools()) as (agent, _):
        await agent.ask("Refund it")
    assert agent.transcript[-1] == ("model", "Done.")


def test_on_an_sdk_that_drops_the_status_it_asks_for_the_standard_model(monkeypatch):
    monkeypatch.delitem(types.LiveServerContent.model_fields, "interaction_status")
    assert Agent(None, THINKING).server.model == STANDARD


async def test_a_bad_request_is_not_retried():
    async def script(peer):
        await peer.expect(p.Setup)
        await peer.close(1007, "No such voice")

    with pytest.raises(errors.APIError, match="No such voice"):
        async with agent_with(script) as (agent, server):
            await agent.ask("Hello")
    assert len(server.peers) == 1


async def test_it_talks_through_wav_files_and_drops_what_a_barge_in_cut_off():
    with wave.open("in.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(messages.tone(6400))

    async def script(peer):
        await peer.accept()
        await peer.expect(p.RealtimeText)
        minute = [messages.audio(10_000)] * 6
        await peer.send(*minute)
        await peer.expect(p.AudioStreamEnd)
        await peer.send(messages.content(interrupted=True), *minute)
        await peer.send(messages.turn_complete())
        await asyncio.sleep(0.1)
        await peer.send(*ANSWER)

    with audio.wav_speaker(Path("out.wav")) as speaker:
        async with agent_with(script, speaker=speaker) as (agent, server):
            await agent.say("Tell me everything")
            await agent.until(agent.player.queued_ms)
            await agent.ask(Path("in.wav"))
            await agent.stay(0.2)
    heard = [part for part in server.peers[0]._unclaimed if isinstance(part, p.MicAudio)]
    assert (sum(part.audio.size for part in heard), agent.transcript[-1][1]) == (6400, "Done.")
    with wave.open("out.wav") as file:
        assert 0 < file.getnframes() / file.getframerate() < 60
    assert {"user_speech_end", "playback_flushed", "playback_drained"} <= kinds(agent)


def test_it_shows_how_to_send_each_signal_that_an_app_sends():
    folder = Path(sys.modules[Agent.__module__].__file__).parent
    source = "".join(path.read_text() for path in folder.glob("*.py") if path.stem != "bugs")
    marked = {name for name in SIGNALS if f"mark({json.dumps(name)}" in source}
    assert marked == {
        *("tool_started", "tool_finished", "tool_timeout", "side_effect", "fallback"),
        *("action_acknowledged", "action_confirmed", "user_speech_end"),
        *("playback_drained", "playback_flushed"),
    }
