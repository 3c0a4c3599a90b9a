"""The forms that `tests/cases` has no file for, and the near misses that must stay silent."""

import base64

import pytest

import tracekit
from tests.logs import STANDARD, THINKING, Log
from tracekit.replay.model import messages

MANUAL = {"realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}}}
GO_AWAY = {"goAway": {"timeLeft": "50s"}}


def thinking():
    return Log(THINKING).app("state", busy=True, pending=[]).user().say().turn("IN_PROGRESS")


def calling():
    return Log(STANDARD).user().call().app("state", pending=["c1"]).turn()


def resumable():
    return Log(STANDARD, sessionResumption={}).server(messages.handle("handle-1"))


def streaming(size, gap_ms, count=600, log=None):
    log = log or Log(STANDARD)
    for _ in range(count):
        log.wait(gap_ms).mic(size)
    return log


def goes_on(log, ms):
    return log.wait(ms).server({})


def status(name):
    return messages.content(interactionStatus=name)


def as_part(call_id):
    call = {"id": call_id, "name": "lookup", "args": {"for": "c1"}}
    return messages.content(modelTurn={"parts": [{"functionCall": call}]})


def bare_call(call_id):
    return {"toolCall": {"functionCalls": [{"id": call_id, "name": "hang_up"}]}}


def effect(log, key, status):
    return log.app("side_effect", call_id="c1", key=key, status=status)


def playing():
    return Log(STANDARD).app("state", busy=True).user().say().app("state", playback_ms=400)


def resumed():
    return Log(STANDARD, sessionResumption={"handle": "from-elsewhere"})


def without_client_frames(log):
    log.lines = [line for line in log.lines if line["dir"] != "client" or "event" in line]
    return log


def untimed(log):
    log.lines = [line | {"t_ms": None} for line in log.lines]
    return log


def opened(**fields):
    return Log().line("client", event="open", **fields).setup(STANDARD)


def tool(**more):
    return [{"functionDeclarations": [{"name": "pay", **more}]}]


def silence(ms):
    data = base64.b64encode(bytes(48 * ms)).decode()
    parts = [{"inlineData": {"mimeType": "audio/pcm", "data": data}}]
    return messages.content(modelTurn={"parts": parts})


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
    "a gap in place of a call": (
        goes_on(Log(STANDARD).user().line("recorder", event="gap").turn().user(), 31_000),
        "warning trace-gap",
    ),
    "ready on a status in its own frame": (
        Log(THINKING).user().say().turn().server(status("IN_PROGRESS")).app("state", busy=False),
        "error reset-on-turn-complete",
    ),
    "no more reading, with the wait counted from the turn": (
        thinking().wait(1000).say().wait(2000).app("reading_stopped", waited_ms=3000),
        "error reset-on-turn-complete",
    ),
    "idle in its own frame": (calling().server(status("IDLE")), "error pending-call-at-idle"),
    "busy at idle with a result unspoken": (
        goes_on(thinking().call().result().turn("IDLE"), 5100),
        "warning stuck-busy",
    ),
    "busy after playback": (
        goes_on(playing().turn().wait(8000).app("playback_drained"), 5100),
        "warning stuck-busy",
    ),
    "asking twice in a stall": (
        goes_on(Log(STANDARD).user().wait(20_000).user(), 11_000),
        "warning server-stall",
    ),
    "a stall with a repeated status": (
        goes_on(thinking().wait(20_000).server(status("IN_PROGRESS")), 11_000),
        "warning server-stall",
    ),
    "a stall after a result got an empty turn": (
        goes_on(calling().result().turn().user(), 31_000),
        "warning server-stall",
    ),
    "a stall seen from the server's side": (
        without_client_frames(goes_on(thinking(), 31_000)),
        "warning server-stall",
    ),
    "only an interim result": (
        calling().result(willContinue=True).wait(31_000).close("server"),
        "error call-unanswered",
    ),
    "a call left on the older connection": (
        calling().on(2).setup(STANDARD).on(1).wait(31_000).close(),
        "error call-unanswered",
    ),
    "a repeat with no arguments": (
        Log(STANDARD).server(bare_call("c1")).server(bare_call("c2")),
        "warning repeated-call",
    ),
    "a stray result in a resumed session": (resumed().result(), "warning unknown-call-id"),
    "one of two keys reconciled": (
        effect(
            effect(effect(calling().cancel(), "a", "committed"), "b", "committed"),
            "a",
            "reconciled",
        ),
        "error unreconciled-side-effect",
    ),
    "a wrong rate that starts late": (
        streaming(9600, 100, 125, streaming(3200, 100, 70)),
        "warning sample-rate-mismatch",
    ),
    "a queue that was reported long before": (
        goes_on(playing().wait(2000).interrupted(), 400),
        "error stale-playback",
    ),
    "silence up to generationComplete": (
        Log(STANDARD)
        .user()
        .server(silence(2000))
        .server(messages.content(generationComplete=True)),
        "warning silent-audio",
    ),
}

