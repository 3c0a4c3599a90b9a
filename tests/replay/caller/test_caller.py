"""The simulated caller, against small apps on loopback."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from websockets.asyncio.server import serve

from tests.legs import b64
from tracekit.errors import TracekitError
from tracekit.protocol.audio import decode
from tracekit.protocol.caller.coding import Coding
from tracekit.replay.caller import Caller, NotAnswered, Speech, dialect_named

pytestmark = pytest.mark.waits


@asynccontextmanager
async def calling(name):
    """The caller, the app's end of its socket, and the events so far."""
    sockets, events = asyncio.Queue(), []

    async def answer(socket):
        sockets.put_nowait(socket)
        await socket.wait_closed()

    async with serve(answer, "127.0.0.1", 0) as server:
        caller = Caller(dialect_named(name), Speech(), lambda *event: events.append(event))
        await caller.dial(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/ws")
        try:
            yield caller, await sockets.get(), events
        finally:
            await caller.stop()


async def next_event(socket, *skip):
    """The next frame that is JSON, and not audio."""
    async for frame in socket:
        message = json.loads(frame) if isinstance(frame, str) else {"event": "media"}
        if message["event"] not in ("media", "connected", "websocket:connected", *skip):
            return message
    raise AssertionError("the caller hung up")


def described(text):
    Path("caller.yaml").write_text(text, encoding="utf-8")
    return "caller.yaml"


def like_twilio(size, **stream):
    return {
        "audio": {"event": "media", "media": {"payload": b64(bytes(size))}, **stream},
        "mark": {"event": "mark", "mark": {"name": "a"}, **stream},
        "clear": {"event": "clear", **stream},
    }


# A tenth of a second of audio, a mark and a flush; what a played mark gives; and what a flush does.
NETWORKS = {
    "twilio": (like_twilio(800, streamSid="MZ" + "0" * 31 + "1"), "mark", ["mark"]),
    "telnyx": (like_twilio(800), "mark", ["mark"]),
    "exotel": (like_twilio(1600), "mark", ["mark"]),
    "plivo": (
        {
            "audio": {"event": "playAudio", "media": {"payload": b64(bytes(800))}},
            "mark": {"event": "checkpoint", "name": "a"},
            "clear": {"event": "clearAudio"},
        },
        "playedStream",
        ["clearedAudio"],
    ),
    "vonage": (
        {
            "audio": bytes(3200),
            "mark": {"action": "notify", "payload": {"name": "a"}},
            "clear": {"action": "clear"},
        },
        "websocket:notify",
        ["websocket:notify", "websocket:cleared"],
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
async def test_a_network_returns_a_mark_when_it_has_played_or_is_cleared(name):
    frames, played, cleared = NETWORKS[name]
    async with calling(name) as (caller, app, events):

        async def send(*kinds):
            for frame in map(frames.get, kinds):
                await app.send(frame if isinstance(frame, bytes) else json.dumps(frame))

        began = asyncio.get_running_loop().time()
        await send("audio", "mark")
        mark = await next_event(app, "start")
        assert (mark["event"], '"name": "a"' in json.dumps(mark)) == (played, True)
        assert asyncio.get_running_loop().time() - began >= 0.1
        await send(*["audio"] * 100, "mark", "clear")
        assert [(await next_event(app))["event"] for _ in cleared] == cleared
        assert not caller.hearing
    assert "caller_malformed" not in dict(events)


async def test_the_microphone_streams_quiet_around_its_speech():
    async with calling("twilio") as (caller, app, _):
        assert app.request.headers["Origin"] == "http://" + app.request.headers["Host"]
        frames = [json.loads(await app.recv()) for _ in range(3)]
        caller.speak(60)
        await caller.spoken()
        await asyncio.sleep(0.05)
        await caller.hang_up()
        frames += [json.loads(frame) async for frame in app]
    assert [one["sequenceNumber"] for one in frames[1:]] == [*map(str, range(1, len(frames)))]
    assert (frames[-1]["event"], app.close_code) == ("stop", 1000)
    levels = [Coding("mulaw", 8000).level(decode(one["media"]["payload"])) for one in frames[2:-1]]
    assert (levels[0], sum(level > -30 for level in levels)) == (-48, 3)


async def test_a_line_that_is_cut_has_no_close():
    async with calling("pcm") as (caller, app, events):
        await caller.hang_up(politely=False)
        await app.wait_closed()
    assert (app.close_code, events[-1]) == (1006, ("caller_close", {"by": "network", "code": 1006}))


async def test_a_described_caller_waits_to_be_ready_and_marks_its_utterance():
    file = described("""
        hello: [{type: start, id: "call-$id"}]
        ready: {type: ready}
        before: {type: talk}
        send: {type: audio, n: $seq, data: $audio}
        after: over
        frame_ms: 10
    """)
    async with calling(file) as (caller, app, _):
        caller.speak(20)
        assert json.loads(await app.recv())["id"].startswith("call-000")
        await asyncio.sleep(0.05)
        assert caller.speaking and "waiting for the frame in `ready`" in caller.exchange()
        await app.send('{"type": "ready", "session": 7}')
        talk, first, second, over = [await app.recv() for _ in range(4)]
    assert (talk, over) == ('{"type":"talk"}', "over")
    assert [json.loads(frame)["n"] for frame in (first, second)] == [1, 2]


async def test_binary_frames_can_have_a_prefix():
    async with calling(described("prefix: 1\nframe_ms: 10")) as (_, app, _):
        assert await app.recv() == b"\1" + bytes(320)


async def test_an_app_that_hangs_up_is_quoted():
    async with calling("pcm") as (caller, app, _):
        await app.recv()
        await app.send('{"error": "expected JSON\u001b"}')
        await app.close(1003, "text only")
        await caller.heard_out(10)
    assert caller.closed == "app"
    assert caller.exchange().startswith("The caller sent a binary frame of 3,200 bytes")
    assert caller.exchange().endswith(
        'The app sent {"error": "expected JSON\\x1b"}, and closed with 1003 (text only).'
    )


async def test_a_refusal_says_what_was_sent_and_what_came_back():
    def refuse(socket, request):
        return socket.respond(403, "no token")

    async with serve(None, "127.0.0.1", 0, process_request=refuse) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/ws"
        with pytest.raises(NotAnswered, match=r"Origin http://127.*answered HTTP 403: no token"):
            await Caller(dialect_named("pcm"), Speech(), print).dial(url)


@pytest.mark.parametrize("url", ["ws://example.invalid/ws", "http://localhost/ws", "/ws", "ws://["])
async def test_only_this_machine_is_dialled(url):
    async def connect():
        pytest.fail("it dialled")

    with pytest.raises(NotAnswered, match="only this machine"):
        await Caller(dialect_named("pcm"), Speech(), print).dial(url, connect)


def test_a_network_can_be_given_another_coding_and_parameters():
    file = described("like: Plivo\nencoding: pcm16\nrate: 16000\nhello: {extra_headers: a=1}")
    dialect = dialect_named(file)
    assert dialect.speaker == dialect.mic == Coding("pcm16", 16000)
    assert (dialect.hello[0]["event"], dialect.hello[0]["extra_headers"]) == ("start", "a=1")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "it must have keys"),
        ("helo: []", "unknown key, helo; did you mean hello?"),
        ("send: {data: audio}", "send must be a frame with $audio in it"),
        ("send: {data: $audio, n: $count}", "send has $count; it may have $audio, $seq"),
        ("hello: {data: $audio}", "hello has $audio"),
        ("hello: 3", "hello must be a list of frames"),
        ("prefix: 256", "prefix must be a whole number from 0 to 255"),
        ("prefix: 1\nsend: $audio", "prefix is for binary frames"),
        ("rate: 16k", "rate must be a whole number"),
        ("flush: true", "flush must be part of a frame"),
        ("like: twilio\nflush: x", "flush cannot go with like: twilio"),
        ("like: twilio\nencoding: pcm16", "the encoding of twilio is mulaw"),
        ("rate: 8000\nRate: 8000", "rate twice"),
        ("send: {", "line 1"),
    ],
)
def test_a_bad_caller_file_is_explained(text, reason):
    with pytest.raises(TracekitError) as raised:
        dialect_named(described(text))
    assert reason in str(raised.value) and "caller.yaml" in str(raised.value)


def test_a_misspelt_network_is_not_taken_for_a_file():
    with pytest.raises(TracekitError, match="did you mean twilio"):
        dialect_named("twillio")
