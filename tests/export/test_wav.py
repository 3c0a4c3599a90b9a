import base64
import wave
from array import array

import pytest

from tests.legs import Bridge, for_a_phone, media
from tests.logs import FIELD, STANDARD, Log, imported
from tracekit.protocol.caller.coding import from_mulaw
from tracekit.trace import keys
from tracekit.trace.format.sealing import public_seal_key


def blob(samples, rate):
    data = base64.urlsafe_b64encode(array("h", samples).tobytes()).decode()
    return {"mime_type": f"audio/pcm;rate={rate}", "data": data}


def mic(log, samples, rate=16000):
    return log.client({"realtime_input": {"audio": blob(samples, rate)}})


def speak(log, level, ms):
    parts = [{"inlineData": blob([level] * 24 * ms, 24000)}]
    return log.server({"serverContent": {"modelTurn": {"parts": parts}}})


def channels():
    with wave.open("call.wav") as file:
        assert file.getparams()[:3] == (2, 2, 24000)
        samples = array("h", file.readframes(file.getnframes())).tolist()
    return samples[::2], samples[1::2]


def test_each_side_is_heard_when_it_played(cli):
    log = mic(Log(), [500] * 320).wait(25)
    mic(log, [500] * 320).wait(75)  # a little late, which must not leave a gap
    speak(speak(log, 1, 50), 2, 500).wait(90).interrupted().wait(100)
    speak(log, 3, 10)
    assert cli("export", "wav", imported(log.write(), content="full")).exit_code == 0
    left, right = channels()
    assert left == [500] * 24 * 40 + [0] * 24 * 270
    timeline = [(0, 100), (1, 50), (2, 50), (0, 100), (3, 10)]
    assert right == [level for level, ms in timeline for _ in range(24 * ms)]


def test_a_goodbye_stops_at_the_hang_up_and_is_called_an_estimate(cli):
    result = cli("export", "wav", FIELD / "goodbye-clipped.jsonl.gz")
    sounding = [at / 24 for at, sample in enumerate(channels()[1]) if sample]
    assert (sounding[0], sounding[-1]) == pytest.approx((6400, 7400), abs=5)
    assert "This is an estimate" in result.stderr


def test_with_the_callers_leg_only_what_reached_them_is_heard_and_when_it_did(cli):
    app = Bridge().waits(500).says(2000).waits(1000).plays(slice(10, 35)).waits(600).flushes()
    result = cli("export", "wav", app.waits(500).write())
    right, said = channels()[1], array("h", b"".join(app.chunks)).tolist()
    assert not any(right[: 24 * 1500]) and not any(right[24 * 2100 :])
    assert right[24 * 1500 : 24 * 2100] == said[24 * 400 : 24 * 1000]
    assert "estimate" not in result.stderr


@pytest.mark.parametrize("sealed", [False, True])
def test_audio_that_was_kept_from_the_line_is_played_as_it_is(cli, seal_to, sealed):
    app = Bridge("twilio")
    app.leg._keep_audio = True
    chime = for_a_phone(array("h", [9000] * 24_000).tobytes())
    log = app.waits(300).sends(media(chime)).waits(400).flushes().waits(500).write()
    path = imported(log, **{"seal_to": seal_to} if sealed else {"content": "full"})
    assert "as recorded on their line" in cli("export", "wav", path).stderr
    right = channels()[1]
    assert right[: 24 * 700] == [0] * 24 * 300 + [from_mulaw(chime[0])] * 24 * 400
    assert not any(right[24 * 700 :])


@pytest.mark.parametrize("rate", [8000, 16000, 44100, 48000])
def test_any_rate_keeps_its_length_and_shape(rate, cli):
    cli("export", "wav", mic(Log(), range(rate // 10), rate).write())
    left, _ = channels()
    assert len(left) == 2400
    assert left[:2390] == [at * rate // 24000 for at in range(2390)]


def test_with_no_times_the_sides_take_turns(cli):
    log = speak(mic(Log(), [500] * 160), 1, 10)
    for line in log.lines:
        del line["t_ms"]
    cli("export", "wav", log.write())
    assert channels() == ([500] * 240 + [0] * 240, [0] * 240 + [1] * 240)


def test_sealed_audio_needs_the_right_key(cli):
    private = bytes(range(32))
    path = imported(speak(Log(), 7, 10).write(), seal_to=public_seal_key(private))
    assert "give the private key" in cli("export", "wav", path).stderr
    wrong = cli("export", "wav", path, "--key", keys.key_text("seal", bytes(32)))
    assert (wrong.exit_code, "wrong private key" in wrong.stderr) == (2, True)
    assert cli("export", "wav", path, "--key", keys.key_text("seal", private)).exit_code == 0
    assert channels()[1] == [7] * 240


@pytest.mark.parametrize(
    ("log", "content", "cause"),
    [
        (Log(STANDARD).say(), "hashed", "was not kept"),
        (Log(STANDARD), "full", "no PCM audio"),
        (Log(STANDARD).wait(10**12).say(), "full", "over 3 hours"),
    ],
)
def test_what_cannot_be_heard_says_why(log, content, cause, cli, tmp_path):
    result = cli("export", "wav", imported(log.write(), content=content))
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert not (tmp_path / "call.wav").exists()
