"""Recording one leg, beside the closest peer: LangSmith's Gemini Live integration.

The method is that of `recorder`. LangSmith is given both sides' audio, as its documentation shows,
and sends to a stub on loopback that accepts everything. Its CPU is counted until it has flushed.
It opens its trace on connecting, as tracekit does, and neither is charged for that.
"""

import asyncio
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks import live_calls
from benchmarks.live_calls import FLAT_OUT, Round, clients
from benchmarks.recorder import REAL_TIME, cpu_row, in_turn
from benchmarks.rows import Row

_INTEGRATION = Path(__file__).parent.parent / "integration"
_PYTHON = str(_INTEGRATION / ".venv-langsmith/bin/python")


class _Stub(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    uploaded = 0

    def do_GET(self) -> None:
        _Stub.uploaded += len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    do_POST = do_PATCH = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def _stub() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Stub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run(scratch: Path) -> list[Row]:
    subprocess.run(["bash", _INTEGRATION / "install", "langsmith"], check=True)
    with _stub() as endpoint, clients(scratch, [_PYTHON, "-m", __name__]) as client:
        players = [client(), client(dir=scratch / "traces"), client(langsmith=endpoint)]
        in_turn(players, [Round(2, 20, FLAT_OUT)])  # imports and keys are not paid for each call
        bare, ours, theirs = ([one.cpu_s for one in side] for side in in_turn(players, REAL_TIME))
    assert _Stub.uploaded > 1e6, "LangSmith sent no audio"
    what = "client CPU, 20 real-time calls"
    return [
        cpu_row(f"{what}, LangSmith with audio", theirs, bare, None),
        cpu_row(f"{what}, tracekit in the same rounds", ours, bare, None),
        cpu_row(f"{what}, tracekit against LangSmith", ours, theirs, 1.0),
    ]


class _WithAudio:
    """A traced session that is also given the audio that passes through it."""

    def __init__(self, session) -> None:
        self._session, self.send_tool_response = session, session.send_tool_response

    def send_realtime_input(self, **sent):
        if "audio" in sent:
            self._session.record_user_audio(sent["audio"].data)
        return self._session.send_realtime_input(**sent)

    async def receive(self):
        async for message in self._session.receive():
            turn = message.server_content and message.server_content.model_turn
            for part in turn.parts if turn else ():
                self._session.record_agent_audio(part.inline_data.data)
            yield message


async def _traced_by_langsmith(url: str, endpoint: str) -> None:
    os.environ.update(LANGSMITH_ENDPOINT=endpoint, LANGSMITH_TRACING="true")
    from langsmith import Client
    from langsmith.integrations.gemini_live import wrap_gemini_live

    @asynccontextmanager
    async def connect(model: str, config: dict):
        async with (
            gemini.aio.live.connect(model=model, config=config) as raw,
            wrap_gemini_live(raw, model=model, client=langsmith) as session,
        ):
            yield _WithAudio(session)

    gemini, langsmith = live_calls.sdk_client(url), Client(api_url=endpoint, api_key="dummy")
    await live_calls.play_rounds(partial(live_calls.call, connect), flush=langsmith.flush)


if __name__ == "__main__":
    live_calls.prepare()
    url, wrap = sys.argv[2], json.loads(sys.argv[3])
    endpoint = wrap.get("langsmith")
    asyncio.run(_traced_by_langsmith(url, endpoint) if endpoint else live_calls.dial(url, wrap))
