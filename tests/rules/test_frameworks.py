"""What changes when the app runs in a framework, or in JavaScript."""

import pytest

import tracekit
from tests.logs import STANDARD, THINKING, Log, imported
from tests.rules.test_endings import closes_slowly
from tests.rules.test_models import BLOCKING, FOUR, level
from tests.rules.test_rules import tool
from tracekit.protocol.frameworks import FRAMEWORKS, named_in
from tracekit.rules.catalogue import RULES
from tracekit.rules.engine.needs import Need
from tracekit.rules.frameworks import RULES_THAT_LISTEN
from tracekit.rules.javascript import in_javascript, need_in_javascript


def inside(framework, model=STANDARD, version=None, **setup):
    opened = Log().line("client", event="open", framework=framework, framework_version=version)
    return opened.setup(model, **setup)


@pytest.mark.parametrize(
    ("labels", "name", "version"),
    [
        ("google-genai-sdk/1.56.0 gl-python/3.11.7 livekit-agents/1.5.17", "livekit", [1, 5, 17]),
        ("google-adk/2.17.1+remote_reasoning_engine gl-python/3.12.1", "adk", [2, 17, 1]),
        ("pipecat/0.0.108", "pipecat", [0, 0, 108]),
        ("pipecat/0.0.0.dev4", "pipecat", None),
        ("pipecat", "pipecat", None),
        ("google-genai-sdk/3.12.0 gl-python/3.11.7", None, None),
    ],
)
def test_a_handshake_names_the_framework_and_its_release(labels, name, version):
    named = named_in([("X-Goog-Api-Client", labels), ("User-Agent", "pipecat/9.9.9")])
    assert (named.get("framework"), named.get("framework_version")) == (name, version)


def for_an_upgrade(path):
    return [one for one in tracekit.check(path).not_checked if one.need == "framework"]


@pytest.mark.parametrize(
    ("name", "version", "package"),
    [("livekit", [1, 5, 17], "livekit-agents"), ("pipecat", [1, 2, 1], "pipecat-ai")],
)
def test_a_framework_that_is_too_old_leaves_its_rules_not_checked(name, version, package):
    log = inside(name, version=version).user().reply().write()
    for path in (log, imported(log)):
        skipped = for_an_upgrade(path)
        assert {one.rule for one in skipped} == RULES_THAT_LISTEN
        assert all(f"upgrade {package} to" in one.reason for one in skipped)


@pytest.mark.parametrize("version", [[*FRAMEWORKS["livekit"].oldest], [1, 10, 0], None, "old"])
def test_a_supported_or_unknown_release_is_not_told_to_upgrade(version):
    assert for_an_upgrade(inside("livekit", version=version).user().reply().write()) == []


def test_pipecat_has_no_way_to_run_a_tool_on_gemini_4_with_thinking():
    declared = inside("pipecat", FOUR, **level("LOW"), **BLOCKING)
    scheduled = inside("pipecat", FOUR, **level("LOW")).user().call().result(scheduling="WHEN_IDLE")
    for log in (declared, scheduled):
        (finding,) = log.findings()
        assert finding.blames == "framework" and "set no thinking level" in finding.help
    (finding,) = inside("pipecat", THINKING).user().call().result(scheduling="WHEN_IDLE").findings()
    assert "Leave that argument out" in finding.help


def test_livekit_is_told_to_set_the_behavior_that_it_leaves_out_on_gemini_4():
    (finding,) = inside("livekit", FOUR, **level("LOW"), tools=tool()).findings()
    assert finding.severity == "info" and "Give RealtimeModel tool_behavior=" in finding.help
    assert inside("adk", FOUR, **level("LOW"), tools=tool()).findings() == []


def test_a_hang_up_by_an_unknown_side_blames_neither():
    (finding,) = inside("adk").user().say(900).app("hang_up").close().findings()
    assert (finding.rule, finding.message[:17]) == ("reply-cut-off", "The client closed")


@pytest.mark.parametrize("opened", [{"framework": "node"}, {"browser": True}])
def test_a_javascript_client_has_no_frameworks_excuse_and_gets_its_own_spelling(opened):
    log = Log().line("client", event="open", **opened).setup(THINKING, tools=tool())
    (finding,) = log.findings()
    assert finding.severity == "warning" and 'behavior: "NON_BLOCKING"' in finding.help


@pytest.mark.parametrize(
    ("python", "javascript"),
    [
        (
            "Use send_client_content(turn_complete=True).",
            "Use sendClientContent({ turnComplete: true }).",
        ),
        ("Send media as audio= or video=, not media=.", "Send media as audio or video, not media."),
        ("Check playback_ms and model_turn.", "Check playback_ms and modelTurn."),
        ("Wait until interaction_status == IDLE.", "Wait until interactionStatus == IDLE."),
    ],
)
def test_advice_is_respelled_for_javascript(python, javascript):
    assert in_javascript(python) == javascript


def test_no_advice_for_javascript_names_python():
    advice = " ".join(in_javascript(rule.help) for rule in RULES.values())
    assert not [word for word in ("asyncio", "receive()", "send_", "=True") if word in advice]


def test_advice_for_javascript_keeps_to_its_subject():
    assert "Close the session" in in_javascript(RULES["session-outlives-caller"].help)


def test_javascript_is_told_to_supply_evidence_in_signal_frames():
    assert need_in_javascript(Need.EXECUTION.value).endswith(
        'send { tracekit: { event: "tool_started", call_id: call.id } } on the socket'
    )
    advice = " ".join(need_in_javascript(need.value) for need in Need)
    assert not [word for word in ("wrap(", "rec.", "lambda") if word in advice]


@pytest.mark.parametrize(
    ("framework", "place"),
    [("pipecat", "GeminiLiveLLMService("), ("livekit", "RealtimeModel("), ("adk", "client_kwargs")],
)
def test_a_slow_close_is_mended_where_the_framework_takes_the_option(framework, place):
    log = closes_slowly(inside(framework).app("read_late", waited_ms=250)).on(2).setup(STANDARD)
    [finding] = [one for one in log.findings() if one.rule == "slow-close"]
    assert place in finding.help and "genai.Client" not in finding.help
