"""Each rule about the caller's leg: calls that must fire it, and near misses that must not."""

import json

import pytest

import tracekit
from tests.legs import STREAM, Bridge, b64, for_a_phone, media, resampled
from tests.logs import STANDARD, Log, imported
from tracekit.protocol.caller.leg import Switchboard
from tracekit.replay.caller.speech import encode
from tracekit.replay.model import messages
from tracekit.rules.catalogue import GROUPS

LOST, DISTORTED = "error speech-lost", "error speech-distorted"
STALE, CHOPPY = "error stale-playback", "warning choppy-playback"
UNHEARD, MUTED = "warning caller-audio-lost", "info caller-audio-lost"
OUTLIVES, SILENCE = "warning session-outlives-caller", "error caller-left-in-silence"
MALFORMED, CROSSED = "error malformed-caller-frame", "error crossed-calls"
OURS = {rule.name for rule in GROUPS["Caller"]} | {"stale-playback"}


def reply(dialect="pcm", ms=2000, **options):
    return Bridge(dialect, **options).speaks(600).waits(800).says(ms).done()


def ends(call, ms=2000):
    return call.waits(ms).turn().waits(2500)


def barge_in(call):
    return call.speaks(300).interrupted().turn()


def stalls(call, ms):
    call.leg.note(call.t_ms, "caller_stalled", {"ms": ms})
    return call.waits(ms)


def at_rate(rate, encoding="pcm16"):
    return lambda pcm: encode(resampled(pcm, 24000, rate), encoding)


def skips(bridge):
    for start in range(0, 50, 10):
        bridge.paces(1, 500, start=start)
    return bridge


def trickles(call):
    for _ in range(5):
        call.says(200).plays().waits(400)
    return call


def two_callers(mix_up, **options):
    board = Switchboard(synthetic=options.get("simulated", True))
    first, second = (Bridge(board=board, seed=seed, **options) for seed in (1, 2))
    mix_up(first, second)
    second.waits(3000), first.waits(3000)
    return first, second


def overhears(first, second):
    second.plays(lambda _: first.says(1000).chunks)


def say_the_same(first, second):
    chunks = first.says(2000).chunks
    second.chunks = chunks
    first.plays(), second.said(chunks).chimes(1000).plays(slice(5, None))


def greets_nobody():
    call = Bridge().says(2000).done().waits(2000).turn().waits(4000)
    call.lines[0]["t_ms"] = 100
    call.lines.sort(key=lambda line: line["t_ms"])
    return call


def swapped(chunks):
    return chunks[25:] + chunks[:25]


