"""The short cuts for audio give what the long way gives."""

import base64
import json
import math
import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tracekit.protocol import audio
from tracekit.protocol.event import parse
from tracekit.protocol.runs import is_routine
from tracekit.replay.model import messages
from tracekit.trace.format import run_lines
from tracekit.trace.format.encoder import Encoder, Privacy
from tracekit.trace.header import Header
from tracekit.trace.importers.frames import frame_entry
from tracekit.trace.keys import Keys
from tracekit.trace.redaction.redactor import Redactor

KEYS = Keys.throwaway()
SOUNDS = (
    st.builds(messages.tone, st.integers(0, 3000), st.sampled_from([0, 20, 9000])) | st.binary()
)
ALPHABETS = st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])


def mic(data, **more):
    return {"realtime_input": {"audio": {"data": data, "mime_type": "audio/pcm"}, **more}}


def speech(*parts, **more):
    return messages.content(modelTurn={"parts": list(parts)}, **more)


def blob(data):
    return {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": data}}


TWIN = {"Data": "AAAA" * 5}
SHAPES = [
    ("client", mic),
    ("client", lambda data: mic(data, future="private")),
    ("client", lambda data: {"realtimeInput": {"video": {"data": data, "mimeType": "image/png"}}}),
    ("server", lambda data: speech(blob(data))),
    ("server", lambda data: speech(blob(data), blob("AAAA" * 5))),
    ("server", lambda data: speech(blob(data), turnComplete=True)),
    ("server", lambda data: speech({"future": {"data": data}}, blob("AAAA" * 5))),
    ("server", lambda data: messages.tool_call("c1", "save", {"data": data})),
    ("client", lambda data: {"realtimeInput": {"audio": {**blob(data)["inlineData"], **TWIN}}}),
    ("server", lambda data: {}),
]


def both_ways(direction, payload, content="hashed"):
    """The frame's event by way of a run, if it can be in one, and by way of the redactor."""
    encoder = Encoder(Header("t", "tap"), Privacy(content), KEYS)
    slow = parse(1, Redactor(KEYS.digest, content).entry(frame_entry(1.5, 1, direction, payload)))
    if not (stored := encoder.steps(1, [1.5], [1], [direction], [payload], lambda _: b"")):
        return None, slow
    line = json.loads(stored)
    return run_lines.from_line(line, 1, 1, line.get("data")).event(0), slow


@given(SOUNDS, ALPHABETS, st.sampled_from([None, 2]), st.sampled_from(["hashed", "masked", "full"]))
def test_a_run_gives_back_the_same_event_or_does_not_take_it(sound, encode, indent, content):
    for direction, shape in SHAPES:
        payload = json.dumps(shape(encode(sound).decode()), indent=indent)
        quick, slow = both_ways(direction, payload, content)
        assert repr(quick) in ("None", repr(slow))


@pytest.mark.parametrize("content", ["hashed", "full"])
@pytest.mark.parametrize(("direction", "shape"), [SHAPES[0], SHAPES[3], SHAPES[-1]])
def test_the_common_frames_go_into_runs(direction, shape, content):
    quick, slow = both_ways(direction, json.dumps(shape("QUJD" * 200)), content)
    assert quick == slow
    assert is_routine(quick)


@given(SOUNDS, ALPHABETS, st.booleans())
def test_the_size_is_exact_however_the_audio_is_encoded(sound, encode, padded):
    data = encode(sound).decode()
    assert audio.summarise(data if padded else data.rstrip("="), 16000)["bytes"] == len(sound)


@given(st.integers(0, 3839), st.integers(-400, 400) | st.sampled_from([31, 32, -31, -32, -32768]))
def test_one_audible_sample_anywhere_is_not_silence(at, sample):
    sound = bytes(2 * at) + struct.pack("<h", sample) + bytes(2 * (3839 - at))
    db = audio.summarise(base64.b64encode(sound).decode(), 24000)["db"]
    assert (db <= audio.SILENCE_DB) == (abs(sample) < 32)


@pytest.mark.parametrize("ms", [10, 20, 40, 80, 100, 160, 200, 500, 640])
@pytest.mark.parametrize("hertz", [100, 220, 300, 440, 1000])
def test_a_steady_tone_reads_within_a_step_of_its_level(ms, hertz):
    samples = [round(8000 * math.sin(n * hertz * math.tau / 24000)) for n in range(24 * ms)]
    data = base64.b64encode(struct.pack(f"<{len(samples)}h", *samples)).decode()
    assert audio.summarise(data, 24000)["db"] in (-12, -18)


def quieter(data, bits):
    return [sample >> bits for sample in struct.unpack("<30h", data)]


EDGES = [sign * 2**bits - less for bits in range(15) for sign in (1, -1) for less in (0, 1)]


@given(st.lists(st.builds(quieter, st.binary(min_size=60, max_size=60), st.integers(0, 15))))
@example([[0] * (at % 30) + [edge] + [0] * (29 - at % 30) for at, edge in enumerate(EDGES)])
@example([[32767] * 30, [-32768] * 30])
def test_the_levels_of_many_chunks_at_once_are_those_of_their_largest_samples(chunks):
    data = b"".join(base64.b64encode(struct.pack("<30h", *chunk)) for chunk in chunks)
    probes = [data[at : at + 8] for at in range(0, len(data), 8)]
    largest = (max(map(abs, chunk)) for chunk in chunks)
    assert audio.peaks(probes) == [min(0, 6 * (peak.bit_length() - 15)) for peak in largest]


def test_frames_of_one_length_are_told_apart():
    sound = base64.b64encode(messages.tone(600)).decode()
    lookalikes = [
        sound,
        sound[:-1] + "=",
        sound[:-2] + "==",
        sound,
        "UklGRg" + sound[6:],
        sound[:400] + '", "secret": "' + sound[414:],
        sound[:400] + r"\/" + sound[402:],
        "!" * len(sound),
    ]
    taken = []
    for data in lookalikes:
        quick, slow = both_ways("client", json.dumps(mic("DATA")).replace("DATA", data))
        assert quick in (None, slow)
        taken.append(quick is not None)
    assert taken == [True] * 4 + [False] * 4
