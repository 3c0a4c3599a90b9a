"""A small bridge on each kind of server, and callers that are plain WebSocket clients."""

import asyncio
import base64
import json
import socket
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import pytest
from google.genai.errors import APIError
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

import tracekit
from tests.live import CONFIG, traces, until
from tracekit.capture.recorder import writer
from tracekit.protocol import parts as p
from tracekit.protocol.caller.coding import Coding
from tracekit.replay.caller.speech import Hum
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

MIC, SPEECH = Coding("pcm16", 16000), Coding("pcm16", 24000)
FLUSH = '{"type": "interrupted"}'


class Socket(NamedTuple):
    """A handler's socket, whatever the server."""

    frames: object  # an async iterator
    send: object
    close: object


@asynccontextmanager
async def on_websockets(handler, listening):
    async def answer(ws):
        async def frames():
            with suppress(ConnectionClosed):
                async for frame in ws:
                    yield frame

        await handler(Socket(frames(), ws.send, ws.close))

    async with serve(answer, sock=listening):
        yield


@asynccontextmanager
async def on_fastapi(handler, listening):
    fastapi, uvicorn = pytest.importorskip("fastapi"), pytest.importorskip("uvicorn")
    app = fastapi.FastAPI()

    @app.websocket("/{path:path}")
    async def answer(ws: fastapi.WebSocket):
        async def frames():
            while (message := await ws.receive())["type"] == "websocket.receive":
                yield message.get("bytes") or message.get("text")

        async def send(frame):
            await (ws.send_text if isinstance(frame, str) else ws.send_bytes)(frame)

        await ws.accept()
        await handler(Socket(frames(), send, ws.close))

    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    serving = asyncio.create_task(server.serve([listening]))
    try:
        yield
    finally:
        await until(lambda: server.started)
        server.should_exit = True
        await serving


@asynccontextmanager
async def on_aiohttp(handler, listening):
    web = pytest.importorskip("aiohttp.web")

    async def answer(request):
        async def send(frame):
            await (ws.send_str if isinstance(frame, str) else ws.send_bytes)(frame)

        ws = web.WebSocketResponse()
        await ws.prepare(request)
        await handler(Socket((message.data async for message in ws), send, ws.close))
        return ws

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    await (runner := web.AppRunner(app)).setup()
    await web.SockSite(runner, listening).start()
    try:
        yield
    finally:
        await runner.cleanup()


SERVERS = {"websockets": on_websockets, "fastapi": on_fastapi, "aiohttp": on_aiohttp}


@asynccontextmanager
async def serving(server, handler, script, wrap=True, **options):
    """Gives the app's URL. `handler` gets a `Socket`, and a client of the model's server."""

    async def counted(caller):
        running.append(caller)
        try:
            await handler(caller, client)
        finally:
            running.remove(caller)

    running = []
    async with LiveServer(script, backlog=256) as model:
        client = tracekit.wrap(model.client(), **options) if wrap else model.client()
        listening = socket.create_server(("127.0.0.1", 0), backlog=256)
        url = f"ws://127.0.0.1:{listening.getsockname()[1]}"
        async with SERVERS[server](counted, listening):
            yield url
            await until(lambda: not running)


def dial(url, **options):
    return connect(url, open_timeout=60, **options)


def live(client, config=CONFIG):
    return client.aio.live.connect(model=messages.STANDARD, config=config)


async def bridge(caller, client):
    """Passes audio both ways, and goes on in a new session whenever the model's ends."""

    async def talk():
        while True:
            with suppress(APIError, ConnectionClosed):
                async with live(client) as session:
                    sending = asyncio.create_task(forward(session))
                    try:
                        await play(session, caller)
                    finally:
                        sending.cancel()

    async def forward(session):
        while True:
            audio = {"data": await heard.get(), "mime_type": "audio/pcm;rate=16000"}
            await session.send_realtime_input(audio=audio)

    heard, talking = asyncio.Queue(), asyncio.create_task(talk())
    async for frame in caller.frames:
        if isinstance(frame, bytes):
            heard.put_nowait(frame)
    talking.cancel()
    await asyncio.wait([talking])


async def play(session, caller):
    while True:
        async for message in session.receive():
            if message.data:
                await caller.send(message.data)
            if message.server_content and message.server_content.interrupted:
                await caller.send(FLUSH)


def hum(seed, coding, frames, ms=100):
    stream = Hum(seed, coding)
    return [stream.take(coding.byte_rate * ms // 1000) for _ in range(frames)]


def said(pcm):
    blob = {"mimeType": "audio/pcm;rate=24000", "data": base64.b64encode(pcm).decode()}
    return messages.content(modelTurn={"parts": [{"inlineData": blob}]})


async def answers(peer):
    """After five frames from the microphone: half a second of speech, and an interruption."""
    await peer.accept()
    for _ in range(5):
        await peer.expect(p.MicAudio)
    await peer.send(*map(said, hum(1000 + peer.number, SPEECH, 5)))
    await peer.send(messages.content(interrupted=True))


async def talks(ws, seed=0):
    """Returns what the caller got."""
    for frame in hum(seed, MIC, 5):
        await ws.send(frame)
    return [await ws.recv() for _ in range(6)]


def twilio_start(**more):
    form = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    start = {"streamSid": "MZ1", "callSid": "CA1", "mediaFormat": form, **more}
    return json.dumps({"event": "start", "streamSid": "MZ1", "start": start})


def recorded_traces():
    writer.flush(seconds=60)
    return [tracekit.load(path) for path in traces()]


def parts(trace, kind):
    return [part for event in trace.events for part in event.parts if isinstance(part, kind)]


def audio_ms(trace, kind):
    return round(sum(one.ms for part in parts(trace, kind) for one in part.stretches))


def followed_ms(trace, kind, foreign=False):
    spans = [span for part in parts(trace, kind) for span in part.spans]
    return round(sum(span.ms for span in spans if span.foreign == foreign))
