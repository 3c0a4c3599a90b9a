"""Indexing by many real processes: side by side, killed, and on Dask."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.index.conftest import tiny_jobs  # noqa: F401
from tests.index.fleet import INDEX, indexed_rows, known_sessions, rebuilt_rows, start, wait_until
from tracekit.trace import keys

COUNT = ("sql", "SELECT count(*) AS n FROM events", "--format", "json")

# Stops the command at the Nth call of a method, and says so.
PAUSE = """
import itertools, sys
from tracekit.index.store import Store
refresh._SAVE_EVERY_S = -1
def paused(*args, real=Store.{method}, calls=itertools.count(1)):
    result = real(*args)
    if next(calls) == {number}:
        print("paused", flush=True)
        sys.stdin.read()
    return result
Store.{method} = paused
"""


def test_four_commands_at_once_on_a_cold_index():
    known_sessions()
    commands = [start(*COUNT) for _ in range(4)]
    answers = [command.communicate() for command in commands]
    expected = rebuilt_rows()
    assert [json.loads(out) for out, _ in answers] == [[{"n": len(expected["events"])}]] * 4
    assert indexed_rows() == expected


@pytest.mark.parametrize("method", ["adopt", "publish"])
def test_the_next_command_repairs_what_a_killed_one_left(method, cli):
    known_sessions()
    with start(*COUNT, prelude=PAUSE.format(method=method, number=3)) as command:
        assert command.stdout.readline() == "paused\n"
        command.kill()
        # Its workers share its stderr, so this returns only when they have ended too.
        assert "Traceback" not in command.stderr.read()
    summary = json.loads(cli("index", "--format", "json").stdout)
    assert 0 < summary["read"] < summary["traces"]
    assert indexed_rows() == rebuilt_rows()
    assert not list(INDEX.glob("drafts-*"))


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


@pytest.mark.usefixtures("tiny_jobs")
def test_a_cluster_gives_the_local_rows_even_when_a_worker_is_killed(dask, cli, monkeypatch):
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
    written = pyarrow.parquet.read_table(list(map(str, INDEX.glob("part-*/findings.parquet"))))
    assert written.num_rows == len(local["findings"])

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
