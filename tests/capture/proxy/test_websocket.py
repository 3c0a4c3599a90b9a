import asyncio
import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.capture.proxy.rig import PATH, Rig, echo, proxy_to, rig, rules, setup, traces
from tests.logs import STANDARD
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace import limits

both_listeners = pytest.mark.parametrize("secure", [False, True])


def signal(event, **fields):
    return json.dumps({"tracekit": {"event": event, **fields}}, indent=1)


def closes(trace):
    return [(e.dir, e.body["code"], e.body["reason"]) for e in trace.events if e.kind == "close"]


@both_listeners
async def test_frames_keep_their_bytes_and_their_type(secure):
    messages = [setup(), b'{ "realtimeInput" : {} }', '{"é":\n1}', "{}"]
    async with rig(echo) as r:
        async with r.connect(secure=secure) as socket:
            for message in messages:
                await socket.send(message)
                assert await socket.recv() == message
            await socket.send(['{"frag', 'ments":1}'])
            assert await socket.recv() == '{"fragments":1}'
        (trace,) = await r.traces()
    assert (trace.header.source, trace.header.model) == ("proxy", STANDARD)
    assert [event.dir for event in trace.events if event.is_frame] == ["client", "server"] * 5


async def test_the_handshake_passes_but_for_its_host_and_compression():
    target = f"/{PATH}?key=a%2Fb"
    async with rig(echo, subprotocols=["live"], compression="deflate") as r:
        headers = {"Authorization": "Bearer abc"}
        async with r.connect(target, additional_headers=headers, subprotocols=["live"]) as socket:
            await socket.send("{}")
            await socket.recv()
            assert (socket.subprotocol, socket.protocol.extensions) == ("live", [])
        request = r.server.peers[0].socket.request
        assert (request.path, request.headers["Authorization"]) == (target, "Bearer abc")
        assert request.headers["Host"] == r.server.url.removeprefix("https://")


@both_listeners
@pytest.mark.parametrize(("code", "reason"), [(1000, ""), (1007, "bad é"), (4321, "x"), (1006, "")])
async def test_the_servers_close_passes(secure, code, reason):
    async def script(peer):
        await peer.accept()
        await peer.expect(p.ClientContent)
        await peer.close(code, reason)

    async with rig(script, {"content": "full"}) as r:
        async with r.connect(secure=secure) as socket:
            await socket.send(setup())
            await socket.recv()
            await socket.send('{"clientContent": {"turnComplete": true}}')
            await socket.wait_closed()
            assert (socket.close_code, socket.close_reason) == (code, reason)
        (trace,) = await r.traces()
    assert closes(trace) == [("server", code, reason)]
    assert rules(trace) == ([] if code == 1000 else ["abnormal-close"])


@both_listeners
@pytest.mark.parametrize(("code", "reason"), [(1001, "bye"), (1011, ""), (1006, "")])
async def test_the_clients_close_passes(secure, code, reason):
    async with rig(echo) as r:
        socket = await r.connect(secure=secure)
        await socket.send("{}")
        await socket.recv()
        socket.transport.abort() if code == 1006 else await socket.close(code, reason)
        far = r.server.peers[0].socket
        await far.wait_closed()
        assert (far.close_code, far.close_reason) == (code, reason)
        (trace,) = await r.traces()
    assert closes(trace) == [("client", code, reason)]


@both_listeners
async def test_a_close_reaches_a_client_that_is_still_streaming(secure):
    async def script(peer):
        await peer.accept()
        await peer.close(1007, "no")

    async with rig(script, max_queue=None) as r, r.connect(secure=secure) as socket:
        await socket.send(setup())
        with pytest.raises(ConnectionClosed) as caught:
            while True:
                await socket.send("{}")
                await asyncio.sleep(0)
    assert caught.value.rcvd.code == 1007


