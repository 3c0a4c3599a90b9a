"""Each wait has one owner. `Log` puts 10 ms between lines, and its setup ends at 20 ms."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tracekit
from tests.analysis.test_runs import conversation
from tests.legs import Bridge
from tests.logs import STANDARD, THINKING, Log, imported
from tests.test_properties import logs
from tracekit.analysis.run import Analysis
from tracekit.settings import Settings
from tracekit.trace.source import open_source

OLD = "gemini-3.1-flash-live-preview"
MANUAL = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
START, END = ({"realtimeInput": {mark: {}}} for mark in ("activityStart", "activityEnd"))
DETECTED = {"voiceActivity": {"type": "ACTIVITY_END"}}


def analysed(path):
    return Analysis(open_source(path), Settings()).run()


def waits(log):
    """Each silence as its owners' times, and what ended it."""
    raw, hashed = (analysed(path).silences() for path in (log.write(), imported(log.write())))
    assert raw == hashed
    return [
        (*((wait.tool or wait.owner, round(wait.ms)) for wait in one.waits), one.ended_by)
        for one in raw
    ]


def caller(log, name, ago_ms=0, **fields):
    return log.line("caller", event=f"caller_{name}", conn=0, ago_ms=ago_ms, **fields)


def sound(ms):
    return {"byte_rate": 32_000, "after": [0], "bytes": [32 * ms], "db": [-12]}


def test_a_wait_starts_when_speech_ends_whatever_the_app_sends_later(cli):
    log = Log(OLD, **MANUAL).client(START).voice(1500).voice(6200, peak=20)
    log.wait(100).client(END).wait(400).reply()
    assert waits(log) == [(("app", 6300), ("model", 400), "reply")]
    for path in log.write(), imported(log.write()):
        [measures] = json.loads(cli("show", path, "--format", "json").stdout)["interactions"]
        assert (measures["first_audio_ms"], measures["speech_end_source"]) == (6700, "mic_level")
    assert "your app 6.3 s, model 400 ms  the model's speech" in cli("show", log.write()).stdout


def test_detection_ends_where_the_server_says_or_else_is_estimated():
    said = Log(OLD).voice(1000).wait(2000).server(DETECTED).wait(500).reply()
    assert waits(said) == [(("detection", 2000), ("model", 500), "reply")]
    late = Log(OLD).voice(1000).wait(3000).heard().wait(500).reply()
    assert waits(late) == [(("detection", 3000), ("model", 500), "reply")]
    pause = {"realtimeInputConfig": {"automaticActivityDetection": {"silenceDurationMs": 1200}}}
    with_the_reply = Log(OLD, **pause).voice(1000).wait(3990).heard().reply()
    assert waits(with_the_reply) == [(("detection", 1200), ("model", 2800), "reply")]


def test_a_tool_round_and_the_silence_after_filler():
    log = Log(THINKING).user().wait(700).say(500).done().wait(490).turn("IN_PROGRESS")
    log.wait(2000).call().wait(3000).result().wait(600).reply(400, "IDLE")
    assert waits(log) == [
        (("model", 700), "reply"),
        (("model", 2000), ("lookup", 3000), ("lookup", 600), "reply"),
    ]
    owners = [wait.owner for wait in analysed(log.write()).silences()[1].waits]
    assert owners == ["model", "tool", "model_after_tool"]


def test_a_blocked_loop_owns_its_time_and_names_its_line():
    at = [{"file": "agent.py", "line": 7, "function": "pay"}]
    log = Log(OLD).user().wait(500).call().wait(2500).app("loop_blocked", blocked_ms=2000, at=at)
    log.result().wait(300).reply()
    assert waits(log)[0][1:4] == (("lookup", 500), ("blocked_loop", 2000), ("lookup", 10))
    assert analysed(log.write()).silences()[0].waits[2].at[0].line == 7


def test_a_reconnection_owns_the_time_without_a_connection():
    log = Log(OLD).user().wait(300).close("server", 1011).wait(1990).on(2).setup(OLD)
    assert waits(log.wait(400).reply()) == [
        (("model", 300), ("reconnection", 2000), ("model", 400), "reply")
    ]


