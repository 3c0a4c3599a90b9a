"""Agents in each framework, with no tracekit code in them, recorded against the local server."""

import json
from pathlib import Path

import pytest

import tracekit
from integration.agent_calls import FRAMEWORKS, HERE, call_ids, command, parts, record
from tracekit.protocol import parts as p
from tracekit.protocol.frameworks import FRAMEWORKS as TRAITS
from tracekit.replay.model.live_server import DUMMY_KEY
from tracekit.replay.model.messages import STANDARD, THINKING

OF_THEIR_TIME = "gemini-2.5-flash-native-audio-latest"  # the oldest releases predate the others
HEALTHY = {
    "pipecat": (
        *("healthy", "speaks", "reconnects", "bridged"),
        *("caller-leaves", "caller-leaves-room", "other-leaves-room"),
    ),
    "livekit": ("healthy", "speaks", "reconnects", "declines"),
    "adk": ("healthy", "reconnects", "declines", "caller-leaves", "server-closes"),
    "node": ("healthy",),
}
WRONG = {
    "pipecat": ("raises", "hangs", "forgets", "clipped", "stale", "dead-mic"),
    "livekit": ("raises", "hangs", "clipped", "stale", "dead-mic"),
    "adk": ("raises", "hangs"),
}
# The finding, the file whose line ends in `# VARIANT`, and each framework's setting in the advice.
EXPECTED = {
    "raises": (
        "uncaught-exception",
        "billing.py",
        ("result_callback", "ToolError", "on_tool_error"),
    ),
    "hangs": ("call-lost-on-disconnect", "billing.py", ()),
    "forgets": ("call-lost-on-disconnect", "{}_agent.py", ()),
    "clipped": ("reply-cut-off", "{}_agent.py", ("stop_when_done", "shutdown()")),
    "stale": ("stale-playback", None, ("InterruptionFrame", "clear_buffer")),
    "dead-mic": ("dead-microphone", None, ("audio_in_enabled", "RoomOptions")),
}


def findings(trace):
    return tracekit.check(next(Path("traces").glob(f"*{trace.header.trace_id}.jsonl"))).findings


def only(trace, rule):
    (finding,) = [finding for finding in findings(trace) if finding.rule == rule]
    return finding


def warnings(trace):
    """Many calls share one event loop here, so on a busy machine their audio is really choppy."""
    found = [finding.rule for finding in findings(trace) if finding.severity != "info"]
    return [rule for rule in found if rule != "choppy-playback"]


def assert_names_line(finding, file, variant):
    lines = (HERE / "agents" / file).read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {variant}")]
    assert (Path(finding.at[0].file).name, finding.at[0].line) == (file, line)


def assert_private(cli):
    text = "".join(path.read_text() for path in Path("traces").glob("*.jsonl"))
    secrets = ("INV-", "overdue", "handle-1", DUMMY_KEY, str(HERE))
    assert not [secret for secret in secrets if secret in text]
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize("model", [STANDARD, THINKING])
@pytest.mark.parametrize("name", FRAMEWORKS)
async def test_healthy_calls_get_no_warning_and_one_trace_each(name, model, cli):
    traces = await record(name, *HEALTHY[name], model=model)
    for variant, trace in traces.items():
        assert warnings(trace) == [], variant
        noted = {"reply-cut-off", "dead-microphone"} & {one.rule for one in findings(trace)}
        assert not noted or variant == "server-closes", variant
        assert (trace.header.model, trace.header.tags["framework"]) == (model, name)
        assert name == "livekit" or trace.header.tags["session"] == variant
        assert parts(trace, p.ToolFinished)[-1].ok == (variant != "declines")
        assert len(parts(trace, p.UserSpeechEnd)) == (variant == "speaks")
        side = "caller" if variant.startswith("caller-leaves") else "app"
        assert {hang_up.by for hang_up in parts(trace, p.HangUp)} == {side}, variant
        assert len(parts(trace, p.Open)) == 1 + (variant in ("reconnects", "bridged"))
    if name != "adk":
        assert "caller" in {event.dir for event in traces["healthy"].events}
        assert parts(traces["healthy"], p.PlaybackFlushed) and parts(
            traces["healthy"], p.PlaybackDrained
        )
    assert_private(cli)


@pytest.mark.parametrize("name", [*FRAMEWORKS, "node"])
async def test_a_healthy_call_through_the_proxy_gets_no_warning(name, cli):
    (trace,) = (await record(name, "healthy", model=THINKING, source="proxy")).values()
    assert trace.header.source == "proxy" and warnings(trace) == []
    assert [type(part) for part in parts(trace, p.ToolCall, p.ToolResponse)] == [
        p.ToolCall,
        p.ToolResponse,
    ]
    assert [part.framework for part in parts(trace, p.Open)] == [name]
    assert_private(cli)


