import asyncio
import gzip
import socket
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

import pytest

from tests.capture.proxy.rig import echo, proxy_to
from tracekit.capture.proxy import upstream
from tracekit.capture.proxy.dial import dial
from tracekit.replay.model.live_server import LiveServer

GET = b"GET /v1beta/models?key=k HTTP/1.1\r\nHost: proxy\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(autouse=True)
async def no_connection_left():
    """One that stayed open would stop the virtual clock of a later test."""
    yield
    while End.made:
        End.made.pop().writer.transport.abort()
    await asyncio.sleep(0)


class End:
    made: ClassVar = []

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.write = writer.write
        self.made.append(self)

    def head(self):
        return self.reader.readuntil(b"\r\n\r\n")

    async def expect(self, data):
        assert await self.reader.readexactly(len(data)) == data


async def open_to(url):
    return End(*await asyncio.open_connection("127.0.0.1", urlsplit(url).port))


@asynccontextmanager
async def listening():
    accepted = asyncio.Queue()
    server = await asyncio.start_server(lambda *io: accepted.put_nowait(End(*io)), "127.0.0.1", 0)
    try:
        async with asyncio.timeout(60):
            yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", accepted
    finally:
        server.close()


@asynccontextmanager
async def raw(prefix=""):
    """The client's end, the upstream's address, and its ends as they are accepted."""
    async with listening() as (address, accepted), proxy_to(f"http://{address}{prefix}") as proxy:
        yield await open_to(proxy.plain_url), address.encode(), accepted
    assert not Path("traces").exists()


async def test_a_request_and_its_answer_pass_unchanged_twice_on_one_connection():
    body = gzip.compress(b"answer")
    head = b"HTTP/1.1 404 Nope\r\nContent-Encoding: gzip\r\nX-a: 1\r\nX-a: 2\r\nContent-Length: %d"
    answer = head % len(body) + b"\r\n\r\n" + body
    request = b"POST /a%%2Fb:c?d=%%20 HTTP/1.1\r\nHost: %s\r\nContent-Length: 3\r\n\r\nabc"
    async with raw() as (client, address, accepted):
        client.write(request % b"elsewhere" * 2)
        server = await accepted.get()
        for _ in range(2):
            await server.expect(request % address)
            server.write(answer)
            await client.expect(answer)


async def test_a_gateways_path_comes_first():
    async with raw("/gateway/") as (client, _, accepted):
        client.write(GET.replace(b"/v1", b"//v1"))
        server = await accepted.get()
        assert (await server.head()).startswith(b"GET /gateway/v1beta/models?")


async def test_a_stream_is_passed_on_as_it_comes_and_ends_when_the_client_leaves():
    async with raw() as (client, _, accepted):
        client.write(GET)
        server = await accepted.get()
        await server.head()
        for piece in (CHUNKED, b"7\r\ndata: 1\r\n", b"7\r\ndata: 2\r\n"):
            server.write(piece)
            await client.expect(piece)
        client.writer.close()
        assert await server.reader.read() == b""


async def test_a_stream_that_is_cut_does_not_look_whole():
    async with raw() as (client, _, accepted):
        client.write(GET)
        server = await accepted.get()
        await server.head()
        server.write(CHUNKED + b"1\r\na\r\n")
        server.writer.close()
        assert await client.reader.read() == CHUNKED + b"1\r\na\r\n"


async def test_an_upload_may_wait_for_100_continue():
    async with raw() as (client, _, accepted):
        client.write(b"PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n")
        client.write(b"Transfer-Encoding: chunked\r\n\r\n")
        server = await accepted.get()
        await server.head()
        for source, destination, data in (
            (server, client, b"HTTP/1.1 100 Continue\r\n\r\n"),
            (client, server, b"1\r\na\r\n0\r\n\r\n"),
            (server, client, OK),
        ):
            source.write(data)
            await destination.expect(data)


async def test_an_upstream_that_closed_while_idle_is_dialled_again():
    async with raw() as (client, _, accepted):
        for _ in range(2):
            client.write(GET)
            server = await accepted.get()
            await server.head()
            server.write(OK)
            server.writer.close()
            await client.expect(OK)
            await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    "line", [b"GET http://%s/ HTTP/1.1", b"CONNECT %s HTTP/1.1", b"nonsense about %s"]
)
async def test_it_forwards_nowhere_but_to_its_upstream(line):
    async with raw() as (client, _, accepted), listening() as (other, strays):
        client.write(line % other.encode() + b"\r\nHost: a\r\n\r\n")
        assert (await client.reader.read()).startswith(b"HTTP/1.1 400")
        assert accepted.empty() and strays.empty()


async def test_an_upstream_that_is_down_is_a_502_that_says_so():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with proxy_to(url) as proxy:
            client = await open_to(proxy.plain_url)
            client.write(GET)
            answer = (await client.reader.read()).decode()
    assert answer.startswith("HTTP/1.1 502")
    assert f"cannot reach {url} (" in answer


async def test_the_upstream_can_be_reached_through_a_forward_proxy():
    async def copy(source, destination):
        while data := await source.reader.read(4096):
            destination.write(data)
        destination.writer.close()

    async with LiveServer(echo) as server, listening() as (address, accepted):
        target, via = upstream.choose(server.url), urlsplit(f"http://me:p%40ss@{address}")
        dialling = asyncio.create_task(dial(target, server.certificate.client_context(), via))
        near, far = await accepted.get(), await open_to(server.url)
        head = (await near.head()).decode()
        assert head.startswith(f"CONNECT {target.address} ") and "Basic bWU6cEBzcw==" in head
        near.write(b"HTTP/1.1 200 OK\r\n\r\n")
        copying = asyncio.gather(copy(near, far), copy(far, near))
        side = await dialling
        side.writer.write(GET)
        assert (await side.reader.read()).startswith(b"HTTP/1.1 426")
        side.writer.close()
        await copying
