"""The two ends of the recorder's benchmarks, each run as a process of its own.

python -m benchmarks.live_calls server CA_FILE
python -m benchmarks.live_calls client URL WRAP_ARGUMENTS_AS_JSON

A client stays up, and makes one round of calls for each `Round` on its standard input.
"""

import asyncio
import base64
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import product, takewhile
from pathlib import Path
from typing import NamedTuple

import orjson
from websockets.exceptions import ConnectionClosed

import tracekit
from benchmarks import calls
from tracekit.capture.recorder import writer
from tracekit.protocol import parts as p
from tracekit.protocol.audio import SPEECH_DB, listen
from tracekit.protocol.caller.coding import Coding
from tracekit.replay.caller.speech import Hum
from tracekit.replay.model import messages as wire
from tracekit.replay.model.live_server import DUMMY_KEY, LiveServer, Peer

FLAT_OUT = 1e6

_SEEDS = 10
_DATA = re.compile(rb'"data":"([^"]+)"')
_CALL_SECONDS = 120
_LAG_PERIOD = 0.005
_THIS = [sys.executable, "-m", "benchmarks.live_calls"]
_FLUSH = partial(writer.flush, seconds=60)
_PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class Round(NamedTuple):
    calls: int
    seconds: float  # of each call's traffic
    speed: float = 1
    first: int = 0  # the number of its first call
    lag: bool = False  # measuring it would pad the baseline's CPU


class Result(NamedTuple):
    cpu_s: float  # of the whole process, until the traces are on disk
    loop_cpu_s: float
    lag_ms: float | None  # p99


class Client:
    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process

    def connect(self, round_: Round) -> None:
        """Returns when every call is connected."""
        print(json.dumps(round_), file=self.process.stdin, flush=True)
        assert self.process.stdout.readline(), "the client has ended"

    def start(self) -> None:
        print(file=self.process.stdin, flush=True)

    def result(self) -> Result:
        return Result(*json.loads(self.process.stdout.readline()))

    def run(self, round_: Round) -> Result:
        self.connect(round_)
        self.start()
        return self.result()


@contextmanager
def clients(scratch: Path, program: list[str] = _THIS) -> Iterator[Callable[..., Client]]:
    """Starts the server. Gives a function that starts a client, recorded if it has arguments."""

    def client(**wrap: object) -> Client:
        command = [*program, "client", url, json.dumps(wrap, default=str)]
        return Client(stack.enter_context(subprocess.Popen(command, env=environment, **_PIPES)))

    authority = scratch / "authority.pem"
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    environment["SSL_CERT_FILE"] = str(authority)
    with ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen([*_THIS, "server", authority], **_PIPES))
        url = server.stdout.readline().strip()
        yield client


@cache
def _whole_call(seed: int, speech: bool) -> tuple[list, list]:
    """With `speech`, loud audio is a hum that never repeats, in place of noise that does."""
    entries = takewhile(lambda one: one.t_ms < _CALL_SECONDS * 1000, calls.frames(10**9, seed))
    voice, caller = Hum(seed, Coding("pcm16", 24000)), Hum(_SEEDS + seed, Coding("pcm16", 16000))
    served, heard = [], []
    for t_ms, _, direction, _, body, *_ in list(entries)[2:]:
        if direction == "server":
            frame = orjson.dumps(body)
            if speech and (found := _DATA.search(frame)):
                pcm = voice.take(len(base64.b64decode(found[1])))
                frame = frame.replace(found[1], base64.b64encode(pcm))
            served.append((t_ms / 1000, frame))
        elif "realtimeInput" in body:
            encoded = body["realtimeInput"]["audio"]["data"]
            pcm, is_loud = base64.b64decode(encoded), listen(encoded.encode())[1] > SPEECH_DB
            heard.append((t_ms / 1000, caller.take(len(pcm)) if speech and is_loud else pcm))
    return served, heard


def timeline(number: int, seconds: float, speech: bool = False) -> tuple[list, list]:
    """What the server sends and what the microphone hears, each with its time in seconds.

    Each call is another stretch of a longer one, so that short calls have the traffic of long ones.
    """
    start = number * 7.31 % (_CALL_SECONDS - seconds)
    served, heard = (
        [(t - start, item) for t, item in side if start <= t < start + seconds]
        for side in _whole_call(number % _SEEDS, speech)
    )
    return served, heard


