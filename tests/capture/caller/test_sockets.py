"""The caller's socket, on each server: whose it is, and what is kept of it."""

import asyncio
import base64
import gc
import json
import random
import weakref

import pytest

import tracekit
from tests.capture.caller.rig import (
    SERVERS,
    SPEECH,
    answers,
    audio_ms,
    bridge,
    dial,
    followed_ms,
    hum,
    live,
    parts,
    play,
    recorded_traces,
    said,
    serving,
    talks,
    twilio_start,
)
from tests.leaks import leaks
from tests.live import CONFIG, source_at, traces, until
from tests.logs import rules_of
from tracekit.capture.caller import early_frames, line, listening
from tracekit.capture.caller.senders import Senders
from tracekit.capture.recorder import options, writer
from tracekit.protocol import parts as p
from tracekit.protocol.caller.leg import Leg
from tracekit.replay.model import messages

each_server = pytest.mark.parametrize("server", SERVERS)


async def accepts(peer):
    await peer.accept()


def places(trace):
    found = (event for event in trace.events if event.name == "caller_place")
    return {event.body["what"]: source_at(event) for event in found}


@each_server
async def test_both_legs_are_in_one_signed_trace(server, cli):
    async with serving(server, bridge, answers) as url, dial(url) as ws:
        await talks(ws)
    [trace] = recorded_traces()
    assert [one.dialect for one in parts(trace, p.CallerOpen)] == ["pcm"]
    assert audio_ms(trace, p.CallerAudio) == followed_ms(trace, p.CallerForwarded) == 500
    assert audio_ms(trace, p.CallerPlayback) == followed_ms(trace, p.CallerPlayback) == 500
    assert len(parts(trace, p.CallerFlush)) == 1
    assert [(one.by, one.code) for one in parts(trace, p.CallerClose)] == [("caller", 1000)]
    assert "await caller.send(message.data)" in places(trace)["audio"]
    assert "await caller.send(FLUSH)" in places(trace)["flush"]
    assert "async for frame in caller.frames:" in places(trace)["hang_up"]
    assert rules_of("traces") == []
    assert cli("verify").exit_code == 0


@each_server
@pytest.mark.parametrize("how", ["closes", "returns", "is cut"])
async def test_the_trace_says_who_closed(server, how):
    async def handler(caller, client):
        async with live(client):
            await caller.send("ready")
            if how == "is cut":
                await anext(caller.frames, None)
        if how == "closes":
            await caller.close()

    async with serving(server, handler, accepts) as url, dial(url) as ws:
        await ws.recv()
        if how == "is cut":
            ws.transport.abort()
        await ws.wait_closed()
    [trace] = recorded_traces()
    [close] = parts(trace, p.CallerClose)
    assert close.by in (("network", "caller") if how == "is cut" else ("app",))


@each_server
async def test_a_socket_that_leads_to_no_call_leaves_nothing(server):
    async def chat(caller, client):
        tracekit.recording().mark("note")
        async for frame in caller.frames:
            await caller.send(frame)

    async with serving(server, chat, accepts) as url, dial(url) as ws:
        await ws.send("hello")
        assert await ws.recv() == "hello"
    assert recorded_traces() == []


async def test_what_came_before_the_call_is_kept_within_a_bound(monkeypatch):
    async def late(caller, client):
        async for frame in caller.frames:
            if frame == "go":
                held.append(line.current()._early.size)
                async with live(client):
                    return

    monkeypatch.setattr(early_frames, "_BYTES", 10_000)
    held, payload = [], base64.b64encode(b"\x10" * 800).decode()
    async with serving("websockets", late, accepts) as url, dial(url) as ws:
        await ws.send(twilio_start())
        for _ in range(100):
            await ws.send(json.dumps({"event": "media", "media": {"payload": payload}}))
        await ws.send("go")
        await ws.wait_closed()
    [trace] = recorded_traces()
    assert 8000 < held[0] <= 10_000
    assert [one.dialect for one in parts(trace, p.CallerOpen)] == ["twilio"]
    assert audio_ms(trace, p.CallerAudio) == 1100


async def test_one_caller_is_one_trace_across_reconnections_with_no_handle():
    async def script(peer):
        if peer.number == 1:
            await peer.accept()
            await peer.close()
        else:
            again.set()
            await answers(peer)

    again = asyncio.Event()
    async with serving("fastapi", bridge, script) as url, dial(url) as ws:
        await again.wait()
        await talks(ws)
    [trace] = recorded_traces()
    assert trace.steps[-1].state.generations == 2
    assert {span.conn for part in parts(trace, p.CallerPlayback) for span in part.spans} == {2}


