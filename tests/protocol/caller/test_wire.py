"""What frames on the caller's socket are taken to mean, and what is kept of them."""

import base64
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.legs import STREAM, b64, media
from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.caller.dialects import DIALECTS, PCM
from tracekit.protocol.caller.leg import Switchboard
from tracekit.protocol.caller.signals import CALLER_SIGNALS
from tracekit.protocol.caller.wire import Wire
from tracekit.replay.caller.templates import Frames

AUDIO = bytes(range(256))
PRIVATE = "Margaret-5550142"


def as_frame(message):
    return json.dumps(message) if isinstance(message, dict) else message


def started(dialect, described=False):
    wire, frames = Wire(dialect if described else None), Frames(dialect, 1)
    for template in dialect.hello:
        wire.from_caller(frames.message(template))
    return wire, frames


@pytest.mark.parametrize(
    "message",
    [
        AUDIO,
        b"\2" + AUDIO,
        b"RIFF" + bytes(40) + AUDIO,
        b64(AUDIO),
        {"type": "audio", "data": b64(AUDIO)},
        {"url": "data:audio/pcm;base64," + b64(AUDIO)},
        {"parts": [{"inlineData": {"data": base64.urlsafe_b64encode(AUDIO).decode()}}]},
        {"parts": [{"data": b64(AUDIO[:128])}, {"data": b64(AUDIO[128:])}], "handle": "a" * 80},
        b"\1" + json.dumps({"audio": b64(AUDIO)}).encode(),
    ],
)
def test_audio_is_recognised_with_no_description(message):
    assert Wire(None).from_app(as_frame(message)).audio == AUDIO


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ({"type": "interrupted"}, "flush"),
        ({"serverContent": {"interrupted": True}}, "flush"),
        ({"event": "userInterruption"}, "flush"),
        ({"type": "clear"}, "flush"),
        ({"type": "input_audio_buffer.speech_started"}, "flush"),
        ("INTERRUPTED", "flush"),
        (b'{"type": "barge_in"}', "flush"),
        ({"type": "stop_audio"}, "stop"),
        ({"type": "clear_transcript"}, "stop"),
        ({"turnComplete": True, "interrupted": False}, "routine"),
        ({"type": "transcript", "data": "clear"}, "routine"),
        ({"role": "user", "text": "sorry to interrupt"}, "routine"),
        ({"type": "ping"}, "routine"),
        ({"type": "error", "text": "the model has gone"}, "other"),
        ({"type": "image", "data": b64(AUDIO)}, "other"),
        ({"type": "hush"}, "other"),
    ],
)
def test_other_frames_are_known_by_their_words(message, kind):
    assert Wire(None).from_app(as_frame(message)).kind == kind


def test_a_description_overrules_the_guess():
    wire = Wire(replace(PCM, audio="out.0", flush={"op": 7}))
    frames = {"op": 7, "why": "x"}, {"type": "clear"}, {"out": [b64(b"ab")]}, {"in": b64(AUDIO)}
    kinds = [wire.from_app(json.dumps(frame)).kind for frame in frames]
    assert kinds == ["flush", "other", "audio", "other"]


@pytest.mark.parametrize("name", DIALECTS)
def test_a_dialect_is_known_by_its_first_frames(name):
    wire, frames = started(DIALECTS[name])
    assert (wire.dialect.name, wire.dialect.mic) == (name, DIALECTS[name].mic)
    assert wire.from_caller(frames.audio(AUDIO)).audio == AUDIO


@pytest.mark.parametrize(
    ("name", "coding"),
    [("plivo", ("pcm16", 16000)), ("telnyx", ("alaw", 8000)), ("vonage", ("pcm16", 24000))],
)
def test_the_coding_is_the_one_that_the_call_names(name, coding):
    assert started(replace(DIALECTS[name], mic=Coding(*coding)))[0].dialect.mic == coding


@pytest.mark.parametrize(
    ("name", "message", "fault"),
    [
        ("twilio", media(AUDIO), None),
        ("twilio", AUDIO, "binary"),
        ("twilio", "hello", "not_json"),
        ("twilio", {"event": "transcript", "streamSid": STREAM}, "unknown_event"),
        ("twilio", media(AUDIO, streamSid=None), "missing_field"),
        ("twilio", {"event": "mark", "streamSid": STREAM}, "missing_field"),
        ("twilio", media(AUDIO).replace("+", "-"), "bad_payload"),
        ("twilio", media(b"RIFF....WAVE"), "file_header"),
        ("telnyx", {"event": "clear"}, None),
        ("plivo", {"event": "clear"}, "unknown_event"),
        ("plivo", {"event": "playAudio", "media": {"payload": "", "sampleRate": "8000"}}, None),
        (
            "plivo",
            {"event": "playAudio", "media": {"payload": "", "sampleRate": 24000}},
            "wrong_format",
        ),
        ("vonage", AUDIO, None),
        ("vonage", {"event": "clear"}, "unknown_event"),
    ],
)
def test_a_network_has_its_own_faults(name, message, fault):
    assert started(DIALECTS[name])[0].from_app(as_frame(message)).fault == fault


def test_audio_beyond_a_networks_queue_is_dropped():
    leg = Switchboard().leg(0, DIALECTS["vonage"])
    faults = [leg.to_caller(0, bytes(32000 * 10)).fault for _ in range(8)]
    assert faults == [None] * 7 + ["queue_full"]


WORDS = st.sampled_from(
    [
        *["event", "start", "media", "payload", "mark", "name", "clear", "streamSid", "type"],
        *["action", "playAudio", "mediaFormat", "sampleRate", "content-type", PRIVATE, b64(AUDIO)],
    ]
)
MESSAGES = st.recursive(
    WORDS | st.integers(-5, 10**9) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


@given(
    st.sampled_from([*DIALECTS]),
    st.lists(st.tuples(st.booleans(), MESSAGES.map(json.dumps) | st.binary()), max_size=6),
)
def test_no_frame_raises_or_reaches_an_event(name, frames):
    leg = Switchboard().leg(0)
    for template in DIALECTS[name].hello:
        leg.from_caller(0, Frames(DIALECTS[name], 1).message(template))
    for inward, frame in frames:
        (leg.from_caller if inward else leg.to_caller)(1, frame)
    events = leg.take(2, final=True)
    assert not any(secret in json.dumps(events) for secret in (PRIVATE, "555", "MZ", b64(AUDIO)))
    assert all(CALLER_SIGNALS[event][1](fields).kind == event for event, fields in events)
