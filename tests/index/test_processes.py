"""Real commands in real processes, interrupted, killed, and beside a recorder."""

import signal
import threading
from pathlib import Path

import pytest

from tests.index.fleet import indexed_rows, rebuilt_rows, start, wait_until
from tests.logs import SAMPLES
from tracekit import TracekitError, workers


def test_ctrl_c_stops_a_long_query():
    Path("traces").mkdir()
    query = "COPY (SELECT 1) TO 'begun.csv'; SELECT sum(hash(range)) FROM range(1000000000000000)"
    with start("sql", query) as command:
        try:
            wait_until(Path("begun.csv").exists)
            command.send_signal(signal.SIGINT)
            assert (command.communicate(timeout=60), command.returncode) == (("", ""), 130)
        finally:
            command.kill()


def test_a_dead_worker_is_an_error_and_not_a_hang(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    with pytest.raises(TracekitError, match="a worker process was killed"):
        list(workers.run(signal.raise_signal, [signal.SIGKILL] * 2))


def test_queries_beside_a_trace_that_is_being_written(sql):
    first, *lines = (SAMPLES / "traces/correct-invoice.jsonl").read_bytes().splitlines(True)
    path, stop = Path("traces/live.jsonl"), threading.Event()
    path.parent.mkdir()
    path.write_bytes(first)

    def record():
        with path.open("ab", buffering=0) as file:
            for line in lines:
                for half in (line[:50], line[50:]):
                    file.write(half)
                    stop.wait(0.01)

    (recorder := threading.Thread(target=record)).start()
    query = "SELECT count(*) = count(DISTINCT seq) AND count(*) = max(seq) AS whole FROM events"
    answers = [sql(query) for _ in range(4)]
    stop.set()
    recorder.join()
    assert answers == [[{"whole": True}]] * 4
    assert indexed_rows() == rebuilt_rows()
    assert sql("SELECT finished FROM sessions") == [{"finished": True}]
