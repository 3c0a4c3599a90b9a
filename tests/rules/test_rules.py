"""The forms that `tests/cases` has no file for, and the near misses that must stay silent."""

import base64
import json

import pytest

import tracekit
from tests.logs import CASES, STANDARD, THINKING, Log
from tracekit.replay import frames
from tracekit.rules.catalogue import RULES

MANUAL = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
GO_AWAY = {"goAway": {"timeLeft": "50s"}}


def thinking():
    return Log(THINKING).app("state", busy=True, pending=[]).user().say().turn("IN_PROGRESS")


def calling():
    return Log(STANDARD).user().call().app("state", pending=["c1"]).turn()


def resumable():
    return Log(STANDARD, sessionResumption={}).server(frames.handle("handle-1"))


def streaming(size, gap_ms):
    log = Log(STANDARD)
    for _ in range(600):
        log.wait(gap_ms).mic(size)
    return log


def goes_on(log, ms):
    return log.wait(ms).server({})


def opened(**fields):
    return Log().line("client", event="open", **fields).setup(STANDARD)


def tool(**more):
    return [{"functionDeclarations": [{"name": "pay", **more}]}]


def silence(ms):
    data = base64.b64encode(bytes(48 * ms)).decode()
    parts = [{"inlineData": {"mimeType": "audio/pcm", "data": data}}]
    return frames.content(modelTurn={"parts": parts})


FIRES = {
    "a dropped call": (
        goes_on(calling().app("state", pending=[]), 1100),
        "error reset-on-turn-complete",
    ),
    "no more reading": (
        thinking().say().wait(3000).app("reading_stopped", waited_ms=3000),
        "error reset-on-turn-complete",
    ),
    "a prompt hang-up": (thinking().wait(300).close(), "warning reset-on-turn-complete"),
    "idle after a barge-in": (
        Log(THINKING).user().call().interrupted().turn("IDLE"),
        "warning pending-call-at-idle",
    ),
    "a stall in progress": (goes_on(thinking(), 31_000), "warning server-stall"),
    "success for a failure": (
        calling().result(ok=False).app("action_confirmed", call_id="c1", outcome="success"),
        "error completion-before-result",
    ),
    "a slow call": (calling().wait(8100).result(), "info slow-call"),
    "a late result": (calling().cancel().wait(1100).result(), "warning response-after-cancel"),
    "an unspoken result": (goes_on(calling().result(), 21_000), "warning result-never-spoken"),
    "another name": (calling().result(name="pay"), "error response-name-mismatch"),
    "no behavior": (Log(THINKING, tools=tool()), "warning blocking-tool"),
    "a later blocking tool": (
        Log(THINKING).client({"contextUpdate": {"tools": {"tools": tool(behavior="BLOCKING")}}}),
        "error blocking-tool",
    ),
    "no level": (Log(THINKING, generationConfig={}), "error bad-thinking-level"),
    "media chunks": (
        Log(STANDARD).client({"realtimeInput": {"mediaChunks": [{"mimeType": "image/jpeg"}]}}),
        "error unsupported-setting",
    ),
    "a key in a page": (opened(browser=True, credential="api_key"), "error api-key-in-browser"),
    "48 kHz as 16": (streaming(1920, 20), "warning sample-rate-mismatch"),
    "a forgotten handle": (
        resumable().close("server", 1001).on(2).setup(STANDARD),
        "warning resumption-unused",
    ),
    "a keepalive timeout": (
        Log(STANDARD).close("client", 1011, "keepalive ping timeout"),
        "error abnormal-close",
    ),
    "a gap in place of a result": (
        goes_on(calling().line("recorder", event="gap", reason="full"), 40_000),
        "warning trace-gap",
    ),
}

SILENT = {
    "a call dropped and answered": goes_on(calling().app("state", pending=[]).result(), 1100),
    "a call dropped as it is cancelled": goes_on(calling().cancel().app("state", pending=[]), 1100),
    "going ready to fall back": thinking().app("fallback").app("state", busy=False).close(),
    "going ready on a barge-in": thinking().interrupted().app("state", busy=False),
    "a later hang-up": thinking().wait(1100).close(),
    "a trace that simply ends": calling(),
    "context while busy": thinking().client({"clientContent": {"turns": []}}),
    "busy with a call open": goes_on(calling().app("state", busy=True), 6000),
    "a long think with a slow tool": goes_on(thinking().wait(11_000).call(), 26_000),
    "a quiet line": goes_on(Log(STANDARD).mic(), 60_000),
    "a history seed": goes_on(
        Log(STANDARD, historyConfig={"initialHistoryInClientContent": True}).user(), 40_000
    ),
    "a need for more input": Log(STANDARD).server(
        frames.content(turnComplete=True, turnCompleteReason="NEED_MORE_INPUT")
    ),
    "a result that crosses its cancellation": calling().cancel().wait(200).result(),
    "the same arguments after the answer": calling().result().call("c2", args={"for": "c1"}),
    "an interim result to 3.8": calling().result(willContinue=True).result(),
    "an error to unstick a session": (
        calling().cancel().close("server").on(2).setup(STANDARD).result(ok=False)
    ),
    "no name before 3.8": Log("gemini-2.5-flash-native-audio").call().result(name=None),
    "an unknown model": Log("gemini-9-live", tools=tool(behavior="BLOCKING")).user().turn("NEW"),
    "a token in a page": opened(browser=True, credential="ephemeral"),
    "a key on a server": opened(credential="api_key"),
    "a file sent in a burst": streaming(32_000, 20),
    "audio in an activity": (
        Log(STANDARD, **MANUAL).client({"realtimeInput": {"activityStart": {}}}).mic()
    ),
    "a flush in time": goes_on(
        Log(STANDARD).app("state", playback_ms=900).interrupted().app("playback_flushed"), 1000
    ),
    "a pause before speech": Log(STANDARD).user().server(silence(2500)).say().turn(),
    "carrying on after goAway": goes_on(Log(STANDARD).server(GO_AWAY), 40_000).close(),
    "a new connection first": (
        Log(STANDARD).server(GO_AWAY).on(2).setup(STANDARD).on(1).close("server")
    ),
    "a fresh start by choice": resumable().close().on(2).setup(STANDARD),
    "an unasked-for handle": (
        Log(STANDARD).server(frames.handle("handle-1")).close("server").on(2).setup(STANDARD)
    ),
}


@pytest.mark.parametrize("name", FIRES)
def test_it_fires(name):
    log, expected = FIRES[name]
    assert [f"{finding.severity} {finding.rule}" for finding in log.findings()] == [expected]


@pytest.mark.parametrize("name", SILENT)
def test_it_is_no_finding(name):
    assert SILENT[name].findings() == []


def test_every_rule_has_a_session_that_fires_it():
    cases = json.loads((CASES / "expected.json").read_text())
    fired = {rule for rules in cases.values() for rule in rules}
    assert fired | {expected.split()[1] for _, expected in FIRES.values()} == set(RULES)


def test_a_close_points_at_the_finding_that_explains_it():
    log = Log(THINKING, tools=tool(behavior="BLOCKING")).close("server", 1007, "Invalid argument")
    assert log.findings()[-1].message.endswith("Invalid argument. See blocking-tool at step 1.")


def test_a_rule_that_a_gap_silences_is_listed_as_not_checked():
    report = tracekit.check(FIRES["a gap in place of a result"][0].write())
    reasons = {one.rule: one.reason for one in report.not_checked}
    assert reasons["call-unanswered"] == "events are missing at step 7"
