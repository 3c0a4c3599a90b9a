"""Each framework's own agent, recorded through a tool call against the local server."""

import asyncio
from pathlib import Path

import pytest

from tests.capture.launch.apps import RECORD, run
from tests.capture.proxy.rig import rules, traces, trusting
from tracekit.protocol import parts as p
from tracekit.replay.server import messages
from tracekit.replay.server.live_server import DUMMY_KEY, LiveServer
from tracekit.replay.server.messages import STANDARD, THINKING

HERE = Path(__file__).parent
FRAMEWORKS = ("pipecat", "livekit", "adk")
ANSWER = "It is ten days overdue."


async def speak(peer, words, status):
    await peer.send(messages.audio(80, words), {}, messages.audio(80))
    await asyncio.sleep(0.2)
    await peer.send(messages.content(generationComplete=True), messages.turn_complete(status))


async def tool_round(peer):
    """The order that the real service was recorded in, for the model and tool that were set up."""
    setup = await peer.accept()
    await peer.send(messages.handle("handle-1"))
    await peer.expect(p.Part, lambda part: part.kind in ("client_content", "realtime_text"))
    thinking = setup.model == THINKING
    if thinking:
        await speak(peer, "Let me check.", "IN_PROGRESS")
        await asyncio.sleep(0.3)
    await peer.send(messages.tool_call("call_1", "lookup_invoice", {"invoice_id": "INV-2041"}))
    if not thinking and setup.declarations[0].behavior != "BLOCKING":
        await peer.send(messages.content(generationComplete=True), messages.turn_complete())
    await peer.expect(p.ToolResponse, lambda response: not response.interim)
    await asyncio.sleep(0.2)
    await speak(peer, ANSWER, "IDLE" if thinking else None)


def agent(name):
    if name == "node":
        return "node", "--import", HERE / "offline.js", HERE / "agents/node_agent.js"
    python = HERE / f".venv-{name}/bin/python"
    return python, HERE / "offline.py", HERE / f"agents/{name}_agent.py"


async def record(name, source, *arguments):
    async with LiveServer(tool_round) as server:
        environment = {"GOOGLE_API_KEY": DUMMY_KEY, **trusting(server)}
        flags = ("--proxy", "--upstream", server.url) if source == "proxy" else ()
        if source == "tap":
            environment["GOOGLE_GEMINI_BASE_URL"] = server.url
        result = await run(*RECORD, *flags, "--", *agent(name), *arguments, environment=environment)
    print(result.stderr)
    assert result.code == 0 and ANSWER in result.stdout
    assert "tracekit: recorded 1 trace\n" in result.stderr
    (trace,) = traces()
    assert trace.header.source == source
    return trace


@pytest.mark.parametrize("model", [STANDARD, THINKING])
@pytest.mark.parametrize(
    ("name", "source"),
    [*((name, source) for name in FRAMEWORKS for source in ("tap", "proxy")), ("node", "proxy")],
)
async def test_a_healthy_call_is_recorded_whole_and_private(name, source, model, cli):
    trace = await record(name, source, model)
    parts = [part for event in trace.events for part in event.parts]
    tools = [(type(part), part.id, part.name) for part in parts if part.kind.startswith("tool_")]
    assert tools == [(kind, "call_1", "lookup_invoice") for kind in (p.ToolCall, p.ToolResponse)]
    assert trace.header.model == model
    assert [part.by for part in parts if isinstance(part, p.Close)] == ["client"]
    # On extended thinking Pipecat leaves a tool's behavior to the server's default.
    assert set(rules(trace)) <= (
        {"blocking-tool"} if (name, model) == ("pipecat", THINKING) else set()
    )
    text = next(Path("traces").glob("*.jsonl")).read_text()
    assert not [word for word in ("INV-2041", "overdue", "handle-1", DUMMY_KEY) if word in text]
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize(
    ("name", "variant", "rule"),
    [
        ("pipecat", "async-tool", "scheduling-unsupported"),
        ("livekit", "no-level", "bad-thinking-level"),
        ("adk", "plain-tool", "blocking-tool"),
    ],
)
async def test_the_faults_that_the_docs_list_are_still_there(name, variant, rule):
    """When a release mends one, take it out of docs/frameworks.md."""
    assert rules(await record(name, "tap", THINKING, variant)) == [rule]