async def test_a_call_that_is_over_keeps_none_of_its_audio_in_memory():
    async def script(peer):
        await answers(peer)
        await peer.send(messages.handle("kept for a resumption"), said(b"ab"))

    async def handler(caller, client):
        lines.append(weakref.ref(line.current()))
        await bridge(caller, client)

    lines = []
    async with serving("websockets", handler, script) as url, dial(url) as ws:
        await talks(ws)
        await ws.recv()
    recorded_traces()
    gc.collect()
    assert lines[0]() is None


async def test_a_new_socket_that_resumes_a_session_is_a_new_trace_with_a_parent():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.handle("h"))

    async def resumes(caller, client):
        config = CONFIG | {"session_resumption": {"handle": handles.pop(0)}}
        async with live(client, config) as session:
            await anext(session.receive())

    handles = [None, "h"]
    async with serving("websockets", resumes, script) as url:
        for _ in range(2):
            async with dial(url) as ws:
                await ws.wait_closed()
    first, second = sorted(recorded_traces(), key=lambda trace: trace.header.parent or "")
    assert second.header.parent == first.header.trace_id


async def test_a_task_that_outlives_its_handler_does_not_give_that_caller_its_later_calls():
    async def worker(client):
        await gone.wait()
        async with live(client):
            pass

    async def starts_a_worker(caller, client):
        workers.append(asyncio.create_task(worker(client)))

    gone, workers = asyncio.Event(), []
    async with serving("websockets", starts_a_worker, accepts) as url:
        async with dial(url) as ws:
            await ws.wait_closed()
        await asyncio.sleep(0.05)
        gone.set()
        await workers[0]
    [trace] = recorded_traces()
    assert parts(trace, p.CallerOpen) == []


@each_server
async def test_a_worker_that_serves_every_caller_does_not_put_them_in_one_trace(server):
    async def worker(client):
        async with asyncio.TaskGroup() as sessions:
            for _ in range(2):
                sessions.create_task(serve(await callers.get(), client))

    async def serve(caller, client):
        async with live(client):
            await caller.send("ready")
            await anext(caller.frames, None)

    async def hands_over(caller, client):
        workers[:] = workers or [asyncio.create_task(worker(client))]
        callers.put_nowait(caller)
        await asyncio.wait(workers)

    callers, workers = asyncio.Queue(), []
    async with serving(server, hands_over, accepts) as url, dial(url) as first:
        await first.recv()
        async with dial(url) as second:
            await second.recv()
    assert [trace.steps[-1].state.generations for trace in recorded_traces()] == [1, 1]
    assert rules_of("traces") == []


async def test_a_task_beside_the_one_that_connects_has_the_calls_recording():
    async def handler(caller, client):
        async def upstream():
            tracekit.recording().watch(mic=lambda: True)
            await connected.wait()
            tracekit.recording().mark("user_speech_end")

        async def downstream():
            async with live(client):
                connected.set()
                await sending

        connected, sending = asyncio.Event(), asyncio.create_task(upstream())
        await asyncio.create_task(downstream())

    async with serving("fastapi", handler, accepts) as url, dial(url) as ws:
        await ws.wait_closed()
    [trace] = recorded_traces()
    assert {"state", "user_speech_end"} <= {event.name for event in trace.events}


async def test_fifty_callers_at_once_keep_their_legs_apart_and_lose_no_frame():
    async def call(url, seed):
        async with dial(url) as ws:
            await everyone.wait()
            for _ in range(seed):
                await ws.send('{"type": "hello"}')
            await talks(ws, seed)

    everyone = asyncio.Barrier(50)
    async with serving("fastapi", bridge, answers) as url:
        await asyncio.gather(*(call(url, seed) for seed in range(50)))
    found = recorded_traces()
    hellos = [sum(one.count for one in parts(trace, p.CallerMessage)) for trace in found]
    assert sorted(hellos) == list(range(50))
    for trace in found:
        assert audio_ms(trace, p.CallerAudio) == followed_ms(trace, p.CallerForwarded) == 500
        assert audio_ms(trace, p.CallerPlayback) == followed_ms(trace, p.CallerPlayback) == 500
        assert parts(trace, p.CallerCrossed) == []