SILENT = {
    "a call dropped and answered": goes_on(calling().app("state", pending=[]).result(), 1100),
    "a call dropped as it is cancelled": goes_on(calling().cancel().app("state", pending=[]), 1100),
    "going ready to fall back": thinking().app("fallback").app("state", busy=False).close(),
    "going ready on a barge-in": thinking().interrupted().app("state", busy=False),
    "a later hang-up": thinking().wait(1100).close(),
    "a trace that simply ends": calling(),
    "a call delivered again just after its result": goes_on(
        calling().result().call().say().turn(), 40_000
    ),
    "context while busy": thinking().client({"clientContent": {"turns": []}}),
    "busy with a call open": goes_on(calling().app("state", busy=True), 6000),
    "a long think with a slow tool": goes_on(thinking().wait(11_000).call(), 26_000),
    "a quiet line": goes_on(Log(STANDARD).mic(), 60_000),
    "a history seed": goes_on(
        Log(STANDARD, historyConfig={"initialHistoryInClientContent": True}).user(), 40_000
    ),
    "a need for more input": Log(STANDARD).server(
        messages.content(turnComplete=True, turnCompleteReason="NEED_MORE_INPUT")
    ),
    "a result that crosses its cancellation": calling().cancel().wait(200).result(),
    "the same arguments after the answer": calling().result().call("c2", args={"for": "c1"}),
    "an interim result to 3.8": calling().result(willContinue=True).result(),
    "an error to unstick a session": (
        calling().cancel().close("server").on(2).setup(STANDARD).result(ok=False)
    ),
    "no name before 3.8": Log("gemini-2.5-flash-native-audio").call().result(name=None),
    "an unknown model": Log("gemini-9-live", tools=tool(behavior="BLOCKING"))
    .user()
    .say()
    .turn("NEW"),
    "a token in a page": opened(browser=True, credential="ephemeral"),
    "a key on a server": opened(credential="api_key"),
    "a file sent in a burst": streaming(32_000, 20),
    "audio in an activity": (
        Log(STANDARD, **MANUAL).client({"realtimeInput": {"activityStart": {}}}).mic()
    ),
    "a flush in time": goes_on(
        Log(STANDARD).app("state", playback_ms=900).interrupted().app("playback_flushed"), 1000
    ),
    "a pause before speech": Log(STANDARD).user().server(silence(2500)).say().done().turn(),
    "carrying on after goAway": goes_on(Log(STANDARD).server(GO_AWAY), 40_000).close(),
    "a new connection first": (
        Log(STANDARD).server(GO_AWAY).on(2).setup(STANDARD).on(1).close("server")
    ),
    "an unknown status ends IN_PROGRESS": goes_on(
        thinking().say().turn("NEW").app("state", busy=False), 31_000
    ),
    "busy for a new turn as IDLE repeats": goes_on(
        thinking().turn("IDLE").user().server(status("IDLE")), 6000
    ),
    "busy while the answer plays": goes_on(playing().turn(), 8000),
    "a connection left behind with no close": goes_on(thinking().on(2).setup(THINKING), 31_000),
    "a close with a call open and no times": untimed(calling().close()),
    "an answered call seen from the server's side": without_client_frames(
        calling().result().app("state", pending=[]).say().turn().close()
    ),
    "interim results that keep coming": goes_on(
        calling().wait(20_000).result(willContinue=True), 20_000
    ),
    "an id used again for a later request": calling().result().say().turn().call().result(),
    "a part with no id, then its call": goes_on(
        Log(STANDARD).server(as_part(None)).call().result().say().turn(), 31_000
    ),
    "a call, then its part with no id": goes_on(
        calling().server(as_part(None)).result().say().turn(), 31_000
    ),
    "an error to unstick a session from elsewhere": resumed().result(ok=False),
    "a backlog, then the microphone": streaming(3200, 100, 120, streaming(32_000, 10, 5)),
    "a status inside a pause": (
        thinking().server(silence(2500)).server(status("IN_PROGRESS")).say().done().turn("IDLE")
    ),
    "a fresh start by choice": resumable().close().on(2).setup(STANDARD),
    "an unasked-for handle": (
        Log(STANDARD).server(messages.handle("handle-1")).close("server").on(2).setup(STANDARD)
    ),
}


@pytest.mark.parametrize("name", FIRES)
def test_it_fires(name):
    log, expected = FIRES[name]
    assert [f"{finding.severity} {finding.rule}" for finding in log.findings()] == [expected]


@pytest.mark.parametrize("name", SILENT)
def test_it_is_no_finding(name):
    assert SILENT[name].findings() == []


@pytest.mark.parametrize(
    ("handle", "also"), [("handle-1", []), (None, ["duplicate-response"])], ids=["resumed", "new"]
)
def test_a_result_sent_again_is_a_duplicate_unless_the_handle_may_predate_it(handle, also):
    log = resumable().call().result().say().turn().close()
    log.on(2).setup(STANDARD, sessionResumption={"handle": handle}).result()
    assert log.rules() == [*also, "result-across-reconnect"]


def test_a_close_points_at_the_finding_that_explains_it():
    log = Log(THINKING, tools=tool(behavior="BLOCKING")).close("server", 1007, "Invalid argument")
    assert log.findings()[-1].message.endswith("Invalid argument. See blocking-tool at step 1.")


def test_a_rule_that_a_gap_silences_is_listed_as_not_checked():
    report = tracekit.check(FIRES["a gap in place of a result"][0].write())
    reasons = {one.rule: one.reason for one in report.not_checked}
    assert reasons["call-unanswered"] == "events are missing at step 7"
