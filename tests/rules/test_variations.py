"""The faults of `tests/field` with other timings, models and orders, beside their near misses.

Each row is a conversation and all that it gives, the same raw and hashed. `a < b` is caused by b.
"""

import json

import pytest

import tracekit
from tests.logs import CASES, FIELD, STANDARD, THINKING, Log, imported
from tests.rules.test_endings import ENDINGS
from tests.rules.test_rules import (
    FIRES,
    GO_AWAY,
    MANUAL,
    calling,
    goes_on,
    resumable,
    thinking,
    tool,
    untimed,
    without_client_frames,
)
from tracekit.replay.model import messages
from tracekit.rules.catalogue import GROUPS, RULES

OLD = "gemini-3.1-flash-live-preview"
QUIET = 60
STALL = "warning server-stall"
WAITED = "info server-stall < "


def spoke(model=OLD, **setup):
    return Log(model, **setup).voice(1200).voice(300, QUIET)


def answered(model=OLD):
    return spoke(model).heard().reply()


def hangs_up(log, ms=12_000):
    return log.wait(ms).close()


def mutes(log):
    return log.client({"realtimeInput": {"audioStreamEnd": True}})


def gap(log):
    return log.line("recorder", event="gap", reason="full")


def clicks(log):
    for _ in range(12):
        log.wait(1000).voice(100)
    return log


def cut(log, times=1, after=500):
    for _ in range(times):
        log.wait(500).say(1000).say(1000).say(1000).wait(after).interrupted().turn()
    return log


def resume(log, handle="handle-1", model=STANDARD):
    return log.on(log.conn + 1).setup(model, sessionResumption={"handle": handle})


def asked_and_saved():
    return Log(STANDARD, sessionResumption={}).user().reply().handle().close()


def told_a_result():
    asked = Log(STANDARD, sessionResumption={}).user().call().result().reply()
    return asked.user("It is paid").reply()


def lost_call(model=STANDARD):
    return resume(Log(model).user().call().handle().turn().wait(2000).close(), model=model)


def blocked(model=STANDARD, **declared):
    return Log(model, tools=tool(**declared)).user().call(name="pay").wait(300).interrupted()


def pays(log, ms=600, **more):
    return goes_on(log.wait(ms).result(name="pay", **more).reply(), 1500)


def requiring(form, *names):
    schema = {"type": "OBJECT", "properties": {"for": {}}, "required": list(names)}
    return Log(STANDARD, tools=tool(**{form: schema})).user()


def unresumable(log):
    return log.server({"sessionResumptionUpdate": {"resumable": False}})


def result_part(call_id):
    part = {"functionResponse": {"id": call_id, "name": "other", "response": {}}}
    return {"clientContent": {"turns": [{"role": "user", "parts": [part]}]}}


def framework(name):
    return Log().line("client", event="open", framework=name).setup(STANDARD).user()


def task(log, event="task_failed", **more):
    return log.app(event, call_id="c1", ran_ms=40, exception_type="KeyError", **more)


