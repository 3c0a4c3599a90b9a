"""What the tap records, and that the app cannot tell it is there."""

import asyncio
import socket
import stat
import subprocess
import sys
from http import HTTPStatus

import pytest
from google.genai import errors
from google.genai.live import AsyncLive
from google.oauth2.credentials import Credentials
from websockets.exceptions import ConnectionClosed, InvalidStatus

import tracekit
from tests.live import CONFIG, HELLO, ask, hello, kinds, only_trace, recorded, take, traces, until
from tests.logs import STANDARD, rules_of
from tracekit.capture.sdk import raw
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace import keys

WHOLE_CALL = [
    *("open", "setup", "setup_complete", "client_content"),
    *("model_audio", "empty", "turn_complete", "close"),
]


@pytest.fixture
def uninstrument():
    connect = AsyncLive.connect
    yield
    AsyncLive.connect = connect
    del AsyncLive._tracekit_options
    raw.options = None


async def test_both_directions_are_recorded_and_the_app_sees_the_same_messages():
    async with LiveServer(HELLO) as server:
        plain = await hello(server.client())
        client = server.client()
        assert tracekit.wrap(client) is client
        assert await hello(client) == plain
        assert server.peers[0].received == server.peers[1].received
    trace = only_trace()
    assert kinds(trace) == WHOLE_CALL
    assert trace.events[-1].parts == (p.Close("client", 1000, ""),)
    assert (trace.header.model, trace.header.content) == (STANDARD, "hashed")
    assert tracekit.check("traces").findings == []


async def test_only_the_owner_can_read_traces_and_keys():
    async with LiveServer(HELLO) as server:
        await hello(tracekit.wrap(server.client()))
    only_trace()
    files = [*traces(), *keys.home().iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 3
    assert {stat.S_IMODE(path.parent.stat().st_mode) for path in files} == {0o700}


async def test_vertex_mode_is_recorded_without_its_project_or_token():
    async with LiveServer(HELLO) as server:
        client = server.client(
            vertexai=True,
            project="private-project",
            location="us-central1",
            credentials=Credentials("private-token"),
        )
        await hello(tracekit.wrap(client))
    trace = only_trace()
    assert kinds(trace) == WHOLE_CALL
    assert trace.events[0].parts[0].credential == "bearer"
    assert trace.steps[-1].state.connection.model == STANDARD
    assert "private-" not in traces()[0].read_text()


async def test_wrapping_twice_and_instrumenting_records_once(uninstrument):
    async with LiveServer(HELLO) as server:
        client = tracekit.wrap(tracekit.wrap(server.client()))
        tracekit.instrument()
        tracekit.instrument()
        await hello(tracekit.wrap(client))
    assert kinds(only_trace()) == WHOLE_CALL


async def test_instrument_covers_clients_made_before_and_after(uninstrument):
    async with LiveServer(HELLO) as server:
        before = server.client()
        tracekit.instrument("all")
        await hello(before)
        await hello(server.client())
    assert tracekit.check("all").findings == []
    assert len(traces("all")) == 2


async def test_an_unwrapped_client_beside_a_wrapped_one_is_left_alone():
    async with LiveServer(HELLO) as server:
        wrapped = tracekit.wrap(server.client())
        async with wrapped.aio.live.connect(model=STANDARD, config=CONFIG):
            await hello(server.client())
    assert kinds(only_trace()) == ["open", "setup", "setup_complete", "close"]


async def test_200_sessions_at_once_never_mix_and_lose_no_frame():
    async def script(peer):
        await peer.accept()
        mine = (await peer.expect(p.ClientContent)).text
        await peer.send(*(messages.tool_call(f"{mine}-{n}", "lookup") for n in range(10)))

    async def call(client, name):
        async with client.aio.live.connect(model=STANDARD, config=CONFIG) as session:
            await everyone.wait()
            await ask(session, name)
            await take(session, 10)
            tracekit.recording().mark("note", call_id=name)
            return name, tracekit.recording(session).path

    everyone = asyncio.Barrier(200)
    async with LiveServer(script, backlog=256, open_timeout=None) as server:
        client = tracekit.wrap(server.client())
        client._api_client._websocket_ssl_ctx["open_timeout"] = None
        paths = dict(await asyncio.gather(*(call(client, f"s{n}") for n in range(200))))
    assert len(set(paths.values())) == 200
    for name, path in paths.items():
        trace = tracekit.load(path)
        assert [call.id for call in trace.steps[-1].state.calls] == [
            f"{name}-{n}" for n in range(10)
        ]
        assert [one.body["call_id"] for one in trace.events if one.name == "note"] == [name]


@pytest.mark.parametrize(
    ("code", "by", "rules"),
    [
        (1000, "server", []),
        (1007, "server", ["abnormal-close"]),
        (1011, "server", ["abnormal-close"]),
        (1006, "network", ["abnormal-close"]),
    ],
)
async def test_a_close_raises_the_same_and_is_recorded(code, by, rules):
    async def script(peer):
        await peer.accept()
        await peer.expect(p.ClientContent)
        await peer.close(code, "because")

    async with LiveServer(script) as server:
        raised = []
        for client in server.client(), tracekit.wrap(server.client()):
            with pytest.raises((errors.APIError, ConnectionClosed)) as caught:
                await hello(client)
            raised.append((caught.type, str(caught.value)))
    assert raised[0] == raised[1]
    assert only_trace().events[-1].parts == (p.Close(by, code, "" if code == 1006 else "because"),)
    assert rules_of("traces") == rules


async def test_a_refused_setup_is_recorded_though_no_session_was_ever_yielded():
    async def script(peer):
        await peer.expect(p.Setup)
        await peer.close(1007, "Thinking level is not supported")

    config = CONFIG | {"thinking_config": {"thinking_level": "LOW"}}
    with pytest.raises((errors.APIError, ConnectionClosed)):
        async with recorded(script, config=config):
            pass
    assert kinds(only_trace()) == ["open", "setup", "close"]
    assert rules_of("traces") == ["abnormal-close", "bad-thinking-level"]


async def test_a_refused_handshake_is_recorded():
    def refuse(connection, request):
        return connection.respond(HTTPStatus.FORBIDDEN, "no")

    async with LiveServer(HELLO, process_request=refuse) as server:
        with pytest.raises(InvalidStatus):
            await hello(tracekit.wrap(server.client()))
    assert only_trace().events[0].parts == (p.Close("server", None, "HTTP 403", True),)


async def test_a_server_that_is_not_there_is_recorded():
    async with LiveServer(HELLO) as server:
        client = tracekit.wrap(server.client())
    with pytest.raises(ConnectionRefusedError):
        await hello(client)
    only_trace()
    [finding] = tracekit.check("traces").findings
    assert "could not be opened" in finding.message


async def test_the_apps_own_exception_passes_through_and_is_no_finding():
    with pytest.raises(KeyError, match="mine"):
        async with recorded(HELLO):
            raise KeyError("mine")
    assert only_trace().events[-1].parts[0].by == "client"
    assert rules_of("traces") == []


async def test_a_cancelled_task_is_cancelled_and_leaves_a_finished_trace():
    async def listen():
        async with recorded(HELLO) as session:
            connected.set()
            await take(session, 1)

    connected = asyncio.Event()
    task = asyncio.create_task(listen())
    await connected.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert kinds(only_trace())[-1] == "close"
    assert tracekit.check("traces").findings == []


async def test_an_app_that_does_not_read_still_holds_the_server_back():
    async def script(peer):
        await peer.accept()
        peer.socket.transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16
        )
        for number in range(600):
            await peer.send(messages.audio(2000))
            sent.append(number)

    sent = []
    async with recorded(script) as session:
        await until(lambda: session._ws.recv_messages.paused)
        await asyncio.sleep(0.3)
        assert len(sent) < 300
        await take(session, 600)
    assert kinds(only_trace()).count("model_audio") == 600


