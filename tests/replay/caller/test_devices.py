"""The stand-ins for PyAudio and sounddevice, used as an app would, in real time."""

import asyncio
import threading

import pytest

from tracekit.protocol.caller.coding import Coding
from tracekit.replay.caller import Caller, Speech, dialect_named
from tracekit.replay.caller.devices import pyaudio, sounddevice
from tracekit.replay.caller.devices.card import Format, convert
from tracekit.replay.caller.speech import now_ms

pytestmark = pytest.mark.waits


class Room:
    def __init__(self):
        self.events, speech = [], Speech()
        self.caller = Caller(dialect_named("device"), speech, lambda *e: self.events.append(e))
        self.voice = speech.voice(self.caller, 1)

    async def spans(self, name):
        await self.caller.stop()
        return [span for event, fields in self.events if event == name for span in fields["spans"]]


@pytest.fixture
async def room():
    room = Room()
    room.caller.sit_down()
    await asyncio.sleep(0)
    yield room
    await room.caller.stop()


def speed(spans):
    return round(
        sum(s["to_ms"] - s.get("from_ms", 0) for s in spans) / sum(s["ms"] for s in spans), 1
    )


async def test_an_app_that_opens_no_stream_has_no_callers_leg(room):
    await room.caller.stop()
    assert room.events == []


@pytest.mark.parametrize(("rate", "heard_at"), [(24000, 1), (48000, 2)])
async def test_the_caller_hears_what_is_written_at_the_streams_rate(room, rate, heard_at):
    stream = pyaudio.PyAudio().open(rate, 1, pyaudio.paInt16, output=True)
    await asyncio.to_thread(stream.write, room.voice.say(400))
    stream.stop_stream()
    assert speed(await room.spans("caller_playback")) == heard_at


async def test_a_read_gives_the_callers_speech_in_the_streams_format(room):
    stream = pyaudio.PyAudio().open(48000, 2, pyaudio.paFloat32, input=True)
    room.caller.speak(200)
    data = await asyncio.to_thread(stream.read, 9600)
    stream.close()
    pcm = convert(data, Format("float32", 48000, 2), Format("int16", 16000, 1))
    room.caller.leg.model_got(now_ms(), pcm)
    assert [span["to_ms"] for span in await room.spans("caller_forwarded")] == [200]
    with pytest.raises(OSError, match="Stream closed"):
        stream.read(1)


async def test_a_callback_hears_and_plays(room):
    reply, levels, done = bytearray(room.voice.say(200)), [], threading.Event()

    def callback(heard, played, frames, time, status):
        levels.append(Coding("pcm16", 24000).level(bytes(heard)))
        played[:], reply[: 2 * frames] = reply[: 2 * frames], b""
        if not reply:
            raise sounddevice.CallbackStop

    room.caller.speak(200)
    options = {"channels": 1, "dtype": "int16", "finished_callback": done.set}
    with sounddevice.RawStream(24000, callback=callback, **options):
        await asyncio.to_thread(done.wait)
    assert set(levels) == {-12}
    assert (await room.spans("caller_playback"))[-1]["to_ms"] == 200


async def test_an_abort_empties_the_speaker_and_ends_the_write(room):
    stream = sounddevice.RawOutputStream(24000, channels=1, dtype="int16")
    stream.start()
    writing = asyncio.create_task(asyncio.to_thread(stream.write, room.voice.say(60_000)))
    while not room.caller.hearing:
        await asyncio.sleep(0.01)
    stream.abort()
    await writing
    assert not room.caller.hearing


def test_with_no_caller_the_microphone_is_silent():
    with sounddevice.RawInputStream(16000, channels=1, dtype="int16") as stream:
        data, overflowed = stream.read(320)
    assert (bytes(data), overflowed) == (bytes(640), False)