SILENCE = {
    "heard, with no microphone in the log": (hangs_up(Log(OLD).heard()), STALL),
    "heard, seen from the server's side": (
        goes_on(Log().line(None, event="header", model=OLD).heard(), 31_000),
        STALL,
    ),
    "the second question": (hangs_up(answered().wait(2000).voice(1200).heard()), STALL),
    "asking again and again": (
        hangs_up(spoke().wait(4500).voice(1200).wait(4500).voice(1200), 500),
        STALL,
    ),
    "one finding for a long wait": (hangs_up(goes_on(spoke(), 35_000), 35_000), STALL),
    "a late answer": (spoke().wait(35_000).reply(), STALL),
    "a typed turn on 3.8": (hangs_up(Log(STANDARD).user()), STALL),
    "a typed barge-in": (hangs_up(Log(STANDARD).user().say().user().interrupted().turn()), STALL),
    "a frozen reply on 3.8": (hangs_up(Log(STANDARD).user().say(400)), STALL),
    "a mute after a question": (hangs_up(mutes(answered().voice(600))), STALL),
    "a framework's hang-up, then its close": (
        Log(OLD).user().wait(12_000).app("hang_up", by="caller").close(),
        STALL,
    ),
    "a result that is never spoken": (hangs_up(calling().result()), "warning result-never-spoken"),
    "a typed barge-in whose answer has only a transcript": (
        hangs_up(
            Log(OLD)
            .user()
            .say()
            .user()
            .interrupted()
            .turn()
            .server(messages.content(outputTranscription={"text": "4"}))
            .done()
            .turn()
        ),
        "",
    ),
    "dictation to a model that is not named": (
        hangs_up(mutes(Log().voice(1200)).heard().done()),
        "",
    ),
    "a quick hang-up": (hangs_up(spoke().heard(), 9000), ""),
    "a trace that simply ends": (goes_on(spoke().heard(), 12_000), ""),
    "the server ends it": (spoke().heard().wait(12_000).close("server"), ""),
    "a move to a new connection": (hangs_up(spoke().on(2).setup(OLD).on(1)), ""),
    "a hang-up while IN_PROGRESS": (hangs_up(thinking(), 20_000), ""),
    "speech that 3.8 may ignore": (hangs_up(spoke(STANDARD).heard(), 40_000), ""),
    "speech that a framework reports to 3.8": (hangs_up(Log(STANDARD).app("user_speech_end")), ""),
    "proactive audio on 2.5": (
        hangs_up(spoke("gemini-2.5-flash-native-audio", proactivity={"proactiveAudio": True})),
        "",
    ),
    "speech to an unknown newer model": (hangs_up(spoke("gemini-5-live").heard()), ""),
    "a transcript that trails its answer": (hangs_up(spoke().reply().wait(800).heard()), ""),
    "a cough": (hangs_up(answered().wait(3000).voice(500).voice(500, QUIET)), ""),
    "typing": (hangs_up(clicks(answered())), ""),
    "a click as the caller mutes": (hangs_up(mutes(answered().voice(100)), 40_000), ""),
    "a long monologue": (Log(OLD).voice(2000).heard().voice(31_000).heard().reply(), ""),
    "a server that waits for more": (
        hangs_up(spoke().heard().server(messages.content(waitingForInput=True))),
        "",
    ),
    "an activity that is still open": (
        hangs_up(Log(OLD, **MANUAL).client({"realtimeInput": {"activityStart": {}}}).voice(1200)),
        "",
    ),
    "a reply that lacks only turnComplete": (hangs_up(Log(OLD).user().say(400).done()), ""),
    "a silent result to a blocking call": (
        hangs_up(Log(OLD).user().call().result(scheduling="SILENT"), 40_000),
        "",
    ),
    "no times": (untimed(hangs_up(spoke().heard())), ""),
    "a gap": (hangs_up(gap(spoke().heard())), "warning trace-gap"),
}

TURNS = {
    "speech that a framework never sends": (
        goes_on(
            framework("pipecat").reply().app("state", mic=True).wait(9000).app("user_speech_end"),
            9000,
        ),
        "warning dead-microphone",
    ),
    "echo, five times": (cut(Log(OLD), 5), "warning repeated-interruption"),
    "echo, seen from the server's side": (
        without_client_frames(cut(Log(OLD), 3)),
        "warning repeated-interruption",
    ),
    "twice": (cut(Log(OLD), 2), ""),
    "not in a row": (cut(cut(Log(OLD), 2).reply(), 2), ""),
    "an impatient caller": (cut(Log(OLD), 4, after=2500), ""),
    "typed interruptions": (
        Log(OLD)
        .user()
        .say(900)
        .user()
        .interrupted()
        .turn()
        .say(900)
        .user()
        .interrupted()
        .turn()
        .say(900)
        .user()
        .interrupted()
        .turn(),
        "",
    ),
    "a turn cut short, with no times": (untimed(Log(OLD).say(800).turn()), "info turn-cut-short"),
    "filler before a call": (Log(STANDARD).user().say(800).call().turn(), ""),
    "an empty turn at IDLE": (Log(THINKING).user().turn("IDLE"), "info empty-turn"),
    "silent filler": (Log(THINKING).user().turn("IN_PROGRESS"), ""),
    "a turn that holds only a call": (calling(), ""),
    "a pause taken for the end": (
        spoke(STANDARD).voice(500).interrupted().turn(),
        "info caller-cut-off",
    ),
    "a barge-in after turnComplete": (answered().wait(200).interrupted(), ""),
    "a second typed turn": (Log(OLD).user().user().interrupted().turn(), ""),
    "busy after the caller's barge-in": (
        goes_on(cut(Log(OLD).app("state", busy=True).user().wait(2000)), 6000),
        "",
    ),
    "busy after a reconnection": (
        goes_on(resume(resumable().user().close("server", 1001)).app("state", busy=True), 6000),
        "warning stuck-busy",
    ),
    "a queue that is cut off": (
        Log(OLD).user().reply().app("state", playback_ms=900).close(),
        "info reply-cut-off",
    ),
    "a caller who hangs up early": (
        framework("livekit").say(900).close().app("hang_up", by="caller", unplayed_ms=800),
        "",
    ),
    "an app that hangs up early": (
        framework("livekit").say(900).app("hang_up", by="app", unplayed_ms=800).close(),
        "info reply-cut-off",
    ),
    "a framework that plays on after its close": (
        framework("pipecat").reply().app("state", playback_ms=900).close(),
        "",
    ),
    "a queue that is reported late": (
        goes_on(
            Log(OLD)
            .app("state", playback_ms=0)
            .reply(20)
            .say(1000)
            .say(1000)
            .say(1000)
            .done()
            .wait(500)
            .app("state", playback_ms=2500),
            2000,
        ),
        "",
    ),
}

