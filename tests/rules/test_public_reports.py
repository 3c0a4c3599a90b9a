"""Synthetic logs rebuilt from public bug reports, with what a reader needs to be told of each."""

import pytest

from tests.logs import Log
from tracekit.replay.model import messages

OLD, FLASH = "gemini-2.5-flash-native-audio-preview-09-2025", "gemini-3.1-flash-live-preview"
GENERATED = messages.content(generationComplete=True)


def heard(log, text="Where is my parcel?"):
    return log.server(messages.content(inputTranscription={"text": text}))


def answer(log, text="It is at the depot."):
    return log.say(600, text).server(GENERATED).wait(600).turn()


def search_beside_own_tools():  # google/adk-python 225
    tools = [{"googleSearch": {}}, {"functionDeclarations": [{"name": "lookup"}]}]
    log = Log().client({"setup": {"model": "gemini-2.0-flash-live-preview-04-09", "tools": tools}})
    return log.close("server", 1007, "Request contains an invalid argument.")


def history_ends_with_the_model():  # pipecat-ai/pipecat 1495
    turns = [{"role": "model", "parts": [{"text": "Hello."}]}]
    log = Log("gemini-2.0-flash-exp").client(
        {"clientContent": {"turns": turns, "turnComplete": True}}
    )
    return log.close(
        "server", 1007, "invalid_argument: Last chunk before turn_complete must have r"
    )


def scheduling_on_vertex():  # livekit/agents 3784
    log = Log("gemini-live-2.5-flash-preview-native-audio-09-2025").user().call()
    reason = 'Invalid JSON payload received. Unknown name "scheduling" at tool_response'
    return log.result(scheduling="WHEN_IDLE").close("server", 1007, reason)


def retired_media_chunks():  # kizuna-ai-lab/sokuji 150
    chunk = {"mimeType": "audio/pcm;rate=24000", "data": "AAAA"}
    log = Log(FLASH).client({"realtimeInput": {"mediaChunks": [chunk]}})
    return log.close("server", 1007, "realtime_input.media_chunks is deprecated.")


def frozen_after_a_barge_in():  # google-gemini/gemini-live-api-examples 52
    log = heard(Log(FLASH)).say(3000).wait(2000).interrupted().turn()
    return heard(log, "No, the other one.").wait(14_000).close()


def mute_after_a_phantom_interruption():  # googleapis/python-genai 2333
    log = answer(Log(OLD).user()).interrupted().wait(3000).turn()
    for wait in 10_000, 7000, 16_000:
        heard(log.wait(wait)).wait(500).turn()
    return log.wait(14_000).close()


def speaks_twice_around_a_tool():  # livekit/agents 4554
    log = answer(heard(Log("gemini-live-2.5-flash-native-audio")).call(), "I have saved it.")
    return answer(log.result(), "That is saved.").wait(3000).close()


def repeats_itself_before_a_call():  # google-gemini/gemini-live-api-examples 46
    log = heard(Log(FLASH))
    for _ in range(3):
        log.say(1000, "Let me note that.").wait(8000)
    return answer(log.call().result()).wait(3000).close()


def app_stays_muted_after_a_barge_in():  # Project-N-E-K-O/N.E.K.O 1777
    log = heard(Log(OLD).app("state", playback_ms=0)).say(3000).app("state", playback_ms=3000)
    log = heard(log.wait(2000).interrupted().app("state", playback_ms=0).turn(), "Wait.")
    for _ in range(6):
        log.wait(800).say(1000)
    return log.server(GENERATED).wait(1500).turn().wait(5000).close()


def hangs_where_it_should_call_a_tool():  # googleapis/python-genai 803
    log = answer(Log("gemini-2.0-flash-live-001").user("Hello")).user()
    return log.wait(9000).user("Can you hear me?").wait(8000).close()


REPORTS = {
    search_beside_own_tools: ("abnormal-close", "built-in"),
    history_ends_with_the_model: ("abnormal-close", 'role "user"'),
    scheduling_on_vertex: ("abnormal-close", "Vertex"),
    retired_media_chunks: ("unsupported-setting", "mediaChunks"),
    frozen_after_a_barge_in: ("server-stall", ""),
    mute_after_a_phantom_interruption: ("empty-turn", ""),
    app_stays_muted_after_a_barge_in: ("audio-never-played", ""),
    hangs_where_it_should_call_a_tool: ("server-stall", ""),
}


@pytest.mark.parametrize("report", REPORTS)
def test_it_is_named(report):
    rule, words = REPORTS[report]
    told = [f"{one.message} {one.help}" for one in report().findings() if one.rule == rule]
    assert told and words in told[-1]


@pytest.mark.parametrize("report", [speaks_twice_around_a_tool, repeats_itself_before_a_call])
def test_a_fault_in_the_models_words_is_not_blamed_on_the_client(report):
    assert [one.rule for one in report().findings() if one.blames == "client"] == []