async def test_a_reply_that_goes_to_another_caller_is_in_both_traces():
    async def script(peer):
        await peer.accept()
        if peer.number == 1:
            await peer.expect(p.RealtimeText)
            await peer.send(*map(said, hum(7, SPEECH, 10)))

    async def to_the_newest(caller, client):
        async with live(client) as session:
            callers.append(caller)
            await until(lambda: len(callers) == 2)
            await session.send_realtime_input(text="Hello")
            playing = asyncio.create_task(play(session, callers[-1]))
            await anext(caller.frames, None)
            playing.cancel()

    callers = []
    async with serving("websockets", to_the_newest, script) as url, dial(url):
        await until(lambda: callers)
        async with dial(url) as second:
            for _ in range(10):
                await second.recv()
        writer.flush()
    found = recorded_traces()
    assert sorted(followed_ms(one, p.CallerPlayback, foreign=True) for one in found) == [0, 1000]
    assert sorted(len(parts(one, p.CallerCrossed)) for one in found) == [0, 1]


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
@each_server
async def test_nothing_that_is_planted_in_the_socket_is_stored(server, content):
    async def echo(caller, client):
        async with live(client):
            async for frame in caller.frames:
                await caller.send(frame)

    dice = random.Random(f"{server} {content}")
    planted = [f"canary{dice.getrandbits(48):x}" for _ in range(11)] + ["+14155550123"]
    path, query, header, key, text, tag, mark, digit, binary, stream, reason, number = planted
    frames = [
        json.dumps({"type": tag, key: text, "nested": [{"from": number}]}),
        json.dumps({"event": "mark", "streamSid": "MZ1", "mark": {"name": mark}}),
        json.dumps({"event": "dtmf", "streamSid": stream, "dtmf": {"digit": digit}}),
        json.dumps({"event": tag}).encode(),
        f"{text} {binary}",
        json.dumps({"type": "welcome", "session": stream * 4}),  # it could be base64
        f"\0{binary} ".encode(),
        f"%PDF\0{binary} ".encode() * 200,
    ]
    async with serving(server, echo, accepts, content=content) as url:
        for opening in [], [twilio_start(customParameters={key: number})]:
            dice.shuffle(frames)
            async with dial(f"{url}/{path}?to={query}", additional_headers={"X-To": header}) as ws:
                for frame in *opening, *frames:
                    await ws.send(frame)
                    await ws.recv()
                await ws.close(4000, reason)
    assert all(parts(trace, p.CallerMessage) for trace in recorded_traces())
    assert not leaks(planted, *traces())


@pytest.mark.parametrize("content", ["hashed", "full"])
async def test_the_audio_as_the_caller_got_it_is_kept_only_at_full(content):
    async with serving("websockets", bridge, answers, content=content) as url, dial(url) as ws:
        *got, _ = await talks(ws)
    [trace] = recorded_traces()
    data = [event.body.get("data") for event in trace.events if event.name == "caller_playback"]
    kept = b"".join(map(base64.b64decode, filter(None, data)))
    assert kept == (b"".join(got) if content == "full" else b"")


async def test_in_a_test_only_places_are_added_because_its_own_caller_records_the_leg(monkeypatch):
    monkeypatch.setattr(options, "imposed", options.choose())
    async with serving("fastapi", bridge, answers) as url, dial(url) as ws:
        await talks(ws)
    [trace] = recorded_traces()
    assert [event for event in trace.events if event.dir == "caller"] == []
    assert {"audio", "flush", "hang_up"} <= places(trace).keys()


async def test_when_the_writer_is_far_behind_the_rest_of_the_leg_is_not_watched(monkeypatch):
    monkeypatch.setattr(listening, "_MOST_BYTES", 0)
    async with serving("websockets", bridge, answers) as url, dial(url) as ws:
        await talks(ws)
    [trace] = recorded_traces()
    assert [one.by for one in parts(trace, p.CallerClose)] == [listening.UNWATCHED]
    assert rules_of("traces") == []


HOOKS = [
    *((line.Line, name) for name in ("__init__", "_put", "listen", "_let_go", "conversation")),
    *((Senders, name) for name in ("opening", "sending", "here")),
    *((Leg, name) for name in ("__init__", "from_caller", "to_caller", "take")),
]


@each_server
async def test_whichever_hook_fails_the_caller_gets_the_same(server, monkeypatch):
    def fail(*args, **kwargs):
        raise dice.choice([asyncio.CancelledError, MemoryError, OSError, StopIteration])

    async def script(peer):
        peer.number = 1
        await answers(peer)

    dice = random.Random(server)
    async with serving(server, bridge, script) as url:
        async with dial(url) as ws:
            unharmed = await talks(ws)
        for hook in HOOKS:
            with monkeypatch.context() as patch:
                patch.setattr(*hook, fail)
                async with dial(url) as ws:
                    assert await talks(ws) == unharmed, hook
                writer.flush()
    writer.flush()
    assert writer.current.queued == 0