CALLS = {
    "a missing argument": (
        requiring("parameters", "for", "amount").call(name="pay"),
        "warning missing-argument",
    ),
    "no arguments at all": (
        requiring("parameters_json_schema", "for").server(
            {"toolCall": {"functionCalls": [{"id": "c1", "name": "pay"}]}}
        ),
        "warning missing-argument",
    ),
    "an argument whose name gets hashed": (
        requiring("parameters", "Mei Lin").call(name="pay", args={"Mei Lin": 1}),
        "",
    ),
    "a tool that was declared again": (
        requiring("parameters", "amount")
        .client({"contextUpdate": {"tools": tool()}})
        .call(name="pay"),
        "",
    ),
    "a dropped call on 3.1": (pays(blocked(OLD).turn()), "warning call-dropped-by-interruption"),
    "a late cancellation": (goes_on(blocked(OLD).wait(300).result(name="pay").cancel(), 1500), ""),
    "a result that crosses the interruption": (pays(blocked(OLD).turn(), 100), ""),
    "an error for a dropped call": (pays(blocked(OLD).turn(), ok=False), ""),
    "a call that does not block": (pays(blocked().turn()), ""),
    "a swallowed exception": (
        hangs_up(calling().wait(400).app("state", pending=[])),
        "warning call-forgotten",
        "warning call-lost-on-disconnect < call-forgotten",
        WAITED + "call-lost-on-disconnect",
    ),
    "a task that fails at once": (
        hangs_up(task(calling()).app("state", pending=[])),
        "error call-unanswered",
        "warning call-forgotten < call-unanswered",
        WAITED + "call-unanswered",
    ),
    "an exception that ends the connection": (
        task(calling()).close(code=1011),
        "error call-unanswered",
    ),
    "a failure that is answered": (task(calling(), caught_by="app").result(ok=False).reply(), ""),
    "going ready because a task failed": (
        hangs_up(task(thinking().call().turn("IN_PROGRESS")).app("state", busy=False), 3000),
        "error call-unanswered",
        "error reset-on-turn-complete < call-unanswered",
    ),
    "a reset after the audio has played": (
        goes_on(
            thinking()
            .call()
            .app("state", pending=["c1"])
            .turn("IN_PROGRESS")
            .wait(800)
            .app("state", busy=False, pending=[]),
            1500,
        ),
        "error reset-on-turn-complete",
    ),
    "a call that the model gave up on, at the end of a replay": (
        thinking().call().turn("IDLE").wait(2000).close("server", 1000, "tracekit is done"),
        "error pending-call-at-idle",
        "warning call-lost-on-disconnect < pending-call-at-idle",
    ),
    "a call lost in a drop": (
        calling().close("server", 1006),
        "error abnormal-close",
        "warning call-lost-on-disconnect < abnormal-close",
    ),
    "a framework that hangs up with a call open": (
        framework("pipecat").call().turn().close(),
        "warning call-lost-on-disconnect",
    ),
    "a tool that raises inside a framework": (
        task(framework("pipecat").call(), caught_by="framework").result(ok=False).reply(),
        "warning uncaught-exception",
    ),
    "calls dropped at an interruption": (
        goes_on(calling().interrupted().turn().app("state", pending=[]), 1500),
        "warning call-forgotten",
    ),
    "a blocking call dropped at an interruption": (
        goes_on(blocked(OLD).app("state", pending=["c1"]).turn().app("state", pending=[]), 1500),
        "",
    ),
    "a real reset": (
        hangs_up(calling().app("state", pending=[]), 3000),
        "error reset-on-turn-complete",
        "warning call-lost-on-disconnect < reset-on-turn-complete",
    ),
    "two calls with one id, one answered": (
        goes_on(calling().call(name="pay").turn().result().app("state", pending=[]), 1500),
        "warning call-forgotten",
    ),
    "two calls with one id, both answered": (
        calling().call(args={"for": "another"}).result().result().reply(),
        "",
    ),
    "calls let go at a hang-up": (
        calling().wait(2000).app("state", pending=[]).close(),
        "warning call-lost-on-disconnect",
    ),
    "a failure reported after its response": (
        calling()
        .result()
        .app("tool_finished", call_id="c1", ok=False)
        .app("action_confirmed", call_id="c1", outcome="success"),
        "error completion-before-result",
    ),
}

