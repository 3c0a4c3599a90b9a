"""Finding where an app listens, and dialling it."""

import asyncio
import os
import shutil
import socket
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import pytest
import uvicorn
from aiohttp import web
from fastapi import APIRouter, FastAPI, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import InvalidStatus

from tracekit.capture.launch import runner
from tracekit.errors import TracekitError
from tracekit.replay.clock import virtual
from tracekit.replay.harness import variables
from tracekit.replay.harness.app import App, SeveralRoutes, check_call
from tracekit.replay.harness.inside.routes import routes_of_app


@pytest.fixture
def taken():
    """A port that something else has. Nobody may dial it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def app():
    notes = Path("ports").absolute()
    with variables.in_this_process(variables.guarding(None, notes)):
        yield App(notes, os.getpid())


@asynccontextmanager
async def with_fastapi(port, *more):
    async def answer(ws: WebSocket, user: int, session: UUID):
        await ws.accept()
        same_origin = ws.headers["origin"] == f"http://{ws.headers['host']}"
        await ws.send_text(f"{user} {ws.client.host} {same_origin}")

    outer, inner, router = FastAPI(), FastAPI(), APIRouter(prefix="/v1")
    for path in ("/ws/{user}/{session}", *more):
        router.websocket(path)(answer)
    inner.include_router(router)
    outer.mount("/voice", inner)
    outer.websocket("/__reload")(answer)
    outer.add_middleware(CORSMiddleware)
    server = uvicorn.Server(uvicorn.Config(outer, "0.0.0.0", port, log_config=None))
    serving = asyncio.create_task(server.serve())
    try:
        yield
    finally:
        server.should_exit = True
        await serving


async def first_words(line):
    async with await line.connect() as ws:
        return await ws.recv()


async def test_the_only_route_is_dialled_in_memory_whatever_port_it_asks_for(taken, app):
    with virtual.running(True) as clock:
        async with with_fastapi(taken):
            line = await app.line(None, bool, 20)
            assert line.url.startswith(f"ws://127.0.0.1:{taken}/voice/v1/ws/1/0000")
            assert [await first_words(line) for _ in "12"] == [
                "1 127.0.0.1 True",
                "2 127.0.0.1 True",
            ]
            assert [one.host for one in app.listeners() if one.routes] == ["127.0.0.1"]
        assert clock.network.connections.total() == 2


async def test_several_routes_are_listed_and_one_can_be_named(taken, app):
    with virtual.running(True):
        async with with_fastapi(taken, "/phone/{user}/{session}"):
            with pytest.raises(SeveralRoutes, match="--call '/voice/v1/phone/") as several:
                await app.line(None, bool, 20)
            for call in (
                several.value.routes[1],
                f"ws://localhost:{taken}{several.value.routes[0]}",
            ):
                assert await first_words(await app.line(call, bool, 20)) == "1 127.0.0.1 True"
            assert await app.line(None, lambda: True, 20) is None


async def test_a_websockets_server_and_the_apps_own_way_to_it(taken, app):
    async def answer(ws):
        await ws.send(ws.request.path)

    async with serve(answer, "", taken):
        assert await first_words(await app.line(None, bool, 0)) == "/"
        assert await first_words(await app.line("/a?b=c", bool, 0)) == "/a?b=c"
        async with connect(f"ws://127.0.0.1:{taken}/own") as ws:
            assert await ws.recv() == "/own"


async def test_an_aiohttp_server(taken, app):
    async def answer(request):
        ws = web.WebSocketResponse()
        await ws.prepare(request)
        await ws.send_str(request.path)
        await ws.close()
        return ws

    async def page(request):
        return web.Response()

    outer, inner = web.Application(), web.Application()
    inner.add_routes([web.get("/ws/{id}", answer), web.get("/", page)])
    outer.add_subapp("/voice", inner)
    await (server := web.AppRunner(outer)).setup()
    try:
        await web.TCPSite(server, port=taken).start()
        assert await first_words(await app.line(None, bool, 0)) == "/voice/ws/1"
    finally:
        await server.cleanup()


def test_the_routes_of_flask_and_quart_are_read_from_their_url_map():
    rules = [
        SimpleNamespace(rule="/talk/<room>/<int(min=1):n>/<uuid:call>", websocket=True),
        SimpleNamespace(rule="/", websocket=False),
    ]
    debugged = SimpleNamespace(app=SimpleNamespace(url_map=SimpleNamespace(iter_rules=rules.copy)))
    assert routes_of_app(debugged) == ["/talk/{room}/{n}/{call:uuid}"]


OTHER_LANGUAGE = """
from websockets.sync.server import serve
serve(lambda ws: ws.send("hello"), "127.0.0.1", 0).serve_forever()
"""


@pytest.mark.waits
async def test_any_process_tree_is_dialled_only_at_its_own_port(taken):
    command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, OTHER_LANGUAGE]
    async with runner.running(command, os.environ) as child:
        app = App(Path("ports"), child.pid)
        assert await first_words(await app.line("/ws", bool, 60)) == "hello"
        assert app.has_a_fixed_port()
        assert await app.line(f"ws://127.0.0.1:{taken}/ws", bool, 0) is None
        assert f"not at ws://127.0.0.1:{taken}/ws" in app.help
        assert await app.line(None, bool, 0) is None
        assert app.help.endswith("add --call /PATH.")


SLOW_TO_START = """
import time
from websockets.sync.server import serve
while time.process_time() < 1.5:
    pass