async def test_a_fragmented_frame_is_one_event():
    async def script(peer):
        await peer.accept()
        await peer.socket.send([b'{"serverContent": ', b'{"turnComplete"', b": true}}"])

    async with recorded(script) as session:
        await take(session, 1)
    assert kinds(only_trace())[3:] == ["turn_complete", "close"]


async def test_a_conversation_holds_many_connections_with_its_tags_and_parent():
    async with LiveServer(HELLO) as server:
        client = tracekit.wrap(server.client())
        with tracekit.conversation(tags={"task": "refund"}, parent="abc123") as recording:
            await hello(client)
            recording.mark("fallback")
            await hello(client)
    trace = only_trace()
    assert kinds(trace) == [*WHOLE_CALL, "fallback", *WHOLE_CALL]
    assert [event.conn for event in trace.events] == [1] * 9 + [2] * 8
    assert (trace.header.tags, trace.header.parent) == ({"task": "refund"}, "abc123")
    assert (recording.trace_id, recording.path.name) == (trace.header.trace_id, traces()[0].name)


async def test_resuming_with_a_handle_continues_the_trace(cli):
    async def script(peer):
        await peer.accept()
        await peer.expect(p.ClientContent)
        await peer.send(messages.handle("a-private-handle"), {}, messages.turn_complete())

    async with LiveServer(script) as server:
        client = tracekit.wrap(server.client())
        await hello(client, config=CONFIG | {"session_resumption": {}})
        only_trace()
        await hello(client, config=CONFIG | {"session_resumption": {"handle": "a-private-handle"}})
    assert only_trace().steps[-1].state.generations == 2
    assert cli("verify").exit_code == 0


async def test_a_trace_can_be_read_while_it_is_written():
    async with recorded(HELLO) as session:
        await ask(session)
        await take(session, 3)
        trace = tracekit.load(tracekit.recording(session).path)
        assert kinds(trace) == [*WHOLE_CALL[:-1], "no_footer"]
        assert rules_of("traces") == []


def test_with_nothing_recording_the_handle_is_inert():
    for recording in tracekit.recording(), tracekit.recording(object()):
        recording.watch(busy=lambda: 1 / 0)
        recording.mark("tool_started", call_id="c1")
        assert (recording.trace_id, recording.path) == (None, None)
    assert traces() == []


def test_recording_loads_no_database_terminal_or_command_line_library():
    code = "import sys, tracekit; tracekit.instrument(); tracekit.conversation; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"duckdb", "textual", "tracekit.cli"}.isdisjoint(loaded)
    assert "tracekit.capture.sdk.patch" in loaded
