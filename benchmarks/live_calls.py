"""The two ends of the recorder's benchmark, each run as a process of its own.

python -m benchmarks.live_calls server CA_FILE
python -m benchmarks.live_calls client URL CALLS SECONDS SPEED [TRACE_FOLDER]
"""

import asyncio
import base64
import json
import statistics
import sys
import time
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

import orjson
from websockets.exceptions import ConnectionClosed

from benchmarks import calls
from tracekit.protocol import parts as p
from tracekit.replay.server import messages as wire
from tracekit.replay.server.live_server import DUMMY_KEY, LiveServer, Peer

_SEEDS = 10
_LAG_PERIOD = 0.005
_MANY = 25  # with fewer calls, feeling for lag would pad the baseline's CPU


@cache
def _timeline(seed: int, seconds: float) -> tuple[list, list]:
    """What the server sends and what the microphone hears, each with its time in seconds."""
    entries = takewhile(lambda entry: entry.t_ms < seconds * 1000, calls.frames(10**9, seed))
    served, heard = [], []
    for t_ms, _, direction, _, body, _ in list(entries)[2:]:
        if direction == "server":
            served.append((t_ms / 1000, orjson.dumps(body)))
        elif "realtimeInput" in body:
            heard.append((t_ms / 1000, base64.b64decode(body["realtimeInput"]["audio"]["data"])))
    return served, heard


async def _paced(timeline: list, speed: float):
    started = time.monotonic()
    for t, item in timeline:
        await asyncio.sleep(max(0, started + t / speed - time.monotonic()))
        yield item


async def _script(peer: Peer) -> None:
    async def discard() -> None:
        with suppress(ConnectionClosed):  # some clients are killed
            async for _ in peer.socket:
                pass

    await peer.accept()
    seed, seconds, speed = json.loads((await peer.expect(p.RealtimeText)).text)
    reading = asyncio.create_task(discard())
    async for frame in _paced(_timeline(seed, seconds)[0], speed):
        await peer.socket.send(frame)
    await peer.send({"goAway": {"timeLeft": "60s"}})
    await reading


async def serve(authority: str) -> None:
    _timeline(0, 600)  # makes the noise now, and not in the middle of the first run
    async with LiveServer(_script) as server:
        Path(authority).write_text(server.certificate.authority_pem)
        print(server.url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def _call(client, number: int, seconds: float, speed: float, start: asyncio.Barrier) -> None:
    from google.genai import types

    import tracekit

    seed, busy, pending = number % _SEEDS, False, set()
    config = {"response_modalities": ["AUDIO"], "tools": [{"function_declarations": [calls.TOOL]}]}

    async def speak() -> None:
        async for chunk in _paced(_timeline(seed, seconds)[1], speed):
            blob = types.Blob(data=chunk, mime_type="audio/pcm;rate=16000")
            await session.send_realtime_input(audio=blob)

    async with client.aio.live.connect(model=wire.STANDARD, config=config) as session:
        tracekit.recording(session).watch(busy=lambda: busy, pending=lambda: pending)
        await start.wait()
        await asyncio.sleep(number * 0.0137 % 0.5 / speed)  # calls are not in step
        await session.send_realtime_input(text=json.dumps([seed, seconds, speed]))
        speaking = asyncio.create_task(speak())
        while True:
            async for message in session.receive():
                if message.go_away:
                    return await speaking
                if message.server_content:
                    busy = not message.server_content.turn_complete
                for call in message.tool_call.function_calls if message.tool_call else ():
                    response = {"id": call.id, "name": call.name, "response": {"output": "paid"}}
                    await session.send_tool_response(function_responses=response)


async def dial(url: str, count: int, seconds: float, speed: float, folder: str | None) -> None:
    from google import genai

    import tracekit
    from tracekit.capture.recorder import writer

    async def feel_lag() -> None:
        while True:
            asked = time.monotonic()
            await asyncio.sleep(_LAG_PERIOD)
            lags.append((time.monotonic() - asked - _LAG_PERIOD) * 1000)

    if not url.startswith("https://127.0.0.1:"):  # with no URL, the SDK would dial Google
        sys.exit("the server did not start")
    client = genai.Client(api_key=DUMMY_KEY, vertexai=False, http_options={"base_url": url})
    if folder:
        tracekit.wrap(client, folder)
    await _call(client, 0, 0.2, 1, asyncio.Barrier(1))  # imports and keys are not per call
    for seed in range(min(count, _SEEDS)):
        _timeline(seed, seconds)
    start, lags = asyncio.Barrier(count + 1), []
    running = asyncio.gather(*(_call(client, n, seconds, speed, start) for n in range(count)))
    await start.wait()
    cpu = time.process_time()
    feeling = asyncio.create_task(feel_lag()) if count >= _MANY else None
    if feeling:
        await asyncio.sleep(seconds)
        feeling.cancel()
    await running
    writer.flush(seconds=60)
    lag = statistics.quantiles(lags, n=100)[-1] if lags else None
    print(json.dumps({"cpu_s": time.process_time() - cpu, "lag_ms": lag}))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["server", authority]:
            asyncio.run(serve(authority))
        case ["client", url, count, seconds, speed, *folder]:
            asyncio.run(dial(url, int(count), float(seconds), float(speed), *folder or [None]))
