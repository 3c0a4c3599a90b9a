import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.index.fleet import INDEX, indexed_rows, known_sessions, rebuilt_rows, wait_until
from tracekit.index import cluster
from tracekit.trace import keys

pytest.importorskip("distributed")


@pytest.fixture
def dask(tmp_path):
    """A scheduler's address, and its two worker processes by id."""
    with ExitStack() as stack:

        def node(*args):
            command = [sys.executable, "-P", Path(__file__).with_name("dask_node.py"), *args]
            environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
            log = stack.enter_context((tmp_path / "dask.log").open("a"))
            process = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment)
            )
            stack.callback(process.kill)
            return process

        address = node().stdout.readline().decode().strip()
        assert address.startswith("tcp://127.0.0.1:")
        workers = [node(address), node(address)]
        assert all(worker.stdout.readline() for worker in workers)
        yield address, {worker.pid: worker for worker in workers}


def test_a_cluster_gives_the_local_rows_even_when_a_worker_is_killed(
    dask, cli, tiny_jobs, monkeypatch
):
    address, workers = dask
    known_sessions()
    local = rebuilt_rows()

    def index():
        shutil.rmtree(INDEX, ignore_errors=True)
        result = cli("index", "--cluster", address, "--format", "json")
        assert json.loads(result.stdout)["read"] == len(local["sessions"]), result.stderr
        assert indexed_rows() == local

    def kill_midway():
        [flag] = wait_until(lambda: list(Path().glob("hanging-*")))
        workers[int(flag.name.removeprefix("hanging-"))].kill()

    index()
    written = pyarrow.parquet.read_table(list(map(str, INDEX.glob("part-*/sessions.parquet"))))
    assert written.num_rows == len(local["sessions"])

    Path("hang").touch()
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_midway)
        index()
        killing.result()

    # The workers keep the key that they started with.
    monkeypatch.setenv("TRACEKIT_DIGEST_KEY", keys.key_text("digest", bytes(32)))
    result = cli("index", "--cluster", address)
    assert result.exit_code == 2
    assert "give it TRACEKIT_DIGEST_KEY" in result.stderr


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