PLAYBACK = {
    "a browser's reply": (lambda: ends(reply().plays()),),
    "a phone's reply": (lambda: ends(reply("twilio").plays()),),
    "a paced reply": (lambda: ends(reply("twilio").paces(10)),),
    "a reply merged into one frame": (lambda: ends(reply().plays(lambda all: [b"".join(all)])),),
    "a reply held until its turn is complete": (
        lambda: reply(ms=4000).waits(4000).turn().plays().waits(5000),
    ),
    "a reply that waits for the app's own sound": (
        lambda: reply().chimes(4000).waits(4000).turn().waits(1000),
    ),
    "chimes around a reply": (lambda: ends(reply("twilio").chimes(300).plays().chimes(300), 3000),),
    "a page that takes 16 kHz": (lambda: ends(reply().plays(as_frame=at_rate(16000))),),
    "a page that takes floats": (lambda: ends(reply().plays(as_frame=at_rate(44100, "float32"))),),
    "the end of a reply dropped": (lambda: ends(reply().plays(slice(5))), LOST),
    "the same on a phone": (lambda: ends(reply("twilio").plays(slice(5))), LOST),
    "the same in a recording": (
        lambda: ends(reply("twilio", simulated=False).plays(slice(5))),
        LOST,
    ),
    "the start of a reply dropped": (lambda: ends(reply().plays(slice(15, None))), LOST),
    "every other chunk dropped": (lambda: ends(reply("twilio").plays(slice(0, None, 2))), LOST),
    "every other frame of 20 ms": (
        lambda: ends(Bridge("twilio").says(2000, chunk_ms=20).plays(slice(0, None, 2))),
        LOST,
    ),
    "a little dropped": (lambda: ends(reply().plays(slice(42))),),
    "a greeting before the caller came": (greets_nobody,),
    "nothing played": (lambda: ends(reply()), LOST),
    "a hang-up before the rest was due": (lambda: reply().paces(3).line_closes().drops("client"),),
    "a flush at the end of a turn": (
        lambda: reply().plays().waits(1300).flushes().waits(3000),
        LOST,
    ),
    "a flush when the app hears the caller": (lambda: ends(reply().plays().speaks(300).flushes()),),
    "a reply after a barge-in, never played": (
        lambda: ends(barge_in(reply().plays()).flushes().waits(1000).says(2000)),
        LOST,
    ),
    "a reply at two thirds of its speed": (
        lambda: ends(reply("twilio").plays(as_frame=lambda pcm: media(for_a_phone(pcm, 16000)))),
        DISTORTED,
    ),
    "the same, recorded": (
        lambda: ends(
            reply("twilio", simulated=False).plays(as_frame=lambda x: media(for_a_phone(x, 16000)))
        ),
        DISTORTED,
    ),
    "PCM to a phone": (lambda: ends(reply("twilio").plays(as_frame=media), 12000), DISTORTED),
    "each chunk twice": (
        lambda: ends(reply().plays(lambda all: [x for x in all for _ in "12"]), 4000),
        DISTORTED,
    ),
    "halves swapped": (lambda: ends(reply().plays(swapped)), DISTORTED),
    "a reply begun again after a cough": (
        lambda: ends(reply().plays().speaks(300).flushes().plays()),
    ),
    "an app that sleeps too long": (lambda: ends(reply().paces(10, 300)), CHOPPY),
    "a model that is slow": (lambda: ends(trickles(Bridge())), CHOPPY),
    "gaps where audio was dropped": (lambda: ends(skips(reply())), LOST),
    "one hiccup": (lambda: ends(reply().paces(1, 600).plays(slice(5, None))),),
}

BARGE_IN = {
    "a flush": (lambda: barge_in(reply().plays()).flushes().waits(3000),),
    "a phone's flush": (lambda: barge_in(reply("twilio").plays()).flushes().waits(3000),),
    "pacing in place of a flush": (lambda: barge_in(reply().paces(3, 100)).waits(3000),),
    "a word that may be a flush": (
        lambda: barge_in(reply().plays()).sends({"type": "stop_audio"}).waits(3000),
    ),
    "a hang-up at once": (lambda: barge_in(reply().plays()).line_closes().drops("client"),),
    "a caller who is slow to read the flush": (
        lambda: stalls(barge_in(reply().plays()), 1000).flushes().waits(3000),
    ),
    "no flush": (lambda: barge_in(reply().plays()).waits(3000), STALE),
    "no flush, but the end of the turn": (
        lambda: barge_in(reply().plays()).sends({"type": "turn_complete"}).waits(3000),
        STALE,
    ),
    "no flush, recorded": (
        lambda: barge_in(reply("twilio", simulated=False).plays()).waits(3000),
        STALE,
    ),
    "a late flush": (lambda: barge_in(reply().plays()).waits(600).flushes().waits(3000), STALE),
    "more after the flush": (
        lambda: barge_in(reply().paces(2)).flushes().paces(5, start=10).waits(3000),
        STALE,
    ),
    "a flush with no stream": (
        lambda: barge_in(reply("twilio").plays()).sends({"event": "clear"}).waits(3000),
        STALE,
        MALFORMED,
    ),
}

