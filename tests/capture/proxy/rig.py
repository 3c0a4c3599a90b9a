"""A proxy between a test's client and a test's server, all on loopback."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import orjson
from websockets.asyncio.client import connect

import tracekit
from tracekit.capture.proxy import upstream
from tracekit.capture.proxy.server import Proxy
from tracekit.capture.recorder import writer
from tracekit.capture.recorder.options import choose
from tracekit.protocol import parts as p
from tracekit.replay.model import messages
from tracekit.replay.model.live_server import LiveServer
from tracekit.trace.folder import walk

PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
TRACEKIT = (sys.executable, "-m", "tracekit")


def setup(**more):
    return orjson.dumps({"setup": {"model": f"models/{messages.STANDARD}", **more}}).decode()


async def echo(peer):
    async for message in peer.socket:
        await peer.socket.send(message)


async def tool_round(peer):
    await peer.accept()
    await peer.expect(p.ClientContent)
    await peer.send(messages.tool_call("call_1", "lookup", {"id": "7"}), messages.turn_complete())
    await peer.expect(p.ToolResponse)
    await peer.send(messages.audio(40, "Found it."), messages.turn_complete())


def trusting(server):
    path = Path("upstream.pem").absolute()
    path.write_text(server.certificate.authority_pem)
    return {"SSL_CERT_FILE": str(path)}


def proxy_to(url, environment=(), **options):
    target = upstream.choose(url)
    assert target.is_loopback
    with patch.dict(os.environ, environment):
        return Proxy(target, choose(**options))


def traces():
    writer.flush(seconds=60)
    return [tracekit.load(path) for path in walk(Path("traces")) if path.suffix == ".jsonl"]


def rules(trace):
    return [finding.rule for step in trace.steps for finding in step.findings]


@dataclass
class Rig:
    server: LiveServer
    proxy: Proxy

    def connect(self, target=PATH, secure=False, **options):
        url = self.proxy.url if secure else self.proxy.plain_url
        context = self.proxy.certificate.client_context() if secure else None
        options = {"max_size": None, "ping_interval": None, "open_timeout": 60, **options}
        return connect(url.replace("http", "ws") + target, ssl=context, **options)

    async def traces(self):
        await self.proxy.finished(30)
        return traces()


@asynccontextmanager
async def rig(script, recording=None, **server_options):
    async with (
        asyncio.timeout(120),
        LiveServer(script, **server_options) as server,
        proxy_to(server.url, trusting(server), **(recording or {})) as proxy,
    ):
        yield Rig(server, proxy)


@asynccontextmanager
async def proxy_command(url, environment, *flags):
    """`tracekit proxy` in its own process, and its plain URL."""
    process = await asyncio.create_subprocess_exec(
        *(*TRACEKIT, "proxy", "--port", "0", "--upstream", url, *flags),
        env={**os.environ, **environment},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(120):
            yield process, (await process.stderr.readline()).split()[3].decode()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
