"""What the proxy adds to a round trip, and whether its memory follows the length of a call.

Client, proxy and an echoing server are three processes on loopback, with TLS on every hop.

Round trip: the frames of a synthetic call go one at a time, directly, through `tracekit proxy`
and through `mitmdump -w` as a reverse proxy. The three take turns in short blocks, so that they
share whatever else the machine is doing. A row is a median, less the direct median. mitmproxy is
installed into `.venv-mitmproxy` on the first run. Compression is off for all three.

Memory: the traffic of a 30-minute call goes through one connection, each frame in its own
direction and three seconds of it every tenth of a second. The proxy's resident size is read after
the first minute and the last, and its trace must hold every frame. "Flat" is within a tenth.
"""

import asyncio
import os
import socket
import ssl
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

import orjson
from websockets.asyncio.client import ClientConnection, connect

from benchmarks import calls
from benchmarks.rows import Row
from tracekit.replay.model.live_server import LiveServer, Peer
from tracekit.trace.source import open_source

_MITMPROXY = Path(__file__).parents[1] / ".venv-mitmproxy"
_BLOCKS, _BLOCK = 20, 200
_MINUTES = 30
_BURST = calls.EVENTS_PER_MINUTE // 20
_EVENTS = _MINUTES * calls.EVENTS_PER_MINUTE


def run(scratch: Path) -> list[Row]:
    mitmdump, authority = _mitmdump(), scratch / "server.pem"
    with ExitStack() as stack:
        server = stack.enter_context(_process(sys.executable, "-m", __name__, authority))
        url = server.stdout.readline().strip()
        routes = [
            (url, authority),
            stack.enter_context(_tracekit(url, authority, scratch / "round-trip"))[:2],
            stack.enter_context(_mitmproxy(mitmdump, url, authority, scratch)),
        ]
        direct, ours, theirs = asyncio.run(_round_trips(routes))
        with _tracekit(url, authority, scratch / "memory") as proxy:
            first, last = asyncio.run(_memory(*proxy, scratch / "memory"))
    return [
        Row("Round trip that the proxy adds, median", ours - direct, theirs - direct, "ms", 0.5),
        Row("Proxy memory over a 30-minute call's traffic", last, first, "MiB", 1.1),
    ]


def _mitmdump() -> Path:
    program = _MITMPROXY / "bin" / "mitmdump"
    if not program.exists():
        venv.create(_MITMPROXY, with_pip=True)
        subprocess.run([program.with_name("pip"), "install", "-q", "mitmproxy"], check=True)
    return program


@contextmanager
def _process(*argv: object, **variables: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        list(map(str, argv)),
        env=os.environ | variables,
        cwd=_MITMPROXY.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def _tracekit(upstream: str, authority: Path, folder: Path) -> Iterator[tuple[str, Path, int]]:
    argv = ("-m", "tracekit", "proxy", "--port", 0, "--upstream", upstream, "--dir", folder)
    variables = {"SSL_CERT_FILE": str(authority), "TRACEKIT_HOME": str(folder.parent / "keys")}
    with _process(sys.executable, *argv, **variables) as process:
        exported: dict[str, str] = {}
        while "SSL_CERT_FILE" not in exported:
            name, value = process.stdout.readline().removeprefix("export ").strip().split("=")
            exported[name] = value
        yield exported["GOOGLE_GEMINI_BASE_URL"], Path(exported["SSL_CERT_FILE"]), process.pid


@contextmanager
def _mitmproxy(
    program: Path, upstream: str, authority: Path, scratch: Path
) -> Iterator[tuple[str, Path]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with _process(
        *(program, "-q", "-w", scratch / "flows", "--mode", f"reverse:{upstream}@127.0.0.1:{port}"),
        *("--set", f"confdir={scratch}", "--set", f"ssl_verify_upstream_trusted_ca={authority}"),
    ) as process:
        while not _listens(port):
            if process.poll() is not None:
                raise RuntimeError("mitmdump did not start")
            time.sleep(0.1)
        yield f"https://127.0.0.1:{port}", scratch / "mitmproxy-ca-cert.pem"


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def _connect(url: str, authority: Path) -> ClientConnection:
    context = ssl.create_default_context(cafile=authority)
    return await connect(url.replace("https", "wss"), ssl=context, compression=None, proxy=None)


async def _round_trips(routes: list[tuple[str, Path]]) -> list[float]:
    times = {await _connect(*route): [] for route in routes}
    entries = calls.frames(_BLOCKS * _BLOCK)
    while block := [orjson.dumps(entry.body) for entry in islice(entries, _BLOCK)]:
        for connection, taken in times.items():
            for payload in block:
                started = time.perf_counter()
                await connection.send(payload)
                await connection.recv()
                taken.append((time.perf_counter() - started) * 1000)
    for connection in times:
        await connection.close()
    return [statistics.median(taken) for taken in times.values()]


async def _memory(url: str, authority: Path, pid: int, folder: Path) -> tuple[float, float]:
    connection, sizes = await _connect(f"{url}/call", authority), []
    for number, entry in enumerate(calls.frames(_EVENTS), 1):
        if entry.dir == "client":
            await connection.send(orjson.dumps(entry.body))
        else:
            await connection.recv()
        if number % _BURST == 0:
            await asyncio.sleep(0.1)
        if number % calls.EVENTS_PER_MINUTE == 0:
            resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])
            sizes.append(int(resident) / 1024)
    await connection.close()
    (path,) = folder.glob("*.jsonl")
    if sum(event.is_frame for event in open_source(path).events()) != _EVENTS:
        raise RuntimeError("the proxy's trace lacks frames")
    return sizes[0], sizes[-1]


async def _script(peer: Peer) -> None:
    if peer.socket.request.path != "/call":
        async for payload in peer.socket:
            await peer.socket.send(payload)
        return
    for entry in calls.frames(_EVENTS):
        await (peer.socket.recv() if entry.dir == "client" else peer.send(entry.body))


async def _serve(authority: Path) -> None:
    async with LiveServer(_script) as server:
        authority.write_text(server.certificate.authority_pem)
        print(server.url, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(_serve(Path(sys.argv[1])))