MICROPHONE = {
    "first words dropped": (
        lambda: Bridge(connect=False).speaks(1000).connects().waits(3000),
        UNHEARD,
    ),
    "first words dropped, recorded": (
        lambda: Bridge("twilio", simulated=False, connect=False).speaks(800).connects().speaks(800),
        UNHEARD,
    ),
    "a syllable dropped": (lambda: Bridge(connect=False).speaks(300).connects().speaks(3000),),
    "a hang-up before the app has connected": (
        lambda: Bridge(connect=False).speaks(1000).line_closes().connects().drops("client"),
    ),
    "a gate that drops quiet": (
        lambda: Bridge().speaks(800).speaks(3000, quiet=True, passed=False).speaks(800).waits(900),
    ),
    "words dropped in mid call": (
        lambda: Bridge().speaks(500).speaks(800, passed=False).speaks(500).waits(1000),
        UNHEARD,
    ),
    "a recorded gate that may have dropped a noise": (
        lambda: Bridge(simulated=False).speaks(500).speaks(800, passed=False).speaks(1500),
    ),
    "muted while the model speaks": (
        lambda: ends(reply().plays().speaks(1000, passed=False), 1000),
        MUTED,
    ),
    "8 kHz sent as 16": (lambda: Bridge("twilio").speaks(2000, rate=16000).waits(1000), UNHEARD),
    "a recorded page whose rate is not known": (
        lambda: Bridge(simulated=False).speaks(2000, rate=48000).waits(3000),
    ),
}

ENDINGS = {
    "a session left open": (lambda: Bridge().line_closes().waits(5100).drops(), OUTLIVES),
    "one that opens after the hang-up": (
        lambda: Bridge(connect=False).line_closes().waits(500).connects().waits(5100).drops(),
        OUTLIVES,
    ),
    "one closed in time": (lambda: Bridge().line_closes().waits(4900).drops("client", 1000),),
    "one that waits for a tool": (
        lambda: Bridge().call().line_closes().waits(8000).result().drops("client", 1000),
    ),
    "a line left open": (lambda: Bridge().drops().waits(5100), SILENCE),
    "and reconnections that are refused": (
        lambda: Bridge().drops().waits(3000).on(2).line("client", event="open").drops().waits(2100),
        SILENCE,
    ),
    "a reconnection that is late": (lambda: Bridge().drops().waits(6000).connects(2), SILENCE),
    "a reconnection in time": (lambda: Bridge().drops().waits(1000).connects(2).waits(8000),),
    "a service that is slow to answer": (
        lambda: Bridge().drops().on(2).line("client", event="open").waits(6000).connects(2),
    ),
    "a line closed": (lambda: Bridge().drops().waits(1000).line_closes("app").waits(8000),),
    "a word to the page": (lambda: Bridge().drops().sends({"type": "error"}).waits(8000),),
    "an apology": (lambda: Bridge("twilio").drops().waits(4500).chimes(1000).waits(8000),),
    "speech that is still playing": (lambda: reply(ms=4000).plays().drops().waits(7000),),
    "a session closed while nobody speaks": (lambda: Bridge().drops("client", 1000).waits(8000),),
    "a session closed by the page's Stop button": (
        lambda: Bridge().asks({"type": "stop"}).drops("client", 1000).speaks(500).waits(8000),
    ),
    "and not opened when they do": (
        lambda: Bridge().drops("client", 1000).waits(2000).speaks(500).waits(5000),
        SILENCE,
    ),
}

FRAMES = {
    "binary to Twilio": (lambda: ends(reply("twilio").plays(as_frame=for_a_phone)), MALFORMED),
    "another stream's id": (
        lambda: Bridge("twilio").sends(media(b"\xff", streamSid="MZ2")),
        MALFORMED,
    ),
    "a field too many": (
        lambda: Bridge("twilio").sends(media(b"\xff", track="outbound")),
        "warning malformed-caller-frame",
    ),
    "a mark": (
        lambda: Bridge("twilio").sends(
            {"event": "mark", "streamSid": STREAM, "mark": {"name": "a"}}
        ),
    ),
    "hears another's reply": (lambda: two_callers(overhears)[1], CROSSED),
    "whose reply it was": (lambda: two_callers(overhears)[0], CROSSED),
    "the same on recorded phones": (
        lambda: two_callers(overhears, dialect="twilio", simulated=False)[1],
        CROSSED,
    ),
    "speaks into another's session": (
        lambda: two_callers(lambda first, second: first.speaks(1000, to=second))[0],
        CROSSED,
    ),
    "two recorded calls with the same audio": (
        lambda: two_callers(say_the_same, dialect="twilio", simulated=False)[1],
    ),
    "two callers kept apart": (
        lambda: two_callers(lambda *both: [one.speaks(500).says(1000).plays() for one in both])[1],
    ),
}