serve(lambda ws: ws.send("hello"), "127.0.0.1", 0).serve_forever()
"""


@pytest.mark.waits
async def test_an_app_that_is_still_at_work_gets_longer_to_open_its_port(monkeypatch):
    monkeypatch.setattr("tracekit.replay.harness.app.SLOW_START", 600)
    async with runner.running([sys.executable, "-c", SLOW_TO_START], os.environ) as child:
        line = await App(Path("ports"), child.pid).line("/ws", bool, 0.1)
        assert await first_words(line) == "hello"


NODE = """
const server = require("http").createServer().listen(process.argv[1], "0.0.0.0");
server.on("upgrade", (request, socket) => socket.end("HTTP/1.1 418 Teapot\\r\\n\\r\\n"));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="no Node")
async def test_a_node_server_gets_a_free_port_on_loopback(taken):
    notes = Path("ports").absolute()
    environment = os.environ | variables.guarding(None, notes)
    async with runner.running(["node", "-e", NODE, str(taken)], environment) as child:
        app = App(notes, child.pid)
        line = await app.line(f"ws://127.0.0.1:{taken}/ws", bool, 60)
        with pytest.raises(InvalidStatus, match="418"):
            await line.connect()
        assert not app.has_a_fixed_port()


LIKE_WS = """
const _server = require("http").createServer().on("upgrade", () => {}).listen(8000);
for (const options of [{ path: "/a" }, {}]) {
  const shape = { _server, options, handleUpgrade() {} };
  Object.assign(new (require("events"))(), shape).on("connection", () => {});
}
"""


@pytest.mark.skipif(not shutil.which("node"), reason="no Node")
async def test_the_routes_of_a_node_server_are_found():
    notes = Path("ports").absolute()
    environment = os.environ | variables.guarding(None, notes)
    async with runner.running(["node", "-e", LIKE_WS], environment) as child:
        with pytest.raises(SeveralRoutes) as several:
            await App(notes, child.pid).line(None, bool, 60)
    assert several.value.routes == ["/a", "/"]


@pytest.mark.parametrize(
    ("call", "fine"),
    [
        ("/ws?token=1", True),
        ("ws://localhost:8000/ws", True),
        ("wss://[::1]/ws", True),
        ("http://0.0.0.0:8000", True),
        ("ws", False),
        ("//example.com/ws", False),
        ("ws://192.0.2.1/ws", False),
        ("ws://localhost@example.com/ws", False),
        ("ws://localhost:port/ws", False),
    ],
)
def test_only_this_machine_can_be_called(call, fine):
    checked = None
    with suppress(TracekitError):
        checked = check_call(call)
    assert checked == (call if fine else None)
