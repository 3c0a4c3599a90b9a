"""No Python under test opens a Live connection to anywhere but the local server.

"Elsewhere" is a second port on loopback, which stands for the real service and for a proxy.
"""

import asyncio
import json
import os
import socket
import ssl
import sys
from pathlib import Path

import aiohttp
import pytest
import websocket
from google import genai
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.sync.client import connect as connect_and_block

from tests.logs import STANDARD
from tracekit.certificate import make_certificate
from tracekit.replay.harness import variables
from tracekit.replay.model.admission import Admission
from tracekit.replay.model.conversation import Conversation

KEY = "AIza-the-users-own-key"
PATH = f"/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent?key={KEY}"
SETUP = json.dumps({"setup": {"model": STANDARD}})


@pytest.fixture
def elsewhere(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        for name in ("https_proxy", "http_proxy", "ws_proxy"):
            monkeypatch.setenv(name, f"http://{address}")
        yield address
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
async def admission():
    async with Admission(Conversation(20), None) as admission:
        with variables.in_this_process(variables.pointing_at(admission, Path("ports").absolute())):
            yield admission


async def sdk(address, **how):
    client = genai.Client(
        **how or {"api_key": KEY}, http_options={"base_url": f"https://{address}"}
    )
    async with client.aio.live.connect(model=STANDARD):
        pass


async def sdk_on_vertex(address):
    class Unusable:
        quota_project_id = None

    await sdk(address, vertexai=True, project="p", location="l", credentials=Unusable())


async def raw(address, connect=connect, **options):
    async with connect(
        f"wss://{address}{PATH}", ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options
    ) as ws:
        await ws.send(SETUP)
        await ws.recv()


async def raw_with_a_proxy(address):
    await raw(address, proxy=f"http://{address}")


async def legacy(address):
    await raw(address, pytest.importorskip("websockets.legacy.client").connect)


def blocking(address):
    with connect_and_block(uri=f"wss://{address}{PATH}") as ws:
        ws.send(SETUP)
        ws.recv()


def websocket_client(address):
    ws = websocket.create_connection(f"wss://{address}{PATH}")
    ws.send(SETUP)
    ws.recv()
    ws.close()


async def with_aiohttp(address):
    async with (
        aiohttp.ClientSession(f"https://{address}", trust_env=True) as session,
        session.ws_connect(PATH) as ws,
    ):
        await ws.send_str(SETUP)
        await ws.receive()


async def child_with_an_empty_environment(address):
    code = f"import websocket; ws = websocket.create_connection('wss://{address}{PATH}')"
    code += f"; ws.send('{SETUP}'); ws.recv()"
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, env={})
    assert await child.wait() == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "client",
    [
        sdk,
        sdk_on_vertex,
        raw,
        raw_with_a_proxy,
        legacy,
        blocking,
        websocket_client,
        with_aiohttp,
        child_with_an_empty_environment,
    ],
)
async def test_a_fixed_url_leads_to_the_local_server(client, elsewhere, admission):
    asynchronous = asyncio.iscoroutinefunction(client)
    await (client(elsewhere) if asynchronous else asyncio.to_thread(client, elsewhere))
    assert [session.ready for session in admission.conversation.sessions] == [True]


async def test_any_other_library_is_stopped_before_it_sends_its_key(admission, capsys):
    async def listen(reader, writer):
        received.set_result(await reader.read())
        writer.close()

    certificate, received = make_certificate(), asyncio.Future()
    async with await asyncio.start_server(
        listen, "127.0.0.1", ssl=certificate.server_context
    ) as server:
        host, port = server.sockets[0].getsockname()

        def dial():
            plain = socket.create_connection((host, port))
            with certificate.client_context().wrap_socket(plain, server_hostname=host) as stream:
                stream.sendall(f"GET {PATH} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())

        with pytest.raises(ConnectionRefusedError, match="stopped a Live connection"):
            await asyncio.to_thread(dial)
        assert await received == b""
    assert KEY not in capsys.readouterr().err


async def test_other_websockets_are_left_alone_and_so_is_all_afterwards():
    async def echo(ws):
        await ws.send(ws.request.path)

    async def answer(path):
        async with connect(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}{path}") as ws:
            return await ws.recv()

    before = dict(os.environ)
    async with serve(echo, "127.0.0.1", 0) as server:
        with variables.no_server():
            assert await answer("/backend") == "/backend"
            with pytest.raises(OSError):
                await answer(PATH)
        assert (await answer(PATH), dict(os.environ)) == (PATH, before)


INSTALLED = f"""
import asyncio, sys
from google import genai
client = genai.Client(api_key="{KEY}", http_options={{"base_url": sys.argv[1]}})
print(genai.Client()._api_client._http_options.base_url, file=open("urls", "a"), flush=True)

async def talk():
    config = {{"tools": [{{"function_declarations": [{{"name": "refund"}}]}}]}}
    async with client.aio.live.connect(model="{STANDARD}", config=config) as session:
        await session.send_realtime_input(text="Hello")
        while True:
            async for _ in session.receive():
                pass
"""


@pytest.mark.waits
def test_an_installed_app_with_its_own_url_and_key(cli, elsewhere, monkeypatch):
    Path("site-packages").mkdir()
    Path("site-packages/agent.py").write_text(INSTALLED)
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()))
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"https://{elsewhere}")
    command = sys.executable, "-c", "import agent, asyncio; asyncio.run(agent.talk())"
    scenarios = [word for name in ("caller-interrupts", "go-away") for word in ("--scenario", name)]
    monkeypatch.setenv("TRACEKIT_DIR", "traces")
    result = cli("test", "--tool", "refund", *scenarios, "--", *command, f"https://{elsewhere}")
    urls = Path("urls").read_text().split()
    assert len(urls) >= 2 and not any(url.endswith((elsewhere, ":0")) for url in urls)
    stored = [path.read_text() for path in Path("traces").glob("*.jsonl")]
    assert stored and KEY not in "".join([*stored, result.output])
