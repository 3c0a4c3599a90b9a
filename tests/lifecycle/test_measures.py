"""Expected values are worked out in the comments, from the times in each log."""

import json
from copy import deepcopy
from pathlib import Path

import pytest

from tests.logs import STANDARD, THINKING, Log, imported
from tracekit.lifecycle.measures import LATENCIES
from tracekit.replay.model import messages


@pytest.fixture(params=["raw", "hashed"])
def shown(request, cli):
    def show(log):
        path = imported(log.write()) if request.param == "hashed" else log.write()
        return json.loads(cli("show", path, "--format", "json").stdout)

    return show


def latencies(interaction):
    return [interaction[name] for name in LATENCIES]


def ending(status=None, text=0, audio=0, out=0, unspecified=0, thoughts=0):
    usage = {
        "promptTokenCount": text + audio + unspecified,
        "promptTokensDetails": [
            {"modality": "TEXT", "tokenCount": text},
            {"modality": "AUDIO", "tokenCount": audio},
        ],
        "responseTokenCount": out,
        "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": out}],
        "thoughtsTokenCount": thoughts,
    }
    return messages.turn_complete(status) | {"usageMetadata": usage}


def test_a_standard_session(shown):
    log = Log(STANDARD).wait(980).app("user_speech_end")  # 1000
    log.wait(400).call().server(ending(text=1000, audio=200))  # the call at 1400
    log.wait(1490).result()  # 2900
    log.wait(600).say(1000)  # 3500, heard until 4500
    log.wait(1300).say(500)  # 4800, after 300 of silence
    log.wait(500).server(ending(text=1100, audio=200, out=50, unspecified=7))  # 5300
    trace = shown(log)
    [interaction] = trace["interactions"]
    assert interaction["speech_end_source"] == "signal"
    assert latencies(interaction) == [2500, 2500, 4300, 2500, None, 1500]
    # 2100 text and 7 of no modality in at 0.75, 400 audio in at 3, 50 audio out at 12, per million
    assert trace["cost_usd"] == pytest.approx(0.00158025 + 0.0012 + 0.0006)
    assert (trace["tokens"], trace["unpriced_tokens"]) == (2557, 0)


def test_an_extended_thinking_session(shown):
    log = Log(THINKING).wait(980).user()  # 1000
    log.wait(700).say(800)  # filler at 1700, heard until 2500
    log.wait(800).server(ending("IN_PROGRESS", text=2000, out=20, thoughts=100))  # 2500
    log.wait(2000).call().call("c2")  # 4500 and 4510
    log.wait(990).result().wait(500).result("c2")  # 5500 and 6000
    log.wait(1000).say(2000)  # the answer at 7000, after 4500 of silence
    log.wait(2000).server(ending("IDLE", text=2400, out=80, thoughts=300))  # 9000
    trace = shown(log)
    [interaction] = trace["interactions"]
    assert interaction["speech_end_source"] == "committed_turn"
    assert latencies(interaction) == [700, 6000, 8000, 4500, None, 1500]
    # 4400 text in at 0.75, 100 audio out at 12 and 400 thinking at 4.5, per million
    assert trace["cost_usd"] == pytest.approx(0.0033 + 0.0012 + 0.0018)
    assert [row["tokens"] for row in trace["usage"] if row["modality"] == "thinking"] == [100, 300]


def test_a_barge_in_is_timed_to_the_flush(shown):
    log = Log(STANDARD).user().say(3000).wait(1000).interrupted().wait(120).app("playback_flushed")
    [interaction] = shown(log.turn())["interactions"]
    assert (interaction["barge_in_stop_ms"], interaction["task_complete_ms"]) == (120, None)


def test_playback_that_ends_after_the_next_answer_does_not_time_a_barge_in(shown):
    log = Log(STANDARD).user().say(3000).wait(500).interrupted().turn()
    log.wait(3000).user().say(500).turn().wait(500).app("playback_drained")
    assert [one["barge_in_stop_ms"] for one in shown(log)["interactions"]] == [None, None]


def test_a_late_result_is_the_answer_to_the_request_that_caused_it(shown):
    log = Log(STANDARD).wait(980).user().wait(500).call().turn()  # 1000, and the call at 1500
    log.wait(990).user().wait(500).say(500).wait(500).turn()  # 2500, answered from 3000 to 3500
    log.wait(1500).result().wait(500).say(500).wait(500).turn()  # 5000, told from 5500 to 6000
    first, second = shown(log)["interactions"]
    assert (first["first_substantive_ms"], first["task_complete_ms"]) == (4500, 5000)
    assert latencies(second) == [500, 500, 1000, 500, None, None]


def test_a_status_in_its_own_frame_marks_filler_and_a_repeated_one_ends_nothing(shown):
    log = Log(THINKING).user().say().turn("IDLE").wait(950).user()  # 1000
    log.wait(100).server(messages.content(interactionStatus="IDLE"))
    log.wait(400).say(500).wait(500).turn()  # filler from 1500 to 2000
    log.server(messages.content(interactionStatus="IN_PROGRESS"))
    log.wait(2990).say(1000).wait(1000).turn("IDLE")  # the answer from 5000 to 6000
    _, interaction = shown(log)["interactions"]
    assert latencies(interaction) == [500, 4000, 5000, 3000, None, None]