async def paced(items: list, speed: float):
    started = time.monotonic()
    for t, item in items:
        await asyncio.sleep(max(0, started + t / speed - time.monotonic()))
        yield item


async def _script(peer: Peer) -> None:
    async def discard() -> None:
        async for _ in peer.socket:
            pass

    await peer.accept()
    number, seconds, speed, *speech = json.loads((await peer.expect(p.RealtimeText)).text)
    reading = asyncio.gather(discard(), return_exceptions=True)
    with suppress(ConnectionClosed):  # some clients are killed
        async for frame in paced(timeline(number, seconds, *speech)[0], speed):
            await peer.socket.send(frame)
        await peer.send({"goAway": {"timeLeft": "60s"}})
    await reading


async def _serve(authority: str) -> None:
    async with LiveServer(_script, ping_interval=None) as server:
        Path(authority).write_text(server.certificate.authority_pem)
        print(server.url, flush=True)
        await asyncio.to_thread(sys.stdin.read)


async def call(connect, number: int, round_: Round, connected, start: asyncio.Event) -> None:
    from google.genai import types

    busy, pending, heard = False, set(), timeline(number, round_.seconds)[1]
    config = {"response_modalities": ["AUDIO"], "tools": [{"function_declarations": [calls.TOOL]}]}

    async def speak() -> None:
        async for chunk in paced(heard, round_.speed):
            blob = types.Blob(data=chunk, mime_type="audio/pcm;rate=16000")
            await session.send_realtime_input(audio=blob)

    async with connect(model=wire.STANDARD, config=config) as session:
        tracekit.recording(session).watch(busy=lambda: busy, pending=lambda: pending)
        connected.set_result(None)
        await start.wait()
        await asyncio.sleep(number * 0.0137 % 0.2 / round_.speed)  # calls are not in step
        await session.send_realtime_input(text=json.dumps([number, round_.seconds, round_.speed]))
        speaking = asyncio.create_task(speak())
        while True:
            async for message in session.receive():
                if message.go_away:
                    return await speaking
                if message.server_content:
                    busy = not message.server_content.turn_complete
                for one in message.tool_call.function_calls if message.tool_call else ():
                    response = {"id": one.id, "name": one.name, "response": {"output": "paid"}}
                    await session.send_tool_response(function_responses=response)


async def _lag_p99(seconds: float) -> float:
    lags, end = [], time.monotonic() + seconds
    while (asked := time.monotonic()) < end:
        await asyncio.sleep(_LAG_PERIOD)
        lags.append((time.monotonic() - asked - _LAG_PERIOD) * 1000)
    return statistics.quantiles(lags, n=100, method="inclusive")[-1]


async def _round(call: Callable, round_: Round, cpu: Callable, flush: Callable) -> Result:
    start, running = asyncio.Event(), []
    for number in range(round_.first, round_.first + round_.calls):
        connected = asyncio.Future()
        running.append(asyncio.create_task(call(number, round_, connected, start)))
        await asyncio.wait([connected, running[-1]], return_when=asyncio.FIRST_COMPLETED)
    print(flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    clocks = cpu, time.thread_time
    before = [clock() for clock in clocks]
    start.set()
    lag = await _lag_p99(round_.seconds) if round_.lag else None
    await asyncio.gather(*running)
    flush()
    return Result(*(clock() - was for clock, was in zip(clocks, before, strict=True)), lag)


def sdk_client(url: str):
    from google import genai

    if not url.startswith("https://127.0.0.1:"):  # with no URL, the SDK would dial Google
        sys.exit("the server did not start")
    return genai.Client(api_key=DUMMY_KEY, vertexai=False, http_options={"base_url": url})


async def dial(url: str, wrap: dict) -> None:
    client = tracekit.wrap(sdk_client(url), **wrap) if wrap else sdk_client(url)
    await play_rounds(partial(call, client.aio.live.connect))


async def play_rounds(
    call: Callable, cpu: Callable = time.process_time, flush: Callable = _FLUSH
) -> None:
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await _round(call, Round(*json.loads(line)), cpu, flush)), flush=True)


def prepare() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096) if most > 0 else 4096, most))
    for seed, speech in product(range(_SEEDS), (False, True)):
        _whole_call(seed, speech)


if __name__ == "__main__":
    prepare()
    match sys.argv[1:]:
        case ["server", authority]:
            asyncio.run(_serve(authority))
        case ["client", url, wrap]:
            asyncio.run(dial(url, json.loads(wrap)))
