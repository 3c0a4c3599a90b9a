import socket
import sys

import pytest

from tests.index.fleet import known_sessions
from tracekit.index import cluster

pytest.importorskip("distributed")


def test_no_scheduler_is_one_clear_line(cli, monkeypatch):
    known_sessions()
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = cli("index", "--cluster", f"tcp://127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 2
    assert result.stderr.startswith("tracekit: cannot reach a Dask scheduler at tcp://127.0.0.1:")


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    known_sessions()
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = cli("index", "--cluster", "tcp://127.0.0.1:1")
    assert (result.exit_code, "`cluster` extra" in result.stderr) == (2, True)
