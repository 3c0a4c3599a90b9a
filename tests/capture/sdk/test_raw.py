"""A client that opens its Live connection with `websockets`, and not through the SDK."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from websockets.asyncio.client import connect

import tracekit
from tests.live import HELLO, findings, kinds, only_trace, signals, source_at, traces
from tests.logs import STANDARD
from tracekit.capture.recorder.options import choose
from tracekit.capture.sdk import raw
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
TURN = json.dumps({"clientContent": {"turns": [{"parts": [{"text": "Hi"}]}], "turnComplete": True}})


@pytest.fixture(autouse=True)
def recording():
    raw.record(choose())
    yield
    raw.options = None


def dial(server, path=PATH):
    return connect("ws://{}:{}{}?key=private-key-0123456789".format(*server.address, path))


async def set_up(ws, **more):
    await ws.send(json.dumps({"setup": {"model": f"models/{STANDARD}", **more}}))
    await ws.recv()


async def test_it_is_recorded_with_its_model_and_without_its_key(cli):
    async with LiveServer(HELLO, ssl=None) as server, dial(server) as ws:
        tracekit.recording(ws).watch(busy=lambda: False)
        await set_up(ws)
        await ws.send(TURN)
        for _ in range(3):
            await ws.recv()
        tracekit.recording().mark("playback_drained")
    trace = only_trace()
    assert kinds(trace) == [
        *("open", "state", "setup", "setup_complete", "client_content"),
        *("model_audio", "empty", "turn_complete", "playback_drained", "close"),
    ]
    assert trace.header.model == STANDARD
    assert "private-key" not in traces()[0].read_text()
    assert cli("verify").exit_code == 0


async def test_a_finding_names_the_line_that_sent():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.tool_call("c1", "lookup"))

    response = {"id": "another", "name": "lookup", "response": {}}
    async with LiveServer(script, ssl=None) as server:
        ws = await dial(server)
        await set_up(ws)
        await ws.recv()
        await ws.send(json.dumps({"toolResponse": {"functionResponses": [response]}}))
        await ws.close()
    assert any(
        source_at(one)[0].startswith('await ws.send(json.dumps({"tool') for one in findings()
    )


async def test_a_reconnection_with_a_handle_continues_the_trace():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.handle("h"))

    async with LiveServer(script, ssl=None) as server:
        reconnecting = aiter(dial(server))
        for resumption in {}, {"handle": "h"}:
            ws = await anext(reconnecting)
            await set_up(ws, sessionResumption=resumption)
            await ws.recv()
        await reconnecting.aclose()
    assert only_trace().steps[-1].state.generations == 2


async def test_an_exception_and_a_refused_connection_are_recorded_and_raised():
    with pytest.raises(KeyError):
        async with LiveServer(HELLO, ssl=None) as server, dial(server) as ws:
            await set_up(ws)
            again = dial(server)
            raise KeyError("mine")
    assert source_at(signals("app_exception")[0]) == ['raise KeyError("mine")']
    with pytest.raises(ConnectionRefusedError):
        await again
    assert "could not be opened" in findings("abnormal-close")[0].message


async def test_a_connection_that_the_app_never_closes_is_signed_once_it_is_lost(monkeypatch, cli):
    async def script(peer):
        await peer.accept()
        await peer.close()

    monkeypatch.setattr(raw, "_LAST_READS", 0)
    async with LiveServer(script, ssl=None) as server:
        await set_up(ws := await dial(server))
        await ws.wait_closed()
        await asyncio.sleep(0.01)
    assert only_trace().events[-1].parts == (p.Close("server", 1000, ""),)
    assert cli("verify").exit_code == 0


async def test_any_other_socket_is_left_alone():
    async with LiveServer(HELLO, ssl=None) as server, dial(server, "/chat") as ws:
        await set_up(ws)
    assert traces() == []


APP = f"""
import asyncio, sys, websockets

async def main():
    url = "ws://generativelanguage.googleapis.com{PATH}"
    async with websockets.connect(url, host="127.0.0.1", port=int(sys.argv[1])) as ws:
        await ws.send('{{"setup": {{"model": "models/{STANDARD}"}}}}')
        await ws.recv()
    assert "google.genai" not in sys.modules

asyncio.run(main())
"""


@pytest.mark.waits
async def test_record_needs_no_change_to_it_and_does_not_load_the_sdk():
    Path("app.py").write_text(APP)
    async with LiveServer(HELLO, ssl=None) as server:
        command = ["-m", "tracekit", "record", "--", sys.executable, "app.py", server.address[1]]
        child = await asyncio.create_subprocess_exec(sys.executable, *map(str, command))
        assert await child.wait() == 0
    trace = only_trace()
    assert kinds(trace) == ["open", "setup", "setup_complete", "close"]
    assert source_at(trace.events[1])[0].startswith("await ws.send(")