LOST = "warning call-lost-on-disconnect"
RESUMING = {
    "a lost call on gemini-4-live": (
        lost_call("gemini-4-live").user("Hello?").turn(),
        LOST,
        "info empty-turn < lost-call-not-closed",
        "warning lost-call-not-closed",
    ),
    "a lost call on 3.1": (lost_call(OLD).user("Hello?").turn(), LOST, "info empty-turn"),
    "a lost call that does no harm": (lost_call().user("Hello?").reply(), LOST),
    "history after a handle": (
        resume(asked_and_saved()).client(
            {
                "clientContent": {
                    "turns": [
                        {"role": "user", "parts": [{"text": "Is my invoice overdue?"}]},
                        {"role": "model", "parts": [{"text": "No."}]},
                    ]
                }
            }
        ),
        "warning turn-resent",
    ),
    "a turn that the handle predates": (resume(resumable().user().reply().close()).user(), ""),
    "a turn that was never answered": (
        resume(resumable().user().handle("handle-2").close(), "handle-2").user(),
        "",
    ),
    "the same nudge after each resumption": (
        resume(resume(asked_and_saved()).user("Go on").reply().handle("h2").close(), "h2").user(
            "Go on"
        ),
        "",
    ),
    "a later turn sent again": (
        resume(told_a_result().handle().close()).user("It is paid"),
        "warning turn-resent",
    ),
    "the same words about another call": (
        resume(told_a_result().user("And?").call("c2").result("c2").handle().close()).user(
            "It is paid"
        ),
        "",
    ),
    "the same words about a call that was already open": (
        resume(
            resumable()
            .user()
            .call()
            .call("c2")
            .result()
            .user("It is paid")
            .result("c2")
            .reply()
            .handle("h2")
            .close(),
            "h2",
        ).user("It is paid"),
        "",
    ),
    "the opening turn again after two calls": (
        resume(
            told_a_result().user("And?").call("c2").result("c2").reply().handle().close()
        ).user(),
        "warning turn-resent",
    ),
    "the same words later on": (resume(asked_and_saved()).user("And?").reply().user(), ""),
    "the same words to a new session": (asked_and_saved().on(2).setup(STANDARD).user(), ""),
    "an old handle": (
        resume(resumable().handle("handle-2").wait(1500).close()),
        "warning handle-outdated",
    ),
    "a handle that had only just come": (
        resume(resumable().handle("handle-2").wait(500).close()),
        "",
    ),
    "a handle that was never read": (
        resume(
            resumable()
            .handle("handle-2")
            .wait(900)
            .app("reading_stopped", waited_ms=900, read=3)
            .close()
            .wait(900)
        ),
        "",
    ),
    "an older handle after the newer was tried": (
        resume(resume(resumable().handle("handle-2").wait(1500).close(), "handle-2").close()),
        "",
    ),
    "a good handle forgotten": (
        resume(unresumable(resumable()).close("server", 1001), None),
        "warning handle-outdated",
        "warning resumption-unused < handle-outdated",
    ),
    "a good handle forgotten at goAway": (
        resume(unresumable(resumable()).server(GO_AWAY).close(), None),
        "warning handle-outdated",
    ),
    "a new session by choice": (resume(unresumable(resumable()).close(), None), ""),
    "the end of a replay": (
        goes_on(Log(STANDARD).server(GO_AWAY), 60_000).close("server", 1000, "tracekit is done"),
        "",
    ),
}

