"""Plant a marker everywhere that a client or a server can put one, and look for it everywhere."""

import asyncio
import base64
import json
import signal
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.capture.proxy.rig import PATH, proxy_command, setup, trusting
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer

# In no known key's shape, so only knowing where they came from can hide them.
QUERY_KEY, HEADER_KEY, BEARER = "zzQuery/Key+zz", "zzHeaderKeyzz", "zzBearerzz"
HANDLE, PRIVATE = "zzHandlezz", "yyPrivateyy"
TARGET = f"{PATH}?key={quote(QUERY_KEY, safe='')}&user=zzOtherzz"
HEADERS = {"x-goog-api-key": HEADER_KEY, "Authorization": f"Bearer {BEARER}"}
AUDIO = base64.b64encode(PRIVATE.encode() * 30).decode()


async def script(peer):
    await peer.accept()
    await peer.send(messages.handle(HANDLE), messages.tool_call("c1", "lookup", {"name": PRIVATE}))
    await peer.expect(p.ToolResponse)
    await peer.send(messages.audio(20, PRIVATE), {"tomorrow": [PRIVATE, QUERY_KEY]})
    await peer.socket.send(f"not JSON {PRIVATE} {QUERY_KEY}")
    await peer.close(1008, f"{QUERY_KEY} {HEADER_KEY} {BEARER} {HANDLE}")


def refuse(connection, request):
    if request.path.endswith("refused"):
        return connection.respond(403, f"{request.path} {request.headers}")
    return None


async def call(url):
    result = {"id": "c1", "name": "lookup", "response": {"output": PRIVATE}}
    async with connect(url + TARGET, additional_headers=HEADERS) as socket:
        await socket.send(setup(systemInstruction={"parts": [{"text": PRIVATE}]}))
        await socket.send(f'{{"tracekit": {PRIVATE} {QUERY_KEY}')
        for message in (
            {"tracekit": {"event": "note", "about": PRIVATE, "url": TARGET.partition("&")[0]}},
            {"realtimeInput": {"audio": {"mimeType": "audio/pcm", "data": AUDIO}}},
            {"toolResponse": {"functionResponses": [result]}},
        ):
            await socket.send(json.dumps(message))
        await socket.wait_closed()
        assert QUERY_KEY in socket.close_reason


async def refusal(url):
    with pytest.raises(InvalidStatus) as caught:
        await connect(f"{url}{TARGET}&refused", additional_headers=HEADERS)
    return caught.value.response


async def request(url, text):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    writer.write(f"{text}\r\nHost: a\r\nConnection: close\r\n\r\n".encode())
    answer = await reader.read()
    writer.close()
    return answer


@pytest.mark.parametrize("content", ["hashed", "masked", "full"])
async def test_no_marker_reaches_a_file_a_log_or_an_error_message(content, tmp_path, cli):
    server = await LiveServer(script, process_request=refuse).__aenter__()
    (tmp_path / "tmp").mkdir()
    environment = trusting(server) | {"TMPDIR": str(tmp_path / "tmp"), "PYTHONASYNCIODEBUG": "1"}
    async with proxy_command(server.url, environment, "--content", content) as (process, url):
        url = url.replace("http", "ws")
        await call(url)
        assert HEADER_KEY.encode() in (await refusal(url)).body
        await request(url, f"GET {TARGET} HTTP/1.1")
        await server.__aexit__(None)
        errors = [
            (await refusal(url)).body,
            await request(url, f"GET {TARGET} HTTP/1.1"),
            await request(url, f"GET {TARGET} broken HTTP/1.1"),
            await request(url, f"GET / HTTP/1.1\r\nbroken header {HEADER_KEY}"),
            await request(url, f"GET http://127.0.0.1:9{TARGET} HTTP/1.1"),
        ]
        assert all(b"tracekit: " in error for error in errors)
        process.send_signal(signal.SIGINT)
        logs = await process.communicate()
    assert process.returncode == 0
    assert logs[1].count(b"Recording ") == 3 and b"Traceback" not in logs[1]
    reports = cli("check").output.encode()
    assert reports.count(b"error[abnormal-close]") == 3
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    everything = b"\n".join([*errors, *logs, reports, *files]).decode()
    for secret in ("zzQuery", HEADER_KEY, BEARER, HANDLE, "zzOtherzz"):
        assert secret not in everything
    assert (PRIVATE in everything) == (content != "hashed")
    assert (AUDIO[:40] in everything) == (content == "full")
    assert PRIVATE.encode() not in b"".join([*errors, *logs])
