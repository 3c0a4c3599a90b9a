import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.index.fleet import known_sessions

pytestmark = pytest.mark.skipif(not find_spec("distributed"), reason="needs the `cluster` extra")


def test_no_scheduler_is_one_clear_line():
    """In a process of its own: Dask leaves a thread running, which would stop the virtual clock."""
    known_sessions()
    code = "import tracekit.cli as cli, tracekit.index.cluster as c; c._CONNECT_S = 0.2; cli.main()"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        command = [sys.executable, "-c", code, "index", "--cluster", address]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert result.stderr.startswith("tracekit: cannot reach a Dask scheduler at tcp://127.0.0.1:")


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    known_sessions()
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = cli("index", "--cluster", "tcp://127.0.0.1:1")
    assert (result.exit_code, "`cluster` extra" in result.stderr) == (2, True)