async def test_a_ping_is_answered_by_the_server_and_not_by_the_proxy():
    async with rig(echo) as r, r.connect() as socket:
        await socket.send("{}")
        await socket.recv()
        far = r.server.peers[0].socket.transport
        far.pause_reading()
        pong = await socket.ping()
        await asyncio.sleep(0.2)
        assert not pong.done()
        far.resume_reading()
        await pong


async def test_a_refusal_passes_with_its_headers_and_body():
    def refuse(connection, request):
        response = connection.respond(429, "slow down")
        response.headers["Retry-After"] = "7"
        return response

    async with rig(echo, process_request=refuse) as r:
        with pytest.raises(InvalidStatus) as caught:
            await r.connect()
        (trace,) = await r.traces()
    answer = caught.value.response
    assert (answer.status_code, answer.body) == (429, b"slow down")
    assert answer.headers["Retry-After"] == "7"
    assert (closes(trace), rules(trace)) == ([("server", None, "HTTP 429")], ["abnormal-close"])


async def test_an_upstream_that_is_not_trusted_gets_nothing(caplog):
    async with LiveServer(echo) as server, proxy_to(server.url) as proxy:
        with pytest.raises(InvalidStatus) as caught:
            await Rig(server, proxy).connect()
        await proxy.finished(30)
    assert not server.peers
    assert caught.value.response.status_code == 502
    assert "certificate is not trusted" in caught.value.response.body.decode()
    assert "SSL_CERT_FILE" in caplog.text
    assert rules(traces()[0]) == ["abnormal-close"]


@pytest.mark.parametrize("slow", ["client", "server"])
async def test_a_slow_reader_holds_the_sender_back(slow):
    message, count = json.dumps({"pad": "x" * 250_000}), 240

    deaf = rig(lambda peer: peer.socket.wait_closed(), max_queue=1)
    async with deaf as r, r.connect(max_queue=1) as near:
        while not r.server.peers:
            await asyncio.sleep(0.01)
        far = r.server.peers[0].socket
        sender, reader = (far, near) if slow == "client" else (near, far)
        sent = 0

        async def flood():
            nonlocal sent
            while sent < count:
                await sender.send(message)
                sent += 1

        flooding, before = asyncio.create_task(flood()), -1
        while sent != before:
            before = sent
            await asyncio.sleep(0.3)
        assert sent < count * 0.75
        assert all([await reader.recv() == message for _ in range(count)])
        await flooding


async def test_signals_are_recorded_and_not_forwarded(caplog):
    async with rig(echo) as r:
        async with r.connect() as socket:
            await socket.send(signal("state", busy=False))
            await socket.send(setup())
            await socket.send(signal("tool_started", call_id="c1", seq=99).encode())
            for malformed in ('{"tracekit": 5}', '{"tracekit": {}}', '{"tracekit": {"event"'):
                await socket.send(malformed)
            await socket.send('{"text": {"tracekit": 1}}')
            assert [await socket.recv(), await socket.recv()] == [
                setup(),
                '{"text": {"tracekit": 1}}',
            ]
        (trace,) = await r.traces()
    signals = [event.parts[0] for event in trace.events if event.dir == "app"]
    assert (signals[0].busy, signals[1:]) == (False, [p.ToolStarted("c1")])
    assert caplog.text.count("a signal was dropped") == 1


@pytest.mark.parametrize(("read", "found"), [(3, []), (4, ["reset-on-turn-complete"])])
async def test_a_signal_is_judged_on_the_frames_that_the_client_had_read(read, found):
    async def script(peer):
        await peer.accept()
        await peer.expect(p.ClientContent)
        await peer.send(messages.audio(20), messages.turn_complete("IDLE"))
        await peer.send(messages.turn_complete("IN_PROGRESS"))

    thinking = {"thinkingConfig": {"thinkingLevel": "LOW"}}
    async with rig(script) as r:
        async with r.connect() as socket:
            await socket.send(setup(model=messages.THINKING, generationConfig=thinking))
            await socket.send('{"clientContent": {"turnComplete": true}}')
            await socket.send(signal("state", busy=True))
            for _ in range(4):
                await socket.recv()
            await socket.send(signal("state", busy=False, read=read))
            await r.server.peers[0].send(messages.turn_complete("IDLE"))
            await socket.recv()
        (trace,) = await r.traces()
    assert rules(trace) == found


