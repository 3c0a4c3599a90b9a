"""A Node app under `record`, and under a test."""

import os
import shutil
from pathlib import Path

import pytest

import tracekit
from tests.capture.launch.apps import RECORD, run
from tests.capture.proxy.rig import proxy_to, tool_round, traces, trusting
from tests.leaks import leaks
from tracekit.capture.launch import environment
from tracekit.protocol.places import checksum
from tracekit.replay.model.live_server import LiveServer

SOURCE = Path(__file__).with_name("app.mjs")
MODULES = os.environ.get("TRACEKIT_NODE_MODULES", "")
NODE = ("node", "--experimental-websocket", "--no-warnings", "app.mjs")
PLACED = ("setup", "client_content", "tool_response", "close")

pytestmark = [pytest.mark.waits, pytest.mark.skipif(not shutil.which("node"), reason="no Node")]
without_ws = pytest.mark.skipif(not MODULES, reason="TRACEKIT_NODE_MODULES is not set")
each_library = pytest.mark.parametrize(
    "library", ["built-in", pytest.param("ws", marks=without_ws)]
)


@pytest.fixture(autouse=True)
def app(isolated, monkeypatch):
    Path("app.mjs").write_bytes(SOURCE.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.setenv("NODE_PATH", MODULES)


def place(comment):
    lines = SOURCE.read_text().splitlines()
    [number] = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return "app.mjs", number


def node_trusting(server):
    return {"NODE_EXTRA_CA_CERTS": trusting(server)["SSL_CERT_FILE"]}


async def recorded(library, bug="", script=tool_round, **options):
    async with LiveServer(script, **options) as server:
        app = (*NODE, library, server.url.replace("http", "ws"), bug)
        result = await run(*RECORD, "--", *app, environment=node_trusting(server))
    [trace] = traces()
    return result, trace


def assert_placed(trace):
    placed = {event.kind: event.at for event in trace.events if event.at}
    assert {kind: at[-1][:2] for kind, at in placed.items()} == {one: place(one) for one in PLACED}
    assert placed["close"][0].checksum == checksum(SOURCE.read_bytes())
    assert trace.events[0].parts[0].framework == "node"


@each_library
async def test_it_is_recorded_with_the_line_of_each_send(library):
    result, trace = await recorded(library)
    assert (result.code, result.stdout) == (0, "closed 1000\n")
    assert "recorded 1 trace" in result.stderr
    assert [event.kind for event in trace.events][:6] == [
        *("open", "setup", "setup_complete", "mic_audio", "state", "client_content")
    ]
    assert_placed(trace)
    assert leaks(["planted-api-key", "Found it"], Path("traces")) == []


@each_library
async def test_a_tool_that_throws_is_named_with_its_line_and_the_app_dies_as_it_would(library):
    result, _ = await recorded(library, "throws")
    assert result.code == 1 and "RangeError: No invoice 7" in result.stderr
    [finding] = (one for one in tracekit.check("traces").findings if one.rule == "call-unanswered")
    assert finding.at[0][:3] == (*place("throws"), "lookup") and "RangeError" in finding.message
    assert leaks(["Zebulon"], Path("traces")) == []


async def test_a_process_that_is_killed_leaves_a_whole_trace_that_says_so(cli):
    result, _ = await recorded("built-in", "killed")
    assert (result.code, cli("verify").exit_code) == (137, 0)
    assert "call-cut-off" in result.stderr


@each_library
async def test_the_servers_close_is_the_servers(library):
    async def script(peer):
        await peer.accept()
        await peer.close(1011, "Internal error encountered.")

    result, trace = await recorded(library, script=script)
    [close] = (event.parts[0] for event in trace.events if event.kind == "close")
    assert (close.by, close.code, close.reason) == ("server", 1011, "Internal error encountered.")
    assert result.stdout == "closed 1011\n"


@each_library
async def test_a_refused_handshake_is_recorded(library):
    _, trace = await recorded(library, process_request=lambda socket, _: socket.respond(403, ""))
    assert [event.parts[0].handshake_failed for event in trace.events] == [True]


@each_library
async def test_the_call_goes_on_with_no_collector(library):
    variables = environment.in_node({"collector": str(Path("gone").absolute())})
    async with LiveServer(tool_round) as server:
        app = (*NODE, library, server.url.replace("http", "ws"))
        result = await run(*app, environment=variables | node_trusting(server))
    assert result == (0, "closed 1000\n", "tracekit: calls go on unrecorded (ENOENT)\n")


@each_library
async def test_under_a_test_it_reaches_only_our_server_and_has_its_lines(library, tmp_path):
    async with (
        LiveServer(tool_round) as upstream,
        LiveServer(tool_round) as its_own,
        proxy_to(upstream.url, trusting(upstream)) as ours,
    ):
        variables = ours.environment(tmp_path) | environment.in_node({"reroute": True})
        await run(*NODE, library, its_own.url.replace("http", "ws"), environment=variables)
        await ours.finished(30)
    assert not its_own.peers
    assert_placed(*traces())


def test_a_crash_under_a_test_leads_with_the_line_that_threw(cli):
    source = Path("app.mjs").read_text().replace("socket.close(1000)", "")  # the model talks first
    tools = 'tools: [{ functionDeclarations: [{ name: "lookup" }] }], model:'
    Path("app.mjs").write_text(source.replace("model:", tools))
    app = (*NODE, "built-in", "wss://127.0.0.1:9", "throws")
    cli("test", "--scenario", "delayed-success", "--tool", "lookup", "--timeout", 120, "--", *app)
    [crash] = (one for one in tracekit.check("traces").findings if one.rule == "crash")
    assert crash.at[0][:2] == place("throws")


def test_the_apps_own_node_options_stay_and_ours_are_not_repeated():
    once = environment.in_node({}, {"NODE_OPTIONS": "--no-warnings"})
    assert once["NODE_OPTIONS"].endswith('preload.cjs" --no-warnings')
    assert environment.in_node({}, once) == once


def test_it_says_when_node_made_no_call(cli):
    assert "Node ran, but opened no Live" in cli("record", "--", "node", "-e", "").stderr
