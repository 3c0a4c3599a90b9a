import shlex
import socket
from pathlib import Path

import pytest

from tests.capture.launch.apps import APP, run
from tests.capture.proxy.rig import proxy_command, rules, tool_round, traces, trusting
from tracekit.replay.model.live_server import LiveServer

NOWHERE = "http://127.0.0.1:9"


async def test_what_it_prints_sends_the_real_sdk_through_it():
    async with (
        LiveServer(tool_round) as server,
        proxy_command(server.url, trusting(server)) as (process, _),
    ):
        exports = [(await process.stdout.readline()).decode() for _ in range(5)]
        changes = dict(shlex.split(line)[1].split("=", 1) for line in exports)
        assert changes["GOOGLE_GEMINI_BASE_URL"].startswith("https://127.0.0.1:")
        assert (await run(*APP, environment=changes)).code == 0
        process.terminate()
        assert await process.wait() == 0
    (trace,) = traces()
    assert "tool_response" in [event.kind for event in trace.events]
    assert rules(trace) == []


def test_a_port_in_use_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("proxy", "--upstream", NOWHERE, "--port", 0, "--plain-port", port)
    assert result.exit_code == 2
    assert result.stderr == f"tracekit: cannot listen on port {port}: Address already in use\n"


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        (["--dir", "file/traces"], {}, "cannot write traces to file/traces"),
        (["--seal-to", "file"], {}, "not a tracekit key"),
        ([], {"SSL_CERT_FILE": "file"}, "SSL_CERT_FILE: file is not"),
    ],
)
def test_it_refuses_to_start_when_it_could_not_do_its_job(cli, flags, environment, message):
    Path("file").write_text("text")
    result = cli("proxy", "--upstream", NOWHERE, "--port", 0, *flags, env=environment)
    assert result.exit_code == 2
    assert message in result.stderr and result.stderr.count("\n") == 1