@pytest.mark.parametrize("name", FRAMEWORKS)
async def test_seven_calls_at_once_each_get_their_own_fault_and_line(name, cli):
    healthy = [f"healthy{number}" for number in range(7 - len(WRONG[name]))]
    traces = await record(name, *WRONG[name], *healthy)
    for variant, trace in traces.items():
        signalled = {part.call_id for part in parts(trace, p.ToolStarted, p.ToolFinished)}
        assert list(signalled) == call_ids(trace) == [f"call-{variant}"]
    for variant in healthy:
        assert warnings(traces[variant]) == []
    for variant in WRONG[name]:
        rule, file, settings = EXPECTED[variant]
        finding = only(traces[variant], rule)
        if file:
            assert_names_line(finding, file.format(name), variant)
        if settings:
            assert settings[FRAMEWORKS.index(name)] in finding.help
        others = {other for other, *_ in EXPECTED.values()} - {rule}
        assert not others & set(warnings(traces[variant]))
    assert "KeyError" in only(traces["raises"], "uncaught-exception").message
    assert [part.ok for part in parts(traces["raises"], p.ToolFinished)] == [False]
    assert_private(cli)


@pytest.mark.parametrize("name", FRAMEWORKS)
async def test_under_instrument_a_blocking_tool_is_named_with_its_line(name):
    traces = await record(name, "blocks", "healthy", source="instrument")
    assert all(parts(trace, p.ToolFinished) for trace in traces.values())
    guilty = only(traces["blocks"], "receiver-stalled")
    assert_names_line(guilty, "billing.py", "blocks")
    for finding in findings(traces["healthy"]):
        assert finding.severity == "info" or traces["blocks"].header.trace_id[:8] in finding.message


@pytest.mark.parametrize(
    ("name", "variant", "rule", "blames", "setting"),
    [
        ("pipecat", "async-tool", "scheduling-unsupported", "framework", "cancel_on_interruption"),
        ("livekit", "no-level", "bad-thinking-level", "client", "RealtimeModel"),
    ],
)
async def test_the_settings_that_the_docs_warn_of(name, variant, rule, blames, setting):
    """When a release mends one, take it out of docs/frameworks.md."""
    finding = only((await record(name, variant, model=THINKING))[variant], rule)
    assert finding.blames == blames and setting in finding.help


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_faults_that_the_docs_find_in_every_framework(name, cli):
    expected = {
        "duplicate-result": "duplicate-response",
        "dropped-connection": "result-across-reconnect",
        "cancelled-call": "response-after-cancel",
    }
    tool = ("--tool", "lookup_invoice", "--args", '{"invoice_id": "INV-slow"}')
    chosen = (word for scenario in expected for word in ("--scenario", scenario))
    result = cli("test", *tool, *chosen, "--format", "json", "--", *command(name), STANDARD)
    verdicts = {one["name"]: one for one in json.loads(result.stdout)["scenarios"]}
    for scenario, rule in expected.items():
        helps = {one["rule"]: one["help"] for one in verdicts[scenario]["findings"]}
        assert helps[rule].startswith("This is a fault in")


@pytest.mark.parametrize("name", ["adk", "pydantic_ai"])
async def test_a_mark_from_the_apps_send_path_goes_to_its_own_call(name):
    traces = await record(name, "marks", "healthy")
    assert parts(traces["marks"], p.UserSpeechEnd)
    assert not parts(traces["healthy"], p.UserSpeechEnd)


@pytest.mark.parametrize("name", FRAMEWORKS)
async def test_the_oldest_supported_release_reports_its_tools_and_its_hang_up(name):
    fails = "declines" if name == "adk" else "raises"  # which would end that release's run_live
    traces = await record(f"{name}-oldest", "healthy", fails, model=OF_THEIR_TIME)
    assert {opened.framework_version for opened in parts(traces["healthy"], p.Open)} == {
        TRAITS[name].oldest
    }
    assert warnings(traces["healthy"]) == []
    assert [part.ok for part in parts(traces["healthy"], p.ToolFinished)] == [True]
    assert [part.by for part in parts(traces["healthy"], p.HangUp)] == ["app"]
    assert name == "adk" or parts(traces["healthy"], p.PlaybackFlushed)
    assert [part.ok for part in parts(traces[fails], p.ToolFinished)] == [False]
    if fails == "raises":
        assert_names_line(only(traces[fails], "uncaught-exception"), "billing.py", fails)


async def test_pipecat_declares_blocking_tools_on_gemini_4_with_thinking():
    """When a release mends it, take it out of docs/frameworks.md and rules/frameworks.py."""
    (trace,) = (await record("pipecat", "healthy", model="gemini-4-live")).values()
    assert only(trace, "blocking-tool").blames == "framework"
