"""The advice follows the evidence, and is the same on a hashed trace."""

import pytest

from tests.logs import STANDARD, Log, imported
from tracekit.analysis.run import check_source
from tracekit.rules.close_causes import causes as c
from tracekit.settings import Settings
from tracekit.trace.source import open_source

OLD, FLASH = "gemini-2.5-flash-native-audio-preview-12-2025", "gemini-3.1-flash-live-preview"
VAGUE = "Request contains an invalid argument."
MANUAL = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
START, END = ({"realtimeInput": {mark: {}}} for mark in ("activityStart", "activityEnd"))
HISTORY = {"clientContent": {"turns": [{"role": "model", "parts": [{"text": "Hello."}]}]}}
SEARCH, QUOTA = {"googleSearch": {}}, "You exceeded your current quota"
TOOLS = [{"functionDeclarations": [{"name": "lookup"}, {"name": "pay"}]}]
VIDEO = {"realtimeInput": {"video": {"mimeType": "video/webm", "data": ""}}}
ERROR = {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}


def asks(model, **setup):
    return Log().client({"setup": {"model": model, **setup}})


def cut_at(*ages):
    log = Log()
    for conn, age in enumerate(ages, 1):
        log.on(conn).setup(FLASH).wait(age).close("server", 1008, "The operation was aborted.")
    return log


def last_close(log):
    def of(path):
        return check_source(open_source(path), Settings(select=("abnormal-close",))).findings[-1]

    raw, hashed = of(log.write()), of(imported(log.write()))
    assert (raw.message, raw.help) == (hashed.message, hashed.help)
    return raw


@pytest.mark.parametrize(
    ("log", "cause", "evidence"),
    [
        (
            asks(OLD, sessionResumption={"handle": "old"}).close("server", 1008),
            c.STALE_HANDLE,
            "resume",
        ),
        (
            asks(OLD, proactivity={"proactiveAudio": True}).close("server", 1007, VAGUE),
            c.PROACTIVITY,
            "v1alpha",
        ),
        (asks(FLASH).close("server", 1007, VAGUE), c.NO_MODALITY, "no responseModalities"),
        (Log(OLD).client({"setup": {}}).close("server", 1007, VAGUE), c.SECOND_SETUP, "second"),
        (asks(OLD, tools=[SEARCH]).close("server", 1011, QUOTA), c.SEARCH_QUOTA, "googleSearch"),
        (asks(OLD).close("server", 1011, QUOTA), c.QUOTA, "quota"),
        (Log(OLD).server(ERROR).close("client", 1011), c.QUOTA, "sent an error"),
        (
            asks(OLD, tools=TOOLS).close("server", 1007, "setup.tools[0].function_declarations[1]"),
            c.NAMED_SETTING,
            "the tool pay",
        ),
        (
            asks(OLD, generationConfig={"max_output_tokens": 0}).close(
                "server", 1007, "Bad max_output_tokens"
            ),
            c.NAMED_SETTING,
            "generationConfig.maxOutputTokens",
        ),
        (
            Log(FLASH).client(HISTORY).user().close("server", 1007, VAGUE),
            c.HISTORY,
            "historyConfig",
        ),
        (
            Log(OLD, **MANUAL).client(START).client(END).close("server", 1007),
            c.EMPTY_ACTIVITY,
            "no audio",
        ),
        (Log(OLD).client(START).close("server", 1007, VAGUE), c.ACTIVITY_MARKS, "detection"),
        (Log(OLD).mic(rate=8000).close("server", 1007, VAGUE), c.FIRST_AUDIO, "first audio"),
        (Log(OLD).client(VIDEO).close("server", 1007, VAGUE), c.FIRST_VIDEO, "first video"),
        (Log(OLD).call().result(scheduling="SILENT").close("server", 1007), c.SCHEDULING, "Vertex"),
        (Log(OLD).call().result().mic().close("server", 1008), c.AROUND_A_TOOL, "well-formed"),
        (cut_at(149_000, 60_000, 150_000, 149_500), c.FIXED_AGE, "Three connections"),
        (Log(STANDARD).close("client", 1011, "keepalive ping timeout"), c.PING_TIMEOUT, "ping"),
        (Log(STANDARD).close("server", 1011, "You exceeded your current quota"), c.QUOTA, "quota"),
    ],
)
def test_a_cause_is_named_with_its_evidence(log, cause, evidence):
    finding = last_close(log)
    assert finding.help == cause.fix
    assert evidence in finding.message


@pytest.mark.parametrize(
    "log",
    [
        cut_at(149_000, 60_000),
        Log(OLD).client(HISTORY).close("server", 1007, VAGUE),
        Log(FLASH).client(HISTORY).say().user().close("server", 1007, VAGUE),
        Log(OLD, **MANUAL).client(START).mic().client(END).close("server", 1007, VAGUE),
        Log(OLD).mic().wait(60_000).mic().close("server", 1007, VAGUE),
        Log(OLD).call().result().wait(9000).close("server", 1008),
    ],
)
def test_no_cause_is_named_on_a_guess(log):
    fixes = [one.fix for one in vars(c).values() if isinstance(one, c.Cause)]
    assert last_close(log).help not in fixes


def test_the_last_frame_is_named_and_shown():
    finding = last_close(Log(OLD).user().close("server", 1007, VAGUE))
    assert finding.message.endswith("was a clientContent.")
    assert finding.related == (3,)


def test_only_settings_that_the_setup_has_are_suspected():
    log = asks(OLD, systemInstruction={}, generationConfig={"seed": 1}, tools=[{"urlContext": {}}])
    finding = last_close(log.close("server", 1011, "Internal error encountered."))
    assert finding.message.endswith("The setup was refused.")
    assert ": seed, the built-in tool urlContext, systemInstruction. " in finding.help


def test_it_does_not_advise_what_the_client_does():
    def cut(**setup):
        return Log(OLD, **setup).wait(5000).close("server", 1006)

    assert c.ASK_TO_RESUME in last_close(cut()).help
    asking = last_close(cut(sessionResumption={})).help
    assert c.RESUME in asking and c.ASK_TO_RESUME not in asking
    resuming = cut(sessionResumption={}).on(2).setup(OLD, sessionResumption={"handle": "h"})
    assert last_close(resuming).help.startswith("The app resumed")
    assert c.LABEL_AUDIO not in last_close(Log(OLD).mic().close("server", 1007, VAGUE)).help
    assert (
        last_close(Log(OLD).close("server", 1008, "session not found")).help != c.STALE_HANDLE.fix
    )


def test_a_setup_that_was_accepted_before_is_not_suspected():
    log = Log(OLD, generationConfig={"seed": 1}).close("server", 1006).on(2)
    log.client({"setup": {"model": f"models/{OLD}", "generationConfig": {"seed": 1}}})
    finding = last_close(log.close("server", 1011))
    assert "accepted before" in finding.message and "seed" not in finding.help
