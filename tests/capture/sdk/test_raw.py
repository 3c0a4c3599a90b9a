"""A client that opens its Live connection with `websockets`, and not through the SDK."""

import asyncio
import json
import random
import sys
from pathlib import Path

import pytest
from websockets.asyncio.client import connect

import tracekit
from tests.capture.launch.apps import RECORD, finish, start
from tests.live import HELLO, findings, kinds, only_trace, signals, source_at, traces
from tests.logs import STANDARD
from tracekit.capture.recorder.buffer import TraceBuffer
from tracekit.capture.recorder.options import choose
from tracekit.capture.recorder.tap import Tap
from tracekit.capture.sdk import raw
from tracekit.capture.sdk.attempt import Attempt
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


HOOKS = [
    *((raw, name) for name in ("_new_handle", "_request", "Factory", "Attempt")),
    *((Attempt, name) for name in ("_buffer", "_leave_a_doubtful_caller")),
    *((Tap, name) for name in ("__init__", "sent", "arrived", "reading", "read", "raised")),
    *((TraceBuffer, name) for name in ("bind", "hide", "signal", "frame")),
]


async def test_whichever_hook_fails_the_app_gets_the_same(monkeypatch):
    def fail(*args, **kwargs):
        raise dice.choice([asyncio.CancelledError, MemoryError, OSError, StopIteration])

    async def app():
        with pytest.raises(KeyError) as raised:
            async with dial(server) as ws:
                await set_up(ws)
                await ws.send(TURN)
                raise KeyError([await ws.recv() for _ in range(3)])
        return raised.value.args, server.peers[-1].received, ws.protocol.close_code

    dice = random.Random(0)
    async with LiveServer(HELLO, ssl=None) as server:
        unharmed = await app()
        for hook in HOOKS:
            with monkeypatch.context() as patch:
                patch.setattr(*hook, fail)
                assert await app() == unharmed, hook


# It answers a call that was never made. The URL is Google's, and the socket goes to loopback.
APP = f"""
import asyncio, json, sys, websockets

async def main():
    url = "ws://generativelanguage.googleapis.com{PATH}"
    async with websockets.connect(url, host="127.0.0.1", port=int(sys.argv[1])) as ws:
        await ws.send('{{"setup": {{"model": "models/{STANDARD}"}}}}')
        await ws.recv()
        answer = {{"id": "c9", "name": "lookup", "response": {{}}}}
        await ws.send(json.dumps({{"toolResponse": {{"functionResponses": [answer]}}}}))
    assert "google.genai" not in sys.modules

asyncio.run(main())
"""

# `websockets.connect` imports the client, so that happens only once a caller is on the line.
BRIDGE = f"""
import asyncio, sys, websockets

async def answer(caller):
    async with websockets.connect(f"ws://127.0.0.1:{{sys.argv[1]}}{PATH}") as ws:
        await ws.send('{{"setup": {{"model": "models/{STANDARD}"}}}}')
        await caller.send(await ws.recv())
    done.set()

async def main():
    async with websockets.serve(answer, "127.0.0.1", 0) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await done.wait()

done = asyncio.Event()
asyncio.run(main())
"""


def recording_of(app, server):
    Path("app.py").write_text(app)
    return start(*RECORD, "--", sys.executable, "app.py", str(server.address[1]))


@pytest.mark.waits
async def test_record_needs_no_change_to_it_and_does_not_load_the_sdk():
    async with LiveServer(HELLO, ssl=None) as server:
        assert (await finish(await recording_of(APP, server))).code == 0
    assert kinds(only_trace()) == ["open", "setup", "setup_complete", "tool_response", "close"]
    [finding] = findings()
    assert source_at(finding)[0].startswith('await ws.send(json.dumps({"toolResponse"')


@pytest.mark.waits
async def test_record_sees_the_first_caller_of_an_app_that_imports_its_client_late():
    async with LiveServer(HELLO, ssl=None) as server:
        app = await recording_of(BRIDGE, server)
        async with connect(f"ws://127.0.0.1:{int(await app.stdout.readline())}") as caller:
            await caller.recv()
        await finish(app)
    assert {"caller_open", "caller_close"} <= set(kinds(only_trace()))