@pytest.mark.parametrize(
    ("origin", "query", "found"),
    [
        ("http://localhost:3000", "key=AIzaLongLived", ["api-key-in-browser"]),
        ("null", "key=AIzaLongLived", ["api-key-in-browser"]),
        ("http://localhost:3000", "access_token=auth_tokens%2Fabc", []),
        (None, "key=AIzaLongLived", []),
        ("the proxy itself", "key=AIzaLongLived", []),
    ],
)
async def test_api_key_in_browser(origin, query, found):
    async with rig(lambda peer: peer.accept()) as r:
        origin = r.proxy.plain_url if origin == "the proxy itself" else origin
        async with r.connect(f"{PATH}?{query}", origin=origin) as socket:
            await socket.send(setup())
            await socket.recv()
        (trace,) = await r.traces()
    assert rules(trace) == found


async def test_a_resumed_connection_continues_its_trace():
    async def script(peer):
        await peer.accept()
        await peer.send(messages.handle(f"handle-{peer.number}"))

    async with rig(script) as r:
        for resumption in ({}, {"handle": "handle-1"}, {}):
            async with r.connect() as socket:
                await socket.send(setup(sessionResumption=resumption))
                await socket.recv(), await socket.recv()
        recorded = await r.traces()
    assert sorted(max(event.conn for event in trace.events) for trace in recorded) == [1, 2]


async def test_an_oversized_frame_is_noted_and_the_call_goes_on():
    huge = b'{"pad":"%s"}' % (b"x" * limits.FRAME_BYTES)
    async with rig(echo) as r:
        async with r.connect() as socket:
            for message in (setup(), huge, "not JSON", "{}"):
                await socket.send(message)
                assert await socket.recv() == message
        (trace,) = await r.traces()
    assert [event.body["reason"] for event in trace.events if event.kind == "gap"] == [
        "a client frame is over 16 MiB",
        "a server frame is over 16 MiB",
        "a client frame is not a JSON object",
        "a server frame is not a JSON object",
    ]
    assert [event.kind for event in trace.events][-3:] == ["empty", "empty", "close"]


async def test_a_folder_that_cannot_be_written_does_not_harm_the_call(tmp_path, caplog):
    (tmp_path / "file").touch()
    async with rig(echo, {"folder": tmp_path / "file" / "traces"}) as r:
        async with r.connect() as socket:
            await socket.send(setup())
            assert await socket.recv() == setup()
        assert await r.traces() == []
    assert "the call goes on" in caplog.text


async def test_many_sessions_at_once_with_every_frame_accounted_for():
    sessions, rounds = 40, 10
    everyone = asyncio.Barrier(sessions)

    async def call(r, number):
        async with r.connect(secure=number % 2 == 0) as socket:
            await everyone.wait()
            for at in range(rounds):
                message = json.dumps(messages.tool_call(f"s{number}-{at}", "lookup"))
                await socket.send(
                    json.dumps({"toolResponse": {"functionResponses": [{"id": f"s{number}-{at}"}]}})
                )
                assert json.loads(await socket.recv()) == json.loads(message)

    async def script(peer):
        while response := await peer.expect(p.ToolResponse):
            await peer.send(messages.tool_call(response.id, "lookup"))

    async with rig(script, backlog=sessions, open_timeout=60) as r:
        await asyncio.gather(*(call(r, number) for number in range(sessions)))
        recorded = await r.traces()
    seen = [[e.parts[0].id for e in trace.events if e.is_frame] for trace in recorded]
    expected = [[f"s{n}-{at // 2}" for at in range(2 * rounds)] for n in range(sessions)]
    assert sorted(seen) == sorted(expected)
    assert all(closes(trace) == [("client", 1000, "")] for trace in recorded)