ROWS = PLAYBACK | BARGE_IN | MICROPHONE | ENDINGS | FRAMES


def given(path):
    findings = tracekit.check(path).findings
    return [f"{one.severity} {one.rule}" for one in findings if one.rule in OURS]


def unchecked(call):
    skipped = tracekit.check(call.write()).not_checked
    return {one.rule: one.reason for one in skipped if one.rule in OURS}


@pytest.mark.parametrize("name", ROWS)
def test_a_call_gives_these_findings(name):
    call, *expected = ROWS[name]
    path = call().write()
    assert given(path) == given(imported(path)) == expected


@pytest.mark.parametrize("name", ["a page that takes floats", "a page that takes 16 kHz"])
def test_a_page_may_take_any_coding_and_still_be_checked(name):
    assert unchecked(ROWS[name][0]()) == {}


def test_every_rule_has_a_call_that_fires_it():
    assert {finding.split()[1] for _, *findings in ROWS.values() for finding in findings} == OURS


def test_a_finding_says_how_much_and_names_the_line():
    line = {"file": "bridge.py", "line": 50, "function": "play"}
    call = ends(reply().app("caller_place", what="audio", at=[line]).plays(slice(5)))
    (finding,) = call.findings()
    assert (
        finding.message == "The caller never heard 1.8 s of the 2.0 s that the model said at 1.4 s."
    )
    assert finding.at[0][:2] == ("bridge.py", 50)


@pytest.mark.parametrize(
    ("row", "who", "blames", "buffer"),
    [
        ("an app that sleeps too long", "app", "client", "900 ms"),
        ("a model that is slow", "model", "server", "800 ms"),
    ],
)
def test_choppy_playback_says_who_was_late(row, who, blames, buffer):
    (finding,) = (one for one in ROWS[row][0]().findings() if one.rule == "choppy-playback")
    assert f"the {who} was late" in finding.message
    assert f"A buffer of {buffer}" in finding.message
    assert finding.blames == blames


@pytest.mark.parametrize(
    "as_frame",
    [
        lambda pcm: bytes(byte * 37 % 251 for byte in pcm[:400]),
        lambda pcm: json.dumps({"type": "audio", "samples": [*pcm[:8]]}),
    ],
    ids=["compressed", "as numbers"],
)
def test_speech_that_cannot_be_followed_is_not_checked(as_frame):
    call = ends(reply().plays(as_frame=as_frame))
    assert given(call.write()) == []
    assert unchecked(call).keys() == {
        "speech-lost",
        "speech-distorted",
        "choppy-playback",
        "stale-playback",
    }


def test_a_message_that_may_be_a_flush_leaves_it_open():
    call = barge_in(reply().plays(as_frame=lambda pcm: json.dumps({"pcm": b64(pcm)})))
    call.sends({"type": "hush"}).waits(3000)
    assert given(call.write()) == []
    assert "caller file" in unchecked(call).pop("stale-playback")


def test_an_app_that_sends_the_model_no_audio_is_not_checked():
    call = Bridge().speaks(1000, passed=False).speaks(3000, quiet=True, passed=False)
    assert given(call.write()) == []
    assert unchecked(call).keys() == {"caller-audio-lost"}


def test_a_trace_with_no_callers_leg_has_one_reason():
    reasons = unchecked(Log(STANDARD).user().reply())
    del reasons["stale-playback"]
    assert len(reasons) == len(GROUPS["Caller"])
    assert len(set(reasons.values())) == 1


def test_a_steady_tone_fits_anywhere_so_it_is_never_out_of_order():
    call, chunk = Bridge(simulated=False).speaks(1000), messages.tone(48 * 40)
    call.said([chunk] * 60).interrupted().flushes().waits(1000).said([chunk] * 30)
    call.plays(lambda _: [chunk] * 50).waits(3000).line_closes()
    assert "speech-distorted" not in call.rules()
