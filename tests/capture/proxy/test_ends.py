"""An upstream that stays silent, and a proxy that is stopped."""

import asyncio

import pytest
from websockets.exceptions import ConnectionClosed

from tests.capture.proxy.rig import PATH, Rig, proxy_to, rules, setup, traces, trusting
from tracekit.capture.proxy import forward, relay
from tracekit.replay.model.live_server import LiveServer

SWITCHED = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
UPGRADE = f"GET {PATH} HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


@pytest.mark.parametrize("silent", ["before TLS", "after TLS", "after the upgrade"])
async def test_a_client_that_gives_up_on_a_silent_upstream_leaves_no_socket(silent, monkeypatch):
    async def accepted(reader, writer):
        await reader.read(1)
        if silent == "after the upgrade":
            writer.write(SWITCHED)
        writer.transport.pause_reading()
        waiting.set_result(writer)

    async def dial(real):
        sides.append(await real())
        return sides[-1]

    for module in forward, relay:
        monkeypatch.setattr(module, "SERVER_GRACE", 0.02, raising=False)
    waiting, sides, server = asyncio.Future(), [], LiveServer(None)
    context = None if silent == "before TLS" else server.certificate.server_context
    async with await asyncio.start_server(accepted, "127.0.0.1", ssl=context) as upstream:
        url = f"https://127.0.0.1:{upstream.sockets[0].getsockname()[1]}"
        async with proxy_to(url, trusting(server)) as proxy:
            proxy._dial = lambda real=proxy._dial: dial(real)
            reader, client = await asyncio.open_connection(*proxy.plain_url[7:].split(":"))
            client.write(UPGRADE.encode())
            await waiting
            if silent == "after the upgrade":
                await reader.readuntil(b"\r\n\r\n")
            client.close()
            await proxy.finished(5)
            assert not proxy._clients
            for side in sides:
                await asyncio.sleep(0)
                assert side.writer.get_extra_info("socket") is None
        waiting.result().transport.abort()


@pytest.mark.parametrize("secure", [False, True])
async def test_a_stopped_proxy_closes_both_ends_properly_and_records_it(secure, cli):
    async def script(peer):
        await peer.accept()
        await peer.socket.wait_closed()
        upstream_saw.set_result(peer.socket.close_code)

    upstream_saw = asyncio.Future()
    async with LiveServer(script) as server:
        async with proxy_to(server.url, trusting(server)) as proxy:
            client = await Rig(server, proxy).connect(secure=secure)
            await client.send(setup())
            await client.recv()
        with pytest.raises(ConnectionClosed) as closed:
            await client.recv()
        assert closed.value.rcvd.code == await upstream_saw == 1001
    (trace,) = traces()
    assert trace.events[-1].body == {"code": 1001, "reason": "the tracekit proxy was stopped"}
    assert rules(trace) == []
    assert cli("verify").exit_code == 0
