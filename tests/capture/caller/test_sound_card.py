"""PyAudio and sounddevice, through modules of their shape that need no hardware."""

from types import SimpleNamespace

import pytest

import tracekit
from tests.capture.caller.rig import (
    MIC,
    answers,
    audio_ms,
    followed_ms,
    hum,
    live,
    parts,
    recorded_traces,
)
from tests.live import take
from tests.logs import rules_of
from tracekit.capture.caller import pyaudio, sounddevice
from tracekit.capture.caller.line import Line
from tracekit.capture.caller.room import Room
from tracekit.capture.caller.sound_card import card
from tracekit.protocol import parts as p
from tracekit.replay.model.live_server import LiveServer


@pytest.fixture(autouse=True)
def unplugged():
    yield
    card.__init__()


def on_pyaudio(heard, played, callbacks):
    class Stream:
        def __init__(self, rate, channels, format, input=False, output=False, stream_callback=None):
            self.callback = stream_callback

        def read(self, count):
            return heard.pop(0)

        def write(self, frames):
            played.append(frames)

        def close(self):
            pass

    pyaudio.attach(SimpleNamespace(PyAudio=SimpleNamespace(Stream=Stream)))
    if not callbacks:
        mic, speaker = Stream(16000, 1, 8, input=True), Stream(24000, 1, 8, output=True)
        return lambda: mic.read(1600), speaker.write
    got, queued = [], []
    mic = Stream(16000, 1, 8, True, stream_callback=lambda data, *_: (got.append(data), 0))
    speaker = Stream(24000, 1, 8, output=True, stream_callback=lambda *_: (queued.pop(), 0))
    return (
        lambda: mic.callback(heard.pop(0), 1600, {}, 0) and got.pop(),
        lambda data: queued.append(data) or played.append(speaker.callback(None, 2400, {}, 0)[0]),
    )


def on_sounddevice(heard, played, callbacks):
    class Stream:
        def __init__(self, kind, samplerate, callback=None, wrap_callback=None):
            self.samplerate, self.channels, self.dtype = samplerate, 1, "int16"
            self.callback = callback

        def read(self, count):
            return bytearray(heard.pop(0)), False

        def write(self, data):
            played.append(data)

        abort = close = lambda self: None

    def stream(kind, rate, callback):
        chosen = callback if callbacks else None
        return Stream(kind=kind, samplerate=float(rate), callback=chosen, wrap_callback="buffer")

    def fill(out, *_):
        out[:] = queued.pop()

    def play(data):
        queued.append(data)
        speaker.callback(out := bytearray(len(data)), 2400, None, None)
        played.append(bytes(out))
        out[:] = bytes(len(out))  # the library uses it again

    sounddevice.attach(SimpleNamespace(_StreamBase=Stream))
    got, queued = [], []
    mic = stream("input", 16000, lambda data, *_: got.append(bytes(data)))
    speaker = stream("output", 24000, fill)
    if callbacks:
        return lambda: mic.callback(bytearray(heard.pop(0)), 1600, None, None) or got.pop(), play
    return lambda: bytes(mic.read(1600)[0]), speaker.write


async def converse(session, listen, play):
    for _ in range(5):
        await session.send_realtime_input(audio={"data": listen(), "mime_type": "audio/pcm"})
    speech = [message.data for message in await take(session, 5)]
    for pcm in speech:
        play(pcm)
    return speech


@pytest.mark.parametrize("callbacks", [False, True])
@pytest.mark.parametrize("library", [on_pyaudio, on_sounddevice])
async def test_the_microphone_and_the_speaker_are_the_callers_leg(library, callbacks):
    played = []
    listen, play = library(hum(0, MIC, 8), played, callbacks)
    for _ in range(3):
        listen()  # a wake word
    async with LiveServer(answers) as server, live(tracekit.wrap(server.client())) as session:
        assert await converse(session, listen, play) == played
    [trace] = recorded_traces()
    assert [one.dialect for one in parts(trace, p.CallerOpen)] == ["device"]
    assert audio_ms(trace, p.CallerAudio) == followed_ms(trace, p.CallerForwarded) == 500
    assert audio_ms(trace, p.CallerPlayback) == followed_ms(trace, p.CallerPlayback) == 500
    assert rules_of("traces") == []


async def test_streams_may_be_opened_after_the_call_has_begun():
    card.plug_in()
    async with LiveServer(answers) as server, live(tracekit.wrap(server.client())) as session:
        recorded_traces()
        await converse(session, *on_pyaudio(hum(0, MIC, 5), [], callbacks=False))
    [trace] = recorded_traces()
    assert followed_ms(trace, p.CallerForwarded) == followed_ms(trace, p.CallerPlayback) == 500


async def test_a_frameworks_adapter_reports_through_the_same_events():
    def listen():
        room.heard(heard[0], 16000)
        return heard.pop(0)

    heard = hum(0, MIC, 5)
    async with LiveServer(answers) as server:
        with tracekit.conversation() as call:
            room = Room(call.buffer)
            async with live(tracekit.wrap(server.client())) as session:
                await converse(session, listen, lambda pcm: room.played(pcm, 24000))
                room.flushed()
                room.closed("caller")
    [trace] = recorded_traces()
    assert followed_ms(trace, p.CallerForwarded) == followed_ms(trace, p.CallerPlayback) == 500
    assert [event.name for event in trace.events if event.dir == "caller"][-2:] == [
        *("caller_flush", "caller_close")
    ]


async def test_a_library_that_is_only_imported_gives_no_leg():
    card.plug_in()
    async with LiveServer(answers) as server, live(tracekit.wrap(server.client())):
        pass
    assert [event for event in recorded_traces()[0].events if event.dir == "caller"] == []


async def test_with_two_calls_at_once_the_sound_is_neithers():
    listen, play = on_pyaudio(hum(0, MIC, 5), [], callbacks=False)
    async with LiveServer(answers) as server:
        client = tracekit.wrap(server.client())
        async with live(client), live(client) as session:
            await converse(session, listen, play)
    assert [audio_ms(trace, p.CallerPlayback) for trace in recorded_traces()] == [0, 0]


@pytest.mark.parametrize("callbacks", [False, True])
@pytest.mark.parametrize("library", [on_pyaudio, on_sounddevice])
def test_a_hook_that_fails_changes_no_sound(library, callbacks, monkeypatch):
    for name in "_put", "speaks":
        monkeypatch.setattr(Line, name, lambda *_: 1 / 0)
        played = []
        listen, play = library([b"ab"], played, callbacks)
        play(listen())
        assert played == [b"ab"]
