"""Calls through the real SDK to the local server."""

import asyncio
import linecache
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import tracekit
from tracekit.capture.recorder import recording
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace.folder import walk

CONFIG = {"response_modalities": ["AUDIO"]}


def answering(*messages):
    """A script that sends these, in one burst, after the user's first turn."""

    async def script(peer):
        await peer.accept()
        await peer.expect(p.ClientContent)
        await peer.send(*messages)

    return script


HELLO = answering(messages.audio(20, "Hello"), {}, messages.turn_complete())


@asynccontextmanager
async def recorded(script, model=messages.STANDARD, config=CONFIG, **options):
    async with LiveServer(script) as server:
        client = tracekit.wrap(server.client(), **options)
        async with client.aio.live.connect(model=model, config=config) as session:
            yield session


async def ask(session, text="Is my invoice overdue?"):
    await session.send_client_content(turns={"role": "user", "parts": [{"text": text}]})


async def take(session, count):
    """The next messages. Releases of the SDK disagree on when `receive` ends."""
    return [await anext(session.receive()) for _ in range(count)]


async def hello(client, text="Hi", config=CONFIG):
    async with client.aio.live.connect(model=messages.STANDARD, config=config) as session:
        await ask(session, text)
        return await take(session, 3)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def arrived(session, count):
    """Wait until this many frames are in the client's buffer, unread."""
    await until(lambda: len(session._ws.recv_messages.frames) >= count)


def traces(folder="traces"):
    return sorted(Path(folder).glob("*.jsonl"))


def only_trace(folder="traces"):
    tracekit.check(folder if Path(folder).exists() else ".")  # waits for the writer
    [path] = walk(Path(folder))
    return tracekit.load(path)


def kinds(trace):
    """Without the signals that a busy machine can add to any call."""
    return [event.kind for event in trace.events if event.kind not in ("read_late", "loop_blocked")]


async def pass_time(session, seconds):
    """Move the trace's clock on, and let the recorder's tick see it."""
    buffer, tap = recording.buffer_and_tap(tracekit.recording(session))
    buffer.started -= seconds
    await asyncio.sleep(0)
    tap.tick()


def source_at(found):
    """The code on each line that a finding or an event names."""
    assert not any(Path(place.file).is_absolute() for place in found.at)
    folders = [Path(), *map(Path, sys.path)]
    files = [
        next(one / place.file for one in folders if (one / place.file).is_file())
        for place in found.at
    ]
    return [
        linecache.getline(str(file), place.line).strip()
        for file, place in zip(files, found.at, strict=True)
    ]


def findings(rule=None):
    return [one for one in tracekit.check("traces").findings if rule in (None, one.rule)]


def signals(name):
    return [event for event in only_trace().events if event.name == name]
