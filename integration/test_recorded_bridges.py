"""Each sample bridge is recorded in real time, called by a plain WebSocket client.

`check` must name its bug, and a replay of that trace must fail it and pass the correct bridge.
The calls mostly wait, so they are all made at once, before the first test.
"""

import asyncio
import base64
import json
import os
import re
import signal
import socket
import sys
import time
from contextlib import suppress

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

import tracekit
from tests.capture.caller.rig import MIC, SPEECH, hum, said, twilio_start
from tests.capture.launch.apps import run
from tests.logs import SAMPLES
from tracekit.protocol import parts as p
from tracekit.protocol.caller.coding import Coding
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import DUMMY_KEY, LiveServer

TRACEKIT = (sys.executable, "-m", "tracekit")
# What happens in the call, the socket, and the rule that names the bridge's bug.
BRIDGES = {
    "NeverFlushes": ("barge-in", "/twilio", "stale-playback"),
    "OutlivesTheCaller": ("lingers", "/ws", "session-outlives-caller"),
    "SilentWhenTheModelIsGone": ("outage", "/twilio", "caller-left-in-silence"),
    "DropsWhenItsQueueIsFull": ("reply", "/ws", "speech-lost"),
    "LosesTheFirstWords": ("slow setup", "/ws", "caller-audio-lost"),
    "SpeaksToTheNewestCaller": ("two callers", "/ws", "crossed-calls"),
    "TakesTheReplyFor16k": ("reply", "/twilio", "speech-distorted"),
}


def command(bridge):
    wrong = [SAMPLES / "bridges/wrong.py", bridge]
    return [sys.executable, *map(str, wrong if bridge else [SAMPLES / "bridges/bridge.py"])]


def model(call):
    async def script(peer):
        await peer.expect(p.Setup)
        if call == "outage" and peer.number > 1:
            return await peer.close(1011, "Internal error")
        await asyncio.sleep(1.8 if call == "slow setup" else 0)
        await peer.send({"setupComplete": {}})
        await peer.expect(p.MicAudio)
        if peer.number == 1:
            listening = asyncio.create_task(discard(peer.socket))
            await asyncio.sleep(2)
            await peer.send(*speech, messages.content(generationComplete=True))
            await asyncio.sleep(1 if call == "barge-in" else 3)
            await peer.send(*[messages.content(interrupted=True)] * (call == "barge-in"))
            await peer.send(messages.turn_complete())
            if call == "outage":
                await peer.close(1011, "Internal error")
            await listening
        return None

    speech = [*map(said, hum(100, SPEECH, 30))]
    return script


async def discard(line):
    with suppress(ConnectionClosed):
        async for _ in line:
            pass


async def caller(url, seed, seconds):
    """Speaks for a second and a half from the moment that the line opens."""
    by_phone = url.endswith("/twilio")
    frames = hum(seed, Coding("mulaw", 8000) if by_phone else MIC, 15)
    frames += [b"\xff" * 800 if by_phone else b"\x40\0" * 1600] * (seconds * 10 - 15)
    async with connect(url, proxy=None, open_timeout=60) as line:
        listening, began = asyncio.create_task(discard(line)), time.monotonic()
        with suppress(ConnectionClosed):
            if by_phone:
                await line.send(twilio_start())
            for number, frame in enumerate(frames):
                await asyncio.sleep(began + (number + 1) / 10 - time.monotonic())
                media = {"event": "media", "media": {"payload": base64.b64encode(frame).decode()}}
                await line.send(json.dumps(media) if by_phone else frame)
    await listening


async def record(bridge, call, path, folder, everyone):
    """The client's findings. No call starts until `everyone` has done their imports."""
    with socket.socket() as reserved:  # so that no other bridge or server is given this port
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        async with LiveServer(model(call)) as server:
            app = await asyncio.create_subprocess_exec(
                *(*TRACEKIT, "record", "--dir", folder, "--", *command(bridge), str(port)),
                env=sent_to(server, folder),
            )
            try:
                await listening_on(port)
                await everyone.wait()
                await make(call, f"ws://127.0.0.1:{port}{path}")
            finally:
                # uvicorn would wait for ever for a handler that outlives its caller.
                app.send_signal(signal.SIGHUP if bridge == "OutlivesTheCaller" else signal.SIGTERM)
                await app.wait()
    return [one for one in tracekit.check(folder).findings if one.blames == "client"]


def sent_to(server, folder):
    (root := folder.with_suffix(".pem")).write_text(server.certificate.authority_pem)
    return {
        "PATH": os.environ["PATH"],
        "TRACEKIT_HOME": str(folder.parent / "home"),
        "GEMINI_API_KEY": DUMMY_KEY,
        "GOOGLE_GEMINI_BASE_URL": server.url,
        "SSL_CERT_FILE": str(root),
    }


async def listening_on(port):
    async with asyncio.timeout(300):
        while True:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            await asyncio.sleep(0.2)


async def make(call, url):
    first = asyncio.create_task(caller(url, 1, 16 if call == "outage" else 12))
    await asyncio.sleep(1)
    await asyncio.gather(first, *[caller(url, 2, 10) for _ in range(call == "two callers")])
    await asyncio.sleep(7 if call == "lingers" else 0.5)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """By each wrong bridge: its findings, and those of the correct one in the same call."""

    async def pair(bridge):
        call, path, _ = BRIDGES[bridge]
        both = (bridge, root / bridge), (None, root / f"not{bridge}")
        return await asyncio.gather(*(record(one, call, path, to, everyone) for one, to in both))

    async def every_pair():
        return await asyncio.gather(*map(pair, BRIDGES))

    root, everyone = tmp_path_factory.mktemp("recorded"), asyncio.Barrier(2 * len(BRIDGES))
    return dict(zip(BRIDGES, asyncio.run(every_pair()), strict=True))


async def assert_only_the_wrong_bridge_fails(recorded, bridge, *words):
    _, path, rule = BRIDGES[bridge]
    # Of two crossed calls, the later has no speech of its own, and so is the harder to replay.
    trace = max(one.path for one in recorded[bridge][0] if one.rule == rule)
    playing = (*TRACEKIT, *words, str(trace), "--call", path, "--")
    failed, passed = await asyncio.gather(*(run(*playing, *command(one)) for one in (bridge, None)))
    assert (failed.code, passed.code) == (1, 0), (failed, passed)
    assert f"[{rule}]" in failed.stdout
    return failed, passed


@pytest.mark.parametrize("bridge", BRIDGES)
def test_a_recorded_bug_is_named_with_its_line_and_the_correct_bridge_has_none(bridge, recorded):
    wrong, correct = recorded[bridge]
    assert any(one.at for one in wrong if one.rule == BRIDGES[bridge][2])
    assert [one for one in correct if one.severity != "info"] == []


@pytest.mark.parametrize("bridge", BRIDGES)
async def test_it_replays_as_a_test(bridge, recorded):
    _, passed = await assert_only_the_wrong_bridge_fails(recorded, bridge, "replay")
    assert re.search(rf"gone +{BRIDGES[bridge][2]}", passed.stdout)


@pytest.mark.parametrize("bridge", ["NeverFlushes", "LosesTheFirstWords"])
async def test_a_search_from_it_finds_it_again(bridge, recorded):
    search = "explore", "--runs", "4", "--seed", "0", "--from"
    failed, _ = await assert_only_the_wrong_bridge_fails(recorded, bridge, *search)
    assert ("--caller twilio" in failed.stderr) == (BRIDGES[bridge][1] == "/twilio")