REFUSED = "error abnormal-close < malformed-frame"
FRAMES = {
    "audio before setup": (Log().mic().setup(STANDARD), "error malformed-frame"),
    "no setup, and a refusal": (
        Log().user().close("server", 1007),
        "error malformed-frame",
        REFUSED,
    ),
    "no setup after a handshake": (
        Log().line("client", event="open").user(),
        "error malformed-frame",
    ),
    "a log that starts mid-call": (Log().user().reply().close().on(2).setup(STANDARD), ""),
    "no setup, and no answer": (
        hangs_up(Log().user()),
        "error malformed-frame",
    ),
    "the last lines of a log": (Log().result().close("server", 1008), "error abnormal-close"),
    "a log of one client frame": (Log().user().close(), ""),
    "a gap in place of setup": (
        gap(Log(STANDARD).close().on(2)).user().close(),
        "warning trace-gap",
    ),
    "a list for a response": (calling().result(response=[1, 2]), "error malformed-frame"),
    "no response": (calling().result(response=None), ""),
    "results at the top level": (
        calling().client({"functionResponses": [{"id": "c1"}]}),
        "error malformed-frame",
    ),
    "an old result in the history": (calling().client(result_part("c0")), ""),
    "an unknown key that is refused": (
        Log(STANDARD).client({"Mei Lin": 1}).mic().close("server", 1007),
        "error malformed-frame",
        REFUSED,
    ),
    "an unknown key": (Log(STANDARD).client({"newFeature": 1}).user().reply().close(), ""),
    "an unknown key long before a refusal": (
        Log(STANDARD).client({"newFeature": 1}).wait(9000).close("server", 1007),
        "error abnormal-close",
    ),
    "audio that 3.8 ignores": (
        hangs_up(Log(STANDARD).client({"realtimeInput": {"mediaChunks": [{}]}}).wait(50).user()),
        "error unsupported-setting",
        STALL + " < unsupported-setting",
    ),
}

ROWS = SILENCE | TURNS | CALLS | RESUMING | FRAMES | ENDINGS


def given(path):
    return [
        f"{one.severity} {one.rule}" + (f" < {one.caused_by.rule}" if one.caused_by else "")
        for one in tracekit.check(path).findings
    ]


@pytest.mark.parametrize("name", ROWS)
def test_a_conversation_gives_these_findings(name):
    log, *expected = ROWS[name]
    path = log.write()
    assert given(path) == given(imported(path)) == [*filter(None, expected)]


def test_every_rule_has_a_session_that_fires_it():
    """Each of these lists is compared with what its sessions really give, here or elsewhere."""
    cases, field = (json.loads((one / "expected.json").read_text()) for one in (CASES, FIELD))
    fired = {rule for rules in cases.values() for rule in rules}
    fired |= {one["rule"] for one in field.values()}
    rows = (*FIRES.values(), *ROWS.values())
    fired |= {finding.split()[1] for _, *findings in rows for finding in findings if finding}
    fired |= {rule.name for rule in GROUPS["Caller"]}  # tests/rules/caller has theirs
    fired |= {rule.name for rule in GROUPS["Testing"]}  # and tests/rules/test_testing.py
    fired.add("invalid-request")  # tests/rules/test_fields.py has its sessions
    assert fired == {name for name, rule in RULES.items() if not rule.on_request}


def test_a_failed_task_leads_with_its_exception_and_its_line():
    line = {"file": "agent/billing.py", "line": 88, "function": "refund"}
    log = hangs_up(task(calling(), at=[line]), 12_100)
    cause, effect = log.findings()
    assert cause.message == (
        "lookup c1 was never answered. Its task ended with KeyError 40 ms after it started."
    )
    assert [place[:3] for place in cause.at] == [tuple(line.values())]
    assert effect.message == "The caller waited 12.1 s in silence and hung up."
    assert effect.caused_by == (cause.rule, cause.seq)


def test_a_consequence_does_not_repeat_what_its_cause_said():
    cause, effect = task(calling()).app("state", pending=[]).wait(2000).close().findings()
    assert "KeyError" in cause.message and effect.message.endswith("did not answer it.")


def test_a_framework_gets_its_own_advice_and_its_own_faults():
    [finding] = framework("pipecat").call().cancel().wait(1100).result().findings()
    assert finding.blames == "framework"
    assert finding.help.startswith("This is a fault in Pipecat itself")
    log = Log().line("client", event="open", framework="pipecat").setup(THINKING, tools=tool())
    assert log.findings() == []