def test_silent_filler_is_silence_to_the_caller(shown):
    blob = {"mimeType": "audio/pcm", "data": "A" * 32_000}  # 500 ms of zeros
    log = Log(THINKING).user().wait(500)
    log.server(messages.content(modelTurn={"parts": [{"inlineData": blob}]})).turn("IN_PROGRESS")
    [interaction] = shown(log.wait(2990).say().turn("IDLE"))["interactions"]
    assert (interaction["first_audio_ms"], interaction["longest_silence_ms"]) == (500, 3500)


def test_a_typed_turn_is_not_timed_from_earlier_speech(shown):
    log = Log(STANDARD).user().say().app("user_speech_end").close("server", 1006)
    log.on(2).setup(STANDARD).server({"voiceActivity": {"type": "ACTIVITY_END"}})
    last = shown(log.wait(5000).user().wait(400).say().turn())["interactions"][-1]
    assert (last["speech_end_source"], last["first_audio_ms"]) == ("committed_turn", 400)


def test_each_connection_is_priced_by_its_own_model(shown):
    log = Log(STANDARD).user().server(ending(audio=1000, out=100)).close()
    trace = shown(log.on(2).setup("gemini-9-live").user().server(ending(text=500)))
    assert trace["cost_usd"] == pytest.approx(0.003 + 0.0012)
    assert (trace["tokens"], trace["unpriced_tokens"]) == (1600, 500)


def test_the_end_of_speech_is_voice_activity_or_else_the_microphones_level(shown):
    log = Log(STANDARD).mic().wait(200).mic(peak=20).wait(300).say().turn()
    log.mic().wait(100).server({"voiceActivity": {"type": "ACTIVITY_END"}}).wait(250).say().turn()
    found = [
        (one["speech_end_source"], one["first_audio_ms"]) for one in shown(log)["interactions"]
    ]
    assert found == [("mic_level", 500), ("voice_activity", 250)]


def test_unknown_is_null(shown):
    log = Log(THINKING).user().say().call().result().say().turn("IDLE")
    log.lines = [line | {"t_ms": None} for line in log.lines]
    trace = shown(log)
    assert latencies(trace["interactions"][0]) == [None] * 6
    assert (trace["duration_ms"], trace["tokens"], trace["cost_usd"]) == (None, None, None)


def test_an_unknown_model_has_tokens_and_no_price_until_it_is_given_one(shown):
    log = Log("gemini-9-live").user().server(ending(text=1000, out=10))
    assert (shown(log)["tokens"], shown(log)["cost_usd"]) == (1010, None)
    prices = '[tool.tracekit.prices."gemini-9-live"]\ntext_in = 2\naudio_out = 100'
    Path("pyproject.toml").write_text(prices)
    assert shown(log)["cost_usd"] == pytest.approx(0.002 + 0.001)


def test_reconnects_tried_and_succeeded(shown):
    log = Log(STANDARD).close("server", 1006)
    log.on(2).client({"setup": {}}).close("server", 1011).on(3).setup(STANDARD)
    assert (shown(log)["reconnects_tried"], shown(log)["reconnects_succeeded"]) == (2, 1)


def test_reconnects_are_counted_in_a_log_that_leaves_conn_out(shown):
    log = Log(STANDARD).close("server", 1006).setup(STANDARD).close("server", 1006).setup(STANDARD)
    assert (shown(log)["reconnects_tried"], shown(log)["reconnects_succeeded"]) == (2, 2)


OLD = "gemini-3.1-flash-live-preview"
WAITS = {
    # The filler ends 1,400 + 400 ms after the question, and the call is never answered.
    "for a tool": (Log(STANDARD).user().wait(1400).say(400).call().wait(38_390), [38_000]),
    "for a first answer": (Log(STANDARD).user().wait(38_000), [38_000]),
    "while IN_PROGRESS": (Log(THINKING).user().reply(400, "IN_PROGRESS").wait(38_000), [38_000]),
    "for speech to be answered": (
        Log(OLD).user().reply().wait(5000).heard().wait(38_000),
        [10, 38_000],
    ),
    "for nothing": (Log(OLD).user().reply().wait(38_000), [10]),
    "after a goodbye": (Log(OLD).user().reply().wait(5000).heard().wait(500), [10]),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_that_ends_in_a_hang_up_is_silence(shown, name):
    log, expected = WAITS[name]
    interactions = shown(deepcopy(log).close())["interactions"]
    assert [one["longest_silence_ms"] for one in interactions] == expected


def test_a_tool_that_reports_failure_has_failed_whatever_its_response(shown):
    log = Log(STANDARD).user().call().app("tool_finished", call_id="c1", ok=False).result()
    assert [call["outcome"] for call in shown(log)["calls"]] == ["failure"]
