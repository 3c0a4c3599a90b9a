"""Audio is found again after what apps do to it, and other audio is not."""

import math
import random
from array import array

import pytest

from tests.legs import resampled
from tracekit.protocol.caller.coding import Coding
from tracekit.protocol.caller.follower import Follower
from tracekit.protocol.caller.waveform import Waveform
from tracekit.replay.caller.speech import Hum, encode
from tracekit.replay.model.messages import tone
from tracekit.rules.caller.frames import CrossedCalls
from tracekit.rules.caller.intervals import Intervals

MODEL, PHONE = Coding("pcm16", 24000), Coding("mulaw", 8000)


def like_speech(seed):
    """Synthetic syllables: a vowel whose pitch glides, then a hiss, and now and then a pause."""
    rng, samples, phase = random.Random(seed), [], 0.0
    while len(samples) < 72000:
        pitch, glide, count = rng.uniform(110, 220), rng.uniform(-40, 40), rng.randrange(3000, 7000)
        second, third = rng.uniform(0.5, 1.5), rng.uniform(0.2, 1)
        for n in range(count):
            phase += math.tau * (pitch + glide * n / count) / 24000
            wave = math.sin(phase) + second * math.sin(2 * phase) + third * math.sin(4 * phase)
            samples.append(round(4000 * wave * math.sin(math.pi * n / count)))
        samples += (rng.randrange(-2000, 2000) for _ in range(rng.choice((0, 2400))))
        samples += [0] * rng.choice((0, 0, 12000))
    return array("h", samples[:72000]).tobytes()


SOURCES = {"hum": Hum(1, MODEL).take(144000), "speech": like_speech(1)}


def chunks(data, size=1920):
    return [data[at : at + size] for at in range(0, len(data), size)]


def each(rate, encoding, size=1920, gain=1):
    def convert(pcm):
        pieces = (resampled(chunk, 24000, rate) for chunk in chunks(pcm, size))
        return [encode([round(one * gain) for one in piece], encoding) for piece in pieces]

    return convert


def filtered(pcm):
    """A moving average, which delays the audio and takes out its hiss."""
    samples = [0] * 12 + array("h", pcm).tolist()
    smooth = [sum(samples[n : n + 12]) // 12 for n in range(0, len(samples) - 12, 3)]
    return chunks(encode(smooth, "mulaw"), 160)


def follow(source, frames, stated=PHONE):
    """A phone's coding is certain, and a page's is not."""
    waveform, follower = Waveform(1), Follower(tuple, lambda: source == "hum")
    waveform.add(SOURCES[source], MODEL)
    follower.add(waveform)
    batches = (follower.follow(batch, stated, stated != MODEL) for batch in chunks(frames, 50))
    return [span for _, spans, _ in batches for span in spans]


def missing(spans):
    found = ((s.from_ms - s.quiet_before_ms, s.to_ms + s.quiet_after_ms) for s in spans)
    return Intervals(found).missing(0, 3000)


HARMLESS = {
    "unchanged": (chunks, MODEL),
    "merged": (lambda pcm: [pcm], MODEL),
    "in tiny frames": (lambda pcm: chunks(pcm, 240), MODEL),
    "with a header on each frame": (lambda pcm: [b"\1\0\0\7" * 2 + x for x in chunks(pcm)], MODEL),
    "at 44.1 kHz in floats": (each(44100, "float32"), MODEL),
    "in mu-law for a page": (each(8000, "mulaw"), MODEL),
    "in mu-law": (each(8000, "mulaw"), PHONE),
    "restarted at awkward chunks": (each(8000, "mulaw", size=1000), PHONE),
    "filtered": (filtered, PHONE),
    "turned down, in A-law": (each(8000, "alaw", gain=0.3), Coding("alaw", 8000)),
    "at 16 kHz": (each(16000, "pcm16"), Coding("pcm16", 16000)),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("change", HARMLESS)
def test_all_of_it_is_found_once(source, change):
    convert, stated = HARMLESS[change]
    spans = follow(source, convert(SOURCES[source]), stated)
    assert missing(spans) < 200
    assert sum(span.ms for span in spans) <= 3030
    assert all(abs(span.speed - 1) < 0.05 and not span.garbled for span in spans if span.ms > 200)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rate", [4000, 12000, 16000, 24000])
def test_a_wrong_rate_is_measured(source, rate):
    spans = follow(source, each(rate, "mulaw")(SOURCES[source]))
    assert max(spans, key=lambda span: span.ms).speed == pytest.approx(8000 / rate, rel=0.02)


@pytest.mark.parametrize("source", SOURCES)
def test_what_was_dropped_is_missing(source):
    frames = each(8000, "mulaw")(SOURCES[source])
    assert 600 <= missing(follow(source, frames[:20] + frames[45:])) <= 1050


@pytest.mark.parametrize("source", SOURCES)
def test_other_sounds_are_not_taken_for_it(source):
    beeps = (
        array("h", (round(8000 * math.sin(n * math.tau * hz / 24000)) for n in range(9600)))
        for hz in (200, 350, 425, 440, 620)
    )
    for other in like_speech(2), Hum(2, MODEL).take(48000), *map(bytes, beeps):
        assert all(span.ms < 200 for span in follow(source, each(8000, "mulaw")(other)))


def from_another_call(own, other, sent, convert, stated):
    """How many ms of what was sent are put down to the other call."""
    ours, theirs = Waveform(1), Waveform(1)
    ours.add(own, MODEL)
    theirs.add(other, MODEL)
    follower = Follower(lambda: [theirs], lambda: False)
    follower.add(ours)
    for batch in chunks(convert(sent), 50):
        follower.follow(batch, stated, stated != MODEL)
    return theirs.strayed_ms


@pytest.mark.parametrize("change", ["unchanged", "in mu-law", "filtered"])
@pytest.mark.parametrize("shared", [tone(144000), like_speech(2)], ids=["tone", "greeting"])
def test_only_audio_that_this_call_lacks_can_be_another_calls(shared, change):
    speech, carried = SOURCES["speech"], HARMLESS[change]
    assert from_another_call(shared + speech, shared, shared + speech + shared, *carried) == 0
    assert from_another_call(speech, shared, speech + shared, *carried) > CrossedCalls.threshold_ms


@pytest.mark.parametrize("coding", [MODEL, PHONE, Coding("float32", 44100), Coding("pcm16", 6000)])
def test_marks_do_not_depend_on_where_frames_end(coding):
    data = random.Random(1).randbytes(4000)
    pieces = (coding.marks(data[at : at + 333], at) for at in range(0, 4000, 333))
    assert b"".join(pieces) == coding.marks(data)