def test_a_reply_that_the_app_reads_late_waits_for_playback():
    log = Log(OLD).user().wait(500).say(400).wait(3000).app("read_late", waited_ms=3000)
    assert waits(log.wait(1000).turn()) == [(("model", 500), ("playback", 3000), "reply")]


def test_on_a_noisy_line_a_wait_is_timed_from_the_transcript():
    log = Log(OLD).voice(1000).say(100).done().turn().voice(5000).heard().voice(4000).say(100)
    assert waits(log.voice(1000)) == [(("model", 4010), "reply")]


def test_it_says_what_ended_a_wait():
    log = Log(OLD).voice(1200).wait(800).heard().voice(4000, peak=20).voice(1200)
    assert [one[-1] for one in waits(log.wait(6000).close())] == ["caller_spoke", "hang_up"]


@pytest.mark.parametrize(
    "log",
    [
        Log(OLD).voice(200).wait(20_000).close(),  # a cough
        Log(OLD).voice(1200).wait(1000).close(),  # a goodbye
        Log(STANDARD).call().turn().result(scheduling="SILENT").wait(20_000).close(),
        Log("gemini-3.5-transcribe-live").voice(1200).heard().wait(20_000).close(),
        Log(OLD).say(3000).voice(1500).done().wait(1500).turn().wait(20_000).close(),  # an echo
    ],
)
def test_a_caller_who_is_owed_nothing_does_not_wait(log):
    assert waits(log) == []


def test_with_the_callers_leg_a_wait_starts_and_ends_at_the_caller():
    log = caller(Log(OLD), "open").wait(970)
    caller(log, "audio", 970, **sound(970))  # until 1000
    log.voice(1900).wait(500).server(DETECTED).wait(500).say(1000)  # 2900, 3400, 3900
    log.done().wait(690)
    caller(log, "playback", **sound(1000)).wait(1000).turn()  # 4600
    assert waits(log) == [
        (("app", 1900), ("detection", 500), ("model", 500), ("playback", 700), "reply")
    ]
    [measures] = analysed(log.write()).measures()
    assert (measures.speech_end_source, measures.first_audio_ms) == ("caller", 3600)


def test_a_bridge_that_holds_a_reply_back_and_then_loses_speech(cli):
    bridge = Bridge("twilio").waits(300).speaks(1500).waits(900).says(2000).waits(1500).plays()
    bridge.done().waits(2000).turn().waits(500).speaks(1500, passed=False).waits(7000)
    bridge.leg.closed(bridge.t_ms, "caller", 1000)
    held, lost = waits(bridge.take(final=True).close())
    assert (held[-2:], lost) == ((("playback", 1500), "reply"), (("app", 7000), "hang_up"))
    assert "the caller gave up" in cli("show", bridge.write()).stdout


def test_the_table_has_a_row_for_each_wait():
    imported(Log(OLD).user().wait(500).call().wait(2000).result().wait(300).reply().write())
    query = "SELECT silence, owner, tool, duration_ms, ended_by FROM waits ORDER BY start_ms"
    assert tracekit.connect("traces").sql(query).fetchall() == [
        (1, "model", None, 500, "reply"),
        (1, "tool", "lookup", 2000, "reply"),
        (1, "model_after_tool", "lookup", 300, "reply"),
    ]


@settings(max_examples=120)
@given(logs() | st.integers(0, 10_000).map(conversation))
def test_waits_add_up_and_never_overlap_each_other_or_the_models_speech(log):
    analysis = analysed(log.write())
    silences = analysis.silences()
    for silence in silences:
        assert sum(wait.ms for wait in silence.waits) == pytest.approx(silence.ms)
        assert all(one.end_ms == other.start_ms for one, other in pairwise(silence.waits))
        assert all(wait.ms > 0 for wait in silence.waits)
        assert silence.end_ms <= log.t_ms
    assert all(one.end_ms <= other.start_ms for one, other in pairwise(silences))
    if not any(line.get("event") in ("read_late", "reading_stopped") for line in log.lines):
        for heard in analysis.meter.moments.player.stretches:
            assert all(s.end_ms <= heard.start_ms or s.start_ms >= heard.end_ms for s in silences)
